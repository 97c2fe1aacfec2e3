#include "dist/comm/host_relay.h"

#include <algorithm>
#include <map>
#include <utility>

namespace troupe::comm {

HostRelay::HostRelay(int member, std::span<const int> hosts) : member_(member) {
  std::map<int, int> numbers;
  for (const int host : hosts) {
    const int number = numbers.try_emplace(host, numbers.size()).first->second;
    by_host_.resize(numbers.size());
    by_host_[number].push_back(static_cast<int>(hosts_.size()));
    hosts_.push_back(number);
  }
  for (int far = 0; far < std::ssize(hosts); ++far) {
    if (is_elsewhere(far) && gateway(member, far) == member) served_.push_back(far);
  }
}

int HostRelay::gateway(int near, int far) const {
  const std::vector<int>& candidates = by_host_[hosts_[near]];
  return candidates[hosts_[far] % candidates.size()];
}

std::vector<HostRelay::Sizes> HostRelay::learn_sizes(const Round& round,
                                                     const std::function<void(Round&)>& transfer) {
  std::vector<Sizes> own(hosts_.size());
  for (const Send& send : round.sends) own[send.peer][0] += std::ssize(send.bytes);
  for (const Receive& receive : round.receives) own[receive.peer][1] += std::ssize(receive.bytes);
  std::vector<Sizes> all(neighbours().size() * served_.size());
  Round sizes;
  for (int far = 0; far < std::ssize(hosts_); ++far) {
    if (is_elsewhere(far)) sizes.send(gateway(member_, far), std::span(&own[far], 1));
  }
  for (std::size_t at = 0; const int near : neighbours()) {
    sizes.receive(near, std::span(all).subspan(at++ * served_.size(), served_.size()));
  }
  transfer(sizes);
  return all;
}

// Between two hosts, the bytes go by sender and then by receiver.
void HostRelay::carry(Round round, const std::function<void(Round&)>& transfer) {
  std::ranges::stable_sort(round.sends, {}, &Send::peer);
  std::ranges::stable_sort(round.receives, {}, &Receive::peer);
  if (neighbours().size() == 1) {
    for (Send& send : round.sends) send.peer = gateway(send.peer, member_);
    for (Receive& receive : round.receives) receive.peer = gateway(receive.peer, member_);
    return transfer(round);
  }

  const std::vector<Sizes> sizes = learn_sizes(round, transfer);
  Index total = 0;
  for (const auto& [out, in] : sizes) total += out + in;
  if (std::ssize(passing_) < total) passing_.resize(total);
  std::span<std::byte> left = passing_;
  const auto take = [&](Index bytes) {
    return std::exchange(left, left.subspan(bytes)).first(bytes);
  };

  Round collect{.sends = std::move(round.sends)};
  Round cross;
  Round hand_out{.receives = std::move(round.receives)};
  for (Send& send : collect.sends) send.peer = gateway(member_, send.peer);
  for (Receive& receive : hand_out.receives) receive.peer = gateway(member_, receive.peer);
  const std::size_t served = served_.size();
  for (std::size_t near = 0; near < neighbours().size(); ++near) {
    for (std::size_t far = 0; far < served; ++far) {
      const std::span<std::byte> bytes = take(sizes[near * served + far][0]);
      collect.receive(neighbours()[near], bytes);
      cross.send(gateway(served_[far], member_), bytes);
    }
  }
  for (std::size_t far = 0; far < served; ++far) {
    for (std::size_t near = 0; near < neighbours().size(); ++near) {
      const std::span<std::byte> bytes = take(sizes[near * served + far][1]);
      cross.receive(gateway(served_[far], member_), bytes);
      hand_out.send(neighbours()[near], bytes);
    }
  }
  for (Round* stage : {&collect, &cross, &hand_out}) transfer(*stage);
}

}  // namespace troupe::comm
