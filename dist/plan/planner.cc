#include "dist/plan/planner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "core/config/document.h"
#include "core/report/figures.h"

namespace troupe {
namespace {

using enum Placement;

constexpr double kMiB = 1 << 20;
constexpr double kTablesShareOfGpu = 0.5;

struct Choice {
  Placement placement{};
  std::string reason;
};

class Planner {
 public:
  Planner(const Job& job, Cluster cluster)
      : job_(job),
        network_(job.network()),
        cluster_(cluster),
        options_(job.document().config.cluster()) {}

  Choice choose(int parameter) {
    const ParameterSpec& spec = network_.parameters.spec(parameter);
    const bool is_sparse = network_.is_sparse(parameter);
    const std::string key = is_sparse ? "cluster.tables" : "cluster.dense";
    const Placement asked = spec.placement.value_or(
        config::placement_of(is_sparse ? options_.tables() : options_.dense()));
    if (job_.saved_weights() != nullptr) return choose_for_scoring(parameter, asked);

    if (const std::string why = why_impossible(parameter, asked); !why.empty()) {
      job_.document().locations.fail(
          spec.placement ? "model" : key, "{} is `{}`, but {}",
          spec.placement ? fmt::format("the placement of '{}'", spec.name) : "it", name_of(asked),
          why);
    }
    if (options_.staleness() > 0) return {kServer, "cluster.staleness needs it"};
    const std::string_view whole = why_needed_whole(parameter);
    if (asked == kSharded && cluster_.workers == 1 && !is_sparse) {
      return {kReplicated, "there is one worker"};
    }
    if (asked == kSharded && is_sparse && !whole.empty()) return {kReplicated, std::string(whole)};
    if (asked != kAuto) {
      return {asked, fmt::format("{} says so", spec.placement ? "its placement" : key)};
    }
    if (cluster_.ranks() == 1) return {kReplicated, "there is one rank"};
    if (!whole.empty() && (is_sparse || cluster_.servers == 0)) {
      return {kReplicated, std::string(whole)};
    }
    if (const std::string large = why_too_large(parameter); is_sparse && !large.empty()) {
      return {cluster_.servers > 0 ? kServer : kSharded, large};
    }
    return cheapest(parameter);
  }

  /// The smallest tables go to the GPU first, and then to host memory. A table of raw keys needs
  /// its index and room to grow.
  [[nodiscard]] std::vector<Residence> choose_residences(const Plan& plan,
                                                         const Device& device) const {
    constexpr double kEndless = std::numeric_limits<double>::infinity();
    std::vector<std::pair<double, int>> tables;
    for (int parameter = 0; parameter < std::ssize(plan.placements); ++parameter) {
      if (!network_.is_sparse(parameter)) continue;
      const std::optional<Admission>& admission = network_.parameters.spec(parameter).admission;
      const bool is_endless = admission && admission->capacity == 0;
      tables.emplace_back(is_endless ? kEndless : bytes_of(parameter) / plan.parts(parameter),
                          parameter);
    }
    std::ranges::sort(tables);

    const std::optional<MemoryRoom> gpu = device.memory_room();
    double on_gpu = options_.has_gpu_tables_mb()
                        ? options_.gpu_tables_mb() * kMiB
                        : kTablesShareOfGpu * static_cast<double>(gpu.value_or(MemoryRoom()).total);
    double on_host = options_.host_tables_mb() * kMiB;
    std::vector<Residence> residences(plan.placements.size(), Residence::kDevice);
    for (const auto& [bytes, parameter] : tables) {
      const bool has_gpu = gpu && plan.placements[parameter] != kServer;
      if (has_gpu && !network_.parameters.spec(parameter).admission && bytes <= on_gpu) {
        on_gpu -= bytes;
      } else if (options_.has_host_tables_mb() && bytes > on_host) {
        residences[parameter] = Residence::kFile;
      } else {
        on_host -= bytes;
        if (has_gpu) residences[parameter] = Residence::kHost;
      }
    }
    return residences;
  }

 private:
  /// With its moments.
  [[nodiscard]] double bytes_of(int parameter) const {
    return cost_of(job_, {}, parameter, kReplicated, {}, extent_of(parameter)).worker.weights;
  }

  [[nodiscard]] Choice choose_for_scoring(int parameter, Placement asked) const {
    const bool is_split = asked == kAuto ? !why_too_large(parameter).empty() : asked != kReplicated;
    return {is_split && why_needed_whole(parameter).empty() ? kSharded : kReplicated};
  }

  /// Empty if it is possible. `cluster.tables: sharded` is a wish that passes over some tables.
  [[nodiscard]] std::string why_impossible(int parameter, Placement asked) const {
    if (asked == kServer && cluster_.servers == 0) return "there are no servers; add --servers";
    if (options_.staleness() > 0 && asked != kAuto && asked != kServer) {
      return "cluster.staleness needs every parameter on servers";
    }
    const std::string_view whole = why_needed_whole(parameter);
    const bool insists =
        network_.parameters.spec(parameter).placement && network_.is_sparse(parameter);
    if (asked != kSharded || whole.empty() || !insists) return "";
    return fmt::format("{}, so each worker needs all of it", whole);
  }

  /// Empty if it is not.
  [[nodiscard]] std::string_view why_needed_whole(int parameter) const {
    if (!network_.is_sparse(parameter)) return "its gradient is dense";
    return network_.is_searched[parameter] ? "decoding looks up rows that nobody knows beforehand"
                                           : "";
  }

  /// For replicating. Empty if it is not.
  [[nodiscard]] std::string why_too_large(int parameter) const {
    const std::optional<Admission>& admission = network_.parameters.spec(parameter).admission;
    if (admission && admission->capacity == 0) return "it grows without a limit";
    const double bytes = bytes_of(parameter);
    if (bytes <= options_.replicate_mb() * kMiB) return "";
    return fmt::format("with its moments it takes {}, over cluster.replicate_mb",
                       format_bytes(bytes));
  }

  [[nodiscard]] Extent extent_of(int parameter) const {
    const ParameterSpec& spec = network_.parameters.spec(parameter);
    const auto rows = static_cast<double>(spec.admission ? spec.admission->capacity : spec.rows());
    return {rows, spec.admission ? rows : 0};
  }

  Choice cheapest(int parameter) {
    const bool is_sparse = network_.is_sparse(parameter);
    if (usage_.empty()) usage_ = sample_steps(job_, cluster_).usage;
    const Usage usage = usage_[parameter];
    std::vector<std::pair<double, Placement>> times;
    for (const Placement placement : {kReplicated, kSharded, kServer}) {
      if (placement == kSharded ? !is_sparse || cluster_.workers == 1
                                : placement == kServer && cluster_.servers == 0) {
        continue;
      }
      const Cost cost = cost_of(job_, cluster_, parameter, placement, usage, extent_of(parameter));
      times.emplace_back(seconds_of(cost, options_), placement);
    }
    std::ranges::sort(times);
    std::vector<std::string> all;
    for (const auto& [seconds, placement] : times) {
      all.push_back(fmt::format("{} {:.2f} ms", name_of(placement), seconds * 1e3));
    }
    const std::string rows = fmt::format("{} of a step's {} rows on each worker; ",
                                         format_count(usage.by_worker), format_count(usage.by_all));
    return {times.front().second, fmt::format("{}{}", is_sparse ? rows : "", fmt::join(all, ", "))};
  }

  const Job& job_;
  const Network& network_;
  Cluster cluster_;
  const config::Cluster& options_;
  std::vector<Usage> usage_;  ///< Sampled when it is first needed.
};

}  // namespace

Proposal propose_plan(const Job& job, Cluster cluster, const Device& device) {
  if (job.options().staleness > 0 && cluster.servers == 0) {
    job.document().locations.fail("cluster.staleness",
                                  "needs the parameters on servers; add --servers");
  }
  Planner planner(job, cluster);
  Proposal proposal{{cluster}};
  for (int parameter = 0; parameter < job.network().parameters.size(); ++parameter) {
    auto [placement, reason] = planner.choose(parameter);
    proposal.plan.placements.push_back(placement);
    proposal.reasons.push_back(std::move(reason));
  }
  proposal.plan.residences = planner.choose_residences(proposal.plan, device);
  return proposal;
}

}  // namespace troupe
