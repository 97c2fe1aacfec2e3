#include "dist/comm/communicator.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <numeric>

#include "core/base/activity.h"
#include "core/base/host.h"
#include "core/tensor/row_range.h"
#include "dist/comm/host_copies.h"
#include "kernels/kernels.h"

namespace troupe::comm {
namespace {

template <class Byte>
std::span<Byte> bytes_of(BasicView<Byte> view) {
  if (view.rows > 1 && view.stride != view.cols) throw Error("a view with gaps cannot be sent");
  return {view.data, static_cast<std::size_t>(view.bytes())};
}

std::span<std::byte> slice(std::span<std::byte> all, std::span<const Index> starts, int rank) {
  return all.subspan(starts[rank], starts[rank + 1] - starts[rank]);
}

/// Pairs of terms, the second of which is to be added to the first.
std::vector<std::pair<Index, Index>> additions(Index terms, SumOrder order) {
  std::vector<std::pair<Index, Index>> pairs;
  if (order != SumOrder::kTree) {
    for (Index term = 1; term < terms; ++term) pairs.emplace_back(0, term);
    return pairs;
  }
  for (Index span = 1; span < terms; span *= 2) {
    for (Index first = 0; first + span < terms; first += 2 * span) {
      pairs.emplace_back(first, first + span);
    }
  }
  return pairs;
}

}  // namespace

Communicator::Communicator(Transport& transport)
    : transport_(transport), members_(transport.size()), rank_(transport.rank()) {
  std::iota(members_.begin(), members_.end(), 0);
}

Communicator Communicator::group(std::span<const int> members) const {
  const auto self = std::ranges::find(members, rank_);
  if (self == members.end()) throw Error("rank {} is not in the group that it asked for", rank_);
  Communicator group(transport_);
  group.members_.clear();
  for (const int member : members) group.members_.push_back(members_.at(member));
  group.rank_ = static_cast<int>(self - members.begin());
  group.timeout_ = timeout_;
  group.links_ = links_;
  return group;
}

std::string Communicator::connect(Device& device, SumOrder order) {
  constexpr std::string_view kWhat = "the start of NCCL";
  links_->order = order;
  if (size() > 1) find_neighbours(device);
  std::unique_ptr<Fabric> fabric;
  agree(kWhat, [&] { fabric = size() == 1 ? nullptr : device.open_fabric(); });
  const std::vector<std::string> names = allgather_text(fabric ? fabric->device_name() : "", kWhat);
  std::vector<int> linked;
  for (int rank = 0; rank < size(); ++rank) {
    if (!names[rank].empty() && std::ranges::count(names, names[rank]) == 1) linked.push_back(rank);
  }
  const auto self = std::ranges::find(linked, rank_);
  if (linked.size() > 1) {
    std::string invitation;
    agree(kWhat, [&] { invitation = self == linked.begin() ? fabric->invite() : ""; });
    invitation = allgather_text(invitation, kWhat)[linked.front()];
    agree(kWhat, [&] {
      if (self == linked.end()) return;
      const Activity activity(kWhat, Activity::Kind::kWait);
      fabric->join(invitation, static_cast<int>(self - linked.begin()), std::ssize(linked),
                   {timeout_, fmt::format("the other GPUs, over {}", kWhat)});
    });
  }

  if (size() == 1) return "no other rank";
  if (device.is_host()) return "host memory";
  if (!fabric) return "host memory, as NCCL was not found";
  if (self == linked.end()) return "host memory, as ranks share this GPU";
  if (linked.size() == 1) return "host memory, as no other rank has NCCL and a GPU to itself";
  for (int& member : linked) member = members_[member];
  *links_ = {std::move(fabric), &device, std::move(linked), order};
  return fmt::format("{} among {} GPUs", links_->fabric->description(), links_->members.size());
}

void Communicator::find_neighbours(Device& device) {
  constexpr std::string_view kWhat = "the sharing of memory";
  std::unique_ptr<SharedHeap> own = device.is_host() ? SharedHeap::create() : nullptr;
  const std::vector<std::string> addresses = allgather_text(own ? own->address() : "", kWhat);
  Neighbours::Heaps heaps;
  std::vector<char> i_read(size());
  std::vector<char> reads_me(size());
  Round round;
  for (int peer = 0; peer < size(); ++peer) {
    if (own && peer != rank_) heaps[members_[peer]] = SharedHeap::open(addresses[peer]);
    i_read[peer] = static_cast<char>(heaps[members_[peer]] != nullptr);
    round.send(peer, std::span(&i_read[peer], 1));
    round.receive(peer, std::span(&reads_me[peer], 1));
  }
  transfer(round, kWhat);
  for (int peer = 0; peer < size(); ++peer) {
    if (i_read[peer] == 0 || reads_me[peer] == 0) heaps.erase(members_[peer]);
  }
  if (heaps.empty()) return;
  links_->neighbours = std::make_unique<Neighbours>(device, std::move(own), std::move(heaps));
}

Device& Communicator::memory_for_sending(Device& device) const {
  return links_->neighbours && device.is_host() ? *links_->neighbours : device;
}

bool Communicator::are_all_neighbours() const {
  const auto is_neighbour = [&](int member) {
    return links_->neighbours && links_->neighbours->heap_of(member) != nullptr;
  };
  return std::ranges::count_if(members_, is_neighbour) == size() - 1;
}

std::optional<int> Communicator::link_to(int member, const Stream& stream) const {
  const auto found = std::ranges::find(links_->members, members_.at(member));
  if (&stream.device() != links_->device || found == links_->members.end()) return std::nullopt;
  return found - links_->members.begin();
}

bool Communicator::stays_on_devices(const Stream& stream) const {
  if (size() == 1) return !stream.device().is_host();
  return &stream.device() == links_->device &&
         std::ranges::is_permutation(members_, links_->members);
}

// A GPU's allocator caches, and knows when every stream is done with a block.
std::byte* Communicator::room_for_terms(Index bytes, Device& device, Memory& for_one_sum) {
  if (!device.is_host()) return (for_one_sum = device.allocate(bytes)).get();
  if (terms_capacity_ < bytes) {
    terms_ = device.allocate(bytes);
    terms_capacity_ = bytes;
  }
  return terms_.get();
}

void Communicator::allreduce(View values, Stream& stream, std::string_view what) {
  const Index count = std::ssize(bytes_of(values)) / size_of(values.dtype);
  allreduce_rows({values.data, values.dtype, 1, count, count}, stream, what);
}

void Communicator::allreduce_rows(View terms, Stream& stream, std::string_view what) {
  const Index count = size() * terms.rows;
  if (count == 1) return;
  if (terms.rows == 1 && links_->order == SumOrder::kAny && stays_on_devices(stream)) {
    bytes_sent_ += 2 * terms.bytes() * (size() - 1) / size();
    return links_->fabric->allreduce(terms, stream,
                                     {timeout_, fmt::format("the other GPUs, over {}", what)});
  }
  const auto slice_of = [&](int rank, Index row) {
    const RowRange cols = RowRange::cut(terms.cols, rank, size());
    return terms.slice_rows(row, 1).slice_cols(cols.first, cols.count);
  };
  const View mine = slice_of(rank_, 0);
  Memory memory;
  const View room{room_for_terms(count * mine.bytes(), stream.device(), memory), mine.dtype, count,
                  mine.cols, mine.cols};
  const auto term = [&](Index number) {
    return number / terms.rows == rank_ ? slice_of(rank_, number % terms.rows)
                                        : room.slice_rows(number, 1);
  };

  Round scatter;
  Round gather;
  for (int peer = 0; peer < size(); ++peer) {
    for (Index row = 0; row < terms.rows; ++row) {
      scatter.send(peer, slice_of(peer, row));
      scatter.receive(peer, term(peer * terms.rows + row));
    }
    gather.send(peer, mine);
    gather.receive(peer, slice_of(peer, 0));
  }
  run(std::move(scatter), stream, what);
  // A sum grows in its first term's place, and the last addition lands in this rank's slice.
  for (Index left = count - 1; const auto& [first, second] : additions(count, links_->order)) {
    stream.launch(kernels::add(term(first), term(second), --left == 0 ? mine : term(first)));
  }
  run(std::move(gather), stream, what);
}

void Communicator::run(Round round, Stream& stream, std::string_view what) {
  const auto goes_nowhere = [&](const auto& message) {
    return bytes_of(message.rows).empty() || message.peer == rank_;
  };
  std::erase_if(round.row_sends, goes_nowhere);
  std::erase_if(round.row_receives, goes_nowhere);
  std::vector<int> peers;
  const Fabric::Messages linked = take_linked(round, stream, peers);

  std::optional<DirectReads> direct;
  if (links_->neighbours) direct.emplace(round, *links_->neighbours, members_);

  // Copying out waits for the stream, so it comes before the stream is given work that waits for
  // other ranks.
  HostCopies copies(round, stream);
  if (!peers.empty()) {
    links_->fabric->exchange(
        linked, stream,
        {timeout_, fmt::format("rank {}, over {}", fmt::join(peers, " or "), what)});
  }
  transfer(round, what);
  copies.deliver();
  if (!direct) return;
  run(direct->read(), what);
  bytes_sent_ += direct->bytes_read_by_others();
}

Fabric::Messages Communicator::take_linked(Round& round, const Stream& stream,
                                           std::vector<int>& peers) {
  const auto take = [&](auto& from, auto& to) {
    for (const auto& [peer, rows] : from) {
      const std::optional<int> link = link_to(peer, stream);
      if (!link) continue;
      to.push_back({*link, rows});
      if (std::ranges::count(peers, members_[peer]) == 0) peers.push_back(members_[peer]);
    }
    std::erase_if(from, [&](const auto& sent) { return link_to(sent.peer, stream).has_value(); });
  };
  Fabric::Messages linked;
  take(round.row_sends, linked.sends);
  take(round.row_receives, linked.receives);
  for (const auto& send : linked.sends) bytes_sent_ += send.rows.bytes();
  return linked;
}

std::vector<std::string> Communicator::allgather_text(std::string_view mine,
                                                      std::string_view what) {
  const Index length = std::ssize(mine);
  const std::vector<Index> lengths = allgather(std::span(&length, 1), what);
  const std::vector<char> joined = allgather(std::span(mine), lengths, what);
  std::vector<std::string> texts;
  for (auto next = joined.begin(); const Index count : lengths) {
    texts.emplace_back(next, next + count);
    next += count;
  }
  return texts;
}

void Communicator::allreduce(std::span<double> values, std::string_view what) {
  const std::vector<double> all = allgather<double>(values, what);
  std::ranges::fill(values, 0);
  for (std::size_t at = 0; at < all.size(); ++at) values[at % values.size()] += all[at];
}

void Communicator::allreduce(std::initializer_list<std::span<double>> arrays,
                             std::string_view what) {
  std::vector<double> all;
  for (const std::span<double> array : arrays) all.insert(all.end(), array.begin(), array.end());
  allreduce(all, what);
  for (auto next = all.begin(); const std::span<double> array : arrays) {
    next = std::ranges::copy_n(next, std::ssize(array), array.begin()).in;
  }
}

void Communicator::agree(std::string_view what, const std::function<void()>& work) {
  constexpr char kInputError = 'i';
  constexpr char kOtherError = 'e';
  std::string failure;
  try {
    const Activity activity(what);
    work();
  } catch (const InputError& error) {
    failure = kInputError + std::string(error.what());
  } catch (const std::exception& error) {
    failure = kOtherError + readable(error.what());
  }
  const std::vector<std::string> failures = allgather_text(failure, what);
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  if (first == failures.end()) return;
  const std::string where =
      first == failures.begin() ? "" : fmt::format("rank {}: ", first - failures.begin());
  throw SharedError(where + first->substr(1), first->front() == kInputError);
}

std::vector<Index> Communicator::starts_of(std::span<const Index> counts, Index unit) {
  std::vector<Index> starts{0};
  for (const Index count : counts) starts.push_back(starts.back() + count * unit);
  return starts;
}

void Communicator::fill_in(std::span<std::byte> all, std::span<const Index> starts,
                           std::string_view what) {
  if (std::ssize(starts) != size() + 1 || starts.back() != std::ssize(all)) {
    throw Error("the counts of {} do not fit the ranks or the buffer", what);
  }
  Round round;
  for (int peer = 0; peer < size(); ++peer) {
    round.send(peer, slice(all, starts, rank_));
    round.receive(peer, slice(all, starts, peer));
  }
  transfer(round, what);
}

void Communicator::transfer(Round& round, std::string_view what) {
  const auto address = [&](auto& messages) {
    std::erase_if(messages, [&](const auto& message) {
      return message.peer == rank_ || message.bytes.empty();
    });
    // Each rank begins with the one after it, so that they do not all fall on rank 0 first.
    std::ranges::stable_sort(messages, {}, [&](const auto& message) {
      return (message.peer + size() - rank_) % size();
    });
    for (auto& message : messages) message.peer = members_.at(message.peer);
  };
  address(round.sends);
  address(round.receives);
  for (const Send& send : round.sends) bytes_sent_ += std::ssize(send.bytes);

  if (round.sends.empty() && round.receives.empty()) return;
  const Activity activity(what, Activity::Kind::kWait);
  const Deadline deadline =
      Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(timeout_);
  if (const std::optional<int> late = transport_.transfer(round.sends, round.receives, deadline)) {
    throw Error("gave up after waiting {} s for rank {}, over {}", timeout_.count(), *late, what);
  }
}

int Communicator::place_on_host(std::string_view what) {
  const std::vector<std::string> hosts = allgather_text(host_name(), what);
  return static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank(), hosts[rank()]));
}

}  // namespace troupe::comm
