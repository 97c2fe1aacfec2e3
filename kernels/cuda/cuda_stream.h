#pragma once

#include <deque>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/cuda/gpu.h"
#include "kernels/cuda/launch_queue.h"
#include "kernels/device.h"

struct cublasContext;

namespace troupe::cuda {

class Allocator;
class Jit;

class CudaStream final : public Stream {
 public:
  CudaStream(Device& device, std::shared_ptr<Gpu> gpu, std::shared_ptr<Allocator> pinned, Jit& jit,
             bool tf32);
  ~CudaStream() override;

  /// For work that follows all before it. It selects the GPU too.
  [[nodiscard]] cudaStream_t handle() {
    if (late_failure_) std::rethrow_exception(std::exchange(late_failure_, nullptr));
    gpu_->select();
    launches_.flush();
    return stream_.get();
  }
  void select_gpu() const { gpu_->select(); }

  /// Launches a job, or within a Batch may hold it back.
  void submit(const JobKernel& kernel, const Job& job);
  /// Launches what the calling thread's Batch holds back, before the memory that it uses is freed.
  static void release_held_launches();

  [[nodiscard]] Jit& jit() const { return jit_; }
  [[nodiscard]] bool allows_tf32() const { return tf32_; }
  /// Null before the first product. cuBLAS repeats its bits only with a handle for each stream.
  std::shared_ptr<cublasContext>& blas() { return blas_; }

  void upload(const void* host, View destination) override;
  void download(ConstView source, void* host) override;
  void synchronize() override;
  Event record() override;
  void wait(const Event& event) override;

 private:
  friend class Scratch;

  struct Buffer {
    Memory memory;
    Index bytes = 0;
  };
  /// Many small copies share one, from front to back.
  struct Chunk : Buffer {
    Index used = 0;
    Index last_stage = 0;  ///< The number of the last call of `stage` that it served.

    [[nodiscard]] bool has_room(Index wanted) const { return memory && used + wanted <= bytes; }
    std::byte* take(Index wanted);
  };

  const std::byte* stage_bytes(std::span<const std::byte> host) override;
  void begin_batch(std::span<const std::span<const std::byte>> arrays) override;
  void end_batch() noexcept override;
  /// Leaves a failure for the next call of `handle`.
  void flush_quietly() noexcept;
  /// Valid for the work that is queued before the next call.
  std::byte* pinned(Index bytes);

  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<Allocator> pinned_allocator_;
  Jit& jit_;
  bool tf32_;
  StreamHandle stream_;
  LaunchQueue launches_{stream_.get()};
  int open_batches_ = 0;
  CudaStream* outer_batch_ = nullptr;  ///< The thread's, when this stream's began.
  std::exception_ptr late_failure_;
  Buffer resident_;  ///< The arrays of the open Batch.
  std::vector<std::pair<std::span<const std::byte>, Index>> resident_offsets_;  ///< By address.
  std::shared_ptr<cublasContext> blas_;
  Chunk pinned_;
  std::deque<Chunk> staged_;  ///< On the device, the oldest first.
  Index stages_ = 0;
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
