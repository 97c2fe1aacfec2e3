// Loops that run as one kernel, against the CPU and the GPU's own step-by-step path.

#include <array>

#include "core/base/profile.h"
#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

struct LoopCase {
  std::string name;
  std::function<Value(Workbench& bench, LayoutId tokens)> build;
  std::vector<Index> lengths{3, 0, 5, 1, 4};
  DType dtype = DType::kFloat32;
  bool needs_clusters = false;
};

auto layer_of(nn::CellKind kind, Index hidden, bool has_initial = false) {
  return [=](Workbench& bench, LayoutId tokens) {
    nn::Scope scope = bench.scope("layer");
    nn::RecurrentOptions options{.cell = {.kind = kind, .hidden = hidden}, .bidirectional = true};
    if (has_initial) options.initial = {bench.input(bench.graph.layout(tokens).parent, 2 * hidden)};
    return nn::recurrent(scope, bench.input(tokens, 3), options).sequence;
  };
}

/// It has all that a loop's kernel can hold: joins, windows at odd places, a chain of products, a
/// row and a column that stand for all, and a state that becomes another.
Value composed_cell(Workbench& bench, LayoutId tokens) {
  const ops::Scan scan(bench.graph, tokens);
  const Value h = scan.state(bench.input(bench.graph.layout(tokens).parent, 37));
  const Value delayed = scan.state(37, bench.dtype);
  const Value joined = ops::concat(std::array{scan.step_input(bench.input(tokens, 2)), h, delayed});
  const Value inner = ops::linear(ops::linear(joined, bench.matrix(9, 76)), bench.matrix(41, 9));
  const std::vector<Value> parts = ops::split(inner, std::array<Index, 3>{1, 37, 3});
  const Value next = ops::formula("sigmoid(gate) * h + tanh(z + bias) - 0.1 * silu(more)",
                                  {{"gate", parts[0]},
                                   {"h", h},
                                   {"z", parts[1]},
                                   {"bias", bench.matrix(1, 37)},
                                   {"more", ops::matmul(parts[2], bench.matrix(3, 37), delayed)}});
  scan.set(delayed, h);
  scan.set(h, next);
  return ops::concat(std::array{scan.output(next), scan.output(parts[2])});
}

/// With a layer norm of a product and of a window, and both kinds of dropout.
Value regularized_cell(Workbench& bench, LayoutId tokens) {
  const ops::Scan scan(bench.graph, tokens);
  const Value h = scan.state(bench.input(bench.graph.layout(tokens).parent, 45));
  const Value sparser = ops::dropout(h, 0.3, "state", ops::Mask::kPerSequence);
  const Value gates = ops::add(ops::normalize(ops::linear(sparser, bench.matrix(90, 45)), 0.01),
                               scan.step_input(bench.input(tokens, 90)));
  const std::vector<Value> parts = ops::split(gates, std::array<Index, 2>{45, 45});
  scan.set(h, ops::formula("sigmoid(gate) * h + tanh(z)",
                           {{"gate", parts[0]},
                            {"h", h},
                            {"z", ops::dropout(ops::normalize(parts[1], 0.1), 0.2, "update")}}));
  return scan.output(h);
}

/// A state on no cycle is a loop of its own, with nothing in it but its carry.
Value delay(Workbench& bench, LayoutId tokens) {
  const ops::Scan scan(bench.graph, tokens);
  const Value before = scan.state(5, bench.dtype);
  const Value now = ops::activate(scan.step_input(bench.input(tokens, 5)), Activation::kTanh);
  scan.set(before, now);
  return scan.output(ops::add(now, before));
}

Value running_sum(Workbench& bench, LayoutId tokens) {
  const ops::Scan scan(bench.graph, tokens, /*reversed=*/true);
  const Value sum = scan.state(600, bench.dtype);
  scan.set(sum, ops::add(sum, scan.step_input(bench.input(tokens, 600))));
  return scan.last(sum);
}

std::vector<Index> short_lengths(Index count) {
  std::vector<Index> lengths;
  while (std::ssize(lengths) < count) lengths.push_back(RandomKey(lengths.size()).below(4));
  return lengths;
}

std::vector<LoopCase> loop_cases() {
  using enum nn::CellKind;
  return {
      {"lstm_of_1", layer_of(kLstm, 1)},
      {"lstm_of_33_in_float64", layer_of(kLstm, 33, true), {3, 0, 5, 1, 4}, DType::kFloat64},
      {"basic_lstm_of_50", layer_of(kBasicLstm, 50)},
      {"gru_of_128", layer_of(kGru, 128, true), {3, 0, 2}},
      {"basic_gru_of_131", layer_of(kBasicGru, 131), {3, 0, 2}},
      {"lstm_of_128", layer_of(kLstm, 128), {3, 0, 2}},
      {"lstm_of_256", layer_of(kLstm, 256), {3, 1, 2}, DType::kFloat32, /*needs_clusters=*/true},
      {"lstm_of_300", layer_of(kLstm, 300), {2}, DType::kFloat32, /*needs_clusters=*/true},
      {"lstm_of_128_in_fours", layer_of(kLstm, 128), std::vector<Index>(14, 2)},
      {"lstm_of_200_in_fours", layer_of(kLstm, 200), {2, 2, 2, 1}, DType::kFloat32, true},
      {"lstm_of_256_in_fours", layer_of(kLstm, 256), {2, 2, 2, 1}, DType::kFloat32, true},
      // More groups than a GPU runs at once, of four sequences each.
      {"many_sequences", layer_of(kGru, 7, true), short_lengths(3001)},
      {"composed", composed_cell},
      {"composed_on_many", composed_cell, short_lengths(301)},
      {"regularized", regularized_cell},
      {"regularized_on_many", regularized_cell, short_lengths(301)},
      {"delay", delay},
      {"without_a_product", running_sum},
  };
}

/// The output and all gradients, end to end, and the names of the ops that ran.
struct LoopRun {
  LoopRun(const LoopCase& row, DType dtype, std::shared_ptr<Device> device) {
    Workbench bench(dtype, std::move(device));
    const Value y = row.build(bench, bench.sequences(row.lengths));
    // Small weights keep the states from saturating, or from amplifying the rounding.
    for (const Value leaf : bench.leaves()) {
      for (double& value : bench.values_of(leaf)) value *= 0.2;
    }
    std::vector<Value> wanted =
        differentiate(std::array{ops::activate(y, Activation::kSigmoid)}, bench.leaves());
    wanted.push_back(y);
    profile::Track track("test");
    const profile::Track::Current current(&track);
    results = bench.run(wanted, {.training = true, .random = RandomKey(3)});
    for (const auto& [key, total] : track.totals()) ops.push_back(key.second);
  }

  std::vector<Numbers> results;
  std::vector<std::string> ops;
};

class WholeLoop : public ::testing::TestWithParam<int> {};

TEST_P(WholeLoop, RunsAsOneKernelWithTheResultsOfThePlainPaths) {
  const LoopCase row = loop_cases()[GetParam()];
  std::vector<std::string> notes;
  const std::shared_ptr<Device> gpu =
      make_cuda_device(0, {.note = [&](const std::string& note) { notes.push_back(note); }});
  const LoopRun whole(row, row.dtype, gpu);
  if (row.needs_clusters && gpu->description().find("sm_8") != std::string::npos) {
    EXPECT_THAT(notes, ElementsAre(HasSubstr("do not fit the chip")));
  } else {
    EXPECT_THAT(notes, ElementsAre());
    EXPECT_THAT(whole.ops, ::testing::Not(::testing::Contains("carry")));
  }
  const LoopRun stepwise(row, row.dtype, make_cuda_device(0, {.compiles = false}));
  EXPECT_THAT(stepwise.ops, ::testing::Contains("carry"));

  const LoopRun expected(row, DType::kFloat64, make_cpu_device());
  for (std::size_t at = 0; at < expected.results.size(); ++at) {
    const Numbers& right = expected.results[at];
    const double size = distance(right, Numbers(right.size()));
    EXPECT_GT(size, 1e-6) << "result " << at;
    const double tolerance = size * (row.dtype == DType::kFloat32 ? 1e-4 : 1e-12);
    EXPECT_LT(distance(whole.results[at], right), tolerance) << "result " << at;
    EXPECT_LT(distance(stepwise.results[at], right), tolerance) << "result " << at;
  }
}

INSTANTIATE_TEST_SUITE_P(Loops, WholeLoop,
                         ::testing::Range(0, static_cast<int>(loop_cases().size())),
                         [](const auto& row) { return loop_cases()[row.param].name; });

}  // namespace
}  // namespace troupe::test
