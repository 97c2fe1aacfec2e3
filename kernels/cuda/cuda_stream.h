#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/cuda/gpus.h"
#include "kernels/cuda/launch_queue.h"
#include "kernels/cuda/staging.h"

namespace troupe::cuda {

struct Blas;
class Jit;

class CudaStream final : public Stream {
 public:
  CudaStream(Device& device, std::shared_ptr<Gpu> gpu, std::shared_ptr<Allocator> pinned, Jit& jit,
             ProductPrecision products);
  ~CudaStream() override;

  /// For work that follows all before it. It selects the GPU too.
  [[nodiscard]] cudaStream_t handle() {
    if (late_failure_) std::rethrow_exception(std::exchange(late_failure_, nullptr));
    gpu_->select();
    launches_.flush();
    return stream_.get();
  }
  /// The same for work that touches only this memory, and so may overtake held launches.
  [[nodiscard]] cudaStream_t handle_for(std::span<const ConstView> reads,
                                        std::span<const ConstView> writes);
  void select_gpu() const { gpu_->select(); }

  /// Launches a job, or within a Batch may hold it back.
  void submit(const JobKernel& kernel, const Job& job);
  /// Puts the freeing of memory off for as long as the calling thread may hold launches back.
  static void after_batch(std::function<void()> free);

  /// For a kernel's own use: like `stage`, but it does not count against what the caller staged.
  template <class T>
  const T* stage_own(std::span<const T> host) {
    gpu_->select();
    return reinterpret_cast<const T*>(staging_.add(std::as_bytes(host)));
  }

  [[nodiscard]] Jit& jit() const { return jit_; }
  [[nodiscard]] ProductPrecision product_precision() const { return products_; }
  /// Null before the first product. cuBLAS repeats its bits only with a workspace for each stream.
  std::shared_ptr<Blas>& blas() { return blas_; }
  /// A word that is zero between launches, by which a kernel's blocks can find the last to end.
  unsigned* block_counter();

  void upload(const void* host, View destination) override;
  void download(ConstView source, void* host) override;
  Download start_download(ConstView source) override;
  void synchronize() override;
  Event record() override;
  void wait(const Event& event) override;

 private:
  friend class Scratch;

  struct Buffer {
    Memory memory;
    Index bytes = 0;
  };
  /// An array of the open Batch, and its place on the device.
  using Resident = std::pair<std::span<const std::byte>, const std::byte*>;

  const std::byte* stage_bytes(std::span<const std::byte> host) override;
  void begin_batch(std::span<const std::span<const std::byte>> arrays) override;
  void end_batch() noexcept override;

  std::shared_ptr<Gpu> gpu_;
  Jit& jit_;
  ProductPrecision products_;
  StreamHandle stream_;
  Staging staging_;
  LaunchQueue launches_;
  int open_batches_ = 0;
  std::vector<std::function<void()>> frees_;
  std::exception_ptr late_failure_;
  std::vector<Resident> residents_;  ///< By address.
  std::shared_ptr<Blas> blas_;
  Memory block_counter_;
  std::vector<Buffer> scratch_;
};

/// Device memory for the launches of one kernel. The next kernel on the stream gets the same
/// memory, so nothing is allocated in a steady step.
class Scratch {
 public:
  explicit Scratch(CudaStream& stream) : stream_(stream) {}

  template <class T>
  T* take(Index count) {
    return reinterpret_cast<T*>(take_bytes(count * static_cast<Index>(sizeof(T))));
  }
  View take(DType dtype, Index rows, Index cols) {
    return {take_bytes(rows * cols * size_of(dtype)), dtype, rows, cols, cols};
  }

 private:
  std::byte* take_bytes(Index bytes);

  CudaStream& stream_;
  std::size_t taken_ = 0;
};

}  // namespace troupe::cuda
