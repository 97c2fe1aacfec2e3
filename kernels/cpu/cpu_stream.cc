#include "kernels/cpu/cpu_stream.h"

#include <algorithm>
#include <exception>

namespace troupe::cpu {

PackedWeights& CpuStream::packed_weights(const kernels::MatMul& product) {
  const ConstView& b = product.b;
  return packed_weights_[{b.data, b.rows, b.cols, b.stride, product.transpose_b}];
}

void CpuStream::side_by_side(int parts, const std::function<void(int, Stream&)>& work) {
  while (std::ssize(of_parts_) < parts) {
    of_parts_.push_back(std::make_unique<CpuStream>(device(), alone_));
  }
  std::vector<std::exception_ptr> failures(parts);
  pool_.for_ranges(parts, ThreadPool::kLeastCostOfPart, [&](Index begin, Index end) {
    for (auto part = static_cast<int>(begin); part < end; ++part) {
      try {
        work(part, *of_parts_[part]);
      } catch (...) {
        failures[part] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void CpuStream::upload(const void* host, View destination) {
  const Index row_bytes = destination.row_bytes();
  for (Index row = 0; row < destination.rows; ++row) {
    std::copy_n(static_cast<const std::byte*>(host) + row * row_bytes, row_bytes,
                destination.slice_rows(row, 1).data);
  }
}

void CpuStream::download(ConstView source, void* host) {
  const Index row_bytes = source.row_bytes();
  for (Index row = 0; row < source.rows; ++row) {
    std::copy_n(source.slice_rows(row, 1).data, row_bytes,
                static_cast<std::byte*>(host) + row * row_bytes);
  }
}

Download CpuStream::start_download(ConstView source) {
  std::vector<std::byte> copy(source.bytes());
  download(source, copy.data());
  return [source, bytes = std::move(copy)] {
    return ConstView{bytes.data(), source.dtype, source.rows, source.cols, source.cols};
  };
}

}  // namespace troupe::cpu
