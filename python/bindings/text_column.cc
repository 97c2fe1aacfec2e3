#include "python/bindings/text_column.h"

#include <utility>

namespace troupe::python {
namespace {

template <class Struct>
void mark_released(Struct* exported) {
  exported->release = nullptr;
}

}  // namespace

TextColumn::TextColumn(std::string name) : name_(std::move(name)) {
  stream_.get_schema = [](ArrowArrayStream* stream, ArrowSchema* out) {
    static_cast<TextColumn*>(stream->private_data)->export_schema(*out);
    return 0;
  };
  stream_.get_next = [](ArrowArrayStream* stream, ArrowArray* out) {
    static_cast<TextColumn*>(stream->private_data)->export_rows(*out);
    return 0;
  };
  stream_.release = mark_released;
  stream_.private_data = this;
}

void TextColumn::export_schema(ArrowSchema& table) {
  schema_ = {.format = "U", .name = name_.c_str(), .release = mark_released};
  table = {.format = "+s", .n_children = 1, .children = &schemas_, .release = mark_released};
}

void TextColumn::export_rows(ArrowArray& table) {
  table = {};
  if (std::exchange(was_read_, true)) return;
  buffers_ = {nullptr, offsets_.data(), bytes_.data()};
  array_ = {.length = std::ssize(offsets_) - 1,
            .n_buffers = std::ssize(buffers_),
            .buffers = buffers_.data(),
            .release = mark_released};
  table = {.length = array_.length,
           .n_buffers = 1,
           .n_children = 1,
           .buffers = buffers_.data(),
           .children = &arrays_,
           .release = mark_released};
}

}  // namespace troupe::python
