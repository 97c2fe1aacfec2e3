#include "dist/shard/shard.h"

#include <utility>

namespace troupe {

Shard::Shard(const RouteContext& context)
    : context_(context), replicas_(context), routes_{&replicas_} {
  for (int parameter = 0; parameter < std::ssize(context.inventory); ++parameter) {
    if (context.plan.is_replicated(parameter) && !context.is_worker()) continue;
    if (context.inventory[parameter].is_sparse) {
      others_.push_back(make_table_route(context, parameter));
    } else if (!context.plan.is_replicated(parameter)) {
      others_.push_back(make_served_route(context, parameter));
    }
  }
  for (const std::unique_ptr<Route>& route : others_) routes_.push_back(route.get());
}

template <class Phase>
void Shard::run_round(std::string_view what, const Phase& phase) {
  comm::Round round;
  const Stream::Batch batch(context_.stream);
  for (Route* route : routes_) phase(*route, round);
  context_.ranks.run(std::move(round), context_.stream, what);
}

void Shard::announce(const Task& task) {
  run_round("the counts of ids",
            [&](Route& route, comm::Round& round) { route.count_ids(task, round); });
  run_round("the ids of rows",
            [&](Route& route, comm::Round& round) { route.send_ids(task, round); });
  for (Route* route : routes_) route->merge_ids();
}

PulledTask Shard::pull(Task task, int lane) {
  PulledTask pulled{std::move(task), std::vector<PulledTask::Binding>(context_.inventory.size())};
  run_round("the pull of weights",
            [&](Route& route, comm::Round& round) { route.pull(pulled, lane, round); });
  for (Route* route : routes_) route->arrange(pulled, lane);
  return pulled;
}

GradientSummary Shard::sum_gradients(int lane, View totals, std::span<double> counts,
                                     std::span<double> votes) {
  while (replicas_.has_bucket_left()) replicas_.sum_next_bucket();
  run_round("the push of gradients",
            [&](Route& route, comm::Round& round) { route.push(lane, round); });
  GradientSquares squares(context_.options, totals.slice_cols(1, 1), context_.stream);
  for (Route* route : routes_) route->sum(lane, squares);

  std::vector<double> sums = read_values(context_.stream, totals);
  ExactSum::Digits digits = squares.exact_sum().digits();
  context_.ranks.allreduce(
      {sums, counts, std::span(digits).first(squares.is_exact() ? digits.size() : 0), votes},
      "the loss of a step");
  return summarize_gradient(sums[0], counts.front(), sums[1] + ExactSum(digits).value(),
                            context_.options.clip_norm);
}

void Shard::update(StepSize size) {
  const Stream::Batch batch(context_.stream);
  for (Route* route : routes_) route->update(size);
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
