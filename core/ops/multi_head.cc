#include "core/ops/multi_head.h"

#include "core/ops/checks.h"

namespace troupe {

std::string to_string(const AttentionPattern& pattern) {
  return fmt::format(
      "{} heads over {}{}{}{}", pattern.heads, pattern.key_heads, pattern.causal ? ", causal" : "",
      pattern.window > 0 ? fmt::format(", within {}", pattern.window) : "",
      pattern.segment > 0 ? fmt::format(", by segments of {}", pattern.segment) : "");
}

Index check_heads(const AttentionPattern& pattern, Index width) {
  if (pattern.heads < 1 || width % pattern.heads != 0) {
    throw InputError("a width of {} cannot be cut into {} equal heads", width, pattern.heads);
  }
  if (pattern.key_heads < 1 || pattern.heads % pattern.key_heads != 0) {
    throw InputError("the {} heads cannot be shared evenly among {} key heads", pattern.heads,
                     pattern.key_heads);
  }
  if (pattern.window < 0) throw InputError("a window cannot be negative, got {}", pattern.window);
  return width / pattern.heads;
}

}  // namespace troupe

namespace troupe::ops {
namespace {

std::vector<Index> offsets_of_segments(std::span<const Index> offsets, Index length) {
  std::vector<Index> cuts{0};
  for (const Index end : offsets.subspan(1)) {
    while (cuts.back() < end) cuts.push_back(std::min(cuts.back() + length, end));
  }
  return cuts;
}

/// Calls launch(inputs). `in` is those of the attention.
template <class Kind, class Launch>
void with_head_inputs(const Kind& op, const OpCall& call, std::span<const Operand> in,
                      const Launch& launch) {
  const Layout& queries = *in[0].layout;
  kernels::WeightDropout dropout;
  std::vector<RandomKey> given;
  if (call.options.training && op.dropout > 0) {
    if (in.size() == 4) given = std::vector<RandomKey>(in[3].ids.begin(), in[3].ids.end());
    dropout = {op.dropout, call.options.random.with(op.site),
               call.stream.stage<RandomKey>(in.size() == 4 ? given : queries.row_keys())};
  }
  std::vector<Index> cuts;
  if (op.pattern.segment > 0) cuts = offsets_of_segments(queries.offsets(), op.pattern.segment);
  const std::span<const Index> offsets = cuts.empty() ? queries.offsets() : cuts;
  const Index* staged = call.stream.stage(offsets);
  launch(kernels::MultiHeadInputs{
      .queries = in[0].view,
      .keys = in[1].view,
      .values = in[2].view,
      .pattern = op.pattern,
      .sequences = {std::ssize(offsets) - 1, staged,
                    cuts.empty() ? call.stream.stage(in[1].layout->offsets()) : staged},
      .dropout = dropout});
}

}  // namespace

std::vector<Type> MultiHeadAttention::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(3));
  check_same_rows(graph, in[1], in[2]);
  if (check_sequences(graph, in[0]) != check_sequences(graph, in[1])) {
    throw InputError("each sequence of {} needs one sequence of {}", graph.describe(in[0]),
                     graph.describe(in[1]));
  }
  if ((pattern.causal || pattern.window > 0 || pattern.segment > 0) &&
      in[0].layout != in[1].layout) {
    throw InputError("causal or windowed attention needs a key for each query, got {} and {}",
                     graph.describe(in[0]), graph.describe(in[1]));
  }
  const Index width = check_heads(pattern, in[0].width) * pattern.key_heads;
  if (in[1].width != width || in[2].width != width) {
    throw InputError("the keys and the values should be {} wide to go with {}, got {} and {}",
                     width, graph.describe(in[0]), in[1].width, in[2].width);
  }
  if (!(dropout >= 0 && dropout < 1)) {
    throw InputError("the dropout rate must be at least 0 and below 1, got {}", dropout);
  }
  return {in[0], in[0].with_width(pattern.heads)};
}

std::vector<Value> MultiHeadAttention::differentiate(const GradientCall& call) const {
  std::vector<Value> inputs{call.d_out[0], call.out[0], call.out[1]};
  inputs.insert(inputs.end(), call.in.begin(), call.in.end());
  return inputs[0].graph().add(make_op<MultiHeadGradient>(pattern, dropout, site), inputs);
}

void MultiHeadAttention::run(const OpCall& call) const {
  with_head_inputs(*this, call, call.in, [&](const kernels::MultiHeadInputs& in) {
    call.stream.launch(kernels::MultiHeadAttention{in, call.out[0].view, call.out[1].view});
  });
}

std::vector<Type> MultiHeadGradient::infer(const Graph& /*graph*/, std::span<const Type> in) const {
  return {in[3], in[4], in[5]};
}

void MultiHeadGradient::run(const OpCall& call) const {
  with_head_inputs(*this, call, call.in.subspan(3), [&](const kernels::MultiHeadInputs& in) {
    call.stream.launch(kernels::MultiHeadGradient{.in = in,
                                                  .d_out = call.in[0].view,
                                                  .out = call.in[1].view,
                                                  .log_sum_exp = call.in[2].view,
                                                  .d_queries = call.out[0].view,
                                                  .d_keys = call.out[1].view,
                                                  .d_values = call.out[2].view});
  });
}

Value multi_head_attend(Value queries, Value keys, Value values, const AttentionPattern& pattern,
                        const DropoutSite& dropout) {
  std::vector inputs{queries, keys, values};
  if (dropout.row_keys) inputs.push_back(dropout.row_keys);
  const std::uint64_t site = dropout.rate == 0 ? 0 : hash_text(dropout.name);
  return queries.graph().add(make_op<MultiHeadAttention>(pattern, dropout.rate, site), inputs)[0];
}

}  // namespace troupe::ops
