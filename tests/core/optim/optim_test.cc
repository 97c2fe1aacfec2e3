#include <cmath>
#include <numeric>

#include "core/optim/early_stopping.h"
#include "core/optim/schedule.h"
#include "core/optim/weights.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using enum UpdateRule;

/// A table of ones, with the means to train it whole or by rows.
struct Table : Workbench {
  Table(Index rows, Index cols, OptimizerOptions options)
      : optimizer(options),
        weights({.name = "table",
                 .shape = {rows, cols},
                 .dtype = dtype,
                 .initializer = Initializer::constant(1)},
                RowRange::all(rows), *device) {
    weights.initialize(RandomKey(), *stream);
  }

  void update(const Numbers& gradient, double rate) {
    weights.update(tensor_of(gradient).view(), optimizer, {++step, rate}, *stream);
  }

  void update_rows(const std::vector<Index>& ids, const Numbers& gradient, double rate) {
    weights.update_rows(ids, tensor_of(gradient).view(), optimizer, {++step, rate}, *stream);
  }

  [[nodiscard]] Tensor tensor_of(const Numbers& values) const {
    Tensor tensor(*device, dtype, std::ssize(values) / weights.spec().cols(),
                  weights.spec().cols());
    write_values(*stream, values, tensor.view());
    return tensor;
  }

  [[nodiscard]] Numbers read() const {
    std::vector<Index> all(weights.spec().rows());
    std::iota(all.begin(), all.end(), 0);
    Tensor rows(*device, dtype, weights.spec().rows(), weights.spec().cols());
    weights.read_rows(all, rows.view(), *stream);
    return read_values(*stream, rows.view());
  }

  OptimizerOptions optimizer;
  Weights weights;
  Index step = 0;
};

TEST(Optimizers, FollowTheirFormulasWholeAndByRows) {
  // Two steps at rate 0.1 with gradients (3, 4) and (1, -2); these are the first weight's moves.
  const double adam_second = (0.999 * 0.001 * 9 + 0.001 * 1) / (1 - 0.999 * 0.999);
  const std::map<UpdateRule, double> moves{
      {kSgd, 3 + 1},
      {kMomentum, 3 + (0.9 * 3 + 1)},
      {kAdagrad, 1 + 1 / std::sqrt(10)},
      {kRowAdagrad, 3 / std::sqrt(12.5) + 1 / std::sqrt(12.5 + 2.5)},
      {kAdam, 1 + (0.9 * 0.3 + 0.1) / (1 - 0.81) / std::sqrt(adam_second)}};
  for (const auto& [rule, move] : moves) {
    Table whole(1, 2, {.rule = rule, .epsilon = 1e-30});
    Table by_rows(2, 2, {.rule = rule, .epsilon = 1e-30});
    for (const Numbers& gradient : {Numbers{3, 4}, Numbers{1, -2}}) {
      whole.update(gradient, 0.1);
      by_rows.update_rows({1}, gradient, 0.1);
    }
    EXPECT_NEAR(whole.read()[0], 1 - 0.1 * move, 1e-12) << static_cast<int>(rule);
    EXPECT_THAT(by_rows.read(), ElementsAre(1, 1, whole.read()[0], whole.read()[1]));
  }
}

TEST(Optimizers, AdamLeavesUntouchedMomentsAloneAndCorrectsByTheGlobalStep) {
  Table table(2, 1, {.rule = kAdam, .epsilon = 1e-30});
  table.update_rows({0}, {2}, 0.1);
  table.update_rows({1}, {2}, 0.1);
  const double late_move = (0.1 / (1 - 0.81)) / std::sqrt(0.001 / (1 - 0.999 * 0.999));
  EXPECT_LT(distance(table.read(), {0.9, 1 - 0.1 * late_move}), 1e-12);
}

TEST(LazyDecay, AnUntouchedRowReadsRightBeforeAndAfterAFold) {
  Table table(2, 1, {.weight_decay = 0.1, .decay_mode = DecayMode::kDyNet});
  bool has_folded = false;
  for (int step = 1; step <= 20; ++step) {
    table.update_rows({1}, {0.5}, 0.1);
    has_folded = has_folded || table.weights.scale() == 1;
    EXPECT_NEAR(table.read()[0], std::pow(0.9, step), 1e-15);
  }
  EXPECT_TRUE(has_folded);
}

TEST(LazyDecay, EqualsDecayingEveryRowOnEveryStep) {
  for (const DecayMode mode : {DecayMode::kAdamW, DecayMode::kDyNet}) {
    const OptimizerOptions options{.rule = kAdagrad, .weight_decay = 0.2, .decay_mode = mode};
    Table lazy(5, 1, options);
    Table eager(5, 1, options);
    for (int step = 0; step < 60; ++step) {
      const auto row = static_cast<Index>(RandomKey(1).with(step).below(5));
      Numbers gradient(5);
      gradient[row] = random_numbers(1, step)[0];
      lazy.update_rows({row}, {gradient[row]}, 0.5);
      eager.update(gradient, 0.5);
      ASSERT_LT(distance(lazy.read(), eager.read()), 1e-13) << "step " << step;
    }
  }
}

TEST(Decay, ComesBeforeTheUpdateAsInAdamWOrAfterItAsInDyNet) {
  Table before(1, 1, {.weight_decay = 0.2});
  Table after(1, 1, {.weight_decay = 0.2, .decay_mode = DecayMode::kDyNet});
  before.update({1}, 0.5);
  after.update({1}, 0.5);
  EXPECT_NEAR(before.read()[0], 0.9 - 0.5, 1e-15);
  EXPECT_NEAR(after.read()[0], (1 - 0.5) * 0.8, 1e-15);
}

TEST(Initializers, DependOnTheSeedTheNameAndThePlaceAlone) {
  const Workbench bench;
  const auto values = [&](const std::string& name, Index rows, int seed, Initializer initializer) {
    Weights weights({.name = name, .shape = {rows, 100}, .initializer = initializer},
                    RowRange::all(rows), *bench.device);
    weights.initialize(RandomKey(seed), *bench.stream);
    return read_values(*bench.stream, weights.values());
  };
  const Initializer normal{Initializer::Kind::kNormal, 2};
  Numbers large = values("a", 400, 1, normal);
  EXPECT_NEAR(std::inner_product(large.begin(), large.end(), large.begin(), 0.0) / 40000, 4, 0.1);
  large.resize(200);
  EXPECT_EQ(values("a", 2, 1, normal), large);
  EXPECT_NE(values("b", 2, 1, normal), large);
  EXPECT_NE(values("a", 2, 2, normal), large);
  EXPECT_NEAR(std::ranges::max(values("a", 50, 1, {})), std::sqrt(6.0 / 150), 1e-3);
}

TEST(RateSchedule, WarmsUpHoldsAndDecays) {
  using enum RateSchedule::Decay;
  const auto rates = [](RateSchedule::Decay decay, double final_factor) {
    const RateSchedule schedule{.peak = 2,
                                .total_steps = 10,
                                .warmup_steps = 2,
                                .hold = 0.5,
                                .decay = decay,
                                .final_factor = final_factor};
    return Numbers{schedule.rate(1), schedule.rate(6), schedule.rate(9), schedule.rate(10)};
  };
  EXPECT_THAT(rates(kConstant, 0), ElementsAre(1, 2, 2, 2));
  EXPECT_THAT(rates(kLinear, 0), ElementsAre(1, 2, 1, 0.5));
  EXPECT_LT(distance(rates(kCosine, 0), {1, 2, 1, 1 - std::sqrt(0.5)}), 1e-12);
  EXPECT_LT(distance(rates(kExponential, 1.0 / 16), {1, 2, 0.5, 0.25}), 1e-12);
  EXPECT_LT(distance(rates(kInverseSqrt, 0), {1, 2, 2 * std::sqrt(6.0 / 9), 2 * std::sqrt(0.6)}),
            1e-12);
}

TEST(EarlyStopping, CountsEvaluationsSinceTheBest) {
  EarlyStopping stopping(/*higher_is_better=*/false, /*patience=*/2, {});
  EXPECT_TRUE(stopping.observe(5, /*loss=*/0));
  EXPECT_FALSE(stopping.observe(6, /*loss=*/0));
  EXPECT_TRUE(stopping.observe(4, /*loss=*/0));
  EXPECT_FALSE(stopping.observe(NAN, /*loss=*/0));
  EXPECT_FALSE(stopping.should_stop());
  EXPECT_FALSE(stopping.observe(4, /*loss=*/0));
  EXPECT_TRUE(stopping.should_stop());
}

}  // namespace
}  // namespace troupe::test
