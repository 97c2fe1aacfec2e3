#include "kernels/cuda/allocator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/cuda/cuda_stream.h"

namespace troupe::cuda {
namespace {

/// Eight sizes for each power of two, so that batches of nearly one size share their blocks.
Index block_size(Index bytes) {
  const auto eighth = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
  return round_up(std::max<Index>(bytes, 1), std::clamp<Index>(eighth, 256, 2 << 20));
}

double mebibytes(Index bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Allocator::~Allocator() {
  cudaSetDevice(gpu_->index());
  for (const Resting& resting : resting_) release(resting.block);
  for (const auto& [bytes, data] : ready_) release({data, bytes});
}

Memory Allocator::allocate(Index bytes) {
  const Index size = block_size(bytes);
  Block block = take_cached(size);
  if (block.data == nullptr) block = take_new(size);
  if (block.data == nullptr) {
    gpu_->wait_for_all();
    release_cached();
    block = take_new(size);
  }
  if (block.data != nullptr) {
    return {block.data, [self = shared_from_this(), block](std::byte*) {
              CudaStream::after_batch([self, block] { self->put_back(block); });
            }};
  }
  if (place_ == Place::kPinnedHost) {
    throw Error("out of memory: could not pin {:.1f} MiB on the host", mebibytes(bytes));
  }
  const MemoryRoom left = room();
  throw Error(
      "GPU {} is out of memory: {:.1f} MiB were asked for, and {:.1f} of its {:.1f} MiB are free. "
      "Lower train.batch_size, raise train.accumulate, or shard the tables (cluster.tables)",
      gpu_->index(), mebibytes(bytes), mebibytes(left.free), mebibytes(left.total));
}

MemoryRoom Allocator::room() {
  gpu_->select();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  const std::scoped_lock lock(mutex_);
  for (const Resting& resting : resting_) free += resting.block.bytes;
  for (const auto& [bytes, data] : ready_) free += bytes;
  return {static_cast<Index>(free), static_cast<Index>(total)};
}

Allocator::Block Allocator::take_cached(Index bytes) {
  const std::scoped_lock lock(mutex_);
  wake_rested();
  const auto fit = ready_.lower_bound(bytes);
  if (fit == ready_.end() || fit->first > bytes + bytes / 2) return {};
  const Block block{fit->second, fit->first};
  ready_.erase(fit);
  return block;
}

Allocator::Block Allocator::take_new(Index bytes) {
  gpu_->select();
  void* data = nullptr;
  const cudaError_t status =
      place_ == Place::kDevice ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Or cuBLAS could take it for an error of its own.
    return {};
  }
  check(status, "allocating memory");
  return {static_cast<std::byte*>(data), bytes};
}

void Allocator::put_back(Block block) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    resting_.push_back({block, gpu_->record_all()});
  } catch (const std::exception&) {
    release(block);  // The GPU has failed, which the next wait for it will report.
  }
}

void Allocator::wake_rested() {
  while (!resting_.empty() && std::ranges::all_of(resting_.front().until, has_happened)) {
    ready_.emplace(resting_.front().block.bytes, resting_.front().block.data);
    resting_.pop_front();
  }
}

void Allocator::release_cached() {
  std::unique_lock lock(mutex_);
  wake_rested();
  const auto blocks = std::exchange(ready_, {});
  lock.unlock();
  for (const auto& [bytes, data] : blocks) release({data, bytes});
}

void Allocator::release(Block block) const {
  place_ == Place::kDevice ? cudaFree(block.data) : cudaFreeHost(block.data);
}

}  // namespace troupe::cuda
