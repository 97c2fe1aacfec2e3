#include "core/model/predictor.h"

#include <numeric>

namespace troupe {
namespace {

/// Returns the number of labels or items, and sets that of sequences.
Index apply_top_k(std::optional<int> top_k, Model& model) {
  const nn::Task task = model.network->task;
  if (!top_k) return task == nn::Task::kRanking ? model.decode.items : 1;
  if (task == nn::Task::kBinary && *top_k > 1) {
    throw InputError("--top-k {}: a logistic model has one score, which --scores prints", *top_k);
  }
  nn::SearchOptions& search = model.decode.search;
  if (model.network->step && !search.sampling && *top_k > search.beam) {
    throw InputError("--top-k {0}: a beam of {1} gives no more than {1}; add --set decode.beam={0}",
                     *top_k, search.beam);
  }
  search.n_best = *top_k;
  return *top_k;
}

}  // namespace

Predictor::Predictor(const Path& folder, std::span<const std::string> settings, Device& device,
                     const PredictOptions& options)
    : model_(load_model(folder, settings)),
      choices_(apply_top_k(options.top_k, model_)),
      writer_(model_, options.style),
      inference_(model_, weights_file(folder), Runner::Purpose::kPredict, device) {}

void Predictor::predict(data::LineReader& input, std::ostream& output) {
  const data::Format::Cursor next = model_.encoding.format->open(
      input, model_.encoding.fields[model_.network->output().field].column);
  std::vector<data::Example> waiting;
  data::Dataset dataset(model_.encoding);
  const auto flush = [&](std::string_view then = "") {
    const data::Dataset batch = std::exchange(dataset, data::Dataset(model_.encoding));
    output << answer(std::exchange(waiting, {}), batch) << then << std::flush;
    if (!output) throw Error("the answers could not be written");
  };
  try {
    while (std::optional<data::Example> example = next()) {
      if (const std::optional<std::string>& reply = example->reply) {
        flush(writer_.reply(*reply));
        continue;
      }
      input.blame([&] { dataset.add(*example); });
      waiting.push_back(std::move(*example));
      if (std::ssize(waiting) == model_.decode.batch_size || input.would_wait()) flush();
    }
  } catch (const InputError&) {
    flush();  // All that came before a malformed line is answered.
    throw;
  }
  flush();
}

std::string Predictor::answer(std::span<const data::Example> examples,
                              const data::Dataset& dataset) {
  if (examples.empty()) return "";
  std::vector<Index> all(examples.size());
  std::iota(all.begin(), all.end(), 0);
  inference_.run(dataset, all);
  const Index first_number = std::exchange(answered_, answered_ + dataset.size());
  return writer_.write(examples, inference_.batch(), inference_.answers(choices_, first_number));
}

}  // namespace troupe
