#include "kernels/cuda/gpu.h"

#include <thread>

namespace troupe::cuda {
namespace {

using namespace std::chrono_literals;

constexpr auto kEagerTime = 5ms;
constexpr auto kNapTime = 50us;

bool is_done(cudaError_t status) {
  if (status != cudaErrorNotReady) check(status, "running its queued work");
  return status == cudaSuccess;
}

StreamHandle create_stream() {
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "creating a stream");
  return {created, cudaStreamDestroy};
}

}  // namespace

bool has_happened(const Event& event) {
  return is_done(cudaEventQuery(static_cast<cudaEvent_t>(event.get())));
}

void pause(Clock::time_point start) {
  if (Clock::now() - start < kEagerTime) return std::this_thread::yield();
  std::this_thread::sleep_for(kNapTime);
}

template <class T>
std::vector<std::shared_ptr<T>> Gpu::living(std::vector<std::weak_ptr<T>>& all) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(all, [](const std::weak_ptr<T>& one) { return one.expired(); });
  std::vector<std::shared_ptr<T>> alive;
  for (const std::weak_ptr<T>& one : all) {
    if (std::shared_ptr<T> held = one.lock()) alive.push_back(std::move(held));
  }
  return alive;
}

StreamHandle Gpu::add_stream() {
  select();
  StreamHandle stream = create_stream();
  const std::scoped_lock lock(mutex_);
  streams_.push_back(stream);
  return stream;
}

Event Gpu::record(cudaStream_t stream) const {
  select();
  cudaEvent_t created = nullptr;
  check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "creating an event");
  Event event(created, cudaEventDestroy);
  check(cudaEventRecord(created, stream), "recording an event");
  return event;
}

std::vector<Event> Gpu::record_all() {
  std::vector<Event> events;
  for (const StreamHandle& stream : living(streams_)) events.push_back(record(stream.get()));
  return events;
}

void Gpu::wait_for(cudaStream_t stream) {
  select();
  const Clock::time_point start = Clock::now();
  while (true) {
    const bool has_ended = is_done(cudaStreamQuery(stream));
    // Also at the end, for work that was abandoned ends too, with no results.
    for (const auto& watchdog : living(watchdogs_)) watchdog->inspect(start);
    if (has_ended) return;
    pause(start);
  }
}

void Gpu::wait_for_all() {
  for (const StreamHandle& stream : living(streams_)) wait_for(stream.get());
}

void Gpu::wait_for(const Event& event) {
  select();
  std::unique_lock lock(mutex_);
  if (!for_events_) for_events_ = create_stream();
  lock.unlock();
  check(cudaStreamWaitEvent(for_events_.get(), static_cast<cudaEvent_t>(event.get()), 0),
        "joining two streams");
  wait_for(for_events_.get());
}

void Gpu::add_watchdog(std::weak_ptr<Watchdog> watchdog) {
  const std::scoped_lock lock(mutex_);
  watchdogs_.push_back(std::move(watchdog));
}

void Gpu::abandon_watched_work() {
  for (const auto& watchdog : living(watchdogs_)) watchdog->abandon();
}

}  // namespace troupe::cuda
