#include "dist/train/runner.h"

#include <algorithm>
#include <numeric>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

using config::Network;

/// The true classes of one row of a head's scores.
std::span<const Index> targets_of(const Network::Head& head, const Piece& piece, Index row) {
  const data::FieldBatch& targets = piece.batch.fields[head.field];
  if (!head.is_multi_label) return std::span(targets.ids).subspan(row, 1);
  const std::span<const Index> offsets = targets.layout->offsets();
  return std::span(targets.ids).subspan(offsets[row], offsets[row + 1] - offsets[row]);
}

void tally_chunks(std::span<const Index> predicted, const data::FieldBatch& truth, int field,
                  const data::Dataset& dataset, nn::Tally& tally) {
  const std::span<const Index> offsets = truth.layout->offsets();
  for (std::size_t sentence = 0; sentence + 1 < offsets.size(); ++sentence) {
    const auto tags_of = [&](std::span<const Index> ids) {
      std::vector<std::string_view> tags;
      for (Index row = offsets[sentence]; row < offsets[sentence + 1]; ++row) {
        tags.emplace_back(dataset.label(field, ids[row]));
      }
      return tags;
    };
    tally.count_chunks(tags_of(predicted), tags_of(truth.ids));
  }
}

std::unique_ptr<nn::Decoder> decoder_for(const Network& network, Runner::Purpose purpose,
                                         Stream& stream) {
  const bool searches = purpose == Runner::Purpose::kPredict ||
                        (purpose == Runner::Purpose::kScore && network.task != nn::Task::kText);
  return network.step && searches ? std::make_unique<nn::Decoder>(*network.step, stream) : nullptr;
}

}  // namespace

Runner::Runner(const Model& model, Purpose purpose, Stream& stream)
    : model_(model),
      network_(*model.network),
      purpose_(purpose),
      stream_(stream),
      decoder_(decoder_for(network_, purpose, stream)),
      executor_(network_.graph, outputs(), stream) {}

std::vector<Value> Runner::outputs() const {
  std::vector<Value> values;
  if (network_.step && decoder_) values = network_.step->preamble();
  if (!network_.step && purpose_ != Purpose::kTrain) values.push_back(network_.output().logits);
  if (purpose_ == Purpose::kPredict) return values;
  for (const Network::Head& head : heads()) values.push_back(loss_of(head));
  for (const Network::CarriedState& state : network_.carried) values.push_back(state.after);
  for (int parameter = 0; purpose_ == Purpose::kTrain && parameter < network_.parameters.size();
       ++parameter) {
    if (!network_.parameters.spec(parameter).frozen) {
      values.push_back(network_.gradients[parameter]);
    }
  }
  return values;
}

std::span<const Network::Head> Runner::heads() const {
  return std::span(network_.heads).last(purpose_ == Purpose::kTrain ? network_.heads.size() : 1);
}

Value Runner::loss_of(const Network::Head& head) const {
  return purpose_ == Purpose::kTrain ? head.training_loss : head.loss;
}

void Runner::bind(int parameter, ConstView values, std::uint64_t version) {
  executor_.bind(network_.parameters.leaves()[parameter], values, version);
  if (decoder_) decoder_->bind(network_.parameters.leaves()[parameter], values, version);
}

void Runner::run(const Piece& piece, const RunOptions& options) {
  for (std::size_t index = 0; index < network_.inputs.size(); ++index) {
    const Network::Input& input = network_.inputs[index];
    if (input.reading != Network::Reading::kSamples) {
      executor_.bind_layout(input.ids.type().layout, piece.batch.fields[input.field].layout);
    }
    executor_.bind_ids(input.ids, piece.ids[index]);
  }
  bind_states(piece);
  executor_.run(options);
  for (std::size_t index = 0; purpose_ != Purpose::kPredict && index < network_.carried.size();
       ++index) {
    stream_.launch(kernels::copy(executor_.result(network_.carried[index].after),
                                 states_[piece.slot][index].view()));
  }
}

void Runner::bind_states(const Piece& piece) {
  std::vector<Tensor>& states = states_[piece.slot];
  if (!piece.batch.continues) states.clear();
  for (std::size_t index = 0; const Network::CarriedState& state : network_.carried) {
    if (index == states.size()) {
      const Type type = state.before.type();
      states.emplace_back(stream_.device(), type.dtype, piece.batch.examples->rows(), type.width);
      stream_.launch(kernels::fill(states.back().view(), state.fill));
    }
    executor_.bind(state.before, states[index++].view());
  }
}

ConstView Runner::gradient(int parameter) const {
  return executor_.result(network_.gradients[parameter]);
}

std::vector<Index> Runner::best_classes() const {
  return nn::top_columns(executor_.result(network_.output().logits), 1, stream_).columns;
}

std::vector<std::vector<Runner::Output>> Runner::generate(const Piece& piece,
                                                          const data::Dataset& dataset,
                                                          Index first_number) {
  const config::DecodeOptions& options = model_.decode;
  const int field = network_.output().field;
  std::vector<nn::SearchSource> sources;
  for (const Index example : piece.batch.examples->example_numbers()) {
    const Index tokens = network_.task == nn::Task::kText ? 0 : dataset.tokens(example);
    const std::span<const Index> given = dataset.field(field).ids_of(example);
    sources.push_back({.min_length = options.min_length.for_source(tokens),
                       .max_length = options.max_length.for_source(tokens),
                       .prompt = given.first(purpose_ == Purpose::kPredict ? given.size() - 1 : 0),
                       .random = options.seed.with(first_number + example)});
  }
  std::vector<std::vector<Output>> all;
  for (const std::vector<nn::Hypothesis>& hypotheses :
       decoder_->decode(executor_, sources, options.search)) {
    std::vector<Output>& outputs = all.emplace_back();
    for (const nn::Hypothesis& hypothesis : hypotheses) {
      outputs.push_back({model_.encoding.fields[field].decode(hypothesis.tokens,
                                                              model_.encoding.vocabulary(field)),
                         hypothesis.score});
    }
  }
  return all;
}

void Runner::tally_losses(const Piece& piece, nn::Tally& tally) const {
  using enum nn::Tally::Sum;
  tally[kExamples] += static_cast<double>(piece.batch.example_count);
  tally[kTokens] += static_cast<double>(piece.batch.fields.front().ids.size());
  for (const Network::Head& head : heads()) {
    const std::vector<double> losses = read_values(stream_, executor_.result(loss_of(head)));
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

void Runner::tally_answers(const Piece& piece, const data::Dataset& dataset, nn::Tally& tally) {
  if (!network_.step) return tally_classes(piece, dataset, tally);
  if (!decoder_) return;
  const std::vector<std::vector<Output>> outputs = generate(piece, dataset);
  for (std::size_t row = 0; const Index example : piece.batch.examples->example_numbers()) {
    const nn::Words& best = outputs[row++].front().words;
    const std::span<const nn::Words> references = dataset.references(example);
    if (network_.task == nn::Task::kTranslation) {
      tally.count_translation(best, references.front());
    } else if (!references.empty()) {
      tally.count_transcription(best, references);
    }
  }
}

void Runner::tally_classes(const Piece& piece, const data::Dataset& dataset,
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

}  // namespace troupe
