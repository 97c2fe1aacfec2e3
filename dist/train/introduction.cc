#include "dist/train/introduction.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace troupe {
namespace {

void warn_of_repeated_items(const Job& job, std::string_view name, Console& console) {
  if (job.network().task != nn::Task::kRanking || !job.model().decode.excludes_seen) return;
  Index repeats = 0;
  for (Index example = 0; example < job.dev_set().size(); ++example) {
    const std::span<const Index> items =
        job.dev_set().field(job.network().output().field).ids_of(example);
    if (items.back() != data::kUnknownId && std::ranges::count(items, items.back()) > 1) ++repeats;
  }
  if (repeats == 0) return;
  console.print(
      fmt::format("warning: {} of the {} last items of {} are in their histories already, and "
                  "count as misses under decode.exclude_seen",
                  repeats, job.dev_set().size(), name));
}

void warn_of_unseen_labels(const Job& job, std::string_view name, Console& console) {
  constexpr std::size_t kMostShown = 3;
  const std::vector<std::string>& labels =
      job.dev_set().unseen_labels(job.network().output().field).tokens();
  if (labels.empty()) return;
  console.print(
      fmt::format("warning: {} has {} label{} that the model lacks and never predicts: {}{}", name,
                  labels.size(), labels.size() == 1 ? "" : "s",
                  fmt::join(std::span(labels).first(std::min(labels.size(), kMostShown)), ", "),
                  labels.size() > kMostShown ? ", ..." : ""));
}

}  // namespace

void introduce(const Job& job, const Proposal& proposal, std::string_view links, Rank rank) {
  if (!rank.device_note.empty()) rank.console.print(rank.device_note);
  const ParameterRegistry& parameters = job.network().parameters;
  Index weights = 0;
  for (int index = 0; index < parameters.size(); ++index) weights += parameters.spec(index).size();
  const Index dev_size = job.dev_set().size();
  const auto& [cluster, placements, is_on_host] = proposal.plan;
  const auto count = [](int number, std::string_view noun) {
    return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
  };
  rank.console.print(fmt::format(
      "{} training examples, {} dev; {} classes; {} weights; {} steps on {}{}, {}",
      job.train_set().size(), dev_size == 0 ? "no" : std::to_string(dev_size),
      job.network().output().logits.type().width, format_count(static_cast<double>(weights)),
      job.options().total_steps, count(cluster.workers, "worker"),
      cluster.servers > 0 ? " and " + count(cluster.servers, "server") : "",
      rank.device.description()));
  if (cluster.ranks() > 1 && !rank.device.is_host()) {
    rank.console.print(fmt::format("tensors travel through {}", links));
  }
  for (int index = 0; index < parameters.size(); ++index) {
    if (!parameters.spec(index).is_table || (cluster.ranks() == 1 && !is_on_host[index])) continue;
    rank.console.print(
        fmt::format("{}: {}{} ({})", parameters.spec(index).name, name_of(placements[index]),
                    is_on_host[index] ? ", in host memory" : "", proposal.reasons[index]));
  }
  if (cluster.servers > 0 && std::ranges::count(placements, Placement::kServer) == 0) {
    rank.console.print(
        "warning: the servers hold nothing; see cluster.tables and cluster.dense, and `troupe "
        "plan`");
  }
  warn_of_scored_data(job, "the dev set", rank.console);
}

void warn_of_scored_data(const Job& job, std::string_view name, Console& console) {
  warn_of_unseen_labels(job, name, console);
  warn_of_repeated_items(job, name, console);
}

}  // namespace troupe
