#include "kernels/cuda/cuda_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cuda/allocator.h"

namespace troupe::cuda {
namespace {

constexpr Index kChunkBytes = 256 << 10;
// A larger copy goes in several transfers, so that it does not pin its whole size.
constexpr Index kTransferBytes = 16 << 20;

/// Part of a copy between a view and host memory without gaps. All but `height` are in bytes.
struct Transfer {
  Index device_offset;
  Index host_offset;
  Index width;
  Index height;
  Index device_pitch;

  [[nodiscard]] Index bytes() const { return width * height; }
};

std::vector<Transfer> transfers_of(ConstView view) {
  if (view.bytes() == 0) return {};
  const bool has_gaps = view.rows > 1 && view.stride != view.cols;
  const Index rows = has_gaps ? view.rows : 1;
  const Index width = view.bytes() / rows;
  const Index pitch = view.stride * size_of(view.dtype);
  // CUDA takes no pitch below the width, as that of a repeated row is.
  const Index height = pitch < width ? 1 : std::max<Index>(kTransferBytes / width, 1);
  std::vector<Transfer> transfers;
  for (Index row = 0; row < rows; row += height) {
    for (Index first = 0; first < width; first += kTransferBytes) {
      transfers.push_back({row * pitch + first, row * width + first,
                           std::min(kTransferBytes, width - first), std::min(height, rows - row),
                           pitch});
    }
  }
  return transfers;
}

CudaStream*& batching_stream() {
  thread_local CudaStream* stream = nullptr;
  return stream;
}

void copy(void* to, const void* from, const Transfer& transfer, cudaMemcpyKind kind,
          cudaStream_t stream) {
  const bool is_upload = kind == cudaMemcpyHostToDevice;
  check(transfer.height == 1
            ? cudaMemcpyAsync(to, from, transfer.width, kind, stream)
            : cudaMemcpy2DAsync(to, is_upload ? transfer.device_pitch : transfer.width, from,
                                is_upload ? transfer.width : transfer.device_pitch, transfer.width,
                                transfer.height, kind, stream),
        "queueing a copy");
}

}  // namespace

CudaStream::CudaStream(Device& device, std::shared_ptr<Gpu> gpu, std::shared_ptr<Allocator> pinned,
                       Jit& jit, bool tf32)
    : Stream(device),
      gpu_(std::move(gpu)),
      pinned_allocator_(std::move(pinned)),
      jit_(jit),
      tf32_(tf32),
      stream_(gpu_->add_stream()) {}

// The allocators know only the living streams, so this one's work must end first.
CudaStream::~CudaStream() {
  try {
    if (std::uncaught_exceptions() > 0) gpu_->abandon_watched_work();
    // Destroying a cuBLAS handle waits for the whole GPU, with no deadline.
    blas_ ? gpu_->wait_for_all() : synchronize();
  } catch (const std::exception&) {
    // Nothing is left that waits for another rank, and other waits will report the failure.
    cudaStreamSynchronize(stream_.get());
  }
}

void CudaStream::submit(const JobKernel& kernel, const Job& job) {
  gpu_->select();
  launches_.add(kernel, job);
  if (open_batches_ == 0) launches_.flush();
}

void CudaStream::release_held_launches() {
  for (CudaStream* stream = batching_stream(); stream != nullptr; stream = stream->outer_batch_) {
    stream->flush_quietly();
  }
}

void CudaStream::begin_batch(std::span<const std::span<const std::byte>> arrays) {
  Index bytes = 0;
  for (const auto& array : arrays) bytes += round_up(std::ssize(array), kMemoryAlignment);
  if (open_batches_ == 0 && bytes > 0 && bytes <= kTransferBytes) {
    // The stream's order keeps this copy behind the kernels that read the last one.
    if (resident_.bytes < bytes) resident_ = {device().allocate(2 * bytes), 2 * bytes};
    std::byte* held = pinned(bytes);
    for (Index offset = 0; const auto& array : arrays) {
      if (array.empty()) continue;
      std::memcpy(held + offset, array.data(), array.size());
      resident_offsets_.emplace_back(array, offset);
      offset += round_up(std::ssize(array), kMemoryAlignment);
    }
    std::ranges::sort(resident_offsets_, {}, [](const auto& one) { return one.first.data(); });
    copy(resident_.memory.get(), held, {.width = bytes, .height = 1}, cudaMemcpyHostToDevice,
         handle());
  }
  if (open_batches_++ == 0) outer_batch_ = std::exchange(batching_stream(), this);
}

void CudaStream::end_batch() noexcept {
  if (--open_batches_ > 0) return;
  batching_stream() = outer_batch_;
  resident_offsets_.clear();
  flush_quietly();
}

void CudaStream::flush_quietly() noexcept {
  try {
    static_cast<void>(handle());
  } catch (const std::exception&) {
    late_failure_ = std::current_exception();
  }
}

void CudaStream::upload(const void* host, View destination) {
  for (const Transfer& transfer : transfers_of(destination)) {
    std::byte* held = pinned(transfer.bytes());
    std::memcpy(held, static_cast<const std::byte*>(host) + transfer.host_offset, transfer.bytes());
    copy(destination.data + transfer.device_offset, held, transfer, cudaMemcpyHostToDevice,
         handle());
  }
}

void CudaStream::download(ConstView source, void* host) {
  for (const Transfer& transfer : transfers_of(source)) {
    std::byte* held = pinned(transfer.bytes());
    copy(held, source.data + transfer.device_offset, transfer, cudaMemcpyDeviceToHost, handle());
    synchronize();
    std::memcpy(static_cast<std::byte*>(host) + transfer.host_offset, held, transfer.bytes());
    pinned_.used = 0;  // No copy is in flight.
  }
}

void CudaStream::synchronize() { gpu_->wait_for(handle()); }

Event CudaStream::record() { return gpu_->record(handle()); }

void CudaStream::wait(const Event& event) {
  if (!event) return;
  check(cudaStreamWaitEvent(handle(), static_cast<cudaEvent_t>(event.get()), 0),
        "joining two streams");
}

const std::byte* CudaStream::stage_bytes(std::span<const std::byte> host) {
  const auto after = std::ranges::upper_bound(resident_offsets_, host.data(), {},
                                              [](const auto& one) { return one.first.data(); });
  if (after != resident_offsets_.begin()) {
    const auto& [array, offset] = *std::prev(after);
    if (host.data() + host.size() <= array.data() + array.size()) {
      return resident_.memory.get() + offset + (host.data() - array.data());
    }
  }
  const Index bytes = std::ssize(host);
  ++stages_;
  while (!staged_.empty() && staged_.front().last_stage + kStagesKept < stages_) {
    staged_.pop_front();
  }
  if (staged_.empty() || !staged_.back().has_room(bytes)) {
    const Index size = std::max(bytes, kChunkBytes);
    staged_.push_back({{device().allocate(size), size}});
  }
  staged_.back().last_stage = stages_;
  std::byte* data = staged_.back().take(bytes);
  for (Index first = 0; first < bytes; first += kTransferBytes) {
    const Transfer transfer{.width = std::min(kTransferBytes, bytes - first), .height = 1};
    std::byte* held = pinned(transfer.width);
    std::memcpy(held, &host[first], transfer.width);
    gpu_->select();  // The copy may overtake what is held back, which knows nothing of its place.
    copy(data + first, held, transfer, cudaMemcpyHostToDevice, stream_.get());
  }
  return data;
}

std::byte* CudaStream::pinned(Index bytes) {
  if (!pinned_.has_room(bytes)) {
    const Index size = std::max(bytes, kChunkBytes);
    pinned_ = {{pinned_allocator_->allocate(size), size}};
  }
  return pinned_.take(bytes);
}

std::byte* CudaStream::Chunk::take(Index wanted) {
  std::byte* data = memory.get() + used;
  used += round_up(wanted, kMemoryAlignment);
  return data;
}

std::byte* Scratch::take_bytes(Index bytes) {
  if (taken_ == stream_.scratch_.size()) stream_.scratch_.emplace_back();
  CudaStream::Buffer& buffer = stream_.scratch_[taken_++];
  if (!buffer.memory || buffer.bytes < bytes) {
    buffer.memory.reset();
    buffer = {stream_.device().allocate(bytes + bytes / 4), bytes + bytes / 4};
  }
  return buffer.memory.get();
}

}  // namespace troupe::cuda
