#include "core/decode/decoder.h"

#include <algorithm>
#include <utility>

#include "core/ops/positions.h"
#include "kernels/kernels.h"

namespace troupe::decode {
namespace {

// Sources are searched in groups with no more scores than this in a step, however many the classes.
constexpr Index kMostScores = 1 << 23;

/// A search ends at the last position that the model has learned.
std::vector<SearchSource> within_positions(std::span<const SearchSource> sources, Index limit) {
  std::vector<SearchSource> limited(sources.begin(), sources.end());
  if (limit == 0) return limited;
  for (SearchSource& source : limited) {
    const Index given = std::ssize(source.prompt) + 1;  // With the token before the first.
    ops::check_length(given, limit);
    source.max_length = std::min(source.max_length, limit - given);
    source.min_length = std::min(source.min_length, source.max_length);
  }
  return limited;
}

}  // namespace

Decoder::Decoder(const StepFunction& step, Stream& stream)
    : step_(step),
      stream_(stream),
      executor_(step.output.graph(), step.results(), stream),
      caches_(step, stream) {
  for (const StepFunction::State& state : step.states) {
    const Type type = state.before.type();
    states_.emplace_back(stream.device(), type.dtype, 0, type.width);
  }
}

std::vector<std::vector<Hypothesis>> Decoder::decode(const Executor& encoded,
                                                     std::span<const SearchSource> sources,
                                                     const SearchOptions& options) {
  const LayoutPtr examples = encoded.layout(step_.output.graph().layout(step_.hypotheses).parent);
  if (examples->rows() != std::ssize(sources)) {
    throw InputError("the batch has {} sources, but {} were given to the search", examples->rows(),
                     sources.size());
  }
  for (const auto& [whole, leaf] : step_.statics) {
    executor_.bind_layout(leaf.type().layout, encoded.layout(leaf.type().layout));
    executor_.bind(leaf, encoded.result(whole));
  }
  const Index width = options.sampling ? options.n_best : options.beam;
  const Index group =
      std::max<Index>(kMostScores / std::max<Index>(width * step_.output.type().width, 1), 1);
  std::vector<std::vector<Hypothesis>> results;
  for (Index first = 0; first < examples->rows(); first += group) {
    const Executor* starts = &encoded;
    caches_.clear();
    const auto advance = [&](Frontier frontier) {
      // The sources of other groups have no hypotheses.
      frontier.offsets.insert(frontier.offsets.begin(), first, 0);
      frontier.offsets.resize(sources.size() + 1, std::ssize(frontier.tokens));
      for (Index& parent : frontier.parents) parent += starts == nullptr ? 0 : first;
      keep_states(std::exchange(starts, nullptr), examples->rows());
      executor_.bind_ids(step_.parents, frontier.parents);
      const LayoutPtr hypotheses = Layout::nested(examples, std::move(frontier.offsets));
      executor_.bind_layout(step_.hypotheses, hypotheses);
      caches_.bind(executor_, hypotheses, frontier.parents);
      for (const StepFunction::Link& input : step_.inputs) {
        executor_.bind_ids(input.leaf, frontier.tokens);
      }
      executor_.run();
      caches_.append(executor_);
      return chooser_of(executor_.result(step_.output), options.end_token, stream_);
    };
    const std::vector<SearchSource> own = within_positions(
        sources.subspan(first, std::min(group, examples->rows() - first)), step_.most_positions);
    std::ranges::move(search(advance, own, options), std::back_inserter(results));
  }
  return results;
}

// From the starts in `encoded` if it is given, and otherwise from the step before.
void Decoder::keep_states(const Executor* encoded, Index sources) {
  for (std::size_t index = 0; const StepFunction::State& state : step_.states) {
    Tensor& kept = states_[index++];
    if (encoded != nullptr && !state.start) {
      kept.resize(sources);
      stream_.launch(kernels::fill(kept.view(), 0));
    } else {
      const ConstView rows =
          encoded != nullptr ? encoded->result(state.start) : executor_.result(state.after);
      kept.resize(rows.rows);
      stream_.launch(kernels::copy(rows, kept.view()));
    }
    executor_.bind_layout(state.before.type().layout, Layout::flat(kept.view().rows));
    executor_.bind(state.before, kept.view());
  }
}

}  // namespace troupe::decode
