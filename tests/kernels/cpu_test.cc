#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

/// Runs once for each instruction set that was compiled in and that this processor has.
class EveryTarget : public ::testing::TestWithParam<std::int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Cpu, EveryTarget, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

struct Matrix {
  Matrix(Workbench& bench, Index rows, Index cols, std::uint64_t seed)
      : tensor(*bench.device, bench.dtype, rows, cols + 3),
        view(tensor.view().slice_cols(2, cols)) {
    write_values(*bench.stream, random_numbers(rows * cols, seed), view);
    values = read_values(*bench.stream, view);
  }

  [[nodiscard]] double at(Index row, Index col, bool transposed = false) const {
    return values[transposed ? col * view.cols + row : row * view.cols + col];
  }

  Tensor tensor;
  View view;  ///< Its rows have gaps and are not aligned.
  Numbers values;
};

double product_error(Workbench& bench, RandomKey key) {
  const auto size = [&](int which) {
    return static_cast<Index>(key.with(which).below(key.with(which + 10).below(4) == 0 ? 560 : 20));
  };
  const Index m = size(0);
  const Index n = size(1);
  const Index k = size(2);
  const bool flip_a = key.with(3).below(2) == 1;
  const bool flip_b = key.with(4).below(2) == 1;
  const bool adds = key.with(5).below(2) == 1;
  const Matrix a(bench, flip_a ? k : m, flip_a ? m : k, 1);
  const Matrix b(bench, flip_b ? n : k, flip_b ? k : n, 2);
  const Matrix out(bench, m, n, 3);
  // With a version, the first product leaves b packed for the second, which has other rows.
  const std::uint64_t version = key.with(6).below(2) * key.bits();
  const Matrix first(bench, m / 2, n, 3);
  const ConstView half = flip_a ? a.view.slice_cols(0, m / 2) : a.view.slice_rows(0, m / 2);
  bench.stream->launch(kernels::MatMul{half, flip_a, b.view, flip_b, adds ? first.view : View(),
                                       first.view, version});
  bench.stream->launch(
      kernels::MatMul{a.view, flip_a, b.view, flip_b, adds ? out.view : View(), out.view, version});
  if (bench.dtype == DType::kFloat32) {
    EXPECT_EQ(read_values(*bench.stream, first.view),
              read_values(*bench.stream, out.view.slice_rows(0, m / 2)));
  }

  Numbers expected;
  for (Index row = 0; row < m; ++row) {
    for (Index col = 0; col < n; ++col) {
      double sum = adds ? out.at(row, col) : 0;
      for (Index at = 0; at < k; ++at) sum += a.at(row, at, flip_a) * b.at(at, col, flip_b);
      expected.push_back(sum);
    }
  }
  return distance(read_values(*bench.stream, out.view), expected);
}

TEST_P(EveryTarget, ProductsOfAnyShapeMatchTheDefinition) {
  Workbench floats(DType::kFloat32, 2);
  Workbench doubles(DType::kFloat64, 2);
  for (int trial = 0; trial < 120; ++trial) {
    EXPECT_LT(product_error(floats, RandomKey(trial)), 1e-4) << "trial " << trial;
    EXPECT_LT(product_error(doubles, RandomKey(trial)), 1e-12) << "trial " << trial;
  }
}

TEST_P(EveryTarget, TheExponentialKeepsItsRelativePrecision) {
  Numbers x;
  for (int step = -86 * 16; step <= 86 * 16; ++step) x.push_back(step / 16.0);
  Workbench bench(DType::kFloat32);
  const Numbers sigmoid = bench.run(
      ops::activate(bench.input(bench.examples(1), std::ssize(x), x), Activation::kSigmoid));
  for (std::size_t at = 0; at < x.size(); ++at) {
    ASSERT_NEAR(sigmoid[at] * (1 + std::exp(-x[at])), 1, 3e-7) << x[at];
  }
}

TEST_P(EveryTarget, ActivationsAreExactAtExtremesAndCarryNaN) {
  const Numbers x{-1e30, -200, -20, -1, -1e-3, 0, 1e-3, 0.7, 20, 200, 1e30};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Workbench bench(dtype);
    const Value input = bench.input(bench.examples(1), std::ssize(x), x);
    Numbers tanh;
    Numbers sigmoid;
    for (const double value : x) {
      tanh.push_back(std::tanh(value));
      sigmoid.push_back(1 / (1 + std::exp(-value)));
    }
    const double tolerance = dtype == DType::kFloat32 ? 3e-7 : 1e-15;
    EXPECT_LT(distance(bench.run(ops::activate(input, Activation::kTanh)), tanh), tolerance);
    EXPECT_LT(distance(bench.run(ops::activate(input, Activation::kSigmoid)), sigmoid), tolerance);

    bench.values_of(input)[0] = std::numeric_limits<double>::quiet_NaN();
    using enum Activation;
    for (const Activation activation : {kSigmoid, kTanh, kRelu, kElu, kHardSigmoid}) {
      EXPECT_TRUE(std::isnan(bench.run(ops::activate(input, activation))[0]));
    }
  }
}

/// The gradients of a model that uses every kernel of a forward and backward pass.
std::vector<Numbers> gradients_of_a_model(DType dtype, int threads) {
  Workbench bench(dtype, threads);
  std::vector<Index> lengths;
  std::vector<Index> ids;
  for (Index example = 0; example < 40; ++example) {
    lengths.push_back(example % 13);
    for (Index token = 0; token < lengths.back(); ++token) ids.push_back(example * token % 50);
  }
  const LayoutId tokens = bench.sequences(lengths);
  nn::Scope scope = bench.scope("layer");
  Value x = ops::dropout(ops::lookup(bench.table(50, 83), bench.ids(tokens, ids)), 0.2, "site");
  x = nn::recurrent(scope, ops::scale(x, 0.1), {.cell = {.hidden = 21}, .bidirectional = true})
          .sequence;
  x = ops::add(x, nn::attention(scope, x, x, nn::AttentionKind::kAdditive, 37));
  nn::Scope output = bench.scope("output");
  x = nn::pool(scope, ops::normalize(x, 1e-5), std::array{PoolKind::kMean, PoolKind::kLast});
  const Value loss =
      ops::softmax_cross_entropy(nn::linear(output, x, 13), bench.ids(bench.examples(40), lengths));
  return bench.run(differentiate(std::array{loss}, bench.leaves()), {.training = true});
}

TEST_P(EveryTarget, Float32AgreesWithFloat64) {
  const std::vector<Numbers> rough = gradients_of_a_model(DType::kFloat32, 1);
  const std::vector<Numbers> exact = gradients_of_a_model(DType::kFloat64, 1);
  for (std::size_t leaf = 0; leaf < exact.size(); ++leaf) {
    const double size = distance(exact[leaf], Numbers(exact[leaf].size()));
    EXPECT_GT(size, 0);
    EXPECT_LT(distance(rough[leaf], exact[leaf]), 1e-3 * size) << "leaf " << leaf;
  }
}

TEST_P(EveryTarget, TheNumberOfThreadsChangesNoBit) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    EXPECT_TRUE(gradients_of_a_model(dtype, 1) == gradients_of_a_model(dtype, 3));
  }
}

TEST(Cpu, PackedWeightsAreKeptUntilTheirVersionChanges) {
  Workbench bench(DType::kFloat32);
  const Matrix x(bench, 1, 1, 1);
  const Matrix weight(bench, 1, 1, 2);
  const Matrix out(bench, 1, 1, 3);
  write_values(*bench.stream, Numbers{1}, x.view);
  const auto multiply = [&](double value, std::uint64_t version) {
    write_values(*bench.stream, Numbers{value}, weight.view);
    bench.stream->launch(
        kernels::MatMul{.a = x.view, .b = weight.view, .out = out.view, .b_version = version});
    return read_values(*bench.stream, out.view).front();
  };
  EXPECT_EQ(multiply(2, 7), 2);
  EXPECT_EQ(multiply(3, 7), 2);
  EXPECT_EQ(multiply(3, 8), 3);
  EXPECT_EQ(multiply(4, 0), 4);
}

}  // namespace
}  // namespace troupe::test
