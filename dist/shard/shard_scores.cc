#include "dist/shard/shard_scores.h"

#include <array>

namespace troupe {
namespace {

/// Calls `visit` with each of the queries' arrays.
template <class Queries, class Visit>
void for_arrays(Queries& queries, const Visit& visit) {
  visit(std::span(queries.features));
  visit(std::span(queries.targets));
  visit(std::span(queries.excluded));
  visit(std::span(queries.excluded_ends));
}

/// On an owner, returns each worker's queries.
std::vector<decode::ClassQueries> send_queries(const RouteContext& context, Owners owners,
                                               Index width, const decode::ClassQueries& mine) {
  using Sizes = std::array<std::size_t, 2>;
  const int senders = owners.contains(context.rank()) ? context.plan.cluster.workers : 0;
  const int end = owners.first + (context.is_worker() ? owners.count : 0);

  const Sizes own{mine.targets.size(), mine.excluded.size()};
  std::vector<Sizes> sizes(senders);
  comm::Round counts;
  for (int owner = owners.first; owner < end; ++owner) counts.send(owner, std::span(&own, 1));
  for (int worker = 0; worker < senders; ++worker) {
    counts.receive(worker, std::span(&sizes[worker], 1));
  }
  context.ranks.run(std::move(counts), context.stream, "the counts of queries");

  std::vector<decode::ClassQueries> all(senders);
  comm::Round round;
  for (int owner = owners.first; owner < end; ++owner) {
    for_arrays(mine, [&](auto array) { round.send(owner, array); });
  }
  for (int worker = 0; worker < senders; ++worker) {
    const auto [count, excluded] = sizes[worker];
    all[worker] = {std::vector<double>(count * width), std::vector<Index>(count),
                   std::vector<Index>(excluded), std::vector<Index>(count)};
    for_arrays(all[worker], [&](auto array) { round.receive(worker, array); });
  }
  context.ranks.run(std::move(round), context.stream, "the queries of an evaluation");
  if (context.rank() < senders) all[context.rank()] = mine;
  return all;
}

/// Each target has one owner, and the others add zeros.
void add_target_scores(const RouteContext& context, const ShardedClasses& classes,
                       std::span<decode::ClassQueries> all) {
  Stream* host = context.options.is_reproducible() ? &context.host_stream : nullptr;
  std::vector<double> scores;
  for (const decode::ClassQueries& queries : all) {
    std::ranges::copy(decode::score_targets(queries, classes.own, *classes.stream, host),
                      std::back_inserter(scores));
  }
  if (classes.owners) context.peers.allreduce(scores, "the scores of targets");
  for (auto next = scores.begin(); decode::ClassQueries & queries : all) {
    queries.target_scores.assign(next, next + queries.size());
    next += queries.size();
  }
}

}  // namespace

ShardedClasses rows_of_table(const RouteContext& context, int table, std::span<const Loan> loans) {
  const ParameterSpec& spec = context.spec(table);
  ShardedClasses classes{.own = {.weights = {.dtype = spec.dtype, .cols = spec.cols()}},
                         .stream = loans[table].stream};
  if (!context.plan.is_replicated(table)) classes.owners = context.plan.owners(table);
  if (const auto* share = std::get_if<Weights*>(&loans[table].share)) {
    classes.own.range = (*share)->range();
    classes.own.read = [&rows = **share, &stream = *classes.stream](std::span<const Index> places,
                                                                    View out) {
      rows.read_rows(places, out, stream);
    };
  }
  return classes;
}

decode::ClassScores score_across_shards(const RouteContext& context, const ShardedClasses& classes,
                                        const decode::ClassQueries& mine, bool ranks) {
  const bool is_exact = context.options.is_reproducible();
  std::vector<decode::ClassQueries> asked;
  if (classes.owners) {
    asked = send_queries(context, *classes.owners, classes.own.weights.cols, mine);
  } else if (context.is_worker()) {
    asked = {mine};
  }
  if (ranks && !asked.empty()) add_target_scores(context, classes, asked);
  std::vector<decode::ClassScores> answers;
  for (const decode::ClassQueries& queries : asked) {
    answers.push_back(is_exact ? decode::score_classes_exactly(queries, classes.own,
                                                               *classes.stream, context.host_stream)
                               : decode::score_classes(queries, 0, classes.own, *classes.stream));
  }
  decode::ClassScores merged(mine.size(), 0, is_exact);
  if (!classes.owners) return answers.empty() ? merged : answers.front();

  const Owners owners = *classes.owners;
  std::vector<decode::ClassScores> parts(owners.count, merged);
  comm::Round round;
  for (int worker = 0; const decode::ClassScores& answer : answers) {
    if (worker == context.rank()) parts[worker] = answer;
    round.send(worker, std::span(answer.losses));
    round.send(worker++, std::span(answer.normalizers));
  }
  for (int owner = owners.first; decode::ClassScores & part : parts) {
    round.receive(owner, std::span(part.losses));
    round.receive(owner++, std::span(part.normalizers));
  }
  context.ranks.run(std::move(round), context.stream, "the scores of an evaluation");
  for (const decode::ClassScores& part : parts) merged.merge(part);
  return merged;
}

}  // namespace troupe
