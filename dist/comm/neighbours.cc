#include "dist/comm/neighbours.h"

#include <algorithm>
#include <functional>

namespace troupe::comm {
namespace {

// A shorter message is through before a second transfer would be.
constexpr Index kLeastBytes = 16 << 10;

}  // namespace

DirectReads::DirectReads(Round& round, const Neighbours& neighbours, std::span<const int> members) {
  const auto take = [&](auto& from, auto& to) {
    const auto stays = [&](const auto& message) {
      return message.rows.bytes() < kLeastBytes ||
             neighbours.heap_of(members[message.peer]) == nullptr;
    };
    for (const auto& message : from) {
      if (stays(message)) continue;
      to.push_back({message.peer, message.rows, neighbours.heap_of(members[message.peer])});
    }
    std::erase_if(from, std::not_fn(stays));
  };
  take(round.row_sends, sends_);
  take(round.row_receives, receives_);

  for (Message<ConstView>& send : sends_) {
    const std::optional<Index> offset = neighbours.own_heap().offset_of(send.rows.data);
    send.place = {offset.value_or(kElsewhere), send.rows.bytes()};
    round.send(send.peer, std::span(&send.place, 1));
    if (offset) bytes_read_by_others_ += send.rows.bytes();
  }
  for (Message<View>& receive : receives_) {
    round.receive(receive.peer, std::span(&receive.place, 1));
  }
}

Round DirectReads::read() {
  // Between two ranks, all whole messages come before all receipts.
  Round round;
  for (const auto& [peer, rows, heap, place, receipt] : sends_) {
    if (place.offset == kElsewhere) round.send(peer, std::span(rows.data, rows.bytes()));
  }
  for (const auto& [peer, rows, heap, place, receipt] : receives_) {
    if (place.bytes != rows.bytes()) {
      throw Error("rank {} sent a message of another size than was expected", peer);
    }
    if (place.offset == kElsewhere) {
      round.receive(peer, std::span(rows.data, rows.bytes()));
    } else {
      std::ranges::copy(heap->bytes_at(place.offset, place.bytes), rows.data);
      round.send(peer, std::span(&receipt, 1));
    }
  }
  for (auto& [peer, rows, heap, place, receipt] : sends_) {
    if (place.offset != kElsewhere) round.receive(peer, std::span(&receipt, 1));
  }
  return round;
}

}  // namespace troupe::comm
