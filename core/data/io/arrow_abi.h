#pragma once

// Arrow's C data and stream interfaces. Their specification fixes these structs and the guards, so
// that programs can hand each other tables without sharing a library.

#include <cstdint>

#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

#endif

namespace troupe::data {

/// Owns one of the three. It starts empty, for a producer to fill.
template <class Struct>
struct ArrowOwner : Struct {
  ArrowOwner() : Struct() {}
  ArrowOwner(ArrowOwner&& other) noexcept : Struct(other) { other.release = nullptr; }
  ArrowOwner& operator=(ArrowOwner&&) = delete;
  ~ArrowOwner() { reset(); }

  void reset() {
    if (this->release != nullptr) this->release(this);
  }
};

}  // namespace troupe::data
