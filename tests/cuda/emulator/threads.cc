// Runs a kernel. Each thread of a block is a fiber. A warp runs as far as it can before the next
// one starts, and a lane as far as it can before the next, so that a missing barrier shows.

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <numeric>
#include <span>

#include "core/base/environment.h"
#include "core/base/random.h"
#include "tests/cuda/emulator/cuda_language.h"
#include "tests/cuda/emulator/machine.h"

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): one kernel runs at a time.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;  // NOLINT(bugprone-throwing-static-initialization)
dim3 gridDim;   // NOLINT(bugprone-throwing-static-initialization)
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

namespace troupe::emulator {
namespace {

using boost::context::fiber;

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 128 << 10;

enum class State : std::uint8_t { kReady, kAtWarpBarrier, kAtBlockBarrier, kDone };

Index volume(dim3 size) { return Index{size.x} * size.y * size.z; }

uint3 coordinates(Index number, dim3 size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

ThreadOrder order_from_environment() {
  const std::string name = environment("TROUPE_EMULATED_ORDER").value_or("");
  if (name == "forward") return ThreadOrder::kForward;
  if (name == "reverse") return ThreadOrder::kReverse;
  if (name == "shuffled") return ThreadOrder::kShuffled;
  require(name.empty(), "TROUPE_EMULATED_ORDER must be forward, reverse or shuffled");
  return ThreadOrder::kEachInTurn;
}

class Scheduler {
 public:
  void run(dim3 grid, dim3 block, const std::function<void()>& kernel) {
    ++launches_;
    gridDim = grid;
    blockDim = block;
    kernel_ = &kernel;
    const Index count = volume(block);
    std::vector<std::vector<Thread*>> warps;
    for (const Index warp : in_order(ceil_div(count, kLanes))) {
      warps.emplace_back();
      for (const Index lane : in_order(std::min<Index>(kLanes, count - warp * kLanes))) {
        warps.back().push_back(&prepare(warp * kLanes + lane));
      }
    }
    for (const Index number : in_order(volume(grid))) {
      blockIdx = coordinates(number, grid);
      run_block(warps);
    }
  }

  const WarpValues& meet_warp(std::uint64_t value) {
    // Two sets in turn, as a lane may reach the next meeting before others have read this one.
    WarpValues& values = meetings_[running_->number / kLanes][running_->meetings++ % 2];
    values[lane()] = value;
    stop(State::kAtWarpBarrier);
    return values;
  }

  void stop(State state) {
    Thread& thread = *running_;
    thread.state = state;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  [[nodiscard]] unsigned lane() const { return running_->number % kLanes; }

  ThreadOrder order = order_from_environment();

 private:
  struct Thread {
    fiber self;
    fiber scheduler;
    unsigned number = 0;
    uint3 index{};
    State state = State::kDone;
    unsigned meetings = 0;
  };

  [[nodiscard]] std::vector<Index> in_order(Index count) {
    const ThreadOrder now =
        order == ThreadOrder::kEachInTurn ? static_cast<ThreadOrder>(1 + launches_ % 3) : order;
    std::vector<Index> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (now == ThreadOrder::kReverse) std::ranges::reverse(numbers);
    if (now == ThreadOrder::kShuffled) shuffle(numbers, RandomKey(++shuffles_));
    return numbers;
  }

  Thread& prepare(Index number) {
    Thread& thread = threads_[number];
    thread.number = number;
    thread.index = coordinates(number, blockDim);
    if (thread.self) return thread;
    const auto serve = [this, &thread](fiber&& scheduler) -> fiber {
      thread.scheduler = std::move(scheduler);
      // Stacks that all began at the edge of a page would fight over a few lines of the cache.
      void* volatile stagger = __builtin_alloca(1 + thread.number % 61 * 64);
      static_cast<void>(stagger);
      while (true) {
        (*kernel_)();
        stop(State::kDone);
      }
    };
    thread.self =
        fiber(std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes), serve);
    return thread;
  }

  void run_block(const std::vector<std::vector<Thread*>>& warps) {
    for (const auto& warp : warps) {
      for (Thread* thread : warp) thread->meetings = 0;
    }
    for (State state = State::kReady; state != State::kDone;) {
      state = run_warp(warps.front());
      for (const auto& warp : std::span(warps).subspan(1)) {
        require(run_warp(warp) == state, "only some warps of a block reached __syncthreads");
      }
    }
  }

  /// To its end, or to the block's next barrier.
  State run_warp(const std::vector<Thread*>& lanes) {
    while (true) {
      for (Thread* thread : lanes) {
        running_ = thread;
        threadIdx = thread->index;
        thread->self = std::move(thread->self).resume();
        if (thread->state != lanes.front()->state) {
          fail("only some lanes of a warp reached a barrier or a shuffle");
        }
      }
      if (lanes.front()->state != State::kAtWarpBarrier) return lanes.front()->state;
      require(lanes.size() == kLanes, "a warp of {} lanes met under a full mask", lanes.size());
    }
  }

  std::array<Thread, kMostThreads> threads_;
  std::array<std::array<WarpValues, 2>, kMostThreads / kLanes> meetings_{};
  const std::function<void()>* kernel_ = nullptr;
  Thread* running_ = nullptr;
  Index launches_ = 0;
  std::uint64_t shuffles_ = 0;
};

// Never destroyed: its fibers serve one launch after another, and never end.
Scheduler& scheduler() {
  static Scheduler& only = *new Scheduler;
  return only;
}

}  // namespace

void set_thread_order(ThreadOrder order) {
  const auto lock = lock_machine();
  scheduler().order = order;
}

const WarpValues& meet_warp(unsigned mask, std::uint64_t value) {
  if (mask != ~0U) fail("only full masks are emulated");
  return scheduler().meet_warp(value);
}

void meet_block() { scheduler().stop(State::kAtBlockBarrier); }

unsigned own_lane() { return scheduler().lane(); }

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const std::vector<void*>& pointers,
                         std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (volume(grid) == 0 || grid.x > INT32_MAX || std::max(grid.y, grid.z) > UINT16_MAX ||
      volume(block) == 0 || volume(block) > kMostThreads || block.z > 64) {
    return cudaErrorInvalidConfiguration;
  }
  const auto lock = lock_machine();
  std::vector<std::function<void()>> checks;
  for (void* pointer : pointers) {
    std::uintptr_t address = 0;
    std::memcpy(&address, pointer, sizeof address);
    if (address != 0) resolve_argument(address, checks);
    std::memcpy(pointer, &address, sizeof address);
  }
  ++counts_of(current_gpu()).launches;
  queue_of(config.stream)
      ->push([grid, block, thread = std::move(thread), checks = std::move(checks)] {
        scheduler().run(grid, block, thread);
        for (const auto& check : checks) check();
        return true;
      });
  return cudaSuccess;
}

}  // namespace troupe::emulator
