#include <troupe/structured.h>

#include <array>

#include "api/recording.h"
#include "core/decode/tagging.h"
#include "core/decode/transcription.h"
#include "core/ops/crf.h"
#include "core/ops/ctc.h"
#include "core/ops/ops.h"
#include "kernels/ruled_out.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::blame;
using detail::Recording;

void check_all_below(Index end, std::span<const Index> ids, std::string_view noun) {
  for (const Index id : ids) {
    if (id >= 0 && id < end) continue;
    throw InputError("the {0} {1} is out of range for {2} {0}s", noun, id, end);
  }
}

/// Computes the operands, and calls decoder(crf, stream).
template <class Decoder>
auto decode_crf(const Operand& scores, const Operand& transitions, const Decoder& decoder) {
  return blame(Access::where(scores), [&] {
    Recording& graph = *Recording::of({&scores, &transitions});
    const ConstView rows = graph.value(graph.ref(scores));
    const ConstView steps = graph.value(graph.ref(transitions));
    ops::check_transitions(rows.cols, steps.rows, steps.cols);
    const std::array<Index, 2> offsets{0, rows.rows};
    return decoder({rows, steps, offsets}, graph.model().stream());
  });
}

}  // namespace

Expr crf_loss(const Operand& scores, const Operand& transitions, const Ids& tags) {
  static const auto recipe = std::make_shared<const Recipe>(Recipe{
      .name = "crf_loss",
      .roles = {Recipe::Role::kSequence, Recipe::Role::kShared},
      .build = [](std::span<const Value> in,
                  auto /*attributes*/) { return std::vector{ops::crf_loss(in[0], in[1], in[2])}; },
      .data = Recipe::Data::kIds});
  return blame(Access::where(scores), [&] {
    const std::shared_ptr<Recording>& graph = Recording::of({&scores, &transitions});
    const std::array refs{graph->ref(scores), graph->ref(transitions)};
    const std::span<const Index> ids = Access::ids(tags);
    if (std::ssize(ids) != refs[0].rows) {
      throw InputError("crf_loss: {} rows of scores were given {} tags", refs[0].rows, ids.size());
    }
    check_all_below(graph->trace().width(refs[0]), ids, "tag");
    return Access::expr(graph, graph->trace().add(recipe, {.operands = refs, .ids = ids}));
  });
}

std::vector<Index> crf_decode(const Operand& scores, const Operand& transitions) {
  return decode_crf(scores, transitions, decode::best_tags);
}

std::vector<double> crf_marginals(const Operand& scores, const Operand& transitions) {
  return decode_crf(scores, transitions, decode::tag_marginals);
}

std::vector<double> crf_constraints(const std::vector<std::string>& tags) {
  std::vector<double> penalties((tags.size() + 1) * (tags.size() + 1));
  for (const Index cell : decode::TagScheme(tags).illegal_cells()) {
    penalties[cell] = kernels::kRuledOut;
  }
  return penalties;
}

// A call of the trace has a row for each of its ids. So the loss is repeated along the labels, and
// those are padded by one, which leaves an empty target a row too.
Expr ctc_loss(const Operand& logits, const Ids& labels) {
  static const auto recipe = std::make_shared<const Recipe>(
      Recipe{.name = "ctc_loss",
             .roles = {Recipe::Role::kSequence},
             .build =
                 [](std::span<const Value> in, auto /*attributes*/) {
                   const Value loss = ops::ctc_loss(in[0], in[1], ops::Unfit::kRefused);
                   return std::vector{ops::expand(loss, in[1].type().layout)};
                 },
             .data = Recipe::Data::kIds});
  return blame(Access::where(logits), [&] {
    const std::shared_ptr<Recording>& graph = Recording::of({&logits});
    const Trace::Ref frames = graph->ref(logits);
    std::vector<Index> ids(Access::ids(labels).begin(), Access::ids(labels).end());
    check_all_below(graph->trace().width(frames) - 1, ids, "label");
    ops::check_target_fits(ids, frames.rows);
    ids.push_back(-1);
    const Trace::Ref repeated = graph->trace().add(recipe, {.operands = {&frames, 1}, .ids = ids});
    return Access::expr(graph, repeated.slice(0, 1));
  });
}

std::vector<Index> ctc_decode(const Operand& logits, Index beam) {
  return blame(Access::where(logits), [&] {
    if (beam < 1) throw InputError("ctc_decode: the beam should be at least 1, but is {}", beam);
    Recording& graph = *Recording::of({&logits});
    const ConstView frames = graph.value(graph.ref(logits));
    return decode::transcribe(read_values(graph.model().stream(), frames), frames.cols, beam)
        .front()
        .labels;
  });
}

}  // namespace troupe::api
