#include "dist/shard/early_rows.h"

#include <bit>

#include "kernels/kernels.h"

namespace troupe {

EarlyRows::EarlyRows(const RouteContext& context, const ParameterSpec& spec)
    : context_(context),
      leaving_(context.memory_for_sending(), spec.dtype, 0, spec.cols()),
      arriving_(context.stream.device(), spec.dtype, 0, spec.cols()) {}

void EarlyRows::choose(std::vector<Share> wanted, std::vector<Share> asked,
                       std::span<const Index> places, const std::function<bool(Index)>& will_change,
                       comm::Round& round) {
  wanted_ = std::move(wanted);
  asked_ = std::move(asked);
  places_.assign(places.begin(), places.end());
  marks_asked_.assign(asked_.size(), {});
  for (std::size_t at = 0; at < asked_.size(); ++at) {
    const auto& [worker, ids] = asked_[at];
    std::vector<std::uint8_t>& bits = marks_asked_[at].bits;
    bits.resize(ceil_div(ids.count, 8));
    // Its own rows cross no link.
    for (Index row = 0; worker != context_.rank() && row < ids.count; ++row) {
      if (!will_change(places[ids.row(row)])) bits[row / 8] |= 1U << row % 8;
    }
    round.send(worker, std::span(bits));
  }
  marks_wanted_.assign(wanted_.size(), {});
  for (std::size_t at = 0; at < wanted_.size(); ++at) {
    marks_wanted_[at].bits.resize(ceil_div(wanted_[at].ids.count, 8));
    round.receive(wanted_[at].peer, std::span(marks_wanted_[at].bits));
  }
}

View EarlyRows::place_for(std::size_t owner, bool early) {
  const RowRange ids = wanted_[owner].ids;
  const Index count = marks_wanted_[owner].early;
  return early ? arriving_.view().slice_rows(ids.first, count)
               : arriving_.view().slice_rows(ids.first + count, ids.count - count);
}

void EarlyRows::send_early(const Weights* table, comm::Round& round) {
  for (Marks& marks : marks_wanted_) {
    for (const std::uint8_t byte : marks.bits) marks.early += std::popcount(byte);
  }
  arriving_.resize(wanted_.empty() ? 0 : wanted_.back().ids.row(wanted_.back().ids.count));
  leaving_.resize(std::ssize(places_));
  send(table, /*early=*/true, round);
}

void EarlyRows::send_late(const Weights* table, comm::Round& round) {
  send(table, /*early=*/false, round);
  // All owners have the same scale. Where a worker is none of them, one tells it.
  if (table != nullptr) scale_ = table->scale();
  const Cluster& cluster = context_.plan.cluster;
  const auto teller = [&](int worker) { return cluster.workers + worker % cluster.servers; };
  if (table == nullptr && context_.is_worker()) {
    round.receive(teller(context_.rank()), std::span(&scale_, 1));
  }
  for (const auto& [worker, ids] : asked_) {
    if (!context_.is_worker() && teller(worker) == context_.rank()) {
      round.send(worker, std::span(&scale_, 1));
    }
  }
}

void EarlyRows::send(const Weights* table, bool early, comm::Round& round) {
  std::vector<Index> chosen;
  for (std::size_t at = 0; at < asked_.size(); ++at) {
    const auto& [worker, ids] = asked_[at];
    chosen.clear();
    for (Index row = 0; row < ids.count; ++row) {
      if (marks_asked_[at].is_early(row) == early) chosen.push_back(places_[ids.row(row)]);
    }
    const View out = worker == context_.rank()
                         ? place_for(at, early)
                         : leaving_.view().slice_rows(ids.first, std::ssize(chosen));
    table->read_stored_rows(chosen, out, context_.stream);
    round.send(worker, out);
  }
  for (std::size_t at = 0; at < wanted_.size(); ++at) {
    round.receive(wanted_[at].peer, place_for(at, early));
  }
}

void EarlyRows::arrange(View rows) {
  std::vector<Index> arrivals;
  arrivals.reserve(rows.rows);
  for (std::size_t at = 0; at < wanted_.size(); ++at) {
    const Marks& marks = marks_wanted_[at];
    Index early = wanted_[at].ids.first;
    Index late = early + marks.early;
    for (Index row = 0; row < wanted_[at].ids.count; ++row) {
      arrivals.push_back(marks.is_early(row) ? early++ : late++);
    }
  }
  Stream& stream = context_.stream;
  stream.launch(kernels::GatherRows{arriving_.view(), stream.stage<Index>(arrivals), rows, scale_});
}

}  // namespace troupe
