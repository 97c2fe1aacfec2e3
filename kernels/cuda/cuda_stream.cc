#include "kernels/cuda/cuda_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace troupe::cuda {
namespace {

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

using Frees = std::vector<std::function<void()>>;

/// Those of the calling thread's outermost open Batch, or null.
Frees*& frees_of_batch() {
  thread_local Frees* frees = nullptr;
  return frees;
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
                       Jit& jit, ProductPrecision products)
    : Stream(device),
      gpu_(std::move(gpu)),
      jit_(jit),
      products_(products),
      stream_(gpu_->add_stream()),
      staging_(device, std::move(pinned), stream_.get()),
      launches_(stream_.get(), [this](std::span<const std::byte> list) {
        const std::byte* listed = list.empty() ? nullptr : staging_.add(list);
        staging_.send();
        return listed;
      }) {}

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

cudaStream_t CudaStream::handle_for(std::span<const ConstView> reads,
                                    std::span<const ConstView> writes) {
  if (late_failure_) return handle();
  gpu_->select();
  launches_.make_way(reads, writes);
  staging_.send();
  return stream_.get();
}

void CudaStream::after_batch(std::function<void()> free) {
  frees_of_batch() == nullptr ? free() : frees_of_batch()->push_back(std::move(free));
}

void CudaStream::begin_batch(std::span<const std::span<const std::byte>> arrays) {
  Index bytes = 0;
  for (const auto& array : arrays) bytes += round_up(std::ssize(array), kMemoryAlignment);
  if (open_batches_ == 0 && bytes > 0 && bytes <= kTransferBytes) {
    gpu_->select();
    staging_.age();
    staging_.reserve(bytes);
    for (const auto& array : arrays) {
      if (!array.empty()) residents_.emplace_back(array, staging_.add(array));
    }
    std::ranges::sort(residents_, {}, [](const Resident& one) { return one.first.data(); });
  }
  if (open_batches_++ == 0 && frees_of_batch() == nullptr) frees_of_batch() = &frees_;
}

void CudaStream::end_batch() noexcept {
  if (--open_batches_ > 0) return;
  residents_.clear();
  try {
    static_cast<void>(handle());
  } catch (const std::exception&) {
    late_failure_ = std::current_exception();
  }
  if (frees_of_batch() != &frees_) return;
  frees_of_batch() = nullptr;
  for (const auto& free : std::exchange(frees_, {})) free();
}

unsigned* CudaStream::block_counter() {
  if (!block_counter_) {
    constexpr Index kZero = 0;
    block_counter_ = device().allocate(sizeof kZero);
    upload(&kZero, {block_counter_.get(), DType::kInt64, 1, 1, 1});
  }
  return reinterpret_cast<unsigned*>(block_counter_.get());
}

void CudaStream::upload(const void* host, View destination) {
  for (const Transfer& transfer : transfers_of(destination)) {
    cudaStream_t stream = handle();
    std::byte* held = staging_.pinned(transfer.bytes());
    std::memcpy(held, static_cast<const std::byte*>(host) + transfer.host_offset, transfer.bytes());
    copy(destination.data + transfer.device_offset, held, transfer, cudaMemcpyHostToDevice, stream);
  }
}

void CudaStream::download(ConstView source, void* host) {
  for (const Transfer& transfer : transfers_of(source)) {
    cudaStream_t stream = handle();
    std::byte* held = staging_.pinned(transfer.bytes());
    copy(held, source.data + transfer.device_offset, transfer, cudaMemcpyDeviceToHost, stream);
    synchronize();
    std::memcpy(static_cast<std::byte*>(host) + transfer.host_offset, held, transfer.bytes());
    staging_.reuse_pinned();
  }
}

Download CudaStream::start_download(ConstView source) {
  const std::shared_ptr<std::byte> held = staging_.own_pinned(source.bytes());
  for (const Transfer& transfer : transfers_of(source)) {
    copy(held.get() + transfer.host_offset, source.data + transfer.device_offset, transfer,
         cudaMemcpyDeviceToHost, handle());
  }
  return [gpu = gpu_, end = record(), held, source] {
    gpu->wait_for(end);
    return ConstView{held.get(), source.dtype, source.rows, source.cols, source.cols};
  };
}

void CudaStream::synchronize() { gpu_->wait_for(handle()); }

Event CudaStream::record() { return gpu_->record(handle()); }

void CudaStream::wait(const Event& event) {
  if (!event) return;
  check(cudaStreamWaitEvent(handle(), static_cast<cudaEvent_t>(event.get()), 0),
        "joining two streams");
}

const std::byte* CudaStream::stage_bytes(std::span<const std::byte> host) {
  const auto after = std::ranges::upper_bound(residents_, host.data(), {},
                                              [](const Resident& one) { return one.first.data(); });
  if (after != residents_.begin()) {
    const auto& [array, place] = *std::prev(after);
    if (host.data() + host.size() <= array.data() + array.size()) {
      return place + (host.data() - array.data());
    }
  }
  staging_.age();
  return stage_own(host);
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
