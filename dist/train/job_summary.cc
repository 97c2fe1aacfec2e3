#include "dist/train/job_summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/config/idle_keys.h"
#include "core/data/encode/catalog.h"
#include "core/data/encode/field_profile.h"
#include "core/report/figures.h"

namespace troupe {
namespace {

void warn_of_all(const data::Warnings& warnings, Console& console) {
  for (const std::string& warning : warnings) console.print("warning: " + warning);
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

/// Such as "5 classes" or "21 classes in intent, 120 classes in slots".
std::string describe_heads(const Model& model) {
  const Network& network = *model.network;
  std::vector<std::string> parts;
  for (const auto& head : network.heads) {
    parts.push_back(head->form == Head::Form::kNumbers
                        ? "a number"
                        : fmt::format("{} classes", head->logits.type().width));
    if (head->item_vectors) {
      parts.back() = fmt::format("{} items", model.encoding.catalog->size() - data::kEndId - 1);
    }
    if (network.heads.size() > 1) parts.back() += " in " + head->name;
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

void print_job_summary(const Job& job, const Proposal& proposal, std::string_view links,
                       Rank rank) {
  if (!rank.device_note.empty()) rank.console.print(rank.device_note);
  const ParameterRegistry& parameters = job.network().parameters;
  Index weights = 0;
  for (int index = 0; index < parameters.size(); ++index) weights += parameters.spec(index).size();
  const Index dev_size = job.dev_set().size();
  const auto& [cluster, placements, residences] = proposal.plan;
  const auto count = [](int number, std::string_view noun) {
    return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
  };
  rank.console.print(
      fmt::format("{} training examples, {} dev; {}; {} weights; {} steps on {}{}, {}",
                  job.train_set().size(), dev_size == 0 ? "no" : std::to_string(dev_size),
                  describe_heads(job.model()), format_count(static_cast<double>(weights)),
                  job.options().total_steps, count(cluster.workers, "worker"),
                  cluster.servers > 0 ? " and " + count(cluster.servers, "server") : "",
                  rank.device.description()));
  if (cluster.ranks() > 1 && !rank.device.is_host()) {
    rank.console.print(fmt::format("tensors travel through {}", links));
  }
  for (int index = 0; index < parameters.size(); ++index) {
    const bool is_plain = cluster.ranks() == 1 && residences[index] == Residence::kDevice;
    if (!parameters.spec(index).is_table || is_plain) continue;
    rank.console.print(fmt::format("{}: {} ({})", parameters.spec(index).name,
                                   proposal.plan.describe(index), proposal.reasons[index]));
  }
  if (cluster.servers > 0 && std::ranges::count(placements, Placement::kServer) == 0) {
    rank.console.print(
        "warning: the servers hold nothing; see cluster.tables and cluster.dense, and `troupe "
        "plan`");
  }
  report_on_data(job, rank.console);
}

void report_on_data(const Job& job, Console& console) {
  const data::DataProfile profile(job.train_set());
  for (const std::string& line : profile.lines()) console.print(line);
  for (const std::string& line : job.pretrained().coverage()) console.print(line);
  warn_of_all(profile.warnings_for_training(), console);
  for (const auto& head : job.network().heads) {
    warn_of_all(head->check_training_set(job.train_set()), console);
  }
  warn_of_job(job, "the dev set", console);
}

void warn_of_job(const Job& job, std::string_view name, Console& console) {
  const auto command =
      job.saved_weights() == nullptr ? config::Command::kTrain : config::Command::kEval;
  warn_of_all(config::idle_keys(job.document(), job.network(), command), console);
  warn_of_files(job, console);
  if (const auto& catalog = job.model().encoding.catalog) warn_of_all(catalog->warnings(), console);
  warn_of_all(data::DataProfile(job.dev_set()).warnings_for_scoring(name), console);
  for (const auto& head : job.network().heads) {
    warn_of_all(head->check_scored_set(job.dev_set(), name, job.model().decode), console);
  }
}

}  // namespace troupe
