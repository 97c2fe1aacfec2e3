#include "dist/comm/communicator.h"

#include <algorithm>
#include <exception>
#include <numeric>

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
  return group;
}

void Communicator::allreduce(View values, Stream& stream, std::string_view what) {
  if (size() == 1) return;
  const Index count = std::ssize(bytes_of(values)) / size_of(values.dtype);
  const auto slice_of = [&](int rank) {
    const Index first = count * rank / size();
    const Index cols = count * (rank + 1) / size() - first;
    return View{values.data + first * size_of(values.dtype), values.dtype, 1, cols, cols};
  };
  const View mine = slice_of(rank_);
  if (terms_capacity_ < size() * mine.bytes()) {
    terms_capacity_ = size() * mine.bytes();
    terms_ = stream.device().allocate(terms_capacity_);
  }
  const View terms{terms_.get(), mine.dtype, size(), mine.cols, mine.cols};
  const auto term = [&](int rank) { return rank == rank_ ? mine : terms.slice_rows(rank, 1); };

  Round scatter;
  Round gather;
  for (int peer = 0; peer < size(); ++peer) {
    scatter.send(peer, slice_of(peer));
    scatter.receive(peer, term(peer));
    gather.send(peer, mine);
    gather.receive(peer, slice_of(peer));
  }
  run(std::move(scatter), stream, what);
  // The sum grows in the first term's place, and its last addition lands in this rank's slice.
  for (int rank = 1; rank < size(); ++rank) {
    stream.launch(kernels::add(term(0), term(rank), rank + 1 == size() ? mine : term(0)));
  }
  run(std::move(gather), stream, what);
}

void Communicator::run(Round round, Stream& stream, std::string_view what) {
  for (const auto& [peer, rows] : round.row_sends) round.send(peer, bytes_of(rows));
  for (const auto& [peer, rows] : round.row_receives) round.receive(peer, bytes_of(rows));
  stream.synchronize();
  transfer(round, what);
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

void Communicator::agree(std::string_view what, const std::function<void()>& work) {
  constexpr char kInputError = 'i';
  constexpr char kOtherError = 'e';
  std::string failure;
  try {
    work();
  } catch (const InputError& error) {
    failure = kInputError + std::string(error.what());
  } catch (const std::exception& error) {
    failure = kOtherError + std::string(error.what());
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

  const Deadline deadline =
      Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(timeout_);
  if (const std::optional<int> late = transport_.transfer(round.sends, round.receives, deadline)) {
    throw Error("gave up after waiting {} s for rank {}, over {}", timeout_.count(), *late, what);
  }
}

}  // namespace troupe::comm
