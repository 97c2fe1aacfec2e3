// The stand-in for the CUDA runtime's devices, streams and events.

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include "core/base/environment.h"
#include "tests/cuda/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
struct CUstream_st {
  std::shared_ptr<troupe::emulator::Queue> queue;
};

struct CUevent_st {
  int gpu = 0;
  troupe::emulator::Mark mark;
  troupe::emulator::Queue::Moment moment;
};
// NOLINTEND(readability-identifier-naming)

namespace troupe::emulator {
namespace {

[[gnu::constructor]] void choose_the_emulated_plugin() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&choose_the_emulated_plugin), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename(TROUPE_EMULATED_PLUGIN);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only a program that has yet to start lacks the variable.
  setenv("TROUPE_CUDA_PLUGIN", path.c_str(), 0);
}

/// As in CUDA, the list ends before its first entry that names no GPU.
std::vector<int> find_visible_gpus() {
  const int installed = std::stoi(environment("TROUPE_EMULATED_GPUS").value_or("8"));
  std::vector<int> visible;
  if (const auto list = environment("CUDA_VISIBLE_DEVICES")) {
    std::istringstream entries(*list);
    for (int gpu = 0; entries >> gpu && gpu >= 0 && gpu < installed; entries.ignore()) {
      visible.push_back(gpu);
    }
  } else {
    while (std::ssize(visible) < installed) visible.push_back(static_cast<int>(visible.size()));
  }
  return visible;
}

struct Machine {
  std::mutex mutex;
  std::vector<int> visible = find_visible_gpus();
  std::map<int, Counts> counts;
  std::vector<std::shared_ptr<Queue>> queues;
};

// Never destroyed, as static objects of a test may hold devices.
Machine& machine() {
  static Machine& only = *new Machine;
  return only;
}

Counts with_overlaps(int gpu) {
  Counts counts = machine().counts[gpu];
  for (const std::shared_ptr<Queue>& queue : machine().queues) {
    if (queue->gpu == gpu) {
      counts.overlapped_operations += queue->operations_beside(machine().queues);
    }
  }
  return counts;
}

void count_wait(int gpu) {
  Index left = 0;
  for (const auto& queue : machine().queues) left += queue->gpu == gpu ? queue->kernels_left() : 0;
  Counts& counts = machine().counts[gpu];
  ++(left == 0 ? counts.host_waits : counts.waits_behind_work);
  counts.work_behind_waits += left;
}

[[gnu::destructor]] void print_counts_if_asked() {
  if (!environment("TROUPE_EMULATED_COUNTS")) return;
  for (const auto& entry : machine().counts) {
    const int gpu = entry.first;
    const Counts counts = with_overlaps(gpu);
    fmt::print(stderr,
               "emulated GPU {}: {} launches, {} products, {} NCCL operations, {} bytes up, {} "
               "bytes down, {} host waits, {} allocations, {} uploads, {} NCCL operations beside "
               "kernels, {} waits behind queued work\n",
               gpu, counts.launches, counts.products, counts.nccl_operations, counts.bytes_uploaded,
               counts.bytes_downloaded, counts.host_waits, counts.allocations, counts.uploads,
               counts.overlapped_operations, counts.waits_behind_work);
  }
}

int& selected_gpu() {
  thread_local int gpu = 0;
  return gpu;
}

bool exists(int gpu) { return gpu >= 0 && gpu < std::ssize(machine().visible); }

void wait_for(const Mark& mark, std::unique_lock<std::mutex>& lock) {
  while (!mark.reach()) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

}  // namespace

std::unique_lock<std::mutex> lock_machine() { return std::unique_lock(machine().mutex); }

void fail(const std::string& message) {
  fmt::print(stderr, "emulated GPU: {}\n", message);
  std::abort();
}

void trace(const std::string& work) {
  static const bool is_asked = environment("TROUPE_EMULATED_TRACE").has_value();
  if (is_asked) fmt::print(stderr, "on GPU {}: {}\n", current_gpu(), work);
}

bool Queue::run_to(Index position) {
  for (; done_ < position; ++done_) {
    if (!work_.front()()) return false;
    work_.pop_front();
  }
  return true;
}

void Queue::push_kernel(Work work) {
  kernels_.push_back(now());
  push(std::move(work));
}

void Queue::push_nccl(Work work) {
  operations_.push_back(now());
  push(std::move(work));
}

void Queue::follow(const Queue& other, const Moment& moment) {
  Clock later = *moment.clock;
  later[&other] = moment.position;
  for (const auto& [queue, position] : *clock_) later[queue] = std::max(later[queue], position);
  clock_ = std::make_shared<Clock>(std::move(later));
}

Index Queue::kernels_from(Index position) const {
  return kernels_.end() - std::ranges::lower_bound(kernels_, position, {}, &Moment::position);
}

Index Queue::operations_beside(std::span<const std::shared_ptr<Queue>> others) const {
  const auto seen = [](const Moment& moment, const Queue* queue) {
    return moment.clock->contains(queue) ? moment.clock->at(queue) : 0;
  };
  return std::ranges::count_if(operations_, [&](const Moment& operation) {
    return std::ranges::any_of(others, [&](const std::shared_ptr<Queue>& other) {
      // Only streams that work together count, and of those, the first kernel that may be later.
      const Index before = seen(operation, other.get());
      const Index later = other->kernels_from(before);
      return other.get() != this && before > 0 && later > 0 &&
             seen(other->kernels_.end()[-later], this) <= operation.position;
    });
  });
}

std::shared_ptr<Queue> queue_of(cudaStream_t stream) {
  require(stream != nullptr, "the default stream was used");
  require(stream->queue->gpu == current_gpu(),
          "a stream of GPU {} was used while GPU {} was current", stream->queue->gpu,
          current_gpu());
  return stream->queue;
}

// Few multiprocessors, so that small tests make a cluster take several groups of sequences.
const cudaDeviceProp& properties() {
  static const cudaDeviceProp common = [] {
    const bool is_hopper = environment("TROUPE_EMULATED_ARCHITECTURE").value_or("90") == "90";
    cudaDeviceProp made{};
    made.major = is_hopper ? 9 : 8;
    made.clusterLaunch = is_hopper ? 1 : 0;
    made.sharedMemPerBlockOptin = (is_hopper ? 227 : 163) << 10;
    made.multiProcessorCount = std::stoi(environment("TROUPE_EMULATED_SMS").value_or("16"));
    return made;
  }();
  return common;
}

int current_gpu() { return selected_gpu(); }
int physical_number(int gpu) { return machine().visible.at(gpu); }
Counts& counts_of(int gpu) { return machine().counts[gpu]; }

Counts counts(int gpu) {
  const auto lock = lock_machine();
  return with_overlaps(gpu);
}

void wait_for_gpu(std::unique_lock<std::mutex>& lock) {
  ++counts_of(current_gpu()).host_waits;
  // A copy, because the list may change while the lock is let go.
  for (const std::shared_ptr<Queue>& queue : std::vector(machine().queues)) {
    if (queue->gpu == current_gpu()) wait_for({queue, queue->end()}, lock);
  }
}

}  // namespace troupe::emulator

using namespace troupe::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
  return error == cudaErrorInvalidDevice ? "invalid device ordinal" : "an emulated error";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(machine().visible.size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (!exists(gpu)) return cudaErrorInvalidDevice;
  selected_gpu() = gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  if (!exists(gpu)) return cudaErrorInvalidDevice;
  *properties = troupe::emulator::properties();
  fmt::format_to(properties->name, "emulated #{}", physical_number(gpu));
  fmt::format_to(properties->uuid.bytes, "{}", physical_number(gpu));
  properties->totalGlobalMem = memory_of_a_gpu();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto lock = lock_machine();
  *stream = new CUstream_st{machine().queues.emplace_back(std::make_shared<Queue>(current_gpu()))};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = lock_machine();
  delete stream;
  return cudaSuccess;
}

// Polling a stream is how the host waits for it. Polling an event runs nothing.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto lock = lock_machine();
  if (!stream->queue->run_to(stream->queue->end())) return cudaErrorNotReady;
  count_wait(stream->queue->gpu);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  auto lock = lock_machine();
  wait_for({stream->queue, stream->queue->end()}, lock);
  count_wait(stream->queue->gpu);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = lock_machine();
  if (event->mark.queue) queue_of(stream)->follow(*event->mark.queue, event->moment);
  queue_of(stream)->push([mark = event->mark] { return mark.reach(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{current_gpu()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto lock = lock_machine();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = lock_machine();
  require(event->gpu == stream->queue->gpu, "an event was recorded on a stream of another GPU");
  event->mark = {stream->queue, stream->queue->end()};
  event->moment = stream->queue->now();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto lock = lock_machine();
  return event->mark.is_reached() ? cudaSuccess : cudaErrorNotReady;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
