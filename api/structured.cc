#include <troupe/structured.h>

#include <array>

#include "api/recipes.h"
#include "core/decode/tagging.h"
#include "core/decode/transcription.h"
#include "core/ops/crf.h"
#include "core/ops/ctc.h"
#include "core/ops/ops.h"
#include "kernels/ruled_out.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::Attributes;
using detail::blame;
using detail::Cost;
using detail::Inputs;
using detail::make_recipe;
using detail::record_by;
using detail::Recorded;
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
  static const RecipePtr recipe = make_recipe(
      "crf_loss", {Recipe::Role::kSequence, Recipe::Role::kShared}, Cost::kDear,
      [](Inputs in, Attributes) { return ops::crf_loss(in[0], in[1], in[2]); }, Recipe::Data::kIds);
  const auto add = [&](Recording& graph, Recorded rows, Recorded steps) {
    const std::span<const Index> ids = Access::ids(tags);
    if (std::ssize(ids) != rows.ref.rows) {
      throw InputError("crf_loss: {} rows of scores were given {} tags", rows.ref.rows, ids.size());
    }
    check_all_below(rows.width, ids, "tag");
    const std::array refs{rows.ref, steps.ref};
    return graph.trace().add(recipe, {.operands = refs, .ids = ids});
  };
  return record_by(add, scores, transitions);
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
  static const RecipePtr recipe = make_recipe(
      "ctc_loss", {Recipe::Role::kSequence}, Cost::kDear,
      [](Inputs in, Attributes) {
        const Value loss = ops::ctc_loss(in[0], in[1], ops::Unfit::kRefused);
        return ops::expand(loss, in[1].type().layout);
      },
      Recipe::Data::kIds);
  const auto add = [&](Recording& graph, Recorded frames) {
    std::vector<Index> ids(Access::ids(labels).begin(), Access::ids(labels).end());
    check_all_below(frames.width - 1, ids, "label");
    ops::check_target_fits(ids, frames.ref.rows);
    ids.push_back(-1);
    return graph.trace().add(recipe, {.operands = {&frames.ref, 1}, .ids = ids}).slice(0, 1);
  };
  return record_by(add, logits);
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
