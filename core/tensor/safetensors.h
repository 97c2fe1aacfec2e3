#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "kernels/device.h"

namespace troupe {

/// A tensor to be saved, lent by its owner.
struct TensorLoan {
  std::string name;
  std::vector<Index> shape;
  ConstView values;
  double scale = 1;  ///< What is written is values * scale.
};

/// Writes a .safetensors file, in order of name, and replaces `path` only once it is complete. It
/// works in small pieces, so that saving does not double a table's memory. A value that is not
/// finite is an error, so it never replaces a good file.
void write_safetensors(const Path& path, std::span<const TensorLoan> tensors, Stream& stream);

class SafetensorsReader {
 public:
  /// Checks the header against the file's size.
  explicit SafetensorsReader(const Path& path);

  /// Throws unless the file has this tensor with this shape and the destination's dtype.
  void read(const std::string& name, std::span<const Index> shape, View destination,
            Stream& stream) const;

 private:
  struct Entry {
    std::string dtype;
    std::vector<Index> shape;
    Index begin = 0;  ///< Byte offsets in the file.
    Index end = 0;
  };

  File file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace troupe
