#include "core/passes/simplify.h"

#include <limits>

#include "core/graph/print.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"
#include "core/passes/differentiate.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using ::testing::Not;

constexpr Index kWide = 32;

Value simplified(Value value) {
  simplify(std::array{&value});
  return value;
}

std::string text_of(Value value) { return to_text(value.graph(), std::array{value}); }

class Simplify : public ::testing::Test, public Workbench {
 protected:
  Simplify() : Workbench(DType::kFloat64, device_under_test()) {}

  /// Ids that repeat, in sequences of which some are empty.
  Value embed(Index width, Index table_rows = 4) {
    std::vector<Index> chosen(11);
    for (Index& id : chosen) id = static_cast<Index>(key_.with(++draws_).below(table_rows));
    return ops::lookup(table(table_rows, width), ids(tokens_, chosen));
  }

  /// Returns the new form, having checked its values and its gradient by every leaf.
  Value check(Value before) {
    const Value after = simplified(before);
    const auto results_of = [&](Value value) {
      std::vector<Value> outputs =
          differentiate(std::array{ops::activate(value, Activation::kSigmoid)}, leaves());
      outputs.push_back(value);
      return run(outputs);
    };
    const std::vector<Numbers> expected = results_of(before);
    for (std::size_t at = 0; const Numbers& result : results_of(after)) {
      EXPECT_LT(distance(result, expected[at]), 1e-11) << "result " << at;
      ++at;
    }
    return after;
  }

  LayoutId tokens_ = sequences({3, 0, 1, 5, 2, 0});

 private:
  RandomKey key_{7};
  int draws_ = 0;
};

TEST_F(Simplify, EveryCellProjectsEachDistinctIdOnce) {
  using enum nn::CellKind;
  for (const nn::CellKind kind : {kLstm, kBasicLstm, kGru, kBasicGru}) {
    nn::Scope layer = scope(fmt::format("layer {}", static_cast<int>(kind)));
    const nn::RecurrentOutputs outputs =
        nn::recurrent(layer, embed(kWide),
                      {.cell = {.kind = kind, .hidden = 3}, .layers = 2, .bidirectional = true});
    const std::string text = text_of(check(outputs.sequence));
    EXPECT_THAT(text, HasSubstr("[distinct ids, 32]"));
    EXPECT_THAT(text, Not(HasSubstr("by step, 32]")));
    check(outputs.last);
  }
}

TEST_F(Simplify, LookupsAreTakenOutOfAJoinedInput) {
  const Value inner = ops::concat(std::array{embed(2), embed(kWide + 1)});
  const Value joined = ops::concat(std::array{input(tokens_, 3), inner, embed(kWide)});
  const Index width = joined.type().width;
  const Value bias = matrix(1, 5);
  for (const Value addend : {Value(), bias, input(tokens_, 5)}) {
    check(ops::matmul(joined, matrix(width, 5), addend));
    const std::string text = text_of(check(ops::linear(joined, matrix(5, width), addend)));
    EXPECT_THAT(text, HasSubstr("[distinct ids, 33]"));
    EXPECT_THAT(text, Not(HasSubstr(fmt::format("tokens, {}]", width))));
  }
  nn::Scope layer = scope("layer");
  check(nn::recurrent(layer, joined, {.cell = {.hidden = 2}, .reverse = true}).sequence);
}

TEST_F(Simplify, ALookupThatIsJoinedToAStateLeavesTheLoop) {
  for (const bool has_start : {false, true}) {
    const ops::Scan scan(graph, tokens_);
    const Value state = has_start ? scan.state(input(examples(6), 4)) : scan.state(4, dtype);
    const Value both = ops::concat(std::array{scan.step_input(embed(kWide)), state});
    const Value next = ops::activate(ops::linear(both, matrix(4, kWide + 4)), Activation::kTanh);
    scan.set(state, next);
    EXPECT_THAT(text_of(check(scan.output(next))), Not(HasSubstr("concat")));
  }
}

TEST_F(Simplify, AProductOfAStateOutsideTheLoopKeepsItsValue) {
  const ops::Scan scan(graph, tokens_);
  const Value state = scan.state(2, dtype);
  scan.set(state, ops::add(state, scan.step_input(input(tokens_, 2))));
  check(scan.output(ops::linear(state, matrix(3, 2), matrix(1, 3))));
}

TEST_F(Simplify, AStateOfZerosIsNotMultiplied) {
  Workbench bench;
  const LayoutId single_steps = bench.sequences({1, 1});
  const ops::Scan scan(bench.graph, single_steps);
  const Value state = scan.state(1, bench.dtype);
  const Value poison =
      bench.input(bench.graph.fixed_layout(1), 1, {std::numeric_limits<double>::infinity()});
  const Value next =
      ops::linear(state, poison, scan.step_input(bench.input(single_steps, 1, {3, 4})));
  scan.set(state, next);
  EXPECT_THAT(bench.run(simplified(scan.output(next))), ElementsAre(3, 4));
}

TEST_F(Simplify, AnIdOutOfRangeIsStillAnError) {
  Workbench bench;
  const Value rows = ops::lookup(bench.table(3, kWide), bench.ids(bench.sequences({2}), {0, 3}));
  const Value product = simplified(ops::linear(rows, bench.matrix(2, kWide)));
  EXPECT_THAT(error_of([&] { bench.run(product); }), HasSubstr("id 3 is out of range"));
}

TEST_F(Simplify, ABatchWithoutTokensHasZeroGradients) {
  Workbench bench;
  nn::Scope layer = bench.scope("layer");
  const Value rows = ops::lookup(bench.table(3, kWide), bench.ids(bench.sequences({0, 0}), {}));
  const Value last = simplified(nn::recurrent(layer, rows, {.cell = {.hidden = 2}}).last);
  for (const Numbers& gradient : bench.run(differentiate(std::array{last}, bench.leaves()))) {
    EXPECT_EQ(gradient, Numbers(gradient.size()));
  }
}

}  // namespace
}  // namespace troupe::test
