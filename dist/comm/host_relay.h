#pragma once

// Carries a round's messages between hosts in one message for each pair of them. For each other
// host, one of a host's ranks is the gateway. It collects what its neighbours send there, and hands
// out what comes from there. The hosts are dealt out among the ranks, so all share the work.

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "dist/comm/round.h"

namespace troupe::comm {

class HostRelay {
 public:
  /// `hosts` is by member.
  HostRelay(int member, std::span<const int> hosts);

  /// All of a host's members call this, each with its messages for other hosts. `transfer` must
  /// join the messages that have one peer, and deliver those of a member to itself.
  void carry(Round round, const std::function<void(Round&)>& transfer);

 private:
  /// What a neighbour sends to one rank elsewhere, and what it receives from that rank.
  using Sizes = std::array<Index, 2>;

  [[nodiscard]] bool is_elsewhere(int member) const { return hosts_[member] != hosts_[member_]; }
  [[nodiscard]] std::span<const int> neighbours() const { return by_host_[hosts_[member_]]; }
  /// The member on the host of `near` that deals with the host of `far`.
  [[nodiscard]] int gateway(int near, int far) const;
  /// By neighbour, and then by the ranks that this one is the gateway to.
  std::vector<Sizes> learn_sizes(const Round& round, const std::function<void(Round&)>& transfer);

  int member_;
  std::vector<int> hosts_;                 ///< Numbered from 0.
  std::vector<std::vector<int>> by_host_;  ///< Rising members.
  std::vector<int> served_;                ///< The rising members that this one is the gateway to.
  std::vector<std::byte> passing_;
};

}  // namespace troupe::comm
