// Parquet files as Arrow's C streams, through Apache Arrow's C++ library.

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>

#include <numeric>
#include <set>
#include <stdexcept>

#include "core/data/io/parquet_plugin.h"

namespace troupe::data {
namespace {

// With these two, memory follows the size of a page and not that of a row group.
constexpr std::int64_t kBatchRows = 1024;
constexpr std::int64_t kBufferBytes = 256 << 10;

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

void add_leaves(const parquet::arrow::SchemaField& field, std::set<int>& leaves) {
  if (field.is_leaf()) leaves.insert(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

class Reader final : public ParquetReader {
 public:
  explicit Reader(const char* path) {
    // Arrow's own allocator keeps what is freed, which the training that follows has more use for.
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    parquet::ReaderProperties pages(pool);
    pages.enable_buffered_stream();
    pages.set_buffer_size(kBufferBytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_batch_size(kBatchRows);

    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(path, /*memory_map=*/false, pages));
    file_ = checked(builder.memory_pool(pool)->properties(batches)->Build());
  }

  [[nodiscard]] std::vector<std::int64_t> row_groups() const override {
    const std::shared_ptr<parquet::FileMetaData> metadata = file_->parquet_reader()->metadata();
    std::vector<std::int64_t> rows(metadata->num_row_groups());
    for (int group = 0; group < std::ssize(rows); ++group) {
      rows[group] = metadata->RowGroup(group)->num_rows();
    }
    return rows;
  }

  void export_schema(ArrowSchema& schema) const override {
    std::shared_ptr<arrow::Schema> whole;
    check(file_->GetSchema(&whole));
    check(arrow::ExportSchema(*whole, &schema));
  }

  void export_rows(std::span<const ColumnPath> columns, int first_group, int end_group,
                   ArrowArrayStream& stream) override {
    std::set<int> leaves;
    for (const ColumnPath& path : columns) {
      const parquet::arrow::SchemaField* field = &file_->manifest().schema_fields.at(path.front());
      for (const int child : std::span(path).subspan(1)) field = &field->children.at(child);
      add_leaves(*field, leaves);
    }
    std::vector<int> groups(end_group - first_group);
    std::iota(groups.begin(), groups.end(), first_group);
    auto batches = checked(file_->GetRecordBatchReader(groups, {leaves.begin(), leaves.end()}));
    check(arrow::ExportRecordBatchReader(std::make_shared<Validated>(std::move(batches)), &stream));
  }

 private:
  /// The C interface has no sizes of buffers, so a damaged file's offsets must be caught here.
  class Validated final : public arrow::RecordBatchReader {
   public:
    explicit Validated(std::unique_ptr<arrow::RecordBatchReader> batches)
        : batches_(std::move(batches)) {}

    [[nodiscard]] std::shared_ptr<arrow::Schema> schema() const override {
      return batches_->schema();
    }

    arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override try {
      ARROW_RETURN_NOT_OK(batches_->ReadNext(batch));
      return *batch ? (*batch)->ValidateFull() : arrow::Status::OK();
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }

   private:
    std::unique_ptr<arrow::RecordBatchReader> batches_;
  };

  std::unique_ptr<parquet::arrow::FileReader> file_;
};

class VectorWriter final : public ParquetVectorWriter {
 public:
  VectorWriter(const char* path, const char* column, int width)
      : width_(width),
        schema_(
            arrow::schema({arrow::field(column, arrow::utf8(), /*nullable=*/false),
                           arrow::field("vector", arrow::fixed_size_list(arrow::float32(), width),
                                        /*nullable=*/false)})),
        out_(checked(arrow::io::FileOutputStream::Open(path))),
        file_(checked(parquet::arrow::FileWriter::Open(
            *schema_, arrow::system_memory_pool(), out_,
            parquet::WriterProperties::Builder().disable_dictionary()->build(),
            parquet::ArrowWriterProperties::Builder().store_schema()->build()))) {}

  void add(std::span<const std::string> names, std::span<const float> vectors) override {
    arrow::StringBuilder texts;
    for (const std::string& name : names) check(texts.Append(name));
    arrow::FloatBuilder numbers;
    check(numbers.AppendValues(vectors.data(), std::ssize(vectors)));
    const auto rows =
        checked(arrow::FixedSizeListArray::FromArrays(checked(numbers.Finish()), width_));
    check(file_->NewBufferedRowGroup());
    check(file_->WriteRecordBatch(
        *arrow::RecordBatch::Make(schema_, std::ssize(names), {checked(texts.Finish()), rows})));
  }

  void close() override {
    check(file_->Close());
    check(out_->Close());
  }

 private:
  int width_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::FileOutputStream> out_;
  std::unique_ptr<parquet::arrow::FileWriter> file_;
};

}  // namespace
}  // namespace troupe::data

extern "C" [[gnu::visibility("default")]] troupe::data::ParquetReader* troupe_open_parquet_2(
    const char* path) {
  return new troupe::data::Reader(path);
}

extern "C" [[gnu::visibility("default")]] troupe::data::ParquetVectorWriter*
troupe_create_parquet_2(const char* path, const char* column, int width) {
  return new troupe::data::VectorWriter(path, column, width);
}
