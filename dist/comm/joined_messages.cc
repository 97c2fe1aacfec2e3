#include "dist/comm/joined_messages.h"

#include <algorithm>
#include <utility>

namespace troupe::comm {
namespace {

/// Replaces messages by stretches of the buffer, and returns those that it has replaced, in order.
template <class Message>
std::vector<Message> replace_by_peer(std::vector<Message>& messages, Index most_bytes,
                                     std::vector<std::byte>& buffer) {
  std::ranges::stable_sort(messages, {}, &Message::peer);
  std::vector<Message> kept;
  std::vector<Message> replaced;
  std::vector<std::pair<std::size_t, Index>> joined;  // A place in `kept`, and a size.
  Index total = 0;
  for (auto first = messages.begin(); first != messages.end();) {
    const auto end =
        std::ranges::upper_bound(first, messages.end(), first->peer, {}, &Message::peer);
    Index bytes = 0;
    for (auto one = first; one != end; ++one) bytes += std::ssize(one->bytes);
    const bool joins = end - first > 1 && bytes <= most_bytes;
    if (joins) {
      joined.emplace_back(kept.size(), bytes);
      kept.push_back({first->peer});
      total += bytes;
    }
    std::copy(first, end, std::back_inserter(joins ? replaced : kept));
    first = end;
  }
  if (std::ssize(buffer) < total) buffer.resize(total);
  for (Index start = 0; const auto& [place, bytes] : joined) {
    kept[place].bytes = std::span(buffer).subspan(std::exchange(start, start + bytes), bytes);
  }
  messages = std::move(kept);
  return replaced;
}

}  // namespace

void JoinedMessages::join(Round& round, Index most_bytes) {
  const std::vector<Send> pieces = replace_by_peer(round.sends, most_bytes, outgoing_);
  for (auto to = outgoing_.begin(); const Send& piece : pieces) {
    to = std::ranges::copy(piece.bytes, to).out;
  }
  pieces_ = replace_by_peer(round.receives, most_bytes, incoming_);
}

void JoinedMessages::deliver() {
  for (auto from = incoming_.begin(); const Receive& piece : pieces_) {
    std::copy_n(from, piece.bytes.size(), piece.bytes.begin());
    from += std::ssize(piece.bytes);
  }
}

}  // namespace troupe::comm
