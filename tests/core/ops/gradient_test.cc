// Every op and layer against finite differences, on every back end. A new op needs one row in the
// table.

#include <array>
#include <functional>
#include <numeric>
#include <set>

#include "core/nn/interactions.h"
#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/nn/similarity.h"
#include "core/nn/state_cell.h"
#include "core/nn/transformer.h"
#include "core/ops/cached.h"
#include "core/ops/convolution.h"
#include "core/ops/crf.h"
#include "core/ops/ctc.h"
#include "core/ops/lookup.h"
#include "core/ops/merge.h"
#include "core/ops/ops.h"
#include "core/ops/pairwise_dots.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/expr/functions.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using enum Activation;
using enum PoolKind;
using enum nn::CellKind;

using Lengths = std::vector<Index>;

std::vector<Index> repeated(std::initializer_list<Index> pattern, Index count) {
  std::vector<Index> values(count);
  for (Index at = 0; at < count; ++at) values[at] = std::data(pattern)[at % std::ssize(pattern)];
  return values;
}

struct Inputs : Workbench {
  Inputs(DType real_type, std::shared_ptr<Device> on, const Lengths& lengths)
      : Workbench(real_type, std::move(on)),
        example_count(std::ssize(lengths)),
        token_count(std::accumulate(lengths.begin(), lengths.end(), Index{0})),
        tokens(sequences(lengths)) {}

  Value x(Index width = 3) { return input(tokens, width); }
  Value per_example(Index width) { return input(examples(example_count), width); }
  Value token_ids() { return ids(tokens, repeated({2, 0, 2, 1, 3, 3, 0, 2}, token_count)); }
  Value nested(Index width) {
    return input(sequences(repeated({2, 1, 0, 3, 1, 1, 2, 1}, token_count), tokens), width);
  }

  Index example_count;
  Index token_count;
  LayoutId tokens;
  nn::Scope layer = scope("layer");
};

struct Case {
  std::string name;
  std::function<Value(Inputs&)> build;
};

/// All that a recurrent layer gives, in one value.
Value recurrent(Inputs& in, nn::RecurrentOptions options, bool has_initial = true) {
  options.cell.hidden = 2;
  for (int state = 0; has_initial && state < options.cell.state_count(); ++state) {
    options.initial.push_back(
        in.per_example(Index{2} * options.layers * (options.bidirectional ? 2 : 1)));
  }
  nn::RecurrentOutputs outputs = nn::recurrent(in.layer, in.x(), options);
  outputs.states.push_back(outputs.last);
  outputs.states.push_back(
      ops::pool(ops::multiply(outputs.sequence, in.x(outputs.sequence.type().width)), kSum));
  return ops::concat(outputs.states);
}

Value coupled_states(Inputs& in) {
  const ops::Scan scan(in.graph, in.tokens);
  const Value a = scan.state(in.per_example(3));
  const Value b = scan.state(3, in.dtype);
  const Value next_a =
      ops::activate(ops::matmul(b, in.matrix(3, 3), scan.step_input(in.x())), kTanh);
  scan.set(a, ops::dropout(next_a, 0.3, "inside"));
  scan.set(b, ops::multiply(ops::normalize(ops::add(a, next_a), 0.1), in.matrix(1, 3)));
  return ops::add(ops::pool(scan.output(b), kSum), scan.last(a));
}

/// Rows that are read twice, once and never, and weights that several small products share.
Value merged_rows(Inputs& in) {
  const Value a = in.matrix(4, 3);
  const Value weights = in.matrix(3, 3);
  const Value b = ops::linear(a, weights);
  const std::array<ops::RowRun, 4> runs{{{a, 1, 2}, {b, 3, 1}, {a, 2, 1}, {b, 0, 2}}};
  const Value merged = ops::linear(ops::merge_rows(runs, in.graph.fixed_layout(6)), weights);
  return ops::merge_rows(std::array{ops::RowRun{merged, 1, 5}}, in.graph.fixed_layout(5));
}

Value tied_table(Inputs& in) {
  const Value table = in.table(4, 3);
  return ops::linear(ops::lookup(table, in.token_ids()), table);
}

/// Memories of other lengths than the queries, one of them empty.
Value memory(Inputs& in) {
  return in.input(in.sequences(repeated({2, 3, 0, 5}, in.example_count)), 3);
}

Value attention_in_a_step(Inputs& in, nn::AttentionKind kind) {
  const Value x = in.x();
  const Value states = memory(in);
  const Value summary = in.per_example(3);
  const auto step = [&](nn::Step& cell) {
    const Value query = ops::add(cell.state("fed"), cell.input("x"));
    cell.set("fed", ops::add(nn::attention(in.layer, query, cell.outer(states), kind, 5),
                             cell.outer(summary)));
    cell.output("y", cell.state("fed"));
  };
  return nn::unroll({{{"fed", in.per_example(3)}}, step}, {{"x", x}}).outputs.at("y");
}

Value blocked_softmax(Inputs& in, bool has_bias) {
  return ops::linear_cross_entropy(in.x(), in.matrix(5, 3), has_bias ? in.matrix(1, 5) : Value(),
                                   in.token_ids(), 0.2, 2)
      .loss;
}

Value sampled_softmax(Inputs& in) {
  const Value samples = in.ids(in.graph.fixed_layout(3), {0, 4, 0});
  const Value table = in.table(6, 3);
  const Value corrections = ops::constant_row(table, 0.5);
  return nn::sampled_cross_entropy(in.x(),
                                   {in.token_ids(), ops::lookup(table, in.token_ids()),
                                    in.ids(in.tokens, std::vector<Index>(in.token_count))},
                                   {samples, ops::lookup(table, samples), corrections});
}

Value distinct_rows(Inputs& in) {
  const auto distinct = ops::distinct_rows_of(ops::lookup(in.table(5, 3), in.token_ids()));
  if (!distinct) throw Error("a lookup has no distinct rows");
  return ops::lookup(distinct->rows, distinct->places);
}

/// It takes no gradient itself, so it is multiplied by something that does.
Value sparse_input(Inputs& in) {
  constexpr Index kWidth = 17;
  std::vector<Index> columns(in.token_count);
  for (Index at = 0; at < in.token_count; ++at) columns[at] = at % kWidth;
  const Value values =
      ops::constant(in.graph, {.dtype = in.dtype, .layout = in.tokens, .width = 1}, 2);
  return ops::multiply(ops::sparse_input(in.ids(in.tokens, columns), values, kWidth, 0.5),
                       in.per_example(kWidth));
}

/// The state is on no cycle, and its next value is made before it and read again after it.
Value delayed_state(Inputs& in) {
  const ops::Scan scan(in.graph, in.tokens);
  const Value now = ops::activate(scan.step_input(in.x()), kTanh);
  const Value before = scan.state(3, in.dtype);
  scan.set(before, now);
  return scan.output(ops::multiply(now, ops::add(now, before)));
}

/// The tags take a step that is ruled out, and with 3 columns some have none.
Value crf_of(Inputs& in, Index tags) {
  const Value transitions = ops::rule_out(in.matrix(tags + 1, tags + 1), {2 * (tags + 1)});
  return ops::crf_loss(in.x(tags), transitions, in.token_ids());
}

/// Some targets do not fit their frames.
Value ctc_of(Inputs& in) {
  const Lengths lengths = repeated({2, 1, 0, 3}, in.example_count);
  const Index count = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  const Value labels = in.ids(in.sequences(lengths), repeated({0, 1, 1, 2, 2}, count));
  return ops::ctc_loss(in.x(4), labels, ops::Unfit::kPassedOver);
}

Value heads_over(Inputs& in, LayoutId keys, const AttentionPattern& pattern) {
  return ops::multi_head_attend(in.x(3 * pattern.heads), in.input(keys, 3 * pattern.key_heads),
                                in.input(keys, 3 * pattern.key_heads), pattern, {0.3, "site"});
}

Value convolution(Inputs& in, const ops::Taps& taps) {
  return ops::convolve(in.x(2), in.matrix(3, 2 * taps.count), in.matrix(1, 3), taps);
}

Value transformer(Inputs& in, nn::TransformerOptions options) {
  options.feed.inner = 3;
  options.epsilon = 0.1;
  return nn::transformer(in.layer, in.x(4), options, options.pattern.causal ? memory(in) : Value());
}

/// Three ids for each example.
Value lookup_of_columns(Inputs& in) {
  const Value ids =
      in.ids(in.examples(in.example_count), repeated({2, 0, 2, 1, 4}, 3 * in.example_count), 3);
  return ops::lookup(in.table(5, 4), ids);
}

Value din(Inputs& in, bool has_softmax) {
  return nn::din_attention(in.layer, in.per_example(3), in.x(), {{4, 2}, kTanh}, has_softmax);
}

Value two_mixtures(Inputs& in) {
  const std::array<std::string, 2> gates{"_a", "_b"};
  return ops::concat(nn::mixture_of_experts(in.layer, in.x(), 3, {{4, 2}, kTanh, 0.2}, gates));
}

std::vector<Case> cases() {
  // clang-format off
  std::vector<Case> all{
    {"add", [](Inputs& in) { return ops::add(in.x(), in.x()); }},
    {"add_row", [](Inputs& in) { return ops::add(in.matrix(1, 3), in.x()); }},
    {"multiply", [](Inputs& in) { return ops::multiply(in.x(), in.x()); }},
    {"multiply_row", [](Inputs& in) { return ops::multiply(in.x(), in.matrix(1, 3)); }},
    {"square", [](Inputs& in) { const Value x = in.x(); return ops::multiply(x, x); }},
    {"scale", [](Inputs& in) { return ops::scale(in.x(), -1.5); }},
    {"formula", [](Inputs& in) { return ops::formula("(1 - f) * h + f * gelu(x) / (2 + h)", {{"f", in.x()}, {"h", in.x()}, {"x", in.x()}}); }},
    {"formula_broadcast", [](Inputs& in) { return ops::formula("exp(a) * x - b + c * x", {{"a", in.x(1)}, {"x", in.x(9)}, {"b", in.matrix(1, 9)}, {"c", in.matrix(1, 1)}}); }},
    {"matmul", [](Inputs& in) { return ops::matmul(in.x(), in.matrix(3, 5), in.x(5)); }},
    {"linear", [](Inputs& in) { return nn::linear(in.layer, in.x(), 5); }},
    {"concat", [](Inputs& in) { return ops::concat(std::array{in.x(2), in.x(9)}); }},
    {"split", [](Inputs& in) { return ops::split(in.x(6), std::array<Index, 3>{1, 3, 2})[1]; }},
    {"split_rows", [](Inputs& in) { return ops::split_rows(in.matrix(5, 2), std::array<Index, 2>{2, 3})[1]; }},
    {"lookup", [](Inputs& in) { return ops::lookup(in.table(5, 3), in.token_ids()); }},
    {"lookup_of_columns", lookup_of_columns},
    {"lookup_of_columns_with_gaps_in_its_gradient", [](Inputs& in) { return ops::concat(std::array{in.per_example(1), lookup_of_columns(in)}); }},
    {"distinct_rows", distinct_rows},
    {"sparse_input", sparse_input},
    {"tied_table", tied_table},
    {"sum_rows", [](Inputs& in) { return ops::sum_rows(in.x()); }},
    {"nested_pool", [](Inputs& in) { return ops::pool(ops::pool(in.nested(2), kMax), kMean); }},
    {"joined_pools", [](Inputs& in) { return nn::pool(in.layer, in.x(), std::array{kMean, kMax, kLast}, 0.8, 0.5); }},
    {"dropout", [](Inputs& in) { return ops::dropout(in.x(9), 0.4, "site"); }},
    {"layer_norm", [](Inputs& in) { return nn::layer_norm(in.layer, in.x(5)); }},
    {"row_softmax", [](Inputs& in) { return ops::softmax(in.x(5)); }},
    {"softmax", [](Inputs& in) { return ops::softmax_cross_entropy(in.x(4), in.token_ids()); }},
    {"softmax_unknown_class", [](Inputs& in) { return ops::softmax_cross_entropy(in.x(3), in.token_ids()); }},
    {"softmax_many_labels", [](Inputs& in) { return ops::softmax_cross_entropy(in.per_example(4), in.token_ids()); }},
    {"softmax_smoothed", [](Inputs& in) { return ops::softmax_cross_entropy(in.x(4), in.token_ids(), 0.2); }},
    {"softmax_in_blocks", [](Inputs& in) { return blocked_softmax(in, true); }},
    {"softmax_in_blocks_without_bias", [](Inputs& in) { return blocked_softmax(in, false); }},
    {"softmax_sampled", sampled_softmax},
    {"crf", [](Inputs& in) { return crf_of(in, 4); }},
    {"crf_unknown_tag", [](Inputs& in) { return crf_of(in, 3); }},
    {"ctc", ctc_of},
    {"cosine", [](Inputs& in) { return nn::cosine(in.x(), in.x()); }},
    {"pairwise_dots", [](Inputs& in) { return ops::pairwise_dots(in.x(15), 3); }},
    {"pairwise_dots_of_whole_packs", [](Inputs& in) { return ops::pairwise_dots(in.x(60), 20); }},
    {"bi_interaction", [](Inputs& in) { return nn::bi_interaction(in.x(14), 2); }},
    {"cross", [](Inputs& in) { return nn::cross_network(in.layer, in.x(), 2, 0); }},
    {"cross_of_low_rank", [](Inputs& in) { return nn::cross_network(in.layer, in.x(), 2, 2); }},
    {"din", [](Inputs& in) { return din(in, false); }},
    {"din_with_softmax", [](Inputs& in) { return din(in, true); }},
    {"mixture_of_experts", two_mixtures},
    {"expand", [](Inputs& in) { return ops::expand(in.per_example(3), in.tokens); }},
    {"dropout_same_mask", [](Inputs& in) { return ops::dropout(in.x(9), 0.4, "site", ops::Mask::kPerSequence); }},
    {"attention_pooling", [](Inputs& in) { return ops::attend(in.per_example(9), in.x(9), in.x(2)); }},
    {"heads", [](Inputs& in) { return heads_over(in, in.tokens, {2, 2}); }},
    {"heads_causal_with_fewer_keys", [](Inputs& in) { return heads_over(in, in.tokens, {4, 2, true}); }},
    {"heads_windowed", [](Inputs& in) { return heads_over(in, in.tokens, {1, 1, false, 1}); }},
    {"heads_cross", [](Inputs& in) { return heads_over(in, in.sequences(repeated({2, 3, 0, 5}, in.example_count)), {2, 1}); }},
    {"rms_norm", [](Inputs& in) { return nn::rms_norm(in.layer, in.x(5)); }},
    {"convolution", [](Inputs& in) { return convolution(in, {.count = 4}); }},
    {"convolution_causal", [](Inputs& in) { return convolution(in, {.count = 2, .dilation = 2, .causal = true}); }},
    {"convolution_strided", [](Inputs& in) { return ops::pool(ops::activate(convolution(in, {.count = 3, .stride = 2}), Activation::kTanh), PoolKind::kSum); }},
    {"encoder", [](Inputs& in) { return transformer(in, {.norm_first = false, .positions = nn::PositionKind::kLearned, .max_length = 17}); }},
    {"decoder", [](Inputs& in) { return transformer(in, {.pattern = {2, 1, true}, .feed = {.gated = true}, .dropout = 0.2, .recompute = true}); }},
    {"merge_rows", merged_rows},
    {"delayed_state", delayed_state},
    {"coupled_states", coupled_states},
    {"from_zeros", [](Inputs& in) { return recurrent(in, {}, false); }},
    {"reverse", [](Inputs& in) { return recurrent(in, {.reverse = true}); }},
    {"nested_lstm", [](Inputs& in) { return nn::recurrent(in.layer, in.nested(2), {.cell = {.hidden = 2}}).last; }},
  };
  // clang-format on
  const auto add = [&](std::string_view name, auto variant, std::function<Value(Inputs&)> build) {
    all.push_back({fmt::format("{}_{}", name, static_cast<int>(variant)), std::move(build)});
  };
  for (const Activation kind : {kSigmoid, kTanh, kRelu, kElu, kHardSigmoid}) {
    add("activate", kind, [=](Inputs& in) { return ops::activate(ops::scale(in.x(), 4), kind); });
  }
  for (const expr::NamedFunction& function : expr::named_functions()) {
    const std::string text =
        fmt::format("{}(x + 1.1{})", function.name, function.arity == 2 ? ", y + 1" : "");
    add(function.name, function.arity, [text](Inputs& in) {
      return ops::formula(text, [&](const std::string& /*name*/) { return in.x(); });
    });
  }
  for (const PoolKind kind : {kSum, kMean, kMax, kFirst, kLast}) {
    add("pool", kind, [=](Inputs& in) { return ops::pool(in.x(), kind); });
    add("pooled_lookup", kind,
        [=](Inputs& in) { return ops::pool(ops::lookup(in.table(5, 4), in.token_ids()), kind); });
  }
  using enum nn::AttentionKind;
  for (const nn::AttentionKind kind : {kDot, kGeneral, kAdditive}) {
    add("attention", kind,
        [=](Inputs& in) { return nn::attention(in.layer, in.x(), memory(in), kind, 5); });
    add("attention_in_a_step", kind, [=](Inputs& in) { return attention_in_a_step(in, kind); });
  }
  for (const nn::CellKind kind : {kLstm, kBasicLstm, kGru, kBasicGru}) {
    add("stacked_cell", kind, [=](Inputs& in) {
      return recurrent(in, {.cell = {kind}, .layers = 2, .bidirectional = true, .dropout = 0.3});
    });
    add("cell_with_other_activations", kind, [=](Inputs& in) {
      return recurrent(
          in, {.cell = {.kind = kind, .gate_activation = kHardSigmoid, .cell_activation = kElu}});
    });
  }
  return all;
}

/// A loss that weighs each element of the case's output differently, and its gradients.
struct Problem {
  Problem(const Case& row, DType dtype, std::shared_ptr<Device> device,
          const Lengths& lengths = {3, 0, 1, 4})
      : in(dtype, std::move(device), lengths) {
    const Value output = row.build(in);
    leaves = in.leaves();
    loss = ops::multiply(output, in.input(output.type().layout, output.type().width));
    wanted = differentiate(std::array{loss}, leaves);
    wanted.push_back(output);
    results = in.run(wanted, kOptions);
  }

  double loss_with(double& element, double change) {
    const double before = std::exchange(element, element + change);
    const Numbers terms = in.run(loss, kOptions);
    element = before;
    return std::accumulate(terms.begin(), terms.end(), 0.0);
  }

  static constexpr RunOptions kOptions{.training = true, .random = RandomKey(5)};

  Inputs in;
  std::vector<Value> leaves;
  Value loss;
  std::vector<Value> wanted;  ///< The gradient by each leaf, and then the output.
  std::vector<Numbers> results;
};

class Gradient : public ::testing::TestWithParam<int> {};

TEST_P(Gradient, MatchesFiniteDifferences) {
  constexpr double kStep = 1e-6;
  const Case row = cases()[GetParam()];
  Problem probed(row, DType::kFloat64, make_cpu_device());
  const Problem exact(row, DType::kFloat64, device_under_test());
  const Problem rough(row, DType::kFloat32, device_under_test());
  for (std::size_t leaf = 0; leaf < exact.leaves.size(); ++leaf) {
    Numbers slopes;
    for (double& element : probed.in.values_of(probed.leaves[leaf])) {
      slopes.push_back((probed.loss_with(element, kStep) - probed.loss_with(element, -kStep)) /
                       (2 * kStep));
    }
    EXPECT_GT(distance(slopes, Numbers(slopes.size())), 1e-4)
        << "leaf " << leaf << " has no effect";
    EXPECT_LT(distance(exact.results[leaf], slopes), 1e-7) << "leaf " << leaf;
    EXPECT_LT(distance(rough.results[leaf], slopes), 1e-4) << "leaf " << leaf << " in float32";
  }
}

TEST_P(Gradient, MatchesOneCpuThreadWhenEmptyOddOrLargerThanABlock) {
  const Case row = cases()[GetParam()];
  for (const Lengths& lengths : {Lengths{}, {0, 0}, {1}, repeated({9, 0, 13, 1, 17}, 33)}) {
    const Problem expected(row, DType::kFloat64, make_cpu_device(), lengths);
    const Problem found(row, DType::kFloat64, device_under_test(), lengths);
    for (std::size_t at = 0; at < found.results.size(); ++at) {
      EXPECT_LT(distance(found.results[at], expected.results[at]), 1e-10)
          << "result " << at << " of " << lengths.size() << " sequences";
    }
  }
}

TEST(GradientTable, HasARowForEveryKindOfOp) {
  // These are only in a decoder's step, which decoder_test.cc compares with the whole graph.
  std::set<std::type_index> checked{typeid(ops::CachedAttention), typeid(ops::Earlier)};
  for (const Case& row : cases()) {
    const Problem problem(row, DType::kFloat64, make_cpu_device());
    const Graph& graph = problem.in.graph;
    const std::vector<bool> ran = graph.ancestors(problem.wanted);
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      if (const Op* op = graph.node(id).op.get(); ran[id] && op != nullptr) {
        checked.emplace(typeid(*op));
      }
    }
  }
  ASSERT_FALSE(op_kinds().empty());
  for (const std::type_index kind : op_kinds()) {
    EXPECT_TRUE(checked.contains(kind)) << "no row runs the op " << kind.name();
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, Gradient, ::testing::Range(0, static_cast<int>(cases().size())),
                         [](const auto& row) { return cases()[row.param].name; });

}  // namespace
}  // namespace troupe::test
