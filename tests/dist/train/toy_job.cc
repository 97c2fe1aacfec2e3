#include "tests/dist/train/toy_job.h"

#include <algorithm>
#include <sstream>

#include "core/config/configured_model.h"
#include "core/model/predictor.h"
#include "core/optim/saved_keyed_table.h"
#include "dist/comm/thread_transport.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe::test {
namespace {

std::map<std::string, Numbers> read_weights(const Path& folder) {
  const Workbench bench;
  const Model model = load_model(folder);
  const SafetensorsReader saved(weights_file(folder));
  std::map<std::string, Numbers> all;
  for (int index = 0; index < model.network->parameters.size(); ++index) {
    const ParameterSpec& spec = model.network->parameters.spec(index);
    if (!spec.admission) {
      all[spec.name] =
          read_values(*bench.stream, saved.tensor({spec.name, spec.dtype, spec.shape}).read_all());
      continue;
    }
    SavedKeyedTable table(spec, saved);
    all[spec.name] = read_values(*bench.stream, table.values().read_all());
    for (Index row = 0; row < table.rows(); ++row) {
      all[spec.name + ".keys"].push_back(static_cast<double>(table.key_of(row).hash()));
    }
  }
  return all;
}

}  // namespace

double Outputs::distance_to(const Outputs& other) const {
  double largest = 0;
  for (const auto& [name, values] : weights) {
    largest = std::max(largest, distance(values, other.weights.at(name)));
  }
  return largest;
}

ToyJob::ToyJob(const std::string& yaml, const std::string& data) {
  folder_.write("config.yaml", yaml);
  folder_.write("train.txt", data);
}

Json ToyJob::run_ranks(Cluster cluster, std::ostream& messages,
                       const std::function<std::string(Rank)>& body) const {
  Console console(messages);
  std::string result;
  std::vector<int> hosts(cluster.ranks());
  for (int rank = 0; rank < cluster.ranks(); ++rank) hosts[rank] = rank / ranks_per_host;
  comm::run_on_threads(hosts, [&](comm::Transport& transport) {
    const int rank = transport.rank();
    const std::unique_ptr<Device> host =
        make_cpu_device(threads.value_or(cluster.ranks() == 1 ? 2 : 1));
    const std::unique_ptr<Device> other =
        make_device && cluster.is_worker(rank) ? make_device(rank) : nullptr;
    comm::Communicator ranks(transport);
    Requests requests;
    const std::string mine = body({ranks, other ? *other : *host, *host, console, requests});
    if (rank == 0) result = mine;
  });
  return Json::parse(result);
}

Outputs ToyJob::train(Cluster cluster, const Settings& settings, const Settings& odd_settings) {
  return run({.out = folder_ / fmt::format("run{}", ++runs_)}, cluster, settings, odd_settings);
}

Outputs ToyJob::resume(const Path& folder, Cluster cluster, const Settings& settings) {
  return run({.out = folder, .earlier_run = EarlierRun::kResume}, cluster, settings, {});
}

Outputs ToyJob::run(const TrainRequest& request, Cluster cluster, const Settings& settings,
                    const Settings& odd_settings) {
  const Settings all = Settings{"data.train=" + (folder_ / "train.txt").string()} + settings;
  Outputs outputs{.folder = request.out};
  std::ostringstream messages;
  outputs.summary = run_ranks(cluster, messages, [&](Rank rank) {
    TrainRequest mine = request;
    mine.config = folder_ / "config.yaml";
    mine.settings = rank.ranks.rank() + 1 == cluster.ranks() ? all + odd_settings : all;
    mine.servers = cluster.servers;
    return troupe::train(mine, rank).summary;
  });
  outputs.messages = messages.str();
  std::istringstream lines(read_file(outputs.folder / "metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) outputs.metrics.push_back(Json::parse(line));
  outputs.weights_bytes = read_file(weights_file(outputs.folder / "model"));
  outputs.weights = read_weights(outputs.folder / "model");
  return outputs;
}

Json ToyJob::evaluate(const Outputs& run, const std::string& data, int workers) const {
  const EvalRequest request{.model = run.folder / "model",
                            .files = {folder_.write("test.txt", data)}};
  std::ostringstream messages;
  return run_ranks({workers}, messages, [&](Rank rank) { return troupe::evaluate(request, rank); });
}

std::string ToyJob::predict(const Outputs& run, const std::string& data,
                            const Settings& settings) const {
  const std::unique_ptr<Device> device = make_device ? make_device(0) : make_cpu_device(1);
  data::LineReader input(folder_.write("input.txt", data));
  std::ostringstream answers;
  const Path folder = run.folder / "model";
  const ConfiguredModel model = load_model(folder, settings);
  Inference inference(model, weights_file(folder), Runner::Purpose::kPredict, *device);
  Predictor(model, inference).predict(input, answers);
  return answers.str();
}

}  // namespace troupe::test
