#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "kernels/view.h"

namespace troupe {

struct TensorInfo {
  std::string name;
  DType dtype{};
  std::vector<Index> shape;  ///< [columns] or [rows, columns]
};

/// Where everything lies in a .safetensors file. It follows from the tensors' names and shapes
/// alone, so that several processes can each write their rows.
class SafetensorsLayout {
 public:
  explicit SafetensorsLayout(std::vector<TensorInfo> tensors);

  /// What the file starts with.
  [[nodiscard]] const std::string& header() const { return header_; }

  /// Writes rows in host memory, with no gaps, from this row of a tensor on. A value that is not
  /// finite is an error.
  void write_rows(File& file, const std::string& name, Index first_row, ConstView rows) const;

 private:
  std::string header_;
  std::map<std::string, Index> offsets_;  ///< From the header's end.
};

/// A .safetensors file, mapped into memory.
class SafetensorsReader {
 public:
  /// Checks the header against the file's size.
  explicit SafetensorsReader(const Path& path);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Throws InputError if there is no such tensor.
  [[nodiscard]] const std::vector<Index>& shape_of(const std::string& name) const;

  /// The values in host memory. Throws InputError unless the file has exactly this tensor.
  [[nodiscard]] ConstView view(const TensorInfo& wanted) const;

  /// See MappedFile::release_pages.
  void release_pages() const { file_.release_pages(); }

 private:
  struct Entry {
    std::string dtype;
    std::vector<Index> shape;
    Index begin = 0;  ///< Byte offsets in the file.
    Index end = 0;
  };

  std::string name_;
  MappedFile file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace troupe
