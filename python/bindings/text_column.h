#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/data/io/arrow_abi.h"

namespace troupe::python {

/// A table of one column of strings, as an Arrow stream. For one short text, making it with pyarrow
/// would take longer than the prediction.
class TextColumn {
 public:
  explicit TextColumn(std::string name);
  TextColumn(TextColumn&&) = delete;

  void add(std::string_view text) { offsets_.push_back(std::ssize(bytes_ += text)); }

  /// It can be read once, after the last `add`.
  [[nodiscard]] ArrowArrayStream& stream() { return stream_; }

 private:
  void export_schema(ArrowSchema& table);
  void export_rows(ArrowArray& table);

  std::string name_;
  std::string bytes_;
  std::vector<std::int64_t> offsets_{0};
  bool was_read_ = false;

  // All that the stream hands out lies here, so releasing it frees nothing.
  ArrowArrayStream stream_{};
  ArrowSchema schema_{};
  ArrowSchema* schemas_ = &schema_;
  ArrowArray array_{};
  ArrowArray* arrays_ = &array_;
  std::array<const void*, 3> buffers_{};  ///< No nulls, the offsets and the bytes.
};

}  // namespace troupe::python
