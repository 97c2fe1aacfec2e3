// Lowering, on every back end.

#include <array>

#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "core/passes/program.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

/// For each loop, or else for all that is outside the loops, the ops that run.
std::vector<std::string> ops_of(const Program& program, bool in_loops) {
  std::vector<std::string> lists(in_loops ? 0 : 1);
  for (const Program::Block& block : program.blocks) {
    if (block.loop.has_value() != in_loops) continue;
    if (in_loops) lists.emplace_back();
    for (const Program::Instruction& instruction : block.instructions) {
      if (!instruction.op->window(0)) lists.back() += fmt::format("{} ", instruction.op->name());
    }
  }
  return lists;
}

TEST(Fusion, MakesOneInstructionOfAChainAndItsConstants) {
  Workbench bench;
  const Value x = bench.input(bench.examples(2), 3);
  const Value squashed = ops::activate(ops::add(x, ops::constant_row(x, 2)), Activation::kTanh);
  const Value y = ops::concat(std::array{ops::scale(squashed, 3), ops::multiply(squashed, x)});
  EXPECT_THAT(ops_of(lower(bench.graph, std::array{y}, Order::kDepthFirst), false),
              ElementsAre("fused "));
}

TEST(Fusion, LeavesAComposedCellOneInstructionBesideItsProduct) {
  Workbench bench;
  const LayoutId tokens = bench.sequences({2});
  const ops::Scan scan(bench.graph, tokens);
  const Value h = scan.state(3, bench.dtype);
  const std::vector<Value> gates =
      ops::split(ops::linear(h, bench.matrix(6, 3), scan.step_input(bench.input(tokens, 6))),
                 std::array<Index, 2>{3, 3});
  const Value next = ops::add(ops::multiply(ops::activate(gates[0], Activation::kSigmoid), h),
                              ops::activate(gates[1], Activation::kTanh));
  scan.set(h, next);
  const auto gradients = differentiate(std::array{scan.output(next)}, bench.leaves());
  EXPECT_THAT(ops_of(lower(bench.graph, gradients, Order::kDepthFirst), true),
              ElementsAre("carry linear fused ", "carry fused matmul add "));
}

TEST(Fusion, SavesNothingForAGradientThatIsNotTaken) {
  Workbench bench;
  const Value y = ops::formula("gelu(x)", {{"x", bench.input(bench.examples(2), 3)}});
  ASSERT_EQ(bench.graph.node(bench.graph.producer(y.id())).output_count, 2);
  const Program program = lower(bench.graph, std::array{y}, Order::kDepthFirst);
  EXPECT_THAT(program.blocks.at(0).instructions.at(0).out, ElementsAre(y.id()));
}

TEST(Lowering, PutsBothDirectionsOfALayerInOneStageForAGpu) {
  Workbench bench;
  nn::Scope scope = bench.scope("lstm");
  const Value y = nn::recurrent(scope, bench.input(bench.sequences({2}), 3),
                                {.cell = {.hidden = 2}, .bidirectional = true})
                      .sequence;
  const auto gradients = differentiate(std::array{y}, bench.leaves());
  std::map<int, int> loops_by_stage;
  for (const Program::Block& block : lower(bench.graph, gradients, Order::kBreadthFirst).blocks) {
    if (block.loop) ++loops_by_stage[block.stage];
  }
  using ::testing::Pair;
  EXPECT_THAT(loops_by_stage, ElementsAre(Pair(::testing::_, 2), Pair(::testing::_, 2)));
}

/// Two of the values of a seeded graph, and their gradients. Outside training a dropout is a copy,
/// which no pass sees through.
std::vector<Numbers> random_results(int seed, std::shared_ptr<Device> device, bool keeps_apart) {
  constexpr Index kWidth = 5;
  Workbench bench(DType::kFloat64, std::move(device));
  const LayoutId rows = bench.examples(7);
  std::vector<Value> values{bench.input(rows, kWidth), bench.input(rows, kWidth)};
  const Value row = bench.matrix(1, kWidth);
  const Value column = bench.input(rows, 1);
  const Value weights = bench.matrix(kWidth, 2 * kWidth);
  for (int step = 0; step < 14; ++step) {
    const RandomKey key = RandomKey(seed).with(step);
    const Value a = values[key.with(0).below(std::ssize(values))];
    const Value b = values[std::ssize(values) - 1 - key.with(1).below(2)];
    const std::array<std::function<Value()>, 7> choices{
        [&] { return ops::add(a, b); },
        [&] { return ops::multiply(a, ops::activate(b, Activation::kTanh)); },
        [&] { return ops::add(b, ops::scale(row, 2)); },
        [&] { return ops::formula("silu(b) * c - a", {{"a", a}, {"b", b}, {"c", column}}); },
        [&] { return ops::linear(ops::concat(std::array{a, b}), weights); },
        [&] {
          return ops::split(ops::concat(std::array{a, b}), std::array<Index, 3>{2, kWidth, 3})[1];
        },
        [&] { return ops::multiply(b, ops::constant_row(b, 0.5)); }};
    const Value made = choices.at(key.with(2).below(choices.size()))();
    values.push_back(keeps_apart ? ops::dropout(made, 0.5, "copy") : made);
  }
  const std::array outputs{values.back(), values[values.size() / 2]};
  std::vector<Value> wanted = differentiate(outputs, bench.leaves());
  wanted.insert(wanted.end(), outputs.begin(), outputs.end());
  return bench.run(wanted);
}

class RandomGraph : public ::testing::TestWithParam<int> {};

TEST_P(RandomGraph, GivesTheSameFusedAndApart) {
  const std::vector<Numbers> fused = random_results(GetParam(), device_under_test(), false);
  const std::vector<Numbers> apart = random_results(GetParam(), make_cpu_device(), true);
  for (std::size_t at = 0; at < apart.size(); ++at) {
    EXPECT_LT(distance(fused[at], apart[at]), 1e-10) << "result " << at;
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, RandomGraph, ::testing::Range(0, 12));

}  // namespace
}  // namespace troupe::test
