// Runs a kernel. Each thread of a block is a fiber. A warp runs as far as it can before the next
// one starts, as does a lane, and a block of a cluster, so that a missing barrier shows.

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <array>
#include <cstring>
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
constexpr Index kMostBlocksInCluster = 8;
constexpr std::size_t kStackBytes = 128 << 10;

enum class State : std::uint8_t {
  kReady,
  kAtWarpBarrier,
  kAtBlockBarrier,
  kAtClusterBarrier,
  kDone
};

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

struct Shape {
  dim3 grid;
  dim3 block;
  Index blocks_in_cluster = 1;
  std::size_t shared_bytes = 0;
};

class Scheduler {
 public:
  void run(const Shape& shape, const std::function<void()>& kernel) {
    ++launches_;
    gridDim = shape.grid;
    blockDim = shape.block;
    kernel_ = &kernel;
    shared_bytes_ = shape.shared_bytes;
    cluster_.resize(shape.blocks_in_cluster);
    for (Index rank = 0; Block & block : cluster_) arrange(block, rank++);
    const std::vector<Index> ranks = in_order(shape.blocks_in_cluster);
    for (const Index cluster : in_order(volume(shape.grid) / shape.blocks_in_cluster)) {
      for (const Index rank : ranks) {
        start(cluster_[rank], cluster * shape.blocks_in_cluster + rank);
      }
      for (State state = State::kReady; state != State::kDone;) {
        state = run_block(cluster_[ranks.front()]);
        for (const Index rank : std::span(ranks).subspan(1)) {
          require(run_block(cluster_[rank]) == state,
                  "only some blocks of a cluster reached its barrier");
        }
      }
    }
  }

  const unsigned long* meet_warp(unsigned long value) {
    // Two sets in turn, as a lane may reach the next meeting before others have read this one.
    auto& values = meetings_[running_->number / kLanes][running_->meetings++ % 2];
    values[lane()] = value;
    stop(State::kAtWarpBarrier);
    return values.data();
  }

  [[nodiscard]] std::byte* own_shared() const { return block_->shared.front().bytes.data(); }

  std::byte* in_block(const void* place, unsigned rank) {
    const auto offset =
        static_cast<std::size_t>(static_cast<const std::byte*>(place) - own_shared());
    require(rank < cluster_.size() && offset < shared_bytes_, "no block has that shared memory");
    require(cluster_[rank].is_running,
            "a block's shared memory was used before its start or after its end");
    return cluster_[rank].shared.front().bytes.data() + offset;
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

  struct Block {
    struct alignas(64) Line {
      std::array<std::byte, 64> bytes;
    };

    std::vector<std::vector<Thread*>> warps;
    uint3 index{};
    std::vector<Line> shared;  ///< It starts as NaN, and so do the lines after its end.
    bool is_running = false;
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

  void arrange(Block& block, Index rank) {
    const Index count = volume(blockDim);
    block.warps.clear();
    for (const Index warp : in_order(ceil_div(count, kLanes))) {
      block.warps.emplace_back();
      for (const Index lane : in_order(std::min<Index>(kLanes, count - warp * kLanes))) {
        block.warps.back().push_back(
            &prepare(threads_[rank][warp * kLanes + lane], warp * kLanes + lane));
      }
    }
    block.shared.resize(shared_bytes_ == 0 ? 0 : shared_bytes_ / sizeof(Block::Line) + kGuardLines);
  }

  static void start(Block& block, Index number) {
    block.index = coordinates(number, gridDim);
    std::ranges::fill(std::as_writable_bytes(std::span(block.shared)), kUnwritten);
    for (const auto& warp : block.warps) {
      for (Thread* thread : warp) thread->meetings = 0;
    }
  }

  Thread& prepare(Thread& thread, Index number) {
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

  /// To its end, or to the cluster's next barrier.
  State run_block(Block& block) {
    block_ = &block;
    blockIdx = block.index;
    State state = State::kAtBlockBarrier;
    while (state == State::kAtBlockBarrier) {
      block.is_running = true;
      state = run_warp(block.warps.front());
      for (const auto& warp : std::span(block.warps).subspan(1)) {
        require(run_warp(warp) == state, "only some warps of a block reached __syncthreads");
      }
    }
    block.is_running = state != State::kDone;
    const auto guard = std::as_bytes(std::span(block.shared)).subspan(shared_bytes_);
    require(std::ranges::count(guard, kUnwritten) == std::ssize(guard),
            "a kernel wrote beyond its shared memory");
    return state;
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

  static constexpr std::size_t kGuardLines = 64;
  static constexpr std::byte kUnwritten{0xFF};

  std::array<std::array<Thread, kMostThreads>, kMostBlocksInCluster> threads_;
  std::vector<Block> cluster_;
  std::size_t shared_bytes_ = 0;
  Block* block_ = nullptr;
  std::array<std::array<std::array<unsigned long, kLanes>, 2>, kMostThreads / kLanes> meetings_{};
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

const unsigned long* meet_warp(unsigned mask, unsigned long value) {
  if (mask != ~0U) fail("only full masks are emulated");
  return scheduler().meet_warp(value);
}

void meet_block() { scheduler().stop(State::kAtBlockBarrier); }

void meet_cluster() { scheduler().stop(State::kAtClusterBarrier); }

void* own_shared_memory() { return scheduler().own_shared(); }

void* in_block_of_cluster(const void* shared, unsigned block) {
  return scheduler().in_block(shared, block);
}

unsigned own_lane() { return scheduler().lane(); }

cudaError_t queue_kernel(const std::string& name, const cudaLaunchConfig_t& config,
                         const std::vector<void*>& pointers, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (volume(grid) == 0 || grid.x > INT32_MAX || std::max(grid.y, grid.z) > UINT16_MAX ||
      volume(block) == 0 || volume(block) > kMostThreads || block.z > 64) {
    return cudaErrorInvalidConfiguration;
  }
  const Shape shape{grid, block, config.numAttrs == 0 ? 1 : config.attrs->val.clusterDim.x,
                    config.dynamicSmemBytes};
  if (grid.x % shape.blocks_in_cluster != 0 ||
      shape.blocks_in_cluster > (properties().clusterLaunch != 0 ? kMostBlocksInCluster : 1)) {
    return cudaErrorInvalidClusterSize;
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
  trace(fmt::format(
      "{} blocks of {} threads, {} to a cluster, {} bytes of dynamic shared memory: {}",
      volume(grid), volume(block), shape.blocks_in_cluster, config.dynamicSmemBytes, name));
  queue_of(config.stream)
      ->push_kernel([shape, thread = std::move(thread), checks = std::move(checks)] {
        scheduler().run(shape, thread);
        for (const auto& check : checks) check();
        return true;
      });
  return cudaSuccess;
}

}  // namespace troupe::emulator
