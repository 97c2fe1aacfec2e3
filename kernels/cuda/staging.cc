#include "kernels/cuda/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace troupe::cuda {
namespace {

constexpr Index kChunkBytes = 1 << 20;

}  // namespace

const std::byte* Staging::add(std::span<const std::byte> host) {
  const Index bytes = std::ssize(host);
  reserve_on_device(bytes);
  on_device_.back().last_age = age_;
  std::byte* const data = on_device_.back().take(bytes);
  for (Index first = 0; first < bytes; first += kTransferBytes) {
    const Index size = std::min(kTransferBytes, bytes - first);
    std::byte* const held = pinned(size);
    std::memcpy(held, &host[first], size);
    const Index gap = round_up(unsent_.bytes, kMemoryAlignment);
    if (unsent_.to + gap == data + first && unsent_.from + gap == held) {
      unsent_.bytes = gap + size;
    } else {
      send();
      unsent_ = {data + first, held, size};
    }
  }
  return data;
}

void Staging::reserve(Index bytes) {
  reserve_on_device(bytes);
  reserve_pinned(std::min(bytes, kTransferBytes));
}

void Staging::send() {
  if (unsent_.bytes == 0) return;
  const auto [to, from, bytes] = std::exchange(unsent_, {});
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "queueing a copy");
}

void Staging::age() {
  ++age_;
  while (on_device_.size() > 1 && on_device_.front().last_age + Stream::kStagesKept < age_) {
    on_device_.pop_front();
  }
}

std::byte* Staging::pinned(Index bytes) {
  reserve_pinned(bytes);
  return pinned_.take(bytes);
}

// A chunk that is freed rests only until the copies that were queued by then, so none is left
// unsent.

void Staging::reserve_on_device(Index bytes) {
  if (!on_device_.empty() && on_device_.back().has_room(bytes)) return;
  send();
  const Index size = std::max(bytes, kChunkBytes);
  on_device_.push_back({device_.allocate(size), size, 0, age_});
}

void Staging::reserve_pinned(Index bytes) {
  if (pinned_.has_room(bytes)) return;
  send();
  const Index size = std::max(bytes, kChunkBytes);
  pinned_ = {pinned_allocator_->allocate(size), size};
}

std::byte* Staging::Chunk::take(Index wanted) {
  std::byte* data = memory.get() + used;
  used += round_up(wanted, kMemoryAlignment);
  return data;
}

}  // namespace troupe::cuda
