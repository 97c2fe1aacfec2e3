#include "dist/comm/host_copies.h"

namespace troupe::comm {

HostCopies::HostCopies(Round& round, Stream& stream) : stream_(stream) {
  const bool is_host = stream.device().is_host();
  for (const auto& [peer, rows, was_narrowed] : round.row_sends) {
    round.send(peer, is_host ? std::span(rows.data, rows.bytes()) : copy_out(rows));
  }
  for (const auto& [peer, rows, was_narrowed] : round.row_receives) {
    if (!is_host) incoming_.push_back({rows, std::vector<std::byte>(rows.bytes())});
    round.receive(peer,
                  std::span(is_host ? rows.data : incoming_.back().bytes.data(), rows.bytes()));
  }
}

void HostCopies::deliver() {
  for (const auto& [rows, bytes] : incoming_) stream_.upload(bytes.data(), rows);
}

std::span<const std::byte> HostCopies::copy_out(ConstView rows) {
  // The same rows often go to every peer.
  const auto [copy, is_new] = outgoing_.try_emplace({rows.data, rows.bytes()}, rows.bytes());
  if (is_new) stream_.download(rows, copy->second.data());
  return copy->second;
}

}  // namespace troupe::comm
