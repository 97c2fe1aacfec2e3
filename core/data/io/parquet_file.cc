#include "core/data/io/parquet_file.h"

#include <dlfcn.h>

#include <array>
#include <charconv>

#include "core/base/error.h"
#include "core/data/io/text.h"

namespace troupe::data {
namespace {

constexpr const char* kParquetPluginFile = "libtroupe_parquet.so";

// It is never unloaded, as streams and exceptions point into its code.
void* entry_of_parquet_plugin(const char* name) {
  const Path beside_program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(kParquetPluginFile);
  // A program that links the installed library has the plug-in's folder on its run path.
  void* library = dlopen(exists(beside_program) ? beside_program.c_str() : kParquetPluginFile,
                         RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, name);
  if (entry != nullptr) return entry;
  throw InputError("the Parquet plug-in does not load ({}); docs/install.md says how it is built",
                   dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
}

/// Hive writes a byte that a name cannot hold as %XX.
std::string percent_decoded(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    std::uint8_t byte = 0;
    const bool is_escape = text.size() >= 3 && text.front() == '%' &&
                           std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    bytes += is_escape ? static_cast<char>(byte) : text.front();
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return bytes;
}

}  // namespace

bool is_parquet(const Path& path) {
  std::error_code ignored;  // Opening the file will report it.
  if (!is_regular_file(path, ignored)) return false;
  std::array<char, 5> start{};
  const std::string_view bytes(start.data(), File::open(path).read_some(start));
  // A page or the footer comes next, and no text. The second is for an encrypted footer.
  return (bytes.starts_with("PAR1") && bytes.back() < ' ' && bytes.back() > '\r') ||
         (path.extension() == ".parquet" &&
          (bytes.starts_with("PAR1") || bytes.starts_with("PARE")));
}

std::map<std::string, std::string> partition_of(const Path& file) {
  std::map<std::string, std::string> cells;
  for (const std::string folder : absolute(file).parent_path()) {
    const std::size_t equals = folder.find('=');
    const std::string name = percent_decoded(folder.substr(0, equals));
    if (equals == std::string::npos || !is_valid_utf8(name)) continue;
    const std::string cell = percent_decoded(folder.substr(equals + 1));
    cells[lowercase(name)] = cell == "__HIVE_DEFAULT_PARTITION__" ? "" : cell;
  }
  return cells;
}

std::unique_ptr<ParquetVectorWriter> create_parquet(const Path& path, const char* column,
                                                    int width) {
  const auto create = reinterpret_cast<CreateParquet>(entry_of_parquet_plugin(kCreateParquetName));
  return std::unique_ptr<ParquetVectorWriter>(create(path.c_str(), column, width));
}

template <class Body>
auto ParquetFile::blame(const Body& body) const {
  try {
    return body();
  } catch (const std::exception& error) {
    throw InputError("{}: cannot read this Parquet file: {}", path_.string(), error.what());
  }
}

ParquetFile::ParquetFile(Path path) : path_(std::move(path)) {
  reader_.reset(blame([&] {
    static const auto open =
        reinterpret_cast<OpenParquet>(entry_of_parquet_plugin(kOpenParquetName));
    return open(path_.c_str());
  }));
}

std::vector<std::int64_t> ParquetFile::row_groups() const {
  return blame([&] { return reader_->row_groups(); });
}

ArrowOwner<ArrowSchema> ParquetFile::schema() const {
  ArrowOwner<ArrowSchema> schema;
  blame([&] { reader_->export_schema(schema); });
  return schema;
}

ArrowOwner<ArrowArrayStream> ParquetFile::rows(std::span<const ColumnPath> columns, int first_group,
                                               int end_group) {
  ArrowOwner<ArrowArrayStream> stream;
  blame([&] { reader_->export_rows(columns, first_group, end_group, stream); });
  return stream;
}

}  // namespace troupe::data
