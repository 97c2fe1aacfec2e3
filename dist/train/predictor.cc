#include "dist/train/predictor.h"

#include <fmt/ranges.h>

#include <numeric>

namespace troupe {

Predictor::Predictor(const Path& folder, std::span<const std::string> settings, Device& device)
    : model_(load_model(folder, settings)), stream_(device.create_stream()) {
  const SafetensorsReader saved(weights_file(folder));
  const ParameterRegistry& parameters = model_.network->parameters;
  for (int index = 0; index < parameters.size(); ++index) {
    weights_.emplace_back(parameters.spec(index), saved, *stream_);
  }
}

nn::Tally Predictor::score(const data::Dataset& dataset, int worker, int workers) {
  const data::Deal deal{worker, workers, model_.document.config.train().accumulate()};
  data::BatchOrder order(dataset, config::scoring_batches(model_.document, workers));
  Runner runner = make_runner(Runner::Purpose::kScore);
  nn::Tally tally;
  for (Index batch = 0; batch < order.batch_count(); ++batch) {
    for (const Piece& piece : make_pieces(*model_.network, order.pieces(batch, deal))) {
      runner.run(piece);
      runner.tally_losses(piece, tally);
      runner.tally_answers(piece, dataset, tally);
    }
  }
  return tally;
}

void Predictor::predict(data::LineReader& input, std::ostream& output) {
  const int wanted = model_.encoding.fields[model_.network->output().field].column;
  Runner runner = make_runner(Runner::Purpose::kPredict);
  std::vector<data::Example> waiting;
  const auto flush = [&] {
    output << answer(std::exchange(waiting, {}), runner) << std::flush;
    if (!output) throw Error("the answers could not be written");
  };
  try {
    while (std::optional<data::Example> example = model_.encoding.format->read(input, wanted)) {
      waiting.push_back(std::move(*example));
      if (std::ssize(waiting) == model_.decode.batch_size || input.would_wait()) flush();
    }
  } catch (const InputError&) {
    flush();  // All that came before a malformed line is answered.
    throw;
  }
  flush();
}

Runner Predictor::make_runner(Runner::Purpose purpose) const {
  Runner runner(model_, purpose, *stream_);
  for (int index = 0; const Weights& weights : weights_) {
    runner.bind(index++, weights.values(), weights.version());
  }
  return runner;
}

std::string Predictor::answer(std::span<const data::Example> examples, Runner& runner) {
  data::Dataset dataset(model_.encoding);
  for (const data::Example& example : examples) dataset.add(example);
  std::vector<Index> all(examples.size());
  std::iota(all.begin(), all.end(), 0);
  const Piece piece = make_pieces(*model_.network, {data::make_batch(dataset, all)}).front();
  runner.run(piece);
  if (!model_.network->step) return write_labels(examples, dataset, runner.best_classes());

  std::string text;
  for (const auto& outputs :
       runner.generate(piece, dataset, std::exchange(answered_, answered_ + dataset.size()))) {
    std::vector<std::string> cells;
    for (const auto& [words, score] : outputs) {
      cells.push_back(fmt::format("{}", fmt::join(words, " ")));
      if (model_.decode.prints_scores) cells.push_back(fmt::format("{:.6f}", score));
    }
    text += fmt::format("{}\n", fmt::join(cells, "\t"));
  }
  return text;
}

std::string Predictor::write_labels(std::span<const data::Example> examples,
                                    const data::Dataset& dataset,
                                    std::span<const Index> classes) const {
  const config::Network::Head& output = model_.network->output();
  std::string text;
  for (Index example = 0; example < dataset.size(); ++example) {
    // A multi-label head gives the best one; any other has a row of scores for each target.
    const std::size_t count =
        output.is_multi_label ? 1 : dataset.field(output.field).ids_of(example).size();
    std::vector<std::string> labels;
    for (const Index best : classes.first(count)) {
      labels.push_back(dataset.label(output.field, best));
    }
    text += model_.encoding.format->write(examples[example],
                                          model_.encoding.fields[output.field].column, labels);
    classes = classes.subspan(count);
  }
  return text;
}

}  // namespace troupe
