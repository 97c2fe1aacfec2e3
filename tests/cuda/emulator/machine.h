#pragma once

// What the stand-ins for CUDA, cuBLAS and NCCL share. All of it is under one lock.

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "tests/cuda/emulator/emulator.h"

namespace troupe::emulator {

[[nodiscard]] std::unique_lock<std::mutex> lock_machine();

[[noreturn]] void fail(const std::string& message);

template <class... Args>
void require(bool holds, fmt::format_string<Args...> broken_rule, Args&&... args) {
  if (!holds) fail(fmt::format(broken_rule, std::forward<Args>(args)...));
}

/// A stream's work. None of it runs until something that depends on it is waited for.
class Queue {
 public:
  /// Returns false, to be tried again, if it waits for another rank.
  using Work = std::function<bool()>;

  explicit Queue(int on_gpu) : gpu(on_gpu) {}

  /// For each other stream, how much of its work an event has put before this one's next.
  using Clock = std::map<const Queue*, Index>;
  /// A piece of work, and what is known to precede it.
  struct Moment {
    Index position = 0;
    std::shared_ptr<const Clock> clock;
  };

  void push(Work work) { work_.push_back(std::move(work)); }
  /// A kernel or a product.
  void push_kernel(Work work);
  void push_nccl(Work work);
  void follow(const Queue& other, const Moment& moment);
  [[nodiscard]] Moment now() const { return {end(), clock_}; }

  [[nodiscard]] Index kernels_left() const { return kernels_from(done_); }
  /// How many of its NCCL operations are not ordered with all kernels of the others.
  [[nodiscard]] Index operations_beside(std::span<const std::shared_ptr<Queue>> others) const;

  [[nodiscard]] Index end() const { return done_ + std::ssize(work_); }
  [[nodiscard]] bool has_reached(Index position) const { return done_ >= position; }
  /// Returns whether it got there.
  bool run_to(Index position);

  const int gpu;

 private:
  [[nodiscard]] Index kernels_from(Index position) const;

  std::shared_ptr<const Clock> clock_ = std::make_shared<Clock>();
  std::vector<Moment> kernels_;
  std::vector<Moment> operations_;
  std::deque<Work> work_;
  Index done_ = 0;
};

/// A point in a stream's work. The default has always been reached.
struct Mark {
  std::shared_ptr<Queue> queue;
  Index position = 0;

  [[nodiscard]] bool is_reached() const { return !queue || queue->has_reached(position); }
  [[nodiscard]] bool reach() const { return !queue || queue->run_to(position); }
};

/// The stream must be one of the calling thread's current GPU.
std::shared_ptr<Queue> queue_of(cudaStream_t stream);

/// Prints a line about some work, if TROUPE_EMULATED_TRACE is set.
void trace(const std::string& work);

int current_gpu();
/// The GPU's number in the machine, whatever CUDA_VISIBLE_DEVICES says.
int physical_number(int gpu);
Counts& counts_of(int gpu);

/// Runs all the work of the current GPU, as cudaFree does.
void wait_for_gpu(std::unique_lock<std::mutex>& lock);

/// Where the bytes that a device pointer names really are. They must lie in one allocation of the
/// current GPU.
std::byte* resolve(const void* pointer, Index bytes);
void require_pinned(const void* pointer, Index bytes);

/// Replaces a kernel's device pointer with the real address, and adds a check of its allocation's
/// edges to `after`.
void resolve_argument(std::uintptr_t& address, std::vector<std::function<void()>>& after);

bool is_device_address(std::uintptr_t word);

Index memory_of_a_gpu();
/// What all the GPUs have in common.
const cudaDeviceProp& properties();

}  // namespace troupe::emulator
