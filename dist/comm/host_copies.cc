#include "dist/comm/host_copies.h"

namespace troupe::comm {

HostCopies::HostCopies(Round& round, Stream& stream) : stream_(stream) {
  const bool is_host = stream.device().is_host();
  for (const auto& [peer, rows] : round.row_sends) {
    round.send(peer, is_host ? std::span(rows.data, rows.bytes()) : copy_out(rows));
  }
  for (const auto& [peer, rows] : round.row_receives) {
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
  for (const auto& copy : outgoing_) {
    if (copy.rows.data == rows.data && copy.rows.bytes() == rows.bytes()) return copy.bytes;
  }
  outgoing_.push_back({rows, std::vector<std::byte>(rows.bytes())});
  stream_.download(rows, outgoing_.back().bytes.data());
  return outgoing_.back().bytes;
}

}  // namespace troupe::comm
