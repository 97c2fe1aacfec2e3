#include "dist/comm/communicator.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <numeric>

#include "core/base/activity.h"
#include "core/base/host.h"
#include "dist/comm/host_copies.h"
#include "dist/comm/narrow_rows.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe::comm {
namespace {

// Up to this size, copying some messages together costs less than sending them apart.
constexpr Index kMostJoinedBytes = 16 << 10;
// So few ranks send to each other directly, in one round.
constexpr int kMostDirectRanks = 4;

template <class Byte>
std::span<Byte> bytes_of(BasicView<Byte> view) {
  if (view.rows > 1 && view.stride != view.cols) throw Error("a view with gaps cannot be sent");
  return {view.data, static_cast<std::size_t>(view.bytes())};
}

std::vector<int> all_ranks(const Transport& transport) {
  std::vector<int> ranks(transport.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

/// Moves the messages that pass the test to the end of another list.
template <class Message, class Test>
void move_if(std::vector<Message>& from, std::vector<Message>& to, const Test& test) {
  std::ranges::copy_if(from, std::back_inserter(to), test);
  std::erase_if(from, test);
}

}  // namespace

Communicator::Communicator(Transport& transport)
    : Communicator(transport, all_ranks(transport), std::make_shared<Links>()) {}

Communicator::Communicator(Transport& transport, std::vector<int> members,
                           std::shared_ptr<Links> links)
    : transport_(transport),
      members_(std::move(members)),
      rank_(static_cast<int>(std::ranges::find(members_, transport.rank()) - members_.begin())),
      links_(std::move(links)) {
  if (rank_ == size()) {
    throw Error("rank {} is not in the group that it asked for", transport.rank());
  }
  for (const int member : members_) hosts_.push_back(transport.host_of(member));
  spans_hosts_ = std::ranges::count(hosts_, hosts_.front()) < size();
}

Communicator Communicator::group(std::span<const int> members) const {
  std::vector<int> ranks;
  for (const int member : members) ranks.push_back(members_.at(member));
  Communicator group(transport_, std::move(ranks), links_);
  group.timeout_ = timeout_;
  return group;
}

std::string Communicator::connect(Device& device, SumOrder order) {
  constexpr std::string_view kWhat = "the start of NCCL";
  links_->order = order;
  if (size() > 1) find_neighbours(device);
  std::unique_ptr<Fabric> fabric;
  agree(kWhat, [&] { fabric = size() == 1 ? nullptr : device.open_fabric(); });
  const std::vector<std::string> names = allgather_text(fabric ? fabric->device_name() : "", kWhat);
  std::map<std::string_view, int> users;
  for (const std::string& name : names) ++users[name];
  std::vector<int> linked;
  for (int rank = 0; rank < size(); ++rank) {
    if (!names[rank].empty() && users[names[rank]] == 1) linked.push_back(rank);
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
  if (!fabric) return "host memory, as NCCL was not found or is too old";
  if (self == linked.end()) return "host memory, as ranks share this GPU";
  if (linked.size() == 1) return "host memory, as no other rank has NCCL and a GPU to itself";
  links_->fabric = std::move(fabric);
  links_->device = &device;
  links_->neighbours.reset();
  links_->fabric_ranks.clear();
  for (int rank = 0; const int member : linked) links_->fabric_ranks[members_[member]] = rank++;
  return fmt::format("{} among {} GPUs", links_->fabric->description(), linked.size());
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
    if (!is_on_this_host(peer)) continue;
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
  const auto found = links_->fabric_ranks.find(members_.at(member));
  if (&stream.device() != links_->device || found == links_->fabric_ranks.end()) {
    return std::nullopt;
  }
  return found->second;
}

bool Communicator::stays_on_devices(const Stream& stream) const {
  if (size() == 1) return !stream.device().is_host();
  const auto is_linked = [&](int member) { return links_->fabric_ranks.contains(member); };
  return &stream.device() == links_->device && members_.size() == links_->fabric_ranks.size() &&
         std::ranges::all_of(members_, is_linked);
}

// A GPU's allocator caches, and knows when every stream is done with a block.
std::byte* Communicator::room_for_terms(Index bytes, Device& device, Memory& for_one_sum) {
  if (!device.is_host()) return (for_one_sum = device.allocate(bytes)).get();
  if (terms_capacity_ < bytes || !terms_) {
    terms_ = device.allocate(bytes);
    terms_capacity_ = bytes;
  }
  return terms_.get();
}

void Communicator::allreduce(View values, Stream& stream, std::string_view what, bool is_narrow) {
  const Index count = std::ssize(bytes_of(values)) / size_of(values.dtype);
  allreduce_rows({values.data, values.dtype, 1, count, count}, stream, what, is_narrow);
}

// The choice must be the same on all members, so it cannot depend on whether one has a GPU.
bool Communicator::is_for_transport(Index bytes) const {
  // Up to these sizes MPI's allreduce is no slower than halving; see docs/scaling.md.
  const Index most = size() > kMostDirectRanks ? 16 << 10 : 4 << 10;
  return links_->order == SumOrder::kAny && transport_.has_allreduce() && bytes <= most;
}

void Communicator::allreduce_rows(View terms, Stream& stream, std::string_view what,
                                  bool is_narrow) {
  if (size() * terms.rows == 1 || terms.cols == 0) return;
  const bool is_plain = terms.rows == 1 && links_->order == SumOrder::kAny && !is_narrow;
  if (is_plain && stays_on_devices(stream)) {
    bytes_sent_ += 2 * terms.bytes() * (size() - 1) / size();
    return links_->fabric->allreduce(terms, stream,
                                     {timeout_, fmt::format("the other GPUs, over {}", what)});
  }
  if (!is_plain || !is_for_transport(terms.bytes())) {
    return sum_by_halving(terms, stream, what, is_narrow);
  }
  if (stream.device().is_host()) return sum_by_transport(terms, what);
  std::vector<std::byte> copy(terms.bytes());
  stream.download(terms, copy.data());
  sum_by_transport({copy.data(), terms.dtype, 1, terms.cols, terms.cols}, what);
  stream.upload(copy.data(), terms);
}

void Communicator::sum_by_halving(View terms, Stream& stream, std::string_view what,
                                  bool is_narrow) {
  Memory memory;
  const auto room = [&](Index bytes) { return room_for_terms(bytes, stream.device(), memory); };
  const auto run_round = [&](Round round) {
    for (auto& send : round.row_sends) send.is_narrow = is_narrow;
    for (auto& receive : round.row_receives) receive.is_narrow = is_narrow;
    run(std::move(round), stream, what);
  };
  const auto on_summed = [&](View own) {
    if (is_narrow) round_in_place(own, stream);  // As the others will have it.
  };
  const Halving& halving =
      halvings_.try_emplace(links_->order, hosts_, links_->order).first->second;
  halving.sum(rank_, terms, stream, room, run_round, on_summed);
}

void Communicator::sum_by_transport(View values, std::string_view what) {
  bytes_sent_ += 2 * values.bytes() * (size() - 1) / size();
  const Activity activity(what, Activity::Kind::kWait);
  if (transport_.allreduce(members_, values, deadline())) return;
  throw Error("gave up after waiting {} s for the other ranks, over {}", timeout_.count(), what);
}

void Communicator::round_in_place(View rows, Stream& stream) {
  NarrowRows::round_in_place(rows, stream, links_->rounding = links_->rounding.with("next"));
}

void Communicator::carry(Round& round, Stream& stream, std::string_view what, bool is_relayed) {
  const auto goes_nowhere = [&](const auto& message) {
    return bytes_of(message.rows).empty() || message.peer == rank_;
  };
  std::erase_if(round.row_sends, goes_nowhere);
  std::erase_if(round.row_receives, goes_nowhere);
  // Other rounds, such as those of the next step's ids, must not move it.
  if (std::ranges::any_of(round.row_sends, &Round::RowMessage<ConstView>::is_narrow)) {
    links_->rounding = links_->rounding.with("next");
  }
  NarrowRows narrow(round, stream, links_->rounding);
  std::set<int> peers;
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
  transfer(round, what, is_relayed);
  copies.deliver();
  if (direct) {
    run(direct->read(), what);
    bytes_sent_ += direct->bytes_read_by_others();
  }
  narrow.deliver();
}

Fabric::Messages Communicator::take_linked(Round& round, const Stream& stream,
                                           std::set<int>& peers) {
  const auto take = [&](auto& from, auto& to) {
    for (const auto& [peer, rows, was_narrowed] : from) {
      const std::optional<int> link = link_to(peer, stream);
      if (!link) continue;
      to.push_back({*link, rows});
      peers.insert(members_[peer]);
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

std::vector<std::string> Communicator::all_to_all(std::span<const std::string> texts,
                                                  std::string_view what) {
  std::vector<std::size_t> lengths(size());
  std::vector<std::size_t> theirs(size());
  Round first;
  for (int peer = 0; peer < size(); ++peer) {
    first.send(peer, std::span(&(lengths[peer] = texts[peer].size()), 1));
    first.receive(peer, std::span(&theirs[peer], 1));
  }
  transfer(first, what, spans_hosts_);
  std::vector<std::string> given(size());
  Round second;
  for (int peer = 0; peer < size(); ++peer) {
    given[peer].resize(theirs[peer]);
    second.send(peer, std::span(texts[peer]));
    second.receive(peer, std::span(given[peer]));
  }
  transfer(second, what, spans_hosts_);
  given[rank_] = texts[rank_];
  return given;
}

void Communicator::allreduce(std::span<double> values, std::string_view what) {
  if (size() == 1 || values.empty()) return;
  const Index count = std::ssize(values);
  const View row{std::as_writable_bytes(values).data(), DType::kFloat64, 1, count, count};
  if (size() > kMostDirectRanks && is_for_transport(row.bytes())) {
    return sum_by_transport(row, what);
  }
  // Gathering takes half the rounds, but its bytes grow with the ranks.
  constexpr Index kMostGatheredBytes = 64 << 10;
  if (row.bytes() * size() > kMostGatheredBytes) {
    if (!host_) host_ = make_cpu_device(1);
    return sum_by_halving(row, *host_->create_stream(), what, /*is_narrow=*/false);
  }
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
  // Bruck's algorithm: a rank that has the parts of so many ranks, from its own on, hands them to
  // the rank that is so far before it. The parts wrap around, so a run of them may be two spans.
  const auto for_parts = [&](int first, int count, const auto& visit) {
    const int end = first % size() + count;
    visit(all.first(starts[std::min(end, size())]).subspan(starts[first % size()]));
    visit(all.first(starts[std::max(end - size(), 0)]));
  };
  const int radix = size() <= kMostDirectRanks ? kMostDirectRanks : 2;
  for (int held = 1; held < size(); held *= radix) {
    Round round;
    for (int far = held; far < std::min(held * radix, size()); far += held) {
      const int count = std::min(held, size() - far);
      for_parts(rank_, count,
                [&](auto bytes) { round.send((rank_ + size() - far) % size(), bytes); });
      for_parts(rank_ + far, count,
                [&](auto bytes) { round.receive((rank_ + far) % size(), bytes); });
    }
    transfer(round, what);
  }
}

void Communicator::transfer(Round& round, std::string_view what, bool is_relayed) {
  const auto is_own = [&](const auto& message) { return message.peer == rank_; };
  std::erase_if(round.sends, is_own);
  std::erase_if(round.receives, is_own);
  for (const Send& send : round.sends) bytes_sent_ += std::ssize(send.bytes);
  if (is_relayed) {
    if (!relay_) relay_.emplace(rank_, hosts_);
    const auto is_far = [&](const auto& message) { return !is_on_this_host(message.peer); };
    Round far;
    move_if(round.sends, far.sends, is_far);
    move_if(round.receives, far.receives, is_far);
    relay_->carry(std::move(far),
                  [&](Round& stage) { hand_to_transport(stage, what, JoinedMessages::kAnySize); });
  }
  hand_to_transport(round, what, kMostJoinedBytes);
}

void Communicator::hand_to_transport(Round& round, std::string_view what, Index most_joined_bytes) {
  const auto is_empty = [](const auto& message) { return message.bytes.empty(); };
  std::erase_if(round.sends, is_empty);
  std::erase_if(round.receives, is_empty);
  if (round.sends.empty() && round.receives.empty()) return;
  links_->joined.join(round, most_joined_bytes);

  Round own;
  const auto is_own = [&](const auto& message) { return message.peer == rank_; };
  move_if(round.sends, own.sends, is_own);
  move_if(round.receives, own.receives, is_own);
  if (!own.sends.empty()) std::ranges::copy(own.sends[0].bytes, own.receives.at(0).bytes.begin());

  const auto address = [&](auto& messages) {
    // Each rank begins with the one after it, so that they do not all fall on rank 0 first.
    std::ranges::rotate(messages, std::ranges::find_if(messages, [&](const auto& message) {
                          return message.peer > rank_;
                        }));
    for (auto& message : messages) message.peer = members_.at(message.peer);
  };
  address(round.sends);
  address(round.receives);
  const Activity activity(what, Activity::Kind::kWait);
  if (const auto late = transport_.transfer(round.sends, round.receives, deadline())) {
    throw Error("gave up after waiting {} s for rank {}, over {}", timeout_.count(), *late, what);
  }
  links_->joined.deliver();
}

Deadline Communicator::deadline() const {
  return Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(timeout_);
}

int Communicator::place_on_host(std::string_view what) {
  const std::vector<std::string> hosts = allgather_text(host_name(), what);
  return static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank(), hosts[rank()]));
}

}  // namespace troupe::comm
