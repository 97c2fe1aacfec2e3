#include "core/ops/ctc.h"

#include <algorithm>

#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "kernels/ctc.h"

namespace troupe::ops {

std::vector<Type> CtcLoss::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(1));
  check_ids(graph, in[1]);
  const LayoutId owners = check_sequences(graph, in[0]);
  if (graph.layout(in[1].layout).parent != owners) {
    throw InputError("each sequence of {} needs a sequence of labels, but those are {}",
                     graph.describe(in[0]), graph.describe(in[1]));
  }
  return {in[0].with_layout(owners).with_width(1), in[0]};
}

std::vector<Value> CtcLoss::differentiate(const GradientCall& call) const {
  const Value slopes = call.out[1];
  return {formula("slopes * d",
                  {{"slopes", slopes}, {"d", expand(call.d_out[0], slopes.type().layout)}})};
}

void CtcLoss::run(const OpCall& call) const {
  const std::span<const Index> frames = call.in[0].layout->offsets();
  const std::span<const Index> given = call.in[1].layout->offsets();
  std::vector<Index> labels;
  std::vector<Index> offsets{0};
  Index most = 0;
  for (std::size_t at = 0; at + 1 < given.size(); ++at) {
    std::ranges::copy_if(call.in[1].ids.subspan(given[at], given[at + 1] - given[at]),
                         std::back_inserter(labels), [](Index id) { return id >= 0; });
    const auto own = std::span(labels).subspan(offsets.back());
    const Index frame_count = frames[at + 1] - frames[at];
    if (unfit == Unfit::kRefused) check_target_fits(own, frame_count);
    if (frames_needed(own) > frame_count) {
      // One label that cannot be spelt has the same result, and takes no room.
      labels.resize(offsets.back());
      labels.push_back(-1);
    }
    most = std::max(most, std::ssize(labels) - offsets.back());
    offsets.push_back(std::ssize(labels));
  }
  // The executor has sent the ids and their offsets to a GPU already.
  const bool is_as_given =
      std::ranges::equal(labels, call.in[1].ids) && std::ranges::equal(offsets, given);
  call.stream.launch(
      kernels::CtcLoss{.logits = call.in[0].view,
                       .offsets = call.stream.stage(frames),
                       .labels = call.stream.stage<Index>(is_as_given ? call.in[1].ids : labels),
                       .label_offsets = call.stream.stage<Index>(is_as_given ? given : offsets),
                       .most_labels = most,
                       .loss = call.out[0].view,
                       .slopes = call.out[1].view});
}

Index frames_needed(std::span<const Index> labels) {
  Index frames = std::ssize(labels);
  for (std::size_t at = 1; at < labels.size(); ++at) frames += labels[at] == labels[at - 1] ? 1 : 0;
  return frames;
}

void check_target_fits(std::span<const Index> labels, Index frames) {
  if (frames_needed(labels) <= frames) return;
  throw InputError("a CTC target of {} labels needs at least {} frames, but has {}", labels.size(),
                   frames_needed(labels), frames);
}

Value ctc_loss(Value logits, Value labels, Unfit unfit) {
  return apply<CtcLoss>({logits, labels}, unfit);
}

}  // namespace troupe::ops
