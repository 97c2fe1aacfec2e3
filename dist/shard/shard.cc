#include "dist/shard/shard.h"

#include <algorithm>
#include <utility>

namespace troupe {

Shard::Shard(const RouteContext& context)
    : context_(context), sums_(context), replicas_(context), routes_{&replicas_} {
  for (int parameter = 0; parameter < std::ssize(context.inventory); ++parameter) {
    has_rounds_ |= context.inventory[parameter].is_sparse || !context.plan.is_replicated(parameter);
    if (context.pulls_early(parameter)) {
      early_placements_.insert(context.plan.placements[parameter]);
    }
    if (context.plan.is_replicated(parameter) && !context.is_worker()) continue;
    if (context.inventory[parameter].is_sparse) {
      others_.push_back(make_table_route(context, parameter));
    } else if (!context.plan.is_replicated(parameter)) {
      others_.push_back(make_split_route(context, parameter));
    }
  }
  for (const std::unique_ptr<Route>& route : others_) routes_.push_back(route.get());
}

template <class Phase>
void Shard::run_round(std::string_view what, const Phase& phase) {
  comm::Round round;
  const Stream::Batch batch(context_.stream);
  for (Route* route : routes_) phase(*route, round);
  if (has_rounds_) context_.ranks.run_by_hosts(std::move(round), context_.stream, what);
}

void Shard::announce(const Task& task) {
  run_round("the counts of ids",
            [&](Route& route, comm::Round& round) { route.count_ids(task, round); });
  run_round("the ids of rows",
            [&](Route& route, comm::Round& round) { route.send_ids(task, round); });
  {
    const Stream::Batch batch(context_.stream);
    for (Route* route : routes_) route->prefetch(task);
  }
  for (Route* route : routes_) route->finish_ids();
  if (early_placements_.empty() || !task.trains()) return;
  run_round("the choice of early rows",
            [&](Route& route, comm::Round& round) { route.choose_early_rows(task, round); });
  if (!early_placements_.contains(Placement::kSharded)) return;
  run_round("the early pull of rows",
            [&](Route& route, comm::Round& round) { route.pull_early_rows(round); });
}

PulledTask Shard::pull(Task task, int lane) {
  PulledTask pulled{std::move(task), std::vector<PulledTask::Binding>(context_.inventory.size())};
  const Stream::Batch batch(context_.stream);
  pulled.loss = sums_.begin(lane);
  context_.ranks.set_rounding(context_.options.noise(pulled.task.step).with("bfloat16"));
  run_round("the pull of weights",
            [&](Route& route, comm::Round& round) { route.pull(pulled, lane, round); });
  for (Route* route : routes_) route->arrange(pulled, lane);
  return pulled;
}

void Shard::sum_gradients(int lane, std::span<double> counts, std::span<double> votes) {
  while (replicas_.has_bucket_left()) replicas_.sum_next_bucket();
  run_round("the push of gradients",
            [&](Route& route, comm::Round& round) { route.push(lane, round); });
  const Stream::Batch batch(context_.stream);
  std::vector<ConstView> counted;
  for (Route* route : routes_) route->sum(lane, counted);
  sums_.agree(lane, counted, counts, votes);
}

void Shard::update(Index number, double rate) {
  StepSize size{.step = number, .rate = rate, .clip_factor = sums_.clip_factor()};
  const auto can_go_ahead = [&](const Route* route) { return route->can_update_ahead(rate); };
  if (size.clip_factor == nullptr || !std::ranges::all_of(routes_, can_go_ahead)) {
    if (!sums_.summary().finite) return;
    size = {number, rate, sums_.summary().scale};
  }
  const Stream::Batch batch(context_.stream);
  for (Route* route : routes_) route->update(size);
}

GradientSummary Shard::conclude_update() {
  const GradientSummary& summary = sums_.summary();
  for (Route* route : routes_) route->conclude_update(!summary.finite);
  return summary;
}

CacheCounts Shard::cache_counts() const {
  CacheCounts all;
  for (const Route* route : routes_) {
    const CacheCounts own = route->cache() == nullptr ? CacheCounts() : route->cache()->counts();
    all = {all.asked + own.asked, all.found + own.found};
  }
  return all;
}

void Shard::end_task() {
  for (Route* route : routes_) route->end_task();
}

std::vector<Loan> Shard::lend() {
  std::vector<Loan> loans(context_.inventory.size());
  for (Route* route : routes_) route->lend(loans);
  return loans;
}

}  // namespace troupe
