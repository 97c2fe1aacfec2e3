#include "core/tensor/tensor.h"

#include <cmath>
#include <limits>

#include "kernels/kernels.h"

namespace troupe {

Tensor::Tensor(Device& device, DType dtype, Index rows, Index cols)
    : device_(&device),
      memory_(device.allocate(rows * cols * size_of(dtype))),
      capacity_(rows),
      view_{memory_.get(), dtype, rows, cols, cols} {}

Tensor Tensor::zeros(Stream& stream, DType dtype, Index rows, Index cols) {
  Tensor tensor(stream.device(), dtype, rows, cols);
  stream.launch(kernels::fill(tensor.view(), 0));
  return tensor;
}

void Tensor::resize(Index rows) {
  if (rows > capacity_) {
    memory_.reset();
    capacity_ = view_.rows = 0;  // As it is left if there is no more memory.
    *this = Tensor(*device_, view_.dtype, rows + rows / 4, view_.cols);
  }
  view_.rows = rows;
}

void Tensor::add_row() {
  if (view_.rows == capacity_) {
    const Index longer = 2 * capacity_ + 1;
    device_->grow(memory_, capacity_ * view_.row_bytes(), longer * view_.row_bytes());
    capacity_ = longer;
    view_.data = memory_.get();
  }
  ++view_.rows;
}

std::vector<double> read_values(Stream& stream, ConstView view) {
  return with_real_type(view.dtype, [&]<class T>() {
    std::vector<T> host(view.rows * view.cols);
    stream.download(view, host.data());
    return std::vector<double>(host.begin(), host.end());
  });
}

void write_values(Stream& stream, std::span<const double> values, View view) {
  if (std::ssize(values) != view.rows * view.cols) {
    throw InputError("{} values cannot fill {} rows of {}", values.size(), view.rows, view.cols);
  }
  with_real_type(view.dtype, [&]<class T>() {
    const std::vector<T> host(values.begin(), values.end());
    stream.upload(host.data(), view);
  });
}

bool is_finite(ConstView rows) {
  return !is_real(rows.dtype) || with_real_type(rows.dtype, [&]<class T>() {
    // With no early exit, so that it vectorises.
    int faults = 0;
    for (const T value : std::span(rows.row<T>(0), rows.row<T>(rows.rows))) {
      faults |= static_cast<int>(!(std::abs(value) <= std::numeric_limits<T>::max()));
    }
    return faults == 0;
  });
}

void check_finite(ConstView rows, std::string_view name) {
  if (is_finite(rows)) return;
  throw Error("training diverged: '{}' has overflowed, and was not saved", name);
}

}  // namespace troupe
