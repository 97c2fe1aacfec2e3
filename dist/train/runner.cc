#include "dist/train/runner.h"

#include <algorithm>
#include <numeric>

#include "core/tensor/tensor.h"

namespace troupe {
namespace {

using config::Network;

std::vector<Value> outputs_for(const Network& network, Runner::Purpose purpose) {
  using enum Runner::Purpose;
  std::vector<Value> outputs;
  if (purpose != kTrain) outputs.push_back(network.output().logits);
  if (purpose == kPredict) return outputs;
  for (const Network::Head& head : network.heads) outputs.push_back(head.loss);
  for (int parameter = 0; purpose == kTrain && parameter < network.parameters.size(); ++parameter) {
    if (!network.parameters.spec(parameter).frozen) outputs.push_back(network.gradients[parameter]);
  }
  return outputs;
}

void tally_chunks(std::span<const Index> predicted, const data::FieldBatch& truth, int field,
                  const data::Dataset& dataset, nn::Tally& tally) {
  const std::span<const Index> offsets = truth.layout->offsets();
  for (std::size_t sentence = 0; sentence + 1 < offsets.size(); ++sentence) {
    const auto tags_of = [&](std::span<const Index> ids) {
      std::vector<std::string_view> tags;
      for (Index row = offsets[sentence]; row < offsets[sentence + 1]; ++row)
        tags.emplace_back(dataset.label(field, ids[row]));
      return tags;
    };
    tally.count_chunks(tags_of(predicted), tags_of(truth.ids));
  }
}

}  // namespace

Runner::Runner(const Network& network, Purpose purpose, Stream& stream)
    : network_(network),
      stream_(stream),
      executor_(network.graph, outputs_for(network, purpose), stream) {}

void Runner::bind(int parameter, ConstView values, std::uint64_t version) {
  executor_.bind(network_.parameters.leaves()[parameter], values, version);
}

void Runner::run(const Piece& piece, const RunOptions& options) {
  for (std::size_t index = 0; index < network_.inputs.size(); ++index) {
    const Network::Input& input = network_.inputs[index];
    executor_.bind_layout(input.ids.type().layout, piece.batch.fields[input.field].layout);
    executor_.bind_ids(input.ids, piece.ids[index]);
  }
  executor_.run(options);
}

ConstView Runner::gradient(int parameter) const {
  return executor_.result(network_.gradients[parameter]);
}

std::vector<Index> Runner::best_classes() const {
  const ConstView logits = executor_.result(network_.output().logits);
  const std::vector<double> scores = read_values(stream_, logits);
  std::vector<Index> best;
  for (auto row = scores.begin(); row != scores.end(); row += logits.cols) {
    best.push_back(std::max_element(row, row + logits.cols) - row);
  }
  return best;
}

void Runner::tally_losses(const Piece& piece, nn::Tally& tally) const {
  using enum nn::Tally::Sum;
  tally[kExamples] += static_cast<double>(piece.batch.examples->rows());
  tally[kTokens] += static_cast<double>(piece.batch.fields.front().ids.size());
  for (const Network::Head& head : network_.heads) {
    const std::vector<double> losses = read_values(stream_, executor_.result(head.loss));
    tally[kLoss] += std::accumulate(losses.begin(), losses.end(), 0.0);
    // A row whose labels the model does not know has no loss.
    const auto is_known = [classes = head.logits.type().width](Index target) {
      return target < classes;
    };
    for (Index row = 0; row < std::ssize(losses); ++row) {
      if (std::ranges::any_of(targets_of(head, piece, row), is_known)) tally[kLossTerms] += 1;
    }
  }
}

void Runner::tally_predictions(const Piece& piece, const data::Dataset& dataset,
                               nn::Tally& tally) const {
  const Network::Head& output = network_.output();
  const std::vector<Index> predicted = best_classes();
  for (Index row = 0; row < std::ssize(predicted); ++row) {
    tally.count_prediction(predicted[row], targets_of(output, piece, row));
  }
  if (network_.task == nn::Task::kChunks) {
    tally_chunks(predicted, piece.batch.fields[output.field], output.field, dataset, tally);
  }
}

std::span<const Index> Runner::targets_of(const Network::Head& head, const Piece& piece,
                                          Index row) const {
  const data::FieldBatch& targets = piece.batch.fields[head.field];
  if (!head.is_multi_label) return std::span(targets.ids).subspan(row, 1);
  const std::span<const Index> offsets = targets.layout->offsets();
  return std::span(targets.ids).subspan(offsets[row], offsets[row + 1] - offsets[row]);
}

}  // namespace troupe
