#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/base/seconds.h"
#include "dist/comm/halving.h"
#include "dist/comm/host_relay.h"
#include "dist/comm/joined_messages.h"
#include "dist/comm/neighbours.h"
#include "dist/comm/round.h"
#include "dist/comm/transport.h"
#include "kernels/device.h"

namespace troupe::comm {

/// A failure that all ranks throw together, so that one can report it and all can leave in order.
class SharedError : public Error {
 public:
  SharedError(std::string_view message, bool is_input_error)
      : Error("{}", message), is_input_error_(is_input_error) {}

  [[nodiscard]] bool is_input_error() const { return is_input_error_; }

 private:
  bool is_input_error_;
};

/// Collectives among a group of ranks. All members make the same calls in the same order, and all
/// end with the same bits.
///
/// Each call has a deadline. `what` names the data, for the error that names the rank that was
/// late.
class Communicator {
 public:
  /// For a job whose stalls someone else watches for.
  static constexpr Seconds kNoTimeout = std::chrono::years(10);

  /// The group of all ranks.
  explicit Communicator(Transport& transport);

  /// Some members of this group, this rank among them, renumbered in the order given.
  [[nodiscard]] Communicator group(std::span<const int> members) const;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_on_this_host(int member) const { return hosts_[member] == hosts_[rank_]; }
  [[nodiscard]] bool spans_hosts() const { return spans_hosts_; }
  [[nodiscard]] Index bytes_sent() const { return bytes_sent_; }

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  /// Links the ranks that have a GPU to themselves, and NCCL. From then on, in all groups, tensors
  /// between two such ranks travel on the GPUs' streams with no wait on the host. All others pass
  /// through host memory and the transport, as they do without this call. Returns which it is for
  /// this rank, in words.
  ///
  /// Two linked ranks must both give a stream of the linked device, or both another.
  std::string connect(Device& device, SumOrder order = SumOrder::kTree);

  /// For all groups, from now on.
  void set_sum_order(SumOrder order) { links_->order = order; }
  /// Likewise, the source of the rounding of narrow messages.
  void set_rounding(RandomKey rounding) { links_->rounding = rounding.with(transport_.rank()); }

  /// For tensors that are sent often. Ranks on the CPUs of one host, once they are connected, read
  /// such memory where it lies. For all others, this is `device` itself.
  [[nodiscard]] Device& memory_for_sending(Device& device) const;
  /// Whether all other members read it so.
  [[nodiscard]] bool are_all_neighbours() const;

  /// Whether all members are GPUs whose tensors reach each other without the host. If it holds for
  /// one member, it does for all.
  [[nodiscard]] bool stays_on_devices(const Stream& stream) const;

  // Tensors. Their rows have no gaps. They travel after the stream's work so far, and before its
  // later work.

  /// Replaces the values with their sum over the ranks. If `is_narrow`, they travel as bfloat16,
  /// and the sum is rounded to that.
  void allreduce(View values, Stream& stream, std::string_view what, bool is_narrow = false);
  /// The same where each row is a term, and all ranks have equally many. They are numbered by rank
  /// and then by row. The sum takes the place of the first row, and the others are lost.
  void allreduce_rows(View terms, Stream& stream, std::string_view what, bool is_narrow = false);
  /// The two ways that it chooses between on the host, for the benchmark that compares them.
  void sum_by_halving(View terms, Stream& stream, std::string_view what, bool is_narrow);
  void sum_by_transport(View values, std::string_view what);

  /// Gives the rows the values that a narrow message would deliver.
  void round_in_place(View rows, Stream& stream);

  /// Only the ranks that have messages in the round take part. What it receives in host memory is
  /// there on return.
  void run(Round round, Stream& stream, std::string_view what) {
    carry(round, stream, what, /*is_relayed=*/false);
  }
  /// The same for a round in which most ranks may have something for most others. All take part,
  /// and what passes through host memory takes one message for each pair of hosts.
  void run_by_hosts(Round round, Stream& stream, std::string_view what) {
    carry(round, stream, what, /*is_relayed=*/spans_hosts_);
  }

  // Small things in host memory.

  /// For a round without rows.
  void run(Round round, std::string_view what) { transfer(round, what); }

  /// The values of each rank in turn, in log2(P) rounds. All give equally many.
  template <class T>
  std::vector<T> allgather(std::span<const T> mine, std::string_view what) {
    return allgather(mine, std::vector<Index>(size(), std::ssize(mine)), what);
  }

  /// The same, where rank r gives `counts[r]` values.
  template <class T>
  std::vector<T> allgather(std::span<const T> mine, std::span<const Index> counts,
                           std::string_view what) {
    const std::vector<Index> starts = starts_of(counts, 1);
    std::vector<T> all(starts.back());
    std::ranges::copy(mine.first(counts[rank_]), all.begin() + starts[rank_]);
    fill_in(std::as_writable_bytes(std::span(all)), starts_of(counts, sizeof(T)), what);
    return all;
  }

  std::vector<std::string> allgather_text(std::string_view mine, std::string_view what);
  /// Rank 0's.
  std::string broadcast_text(std::string_view text, std::string_view what) {
    return allgather_text(rank_ == 0 ? text : "", what).front();
  }
  /// Gives each rank a text of its own. Returns those that this one was given, by sender.
  std::vector<std::string> all_to_all(std::span<const std::string> texts, std::string_view what);
  /// How many of the ranks before this one are on its host.
  int place_on_host(std::string_view what);

  void allreduce(std::span<double> values, std::string_view what);
  /// Several arrays in one round.
  void allreduce(std::initializer_list<std::span<double>> arrays, std::string_view what);

  /// Runs `work`, which must not communicate, and waits for all ranks to have run theirs. If any
  /// threw, all throw a SharedError with the message of the lowest such rank.
  void agree(std::string_view what, const std::function<void()>& work);

 private:
  /// What `connect` made. All groups share it, so that NCCL sees one order of operations.
  struct Links {
    std::unique_ptr<Fabric> fabric;  ///< Null unless this rank is linked.
    const Device* device = nullptr;
    std::map<int, int> fabric_ranks;  ///< By rank in the transport.
    SumOrder order{};
    std::unique_ptr<Neighbours> neighbours;  ///< Null if there are none.
    RandomKey rounding;
    JoinedMessages joined;
  };

  Communicator(Transport& transport, std::vector<int> members, std::shared_ptr<Links> links);

  void find_neighbours(Device& device);
  /// The member's rank in the fabric, if this stream's tensors reach it that way.
  [[nodiscard]] std::optional<int> link_to(int member, const Stream& stream) const;
  /// Takes the row messages that have a link out of the round, and counts their bytes.
  Fabric::Messages take_linked(Round& round, const Stream& stream, std::set<int>& peers);
  [[nodiscard]] bool is_for_transport(Index bytes) const;
  std::byte* room_for_terms(Index bytes, Device& device, Memory& for_one_sum);
  void carry(Round& round, Stream& stream, std::string_view what, bool is_relayed);

  static std::vector<Index> starts_of(std::span<const Index> counts, Index unit);

  /// Rank r holds bytes starts[r] .. starts[r + 1] of `all`. Fills in the rest.
  void fill_in(std::span<std::byte> all, std::span<const Index> starts, std::string_view what);
  /// The round's messages in host memory.
  void transfer(Round& round, std::string_view what, bool is_relayed = false);
  /// A member's messages to itself are delivered too.
  void hand_to_transport(Round& round, std::string_view what, Index most_joined_bytes);
  [[nodiscard]] Deadline deadline() const;

  Transport& transport_;
  std::vector<int> members_;  ///< Their ranks in the transport.
  std::vector<int> hosts_;    ///< By member.
  int rank_;
  bool spans_hosts_;
  Seconds timeout_ = std::chrono::minutes(10);
  Index bytes_sent_ = 0;
  std::shared_ptr<Links> links_;
  // Each is made at its first use.
  std::map<SumOrder, Halving> halvings_;
  std::optional<HostRelay> relay_;
  std::unique_ptr<Device> host_;
  Memory terms_;  ///< On the host, the other ranks' terms of this rank's slice of a sum.
  Index terms_capacity_ = 0;
};

}  // namespace troupe::comm
