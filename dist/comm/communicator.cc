#include "dist/comm/communicator.h"

#include <algorithm>
#include <exception>
#include <numeric>

#include "kernels/kernels.h"

namespace troupe::comm {
namespace {

std::span<std::byte> bytes_of(View view) {
  if (view.rows > 1 && view.stride != view.cols) throw Error("a view with gaps cannot be sent");
  return {view.data, static_cast<std::size_t>(view.bytes())};
}

std::span<std::byte> slice(std::span<std::byte> all, std::span<const Index> starts, int rank) {
  return all.subspan(starts[rank], starts[rank + 1] - starts[rank]);
}

View as_row(std::span<std::byte> bytes, DType dtype) {
  const Index cols = std::ssize(bytes) / size_of(dtype);
  return {bytes.data(), dtype, 1, cols, cols};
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
  const std::span<std::byte> all = bytes_of(values);
  std::vector<Index> starts;
  for (int rank = 0; rank <= size(); ++rank) {
    starts.push_back(values.rows * values.cols * rank / size() * size_of(values.dtype));
  }
  const std::span<std::byte> mine = slice(all, starts, rank_);
  if (terms_capacity_ < size() * std::ssize(mine)) {
    terms_capacity_ = size() * std::ssize(mine);
    terms_ = stream.device().allocate(terms_capacity_);
  }
  const auto term = [&](int rank) {
    return rank == rank_ ? mine : std::span(terms_.get() + rank * mine.size(), mine.size());
  };

  std::vector<Send> sends;
  std::vector<Receive> receives;
  for (int peer = 0; peer < size(); ++peer) {
    sends.push_back({peer, slice(all, starts, peer)});
    receives.push_back({peer, term(peer)});
  }
  stream.synchronize();
  transfer(std::move(sends), std::move(receives), what);

  // The sum grows in the first term's place, and its last addition lands in this rank's slice.
  const View sum = as_row(term(0), values.dtype);
  for (int rank = 1; rank < size(); ++rank) {
    const View out = rank + 1 == size() ? as_row(mine, values.dtype) : sum;
    stream.launch(kernels::add(sum, as_row(term(rank), values.dtype), out));
  }
  stream.synchronize();
  fill_in(all, starts, what);
}

void Communicator::allgather_rows(View all, std::span<const Index> counts, std::string_view what) {
  fill_in(bytes_of(all), starts_of(counts, all.row_bytes()), what);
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
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for (int peer = 0; peer < size(); ++peer) {
    sends.push_back({peer, slice(all, starts, rank_)});
    receives.push_back({peer, slice(all, starts, peer)});
  }
  transfer(std::move(sends), std::move(receives), what);
}

void Communicator::transfer(std::vector<Send> sends, std::vector<Receive> receives,
                            std::string_view what) {
  const auto address = [&](auto& messages) {
    // Each rank begins with the one after it, so that they do not all fall on rank 0 first.
    std::rotate(messages.begin(), messages.begin() + rank_, messages.end());
    std::erase_if(messages, [&](const auto& message) {
      return message.peer == rank_ || message.bytes.empty();
    });
    for (auto& message : messages) message.peer = members_[message.peer];
  };
  address(sends);
  address(receives);
  for (const Send& send : sends) bytes_sent_ += std::ssize(send.bytes);

  const Deadline deadline =
      Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(timeout_);
  if (const std::optional<int> late = transport_.transfer(sends, receives, deadline)) {
    throw Error("gave up after waiting {} s for rank {}, over {}", timeout_.count(), *late, what);
  }
}

}  // namespace troupe::comm
