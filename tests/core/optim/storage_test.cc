#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/optim/row_file.h"
#include "core/optim/weights.h"
#include "kernels/packed_rows.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

TEST(RowFile, GivesEachRowAsItWasLastWrittenAndStaysSmall) {
  for (const auto& [rows, words] :
       {std::pair<Index, Index>(3000, 333), {40, 70'000}, {200'000, 1}}) {
    const Index row_bytes = words * Index{sizeof(std::uint32_t)};
    RowFile file(std::filesystem::temp_directory_path(), row_bytes);
    std::vector<std::uint32_t> versions(rows);
    std::uint32_t version = 0;
    const auto write = [&](Index place) {
      const std::vector row(words, versions[place] = ++version);
      std::memcpy(file.write(place), row.data(), row_bytes);
    };
    for (Index place = 0; place < rows; ++place) write(place);
    for (Index round = 0; round < 8; ++round) {
      const RandomKey key = RandomKey(1).with(round);
      for (Index at = 0; at < rows; ++at) write(static_cast<Index>(key.with(at).below(rows)));
      std::vector<Index> places{-1};
      for (Index place = rows - 1; place >= 0; place -= 1 + round * round) places.push_back(place);
      Index right = 0;
      file.read(places, [&](Index at, const std::byte* row) {
        right += std::memcmp(row, std::vector(words, versions[places[at]]).data(), row_bytes) == 0
                     ? 1
                     : 0;
      });
      ASSERT_EQ(right, std::ssize(places) - 1) << words;
    }
    EXPECT_LT(file.file_bytes(), 2 * rows * (row_bytes + 4) + (32 << 20));
  }
}

TEST(PackedRows, UpdatesBelowTheirResolutionAddUpOnAverage) {
  constexpr Index kRows = 64;
  constexpr Index kCols = 7;
  const Workbench bench;
  Weights table({.name = "table", .shape = {kRows, kCols}, .initializer = Initializer::constant(1)},
                RowRange::all(kRows), *bench.device, {.rounding = RandomKey(1)});
  table.initialize(RandomKey(), *bench.stream);
  std::vector<Index> places(kRows);
  std::iota(places.begin(), places.end(), 0);
  Tensor rows(*bench.device, DType::kFloat32, kRows, kCols);
  bench.stream->launch(kernels::fill(rows.view(), -1));
  for (Index step = 1; step <= 1000; ++step) {
    table.update_rows(places, rows.view(), {}, {step, 0.0005},
                      *bench.stream);  // 1 + 0.004 is next.
  }
  table.read_rows(places, rows.view(), *bench.stream);
  const Numbers values = read_values(*bench.stream, rows.view());
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / (kRows * kCols), 1.5, 0.01);
  EXPECT_THAT(values, ::testing::Each(::testing::DoubleNear(1.5, 0.3)));
}

TEST(PackedRows, WhatIsNotFiniteStaysSo) {
  const std::uint32_t word = kernels::pack(std::bit_cast<float>(0x7FFFFFFFU), -INFINITY, ~0U);
  EXPECT_TRUE(std::isnan(kernels::unpack(word, 0)));
  EXPECT_EQ(kernels::unpack(word, 1), -INFINITY);
}

TEST(Ftrl, FollowsAlgorithmOneOfItsPaper) {
  constexpr Index kCols = 20;
  constexpr double kRate = 0.3;
  constexpr double kL1 = 0.8;
  constexpr double kL2 = 0.5;
  const OptimizerOptions ftrl{
      .rule = UpdateRule::kFtrl, .epsilon = 1, .l1 = kL1 * kRate, .l2 = kL2 * kRate};
  const Workbench bench;
  Weights weights({.name = "w",
                   .shape = {kCols},
                   .dtype = DType::kFloat64,
                   .initializer = Initializer::constant(0)},
                  RowRange::all(1), *bench.device);
  weights.initialize(RandomKey(), *bench.stream);
  Tensor gradient(*bench.device, DType::kFloat64, 1, kCols);
  Numbers w(kCols);
  Numbers z(kCols);
  Numbers n(kCols);
  for (Index step = 1; step <= 6; ++step) {
    const Numbers g = random_numbers(kCols, step);
    write_values(*bench.stream, g, gradient.view());
    weights.update(gradient.view(), ftrl, {step, kRate}, *bench.stream);
    for (Index i = 0; i < kCols; ++i) {
      z[i] += g[i] - (std::sqrt(n[i] + g[i] * g[i]) - std::sqrt(n[i])) / kRate * w[i];
      n[i] += g[i] * g[i];
      w[i] = std::abs(z[i]) <= kL1
                 ? 0
                 : (std::copysign(kL1, z[i]) - z[i]) / ((1 + std::sqrt(n[i])) / kRate + kL2);
    }
  }
  EXPECT_LT(distance(read_values(*bench.stream, weights.values()), w), 1e-12);
  EXPECT_THAT(std::ranges::count(w, 0), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(kCols)));
}

}  // namespace
}  // namespace troupe::test
