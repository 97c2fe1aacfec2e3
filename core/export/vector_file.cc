#include "core/export/vector_file.h"

#include <fmt/ranges.h>

#include <utility>
#include <vector>

#include "core/data/io/parquet_file.h"
#include "core/export/output_file.h"

namespace troupe {
namespace {

/// Collects small writes.
class DraftedOutput {
 public:
  explicit DraftedOutput(const Path& path) : replacement_(cleared_for_export(path)) {}

  void write(std::string_view bytes) {
    constexpr std::size_t kBytesInWrite = 1 << 20;
    waiting_ += bytes;
    if (waiting_.size() >= kBytesInWrite) replacement_.file().write(std::exchange(waiting_, ""));
  }

  /// `start` replaces the first bytes.
  void sync(std::string_view start = "") {
    replacement_.file().write(waiting_);
    replacement_.file().write_at(0, std::as_bytes(std::span(start)));
    replacement_.file().sync();
  }

  void commit() { replacement_.commit(); }

 private:
  FileReplacement replacement_;
  std::string waiting_;
};

class Word2vecFile final : public VectorFile {
 public:
  Word2vecFile(const Path& out, Shape shape) : text_(out) {
    text_.write(fmt::format("{} {}\n", shape.count, shape.width));
  }

  void add(const std::string& name, std::span<const float> vector) override {
    const std::string word = without_blanks(name);
    if (word != name) ++respelt_;
    text_.write(fmt::format("{} {}\n", word, fmt::join(vector, " ")));
  }

  std::string commit() override {
    text_.sync();
    text_.commit();
    if (respelt_ == 0) return "";
    return fmt::format("\nin {} of the tokens, {} stands for a blank", respelt_, kBlank);
  }

 private:
  /// SentencePiece's sign for a space.
  static constexpr std::string_view kBlank = "\u2581";

  /// The format ends a token at its first blank.
  static std::string without_blanks(std::string_view token) {
    std::string word(token.empty() ? kBlank : "");
    for (const char byte : token) {
      const bool is_blank = std::string_view(" \t\n\r\v\f").find(byte) != std::string_view::npos;
      word += is_blank ? kBlank : std::string_view(&byte, 1);
    }
    return word;
  }

  DraftedOutput text_;
  Index respelt_ = 0;
};

/// A matrix in version 1.0 of NumPy's format, and beside it a line for each row's name.
class NumPyFile final : public VectorFile {
 public:
  NumPyFile(const Path& out, Index width)
      : names_path_(Path(out).replace_extension(".ids.txt")),
        matrix_(out),
        names_(names_path_),
        width_(width) {
    matrix_.write(header());
  }

  void add(const std::string& name, std::span<const float> vector) override {
    matrix_.write({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
    names_.write(as_cell(name) + "\n");
    ++rows_;
  }

  std::string commit() override {
    matrix_.sync(header());
    names_.sync();
    names_.commit();
    matrix_.commit();
    return fmt::format("\n{} names the rows", names_path_.string());
  }

 private:
  /// It has 128 bytes, whatever the shape: a signature, the version, and the length of the rest.
  [[nodiscard]] std::string header() const {
    const std::string array =
        fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows_, width_);
    return fmt::format("\x93NUMPY\1{0}{1}{0}{2:117}\n", '\0', char{118}, array);
  }

  Path names_path_;
  DraftedOutput matrix_;
  DraftedOutput names_;
  Index width_;
  Index rows_ = 0;
};

class ParquetVectors final : public VectorFile {
 public:
  ParquetVectors(const Path& out, Shape shape)
      : replacement_(cleared_for_export(out)),
        writer_(data::create_parquet(replacement_.draft(), shape.names,
                                     static_cast<int>(shape.width))) {}

  void add(const std::string& name, std::span<const float> vector) override {
    constexpr std::size_t kValuesInRowGroup = 1 << 22;
    names_.push_back(name);
    values_.insert(values_.end(), vector.begin(), vector.end());
    if (values_.size() >= kValuesInRowGroup) flush();
  }

  std::string commit() override {
    flush();
    writer_->close();
    replacement_.file().sync();
    replacement_.commit();
    return "";
  }

 private:
  void flush() {
    if (!names_.empty()) writer_->add(std::exchange(names_, {}), std::exchange(values_, {}));
  }

  FileReplacement replacement_;
  std::unique_ptr<data::ParquetVectorWriter> writer_;
  std::vector<std::string> names_;
  std::vector<float> values_;
};

}  // namespace

std::unique_ptr<VectorFile> VectorFile::create(VectorOptions::Format format, const Path& out,
                                               Shape shape) {
  using enum VectorOptions::Format;
  if (format == kWord2vec) return std::make_unique<Word2vecFile>(out, shape);
  if (format == kNumPy) return std::make_unique<NumPyFile>(out, shape.width);
  return std::make_unique<ParquetVectors>(out, shape);
}

}  // namespace troupe
