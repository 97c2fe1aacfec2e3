#include "dist/plan/plan_report.h"

#include <fmt/ranges.h>

#include <cmath>

#include "core/config/document.h"
#include "core/graph/print.h"
#include "core/report/figures.h"
#include "core/report/json.h"
#include "dist/plan/forecast.h"

namespace troupe {
namespace {

using Row = std::vector<std::string>;

class PlanReport {
 public:
  PlanReport(const Job& job, Cluster cluster, Device& host)
      : network_(job.network()),
        links_(job.document().config.cluster()),
        cluster_(cluster),
        proposal_(propose_plan(job, cluster, host)),
        forecast_(forecast(job, proposal_.plan, host)) {}

  [[nodiscard]] std::string text() const {
    std::vector<Row> layers{{"Layer", "Type"}};
    for (const auto& [name, value, is_main] : network_.layer_outputs) {
      if (is_main) layers.push_back({name, network_.graph.describe(value.type())});
    }

    std::vector<Row> parameters{{"Parameter", "Shape", "Gradient", "Placement", "Why"}};
    for (int parameter = 0; parameter < network_.parameters.size(); ++parameter) {
      const ParameterSpec& spec = network_.parameters.spec(parameter);
      parameters.push_back(
          {spec.name, fmt::format("{}{}", spec.admission ? "about " : "", shape_of(parameter)),
           gradient_of(parameter), proposal_.plan.describe(parameter),
           proposal_.reasons[parameter]});
    }

    std::vector<Row> ranks{
        {"Ranks", "Role", "Memory", "Weights and moments", "Sent each step", "Received"}};
    for (const auto& [first, count] :
         {Owners{0, cluster_.workers}, Owners{cluster_.workers, cluster_.servers}}) {
      if (count == 0) continue;
      const bool is_worker = cluster_.is_worker(first);
      const Load& load = forecast_.load(is_worker);
      ranks.push_back({count == 1 ? std::to_string(first)
                                  : fmt::format("{} to {}, each", first, first + count - 1),
                       std::string(cluster_.role(first)), format_bytes(forecast_.memory(is_worker)),
                       format_bytes(load.weights), format_bytes(load.sent),
                       format_bytes(load.received)});
    }
    return align(layers) + "\n" + align(parameters) + "\n" + align(ranks) + "\n" +
           fmt::format(
               "Exchange and update would take about {:.2f} ms a step, on links of {} Gbit/s and "
               "{} us.\n",
               forecast_.exchange_seconds * 1e3, links_.link_gbit_s(), links_.link_latency_us()) +
           (cluster_.workers == 1 ? ""
                                  : fmt::format("A step waits for its busiest worker, which has "
                                                "{:.2f} times the mean of the tokens.\n",
                                                forecast_.token_imbalance));
  }

  [[nodiscard]] std::string json() const {
    Json all{{"workers", cluster_.workers}, {"servers", cluster_.servers}};
    for (const auto& [name, value, is_main] : network_.layer_outputs) {
      if (!is_main) continue;
      all["layers"].push_back({{"name", name}, {"type", network_.graph.describe(value.type())}});
    }
    for (int parameter = 0; parameter < network_.parameters.size(); ++parameter) {
      all["parameters"].push_back(
          {{"name", network_.parameters.spec(parameter).name},
           {"shape", shape_of(parameter)},
           {"gradient", gradient_of(parameter)},
           {"placement", name_of(proposal_.plan.placements[parameter])},
           {"in_file", proposal_.plan.residences[parameter] == Residence::kFile},
           {"reason", proposal_.reasons[parameter]}});
    }
    for (int rank = 0; rank < cluster_.ranks(); ++rank) {
      const bool is_worker = cluster_.is_worker(rank);
      const Load& load = forecast_.load(is_worker);
      all["ranks"].push_back({{"rank", rank},
                              {"role", cluster_.role(rank)},
                              {"memory_bytes", std::llround(forecast_.memory(is_worker))},
                              {"weight_bytes", std::llround(load.weights)},
                              {"sent_bytes_per_step", std::llround(load.sent)},
                              {"received_bytes_per_step", std::llround(load.received)}});
    }
    all["exchange_seconds"] = forecast_.exchange_seconds;
    all["link_bytes_per_step"] = std::llround(forecast_.cost.link_bytes);
    all["token_imbalance"] = forecast_.token_imbalance;
    return all.dump() + "\n";
  }

 private:
  [[nodiscard]] std::vector<Index> shape_of(int parameter) const {
    const ParameterSpec& spec = network_.parameters.spec(parameter);
    return spec.admission
               ? std::vector<Index>{std::llround(forecast_.extents[parameter].rows), spec.cols()}
               : spec.shape;
  }

  [[nodiscard]] std::string gradient_of(int parameter) const {
    if (network_.parameters.spec(parameter).frozen) return "none";
    return network_.is_sparse(parameter) ? "sparse" : "dense";
  }

  const Network& network_;
  const config::Cluster& links_;
  Cluster cluster_;
  Proposal proposal_;
  Forecast forecast_;
};

std::string draw(const Network& network, bool for_graphviz) {
  std::vector<Value> losses;
  for (const auto& head : network.heads) losses.push_back(head->loss);
  return (for_graphviz ? to_graphviz : to_text)(network.graph, losses);
}

}  // namespace

std::string report_plan(const PlanRequest& request, Device& host) {
  const Job job(config::load_document(request.config, request.settings),
                {.threads = request.threads, .threads_alone = request.threads});
  if (!request.graph.empty()) return draw(job.network(), request.graph == "dot");
  const PlanReport report(job, request.cluster, host);
  return request.as_json ? report.json() : report.text();
}

}  // namespace troupe
