#include "core/model/runner.h"

#include <algorithm>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

std::unique_ptr<decode::Decoder> decoder_for(const Head& output, Runner::Purpose purpose,
                                             Stream& stream) {
  const bool searches = purpose == Runner::Purpose::kPredict ||
                        (purpose == Runner::Purpose::kScore && !output.is_scored_by_loss);
  return output.step && searches ? std::make_unique<decode::Decoder>(*output.step, stream)
                                 : nullptr;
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

Runner::Runner(const Model& model, Purpose purpose, Stream& stream, Value only)
    : model_(model),
      network_(*model.network),
      purpose_(purpose),
      stream_(stream),
      decoder_(only ? nullptr : decoder_for(network_.output(), purpose, stream)),
      trained_(trained_by(network_, purpose)),
      executor_(network_.graph, only ? std::vector{only} : outputs(), stream),
      parameters_(network_.parameters.size()) {}

std::vector<Value> Runner::outputs() const {
  std::vector<Value> values;
  for (const int parameter : trained_) values.push_back(network_.gradients[parameter]);
  for (const auto& head :
       purpose_ == Purpose::kPredict ? network_.answering_heads() : std::span(network_.heads)) {
    const std::vector<Value> own = purpose_ == Purpose::kTrain
                                       ? std::vector{head->training_loss}
                                       : head->values(purpose_ == Purpose::kScore);
    values.insert(values.end(), own.begin(), own.end());
  }
  if (purpose_ == Purpose::kPredict) return values;
  for (const Network::CarriedState& state : network_.carried) values.push_back(state.after);
  return values;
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
  const Stream::Batch batch(stream_);
  for (std::size_t index = 0; const Network::CarriedState& state : network_.carried) {
    stream_.launch(kernels::copy(executor_.result(state.after), after->states[index++].view()));
  }
  states_[micro_batch.slot] = after;
}

void Runner::restore_states(SavedStates saved) {
  states_.clear();
  saved_states_ = std::move(saved);
}

void Runner::forget_states_if_skipped(const double* clip_factor) {
  const Stream::Batch batch(stream_);
  for (const std::shared_ptr<StreamStates>& some : states_) {
    for (std::size_t index = 0; some && index < some->states.size(); ++index) {
      stream_.launch(kernels::ScaleAdd{.factor = network_.carried[index].fill,
                                       .out = some->states[index].view(),
                                       .only_if_skipped = clip_factor});
    }
  }
}

Index Runner::measure(const MicroBatch& micro_batch) {
  bind_inputs(micro_batch);
  return executor_.measure();
}

void Runner::bind_inputs(const MicroBatch& micro_batch) {
  for (std::size_t index = 0; index < network_.inputs.size(); ++index) {
    const Network::Input& input = network_.inputs[index];
    const data::Batch& batch = input.is_of_tower ? micro_batch.items : micro_batch.batch;
    if (batch.fields.empty()) continue;
    const Feed& feed = micro_batch.feeds[index];
    const Type type = input.leaf.type();
    if (input.reading != Network::Reading::kDerived) {
      executor_.bind_layout(type.layout, batch.fields[input.field].layout);
    }
    if (!is_real(type.dtype)) {
      executor_.bind_ids(input.leaf, feed.ids);
      continue;
    }
    Tensor& numbers =
        numbers_.try_emplace(index, stream_.device(), type.dtype, 0, type.width).first->second;
    numbers.resize(std::ssize(feed.numbers) / type.width);
    write_values(stream_, feed.numbers, numbers.view());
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

void Runner::add_losses(const MicroBatch& micro_batch, BatchCounts& counts, View loss) const {
  counts.examples += static_cast<double>(micro_batch.batch.example_count);
  counts.tokens += static_cast<double>(micro_batch.batch.fields.front().ids.size());
  std::vector<ConstView> losses;
  for (const auto& head : network_.heads) {
    losses.push_back(executor_.result(head->training_loss));
    for (const double term : head->counted_rows(micro_batch.batch)) counts.loss_terms += term;
  }
  stream_.launch(kernels::AddUp{losses, loss});
}

void Runner::score(const MicroBatch& micro_batch, const data::Dataset& dataset,
                   std::span<MetricState> states, decode::ClassQueries& put_off) const {
  const HeadRun run = results(micro_batch, dataset, model_.decode);
  for (std::size_t at = 0; const auto& head : network_.heads) {
    MetricState& state = states[at++];
    state.add(Head::kExamples, static_cast<double>(micro_batch.batch.example_count));
    if (head->queries && network_.has_sharded_output()) {
      put_off.append(head->ask(run));
    } else {
      head->score(run, state);
    }
  }
}

HeadRun Runner::results(const MicroBatch& micro_batch, const data::Dataset& dataset,
                        const DecodeOptions& decode, Index first_number) const {
  return {.dataset = dataset,
          .batch = micro_batch.batch,
          .decode = decode,
          .executor = executor_,
          .stream = stream_,
          .parameter =
              [this](Value leaf) {
                return leaf ? parameters_[network_.parameters.index_of(leaf)] : ConstView();
              },
          .decoder = decoder_.get(),
          .is_scoring = purpose_ == Purpose::kScore,
          .first_number = first_number};
}

}  // namespace troupe
