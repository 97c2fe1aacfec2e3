#include "core/model/predictor.h"

#include <numeric>

namespace troupe {

Predictor::Predictor(Model model, const Path& weights, Device& device,
                     const PredictOptions& options)
    : model_(std::move(model)),
      top_k_(options.top_k),
      writer_(model_, options.style),
      inference_(model_, weights, Runner::Purpose::kPredict, device) {
  if (top_k_) model_.network->output().allow_top_k(*top_k_, model_.decode);
}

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
  const HeadRun run = inference_.results(first_number);
  std::vector<AnswerWriter::HeadAnswers> answers;
  for (const auto& head : model_.network->answering_heads()) {
    answers.push_back({head.get(), head->predict(run, top_k_)});
  }
  return writer_.write(examples, run.batch, answers);
}

}  // namespace troupe
