#include "dist/train/job_summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/config/idle_keys.h"
#include "core/model/inference.h"
#include "core/report/figures.h"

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
  std::vector<std::string> shown(std::min(labels.size(), kMostShown));
  std::ranges::transform(std::span(labels).first(shown.size()), shown.begin(), excerpt);
  console.print(
      fmt::format("warning: {} has {} label{} that the model lacks and never predicts: {}{}", name,
                  labels.size(), labels.size() == 1 ? "" : "s", fmt::join(shown, ", "),
                  labels.size() > kMostShown ? ", ..." : ""));
}

/// Each once, since a held-out dev set is read from the files of training.
void warn_of_files(const Job& job, Console& console) {
  constexpr std::size_t kMostShown = 10;
  std::set<std::string> seen;
  for (const data::Warnings& warnings :
       {job.train_set().warnings(), job.dev_set().warnings(), job.pretrained().warnings()}) {
    for (const std::string& warning : warnings) {
      if (!seen.insert(warning).second || seen.size() > kMostShown) continue;
      console.print("warning: " + warning);
    }
  }
  if (seen.size() <= kMostShown) return;
  console.print(fmt::format("warning: and {} more about the files", seen.size() - kMostShown));
}

/// As when the columns are in another order, or cut at another delimiter.
void warn_of_lone_labels(const Job& job, Console& console) {
  constexpr Index kFewestLabels = 20;
  if (job.network().task != nn::Task::kLabel) return;
  const data::Vocabulary& labels = job.model().encoding.vocabulary(job.network().output().field);
  if (labels.size() < kFewestLabels || 4 * labels.size() < job.train_set().size()) return;
  Index lone = 0;
  for (Index id = 0; id < labels.size(); ++id) lone += labels.count(id) == 1 ? 1 : 0;
  if (2 * lone <= labels.size()) return;
  console.print(format_message(
      "warning: {} of the {} labels occur only once, such as '{}'; is the data in the "
      "right format?",
      lone, labels.size(), labels.tokens().back()));
}

/// Such as "Pos", "pos" and "pos.", which become three classes.
void warn_of_like_labels(const Job& job, Console& console) {
  if (job.network().task != nn::Task::kLabel || answers_each_token(job.network())) return;
  std::map<std::string, std::string> by_gist;
  for (const std::string& label :
       job.model().encoding.vocabulary(job.network().output().field).tokens()) {
    const std::string gist = data::lowercase(label.substr(0, label.find_last_not_of('.') + 1));
    const auto [other, is_new] = by_gist.try_emplace(gist, label);
    if (is_new) continue;
    return console.print(
        format_message("warning: the labels '{}' and '{}' are two classes", other->second, label));
  }
}

}  // namespace

void print_job_summary(const Job& job, const Proposal& proposal, std::string_view links,
                       Rank rank) {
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
  for (const std::string& line : job.pretrained().coverage()) rank.console.print(line);
  for (const std::string& warning : config::idle_keys_in_training(job.model().document)) {
    rank.console.print("warning: " + warning);
  }
  warn_of_lone_labels(job, rank.console);
  warn_of_like_labels(job, rank.console);
  warn_of_scored_data(job, "the dev set", rank.console);
}

void warn_of_scored_data(const Job& job, std::string_view name, Console& console) {
  warn_of_files(job, console);
  warn_of_unseen_labels(job, name, console);
  warn_of_repeated_items(job, name, console);
}

}  // namespace troupe
