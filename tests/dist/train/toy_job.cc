#include "tests/dist/train/toy_job.h"

#include <algorithm>
#include <sstream>

#include "dist/comm/thread_transport.h"
#include "dist/train/predictor.h"
#include "dist/train/trainer.h"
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
      all[spec.name] = read_values(*bench.stream, saved.view({spec.name, spec.dtype, spec.shape}));
      continue;
    }
    const SavedKeyedTable table(spec, saved);
    all[spec.name] = read_values(*bench.stream, table.values());
    for (const RawKey key : table.keys()) {
      all[spec.name + ".keys"].push_back(static_cast<double>(key.hash()));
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
  comm::run_on_threads(cluster.ranks(), [&](comm::Transport& transport) {
    const int rank = transport.rank();
    const std::unique_ptr<Device> host = make_cpu_device(cluster.ranks() == 1 ? 2 : 1);
    const std::unique_ptr<Device> other =
        make_device && cluster.is_worker(rank) ? make_device(rank) : nullptr;
    comm::Communicator ranks(transport);
    const std::string mine = body({ranks, other ? *other : *host, *host, console});
    if (rank == 0) result = mine;
  });
  return Json::parse(result);
}

Outputs ToyJob::train(Cluster cluster, const Settings& settings, const Settings& odd_settings) {
  const Settings all = Settings{"data.train=" + (folder_ / "train.txt").string()} + settings;
  Outputs outputs{.folder = folder_ / fmt::format("run{}", ++runs_)};
  std::ostringstream messages;
  outputs.summary = run_ranks(cluster, messages, [&](Rank rank) {
    const bool is_last = rank.ranks.rank() + 1 == cluster.ranks();
    return troupe::train({.config = folder_ / "config.yaml",
                          .settings = is_last ? all + odd_settings : all,
                          .out = outputs.folder,
                          .servers = cluster.servers},
                         rank);
  });
  outputs.messages = messages.str();
  std::istringstream lines(read_file(outputs.folder / "metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) outputs.metrics.push_back(Json::parse(line));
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
  Predictor(run.folder / "model", settings, *device).predict(input, answers);
  return answers.str();
}

std::string toy_sentences(int count, int seed) {
  std::string text;
  for (int sentence = 0; sentence < count; ++sentence) {
    const RandomKey key = RandomKey(seed).with(sentence);
    bool after_noun = false;
    for (std::uint64_t token = 0; token <= key.below(7); ++token) {
      const std::uint64_t word = key.with(token).below(40);
      const bool is_noun = word % 2 == 0;
      const char* noun_tag = after_noun ? "I-NP" : "B-NP";
      text += fmt::format("w{} {} {}\n", word, word % 3, is_noun ? noun_tag : "O");
      after_noun = is_noun;
    }
    text += "\n";
  }
  return text;
}

}  // namespace troupe::test
