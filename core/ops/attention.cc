#include "core/ops/attention.h"

#include <algorithm>

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Empty if each sequence has one query.
std::span<const Index> owners_of(const OpCall& call, std::span<const Operand> in) {
  const Layout& queries = *in[0].layout;
  if (&queries == in[1].layout->parent().get()) return {};
  return queries.owners().subspan(call.first_row, in[0].view.rows);
}

/// `in` is the queries, the keys, the values and perhaps the scorer.
kernels::AttentionInputs stage_inputs(const OpCall& call, std::span<const Operand> in) {
  const Layout& memory = *in[1].layout;
  const bool one_each = in[0].layout == memory.parent().get();
  const std::span<const Index> offsets = memory.offsets();
  Index longest = 0;
  for (std::size_t at = 1; at < offsets.size(); ++at) {
    longest = std::max(longest, offsets[at] - offsets[at - 1]);
  }
  return {.queries = in[0].view,
          .keys = in[1].view,
          .values = in[2].view,
          .scorer = in.size() == 4 ? in[3].view : ConstView(),
          .sequences = memory.parent()->rows(),
          .offsets = call.stream.stage(offsets),
          .owners = one_each ? nullptr : call.stream.stage(owners_of(call, in)),
          .longest = longest};
}

}  // namespace

std::vector<Type> AttentionQueryGradient::infer(const Graph& /*graph*/,
                                                std::span<const Type> in) const {
  return std::vector(in.size() == 6 ? 2 : 1, in[2]);
}

void AttentionQueryGradient::run(const OpCall& call) const {
  call.stream.launch(kernels::AttentionQueryGradient{
      .in = stage_inputs(call, call.in.subspan(2)),
      .d_out = call.in[0].view,
      .out = call.in[1].view,
      .d_queries = call.out[0].view,
      .d_scorer = call.out.size() == 2 ? call.out[1].view : View()});
}

std::vector<Type> AttentionMemoryGradient::infer(const Graph& /*graph*/,
                                                 std::span<const Type> in) const {
  return {in[3], in[4]};
}

void AttentionMemoryGradient::run(const OpCall& call) const {
  call.stream.launch(
      kernels::AttentionMemoryGradient{.in = stage_inputs(call, call.in.subspan(2)),
                                       .d_out = call.in[0].view,
                                       .out = call.in[1].view,
                                       .d_keys = call.out[0].view,
                                       .d_values = call.out[1].view,
                                       .owners = owners_of(call, call.in.subspan(2))});
}

std::vector<Type> Attention::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const LayoutId owners = check_sequences(graph, in[1]);
  check_same_rows(graph, in[1], in[2]);
  if (in[0].layout != owners && graph.layout(in[0].layout).parent != owners) {
    throw InputError("each query of {} needs one sequence of {}", graph.describe(in[0]),
                     graph.describe(in[1]));
  }
  if (in[0].width != in[1].width) {
    throw InputError("the queries {} and the keys {} differ in width", graph.describe(in[0]),
                     graph.describe(in[1]));
  }
  if (in.size() == 4 && (!is_single_row(graph, in[3]) || in[3].width != in[0].width)) {
    throw InputError("the scorer should be one row of {}, got {}", in[0].width,
                     graph.describe(in[3]));
  }
  return {in[0].with_width(in[2].width)};
}

std::vector<Value> Attention::differentiate(const GradientCall& call) const {
  std::vector<Value> inputs{call.d_out[0], call.out[0]};
  inputs.insert(inputs.end(), call.in.begin(), call.in.end());
  Graph& graph = call.out[0].graph();
  const std::vector<Value> by_query = graph.add(make_op<AttentionQueryGradient>(), inputs);
  const std::vector<Value> by_memory = graph.add(make_op<AttentionMemoryGradient>(), inputs);
  std::vector<Value> gradients{by_query[0], by_memory[0], by_memory[1]};
  if (call.in.size() == 4) gradients.push_back(sum_rows(by_query[1]));
  return gradients;
}

void Attention::run(const OpCall& call) const {
  call.stream.launch(kernels::Attention{stage_inputs(call, call.in), call.out[0].view});
}

Value attend(Value queries, Value keys, Value values, Value scorer) {
  return scorer ? apply<Attention>({queries, keys, values, scorer})
                : apply<Attention>({queries, keys, values});
}

}  // namespace troupe::ops
