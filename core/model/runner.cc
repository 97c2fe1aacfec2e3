#include "core/model/runner.h"

#include <algorithm>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

using config::Network;

/// The true classes of one row of a head's scores.
std::span<const Index> targets_of(const Network::Head& head, const MicroBatch& micro_batch,
                                  Index row) {
  const data::FieldBatch& targets = micro_batch.batch.fields[head.field];
  if (!head.is_multi_label) return std::span(targets.ids).subspan(row, 1);
  const std::span<const Index> offsets = targets.layout->offsets();
  return std::span(targets.ids).subspan(offsets[row], offsets[row + 1] - offsets[row]);
}

/// A row whose labels the model does not know has no loss.
double count_terms(const Network::Head& head, const MicroBatch& micro_batch, Index rows) {
  const auto is_known = [classes = head.logits.type().width](Index target) {
    return target < classes;
  };
  double terms = 0;
  for (Index row = 0; row < rows; ++row) {
    if (std::ranges::any_of(targets_of(head, micro_batch, row), is_known)) terms += 1;
  }
  return terms;
}

void count_chunks(std::span<const Index> predicted, const data::FieldBatch& truth, int field,
                  const data::Dataset& dataset, nn::MetricState& metric_state) {
  const std::span<const Index> offsets = truth.layout->offsets();
  for (std::size_t sentence = 0; sentence + 1 < offsets.size(); ++sentence) {
    const auto tags_of = [&](std::span<const Index> ids) {
      std::vector<std::string_view> tags;
      for (Index row = offsets[sentence]; row < offsets[sentence + 1]; ++row) {
        tags.emplace_back(dataset.label(field, ids[row]));
      }
      return tags;
    };
    metric_state.count_chunks(tags_of(predicted), tags_of(truth.ids));
  }
}

std::unique_ptr<nn::Decoder> decoder_for(const Network& network, Runner::Purpose purpose,
                                         Stream& stream) {
  const bool searches = purpose == Runner::Purpose::kPredict ||
                        (purpose == Runner::Purpose::kScore && network.task != nn::Task::kText);
  return network.step && searches ? std::make_unique<nn::Decoder>(*network.step, stream) : nullptr;
}

std::vector<int> trained_by(const Network& network, Runner::Purpose purpose) {
  std::vector<int> trained;
  for (int parameter = 0; parameter < network.parameters.size(); ++parameter) {
    if (purpose == Runner::Purpose::kTrain && !network.parameters.spec(parameter).frozen) {
      trained.push_back(parameter);
    }
  }
  return trained;
}

}  // namespace

Runner::Runner(const Model& model, Purpose purpose, Stream& stream)
    : model_(model),
      network_(*model.network),
      purpose_(purpose),
      stream_(stream),
      decoder_(decoder_for(network_, purpose, stream)),
      trained_(trained_by(network_, purpose)),
      executor_(network_.graph, outputs(), stream),
      parameters_(network_.parameters.size()) {}

std::vector<Value> Runner::outputs() const {
  std::vector<Value> values;
  for (const int parameter : trained_) values.push_back(network_.gradients[parameter]);
  if (network_.step && decoder_) {
    values = network_.step->preamble();
  } else if (purpose_ != Purpose::kTrain && (network_.queries || !network_.step)) {
    values.push_back(network_.queries ? network_.queries : network_.output().logits);
  }
  if (purpose_ == Purpose::kPredict) return values;
  for (const Network::Head& head : heads()) values.push_back(loss_of(head));
  for (const Network::CarriedState& state : network_.carried) values.push_back(state.after);
  return values;
}

std::span<const Network::Head> Runner::heads() const {
  if (purpose_ == Purpose::kTrain) return network_.heads;
  return std::span(network_.heads).last(network_.queries ? 0 : 1);
}

Value Runner::loss_of(const Network::Head& head) const {
  return purpose_ == Purpose::kTrain ? head.training_loss : head.loss;
}

void Runner::bind(int parameter, ConstView values, std::uint64_t version) {
  parameters_[parameter] = values;
  executor_.bind(network_.parameters.leaves()[parameter], values, version);
  if (decoder_) decoder_->bind(network_.parameters.leaves()[parameter], values, version);
}

void Runner::run(const MicroBatch& micro_batch, const RunOptions& options,
                 const std::function<void(int, ConstView)>& take_gradient) {
  bind_inputs(micro_batch);
  executor_.run(options, [&](int output) {
    if (output >= std::ssize(trained_)) return;
    take_gradient(trained_[output], executor_.result(network_.gradients[trained_[output]]));
  });
  if (purpose_ == Purpose::kPredict || network_.carried.empty()) return;
  const std::shared_ptr<StreamStates> after = room_for_states(micro_batch);
  for (std::size_t index = 0; const Network::CarriedState& state : network_.carried) {
    stream_.launch(kernels::copy(executor_.result(state.after), after->states[index++].view()));
  }
  states_[micro_batch.slot] = after;
}

void Runner::restore_states(SavedStates saved) {
  states_.clear();
  saved_states_ = std::move(saved);
}

Index Runner::measure(const MicroBatch& micro_batch) {
  bind_inputs(micro_batch);
  return executor_.measure();
}

void Runner::bind_inputs(const MicroBatch& micro_batch) {
  for (std::size_t index = 0; index < network_.inputs.size(); ++index) {
    const Network::Input& input = network_.inputs[index];
    const data::FieldBatch& field = micro_batch.batch.fields[input.field];
    const Type type = input.leaf.type();
    if (input.reading != Network::Reading::kSamples) {
      executor_.bind_layout(type.layout, field.layout);
    }
    if (input.reading != Network::Reading::kNumbers) {
      executor_.bind_ids(input.leaf, micro_batch.ids[index]);
      continue;
    }
    Tensor& numbers = numbers_.try_emplace(index, stream_.device(), type.dtype, 0, 1).first->second;
    numbers.resize(std::ssize(field.numbers));
    write_values(stream_, field.numbers, numbers.view());
    executor_.bind(input.leaf, numbers.view());
  }
  bind_states(micro_batch);
}

void Runner::bind_states(const MicroBatch& micro_batch) {
  if (network_.carried.empty()) return;
  if (micro_batch.slot >= std::ssize(states_)) states_.resize(micro_batch.slot + 1);
  if (!micro_batch.batch.continues || !states_[micro_batch.slot]) {
    const std::shared_ptr<StreamStates> first = room_for_states(micro_batch);
    for (std::size_t index = 0; index < network_.carried.size(); ++index) {
      const View rows = first->states[index].view();
      stream_.launch(kernels::fill(rows, network_.carried[index].fill));
      for (Index row = 0; micro_batch.batch.continues && !saved_states_.empty() && row < rows.rows;
           ++row) {
        write_values(stream_, saved_states_[index][first->streams[row]], rows.slice_rows(row, 1));
      }
    }
    states_[micro_batch.slot] = first;
  }
  for (std::size_t index = 0; const Network::CarriedState& state : network_.carried) {
    executor_.bind(state.before, states_[micro_batch.slot]->states[index++].view());
  }
}

std::shared_ptr<StreamStates> Runner::room_for_states(const MicroBatch& micro_batch) const {
  const std::span<const Index> streams = micro_batch.batch.examples->example_numbers();
  auto room = std::make_shared<StreamStates>(std::vector(streams.begin(), streams.end()));
  for (const Network::CarriedState& state : network_.carried) {
    const Type type = state.before.type();
    room->states.emplace_back(stream_.device(), type.dtype, std::ssize(streams), type.width);
  }
  return room;
}

std::vector<Index> Runner::best_classes() const {
  return nn::top_columns(executor_.result(network_.output().logits), 1, stream_).columns;
}

std::vector<double> Runner::binary_scores() const {
  return read_values(stream_, executor_.result(network_.output().logits).slice_cols(1, 1));
}

nn::ClassQueries Runner::queries(const MicroBatch& micro_batch) const {
  const data::FieldBatch& field = micro_batch.batch.fields[network_.output().field];
  nn::ClassQueries queries{read_values(stream_, executor_.result(network_.queries))};
  if (network_.task != nn::Task::kRanking) {
    queries.targets = field.ids;
    queries.excluded_ends.resize(field.ids.size());
    return queries;
  }
  std::vector<Index>& excluded = queries.excluded;
  for (Index start = 0; const Index end : field.layout->offsets().subspan(1)) {
    queries.targets.push_back(field.ids[end - 1]);
    excluded.insert(excluded.end(), {data::kUnknownId, data::kEndId});
    if (model_.decode.excludes_seen) {
      excluded.insert(excluded.end(), &field.ids[start], &field.ids[end - 1]);
    }
    queries.excluded_ends.push_back(std::ssize(excluded));
    start = end;
  }
  return queries;
}

nn::ClassScores Runner::score(const nn::ClassQueries& queries, Index best_count) const {
  const auto bound = [&](Value leaf) {
    return leaf ? parameters_[network_.parameters.index_of(leaf)] : ConstView();
  };
  const ConstView weights = bound(network_.output().weight);
  return nn::score_classes(queries, best_count,
                           {weights, bound(network_.output().bias), RowRange::all(weights.rows)},
                           stream_);
}

std::vector<std::vector<Runner::Output>> Runner::generate(const MicroBatch& micro_batch,
                                                          const data::Dataset& dataset,
                                                          Index first_number) {
  const config::DecodeOptions& options = model_.decode;
  const int field = network_.output().field;
  std::vector<nn::SearchSource> sources;
  for (const Index example : micro_batch.batch.examples->example_numbers()) {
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

void Runner::add_losses(const MicroBatch& micro_batch, BatchCounts& counts, View loss) const {
  counts.examples += static_cast<double>(micro_batch.batch.example_count);
  counts.tokens += static_cast<double>(micro_batch.batch.fields.front().ids.size());
  for (const Network::Head& head : heads()) {
    const ConstView losses = executor_.result(loss_of(head));
    stream_.launch(kernels::AddUp{.x = losses, .total = loss});
    counts.loss_terms += count_terms(head, micro_batch, losses.rows);
  }
}

void Runner::count_losses(const MicroBatch& micro_batch, nn::MetricState& metric_state) const {
  using enum nn::MetricState::Sum;
  metric_state[kExamples] += static_cast<double>(micro_batch.batch.example_count);
  for (const Network::Head& head : heads()) {
    const ConstView losses = executor_.result(loss_of(head));
    for (const double one : read_values(stream_, losses)) metric_state.loss().add(one);
    metric_state[kLossTerms] += count_terms(head, micro_batch, losses.rows);
  }
}

void Runner::count_answers(const MicroBatch& micro_batch, const data::Dataset& dataset,
                           nn::MetricState& metric_state) {
  if (!network_.step) return count_classes(micro_batch, dataset, metric_state);
  if (!decoder_) return;
  const std::vector<std::vector<Output>> outputs = generate(micro_batch, dataset);
  for (std::size_t row = 0; const Index example : micro_batch.batch.examples->example_numbers()) {
    const nn::Words& best = outputs[row++].front().words;
    const std::span<const nn::Words> references = dataset.references(example);
    if (network_.task == nn::Task::kTranslation) {
      metric_state.count_translation(best, references.front());
    } else if (!references.empty()) {
      metric_state.count_transcription(best, references);
    }
  }
}

void Runner::count_classes(const MicroBatch& micro_batch, const data::Dataset& dataset,
                           nn::MetricState& metric_state) const {
  const Network::Head& output = network_.output();
  const std::vector<Index> predicted = best_classes();
  for (Index row = 0; row < std::ssize(predicted); ++row) {
    metric_state.count_prediction(predicted[row], targets_of(output, micro_batch, row));
  }
  if (network_.task == nn::Task::kBinary) {
    for (Index row = 0; const double score : binary_scores()) {
      metric_state.binary_scores().push_back(
          {score, targets_of(output, micro_batch, row++).front()});
    }
  }
  if (network_.task == nn::Task::kChunks) {
    count_chunks(predicted, micro_batch.batch.fields[output.field], output.field, dataset,
                 metric_state);
  }
}

}  // namespace troupe
