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

}  // namespace

decode::ClassScores score_across_shards(const RouteContext& context, const Network& network,
                                        std::span<const Loan> loans,
                                        const decode::ClassQueries& mine) {
  const int table = network.parameters.index_of(network.output().weight);
  const Index best_count = network.output().ranked_classes;
  const bool is_exact = context.options.is_reproducible();
  const auto score_own_rows = [&](const decode::ClassQueries& queries) {
    const Weights& rows = *std::get<Weights*>(loans[table].share);
    const decode::Classes classes{rows.values(), {}, rows.range(), rows.scale()};
    Stream& stream = *loans[table].stream;
    return is_exact ? decode::score_classes_exactly(queries, best_count, classes, stream,
                                                    context.host_stream)
                    : decode::score_classes(queries, best_count, classes, stream);
  };
  decode::ClassScores merged(mine.size(), best_count, is_exact);
  if (context.plan.is_replicated(table)) return context.is_worker() ? score_own_rows(mine) : merged;

  const Owners owners = context.plan.owners(table);
  std::vector<decode::ClassScores> answers;
  for (const decode::ClassQueries& queries :
       send_queries(context, owners, network.output().queries.type().width, mine)) {
    answers.push_back(score_own_rows(queries));
  }
  std::vector<decode::ClassScores> parts(owners.count, merged);
  comm::Round round;
  for (int worker = 0; const decode::ClassScores& answer : answers) {
    if (worker == context.rank()) parts[worker] = answer;
    round.send(worker, std::span(answer.losses));
    round.send(worker, std::span(answer.normalizers));
    round.send(worker++, std::span(answer.best));
  }
  for (int owner = owners.first; decode::ClassScores & part : parts) {
    round.receive(owner, std::span(part.losses));
    round.receive(owner, std::span(part.normalizers));
    round.receive(owner++, std::span(part.best));
  }
  context.ranks.run(std::move(round), context.stream, "the scores of an evaluation");
  for (const decode::ClassScores& part : parts) merged.merge(part);
  return merged;
}

}  // namespace troupe
