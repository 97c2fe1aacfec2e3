#include "dist/train/predictor.h"

#include <numeric>

namespace troupe {

Predictor::Predictor(const Path& folder, std::span<const std::string> settings, Device& device)
    : model_(load_model(folder, settings)), stream_(device.create_stream()) {
  const SafetensorsReader saved(weights_file(folder));
  const ParameterRegistry& parameters = model_.network->parameters;
  for (int index = 0; index < parameters.size(); ++index)
    weights_.emplace_back(parameters.spec(index), saved, *stream_);
}

nn::Tally Predictor::score(const data::Dataset& dataset, int worker, int workers) {
  const config::Train& options = model_.document.config.train();
  Runner runner = make_runner(Runner::Purpose::kScore);
  nn::Tally tally;
  for (Sweep sweep(*model_.network, dataset, {worker, workers, options.accumulate()},
                   options.batch_size());
       !sweep.is_done();) {
    for (const Piece& piece : sweep.next()) {
      runner.run(piece);
      runner.tally_losses(piece, tally);
      runner.tally_predictions(piece, dataset, tally);
    }
  }
  return tally;
}

void Predictor::predict(data::LineReader& input, std::ostream& output) {
  const config::Train& options = model_.document.config.train();
  const Index batch_size = ceil_div(options.batch_size(), options.accumulate());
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
      if (std::ssize(waiting) == batch_size || input.would_wait()) flush();
    }
  } catch (const InputError&) {
    flush();  // All that came before a malformed line is answered.
    throw;
  }
  flush();
}

Runner Predictor::make_runner(Runner::Purpose purpose) const {
  Runner runner(*model_.network, purpose, *stream_);
  for (int index = 0; const Weights& weights : weights_)
    runner.bind(index++, weights.values(), weights.version());
  return runner;
}

std::string Predictor::answer(std::span<const data::Example> examples, Runner& runner) const {
  data::Dataset dataset(model_.encoding);
  for (const data::Example& example : examples) dataset.add(example);
  std::vector<Index> all(examples.size());
  std::iota(all.begin(), all.end(), 0);
  const Piece piece(*model_.network, data::make_batch(dataset, all));
  runner.run(piece);

  const config::Network::Head& output = model_.network->output();
  std::vector<std::string> labels;
  for (const Index best : runner.best_classes())
    labels.push_back(dataset.label(output.field, best));
  std::string text;
  std::span<const std::string> rest = labels;
  for (const Index example : all) {
    // A multi-label head gives the best one; any other has a row of scores for each target.
    const std::size_t count =
        output.is_multi_label ? 1 : dataset.field(output.field).ids_of(example).size();
    text += model_.encoding.format->write(
        examples[example], model_.encoding.fields[output.field].column, rest.first(count));
    rest = rest.subspan(count);
  }
  return text;
}

}  // namespace troupe
