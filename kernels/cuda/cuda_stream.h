#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "kernels/cuda/gpu.h"
#include "kernels/device.h"

struct cublasContext;

namespace troupe::cuda {

class Allocator;

class CudaStream final : public Stream {
 public:
  CudaStream(Device& device, std::shared_ptr<Gpu> gpu, std::shared_ptr<Allocator> pinned,
             bool tf32);
  ~CudaStream() override;

  /// Selects the GPU too.
  [[nodiscard]] cudaStream_t handle() const {
    gpu_->select();
    return stream_.get();
  }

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
  /// Valid for the work that is queued before the next call.
  std::byte* pinned(Index bytes);

  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<Allocator> pinned_allocator_;
  bool tf32_;
  StreamHandle stream_;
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
