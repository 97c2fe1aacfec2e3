#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "core/ops/elementwise.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "kernels/expr/functions.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

Numbers formula_at(std::string_view text, const Numbers& x, DType dtype = DType::kFloat64) {
  Workbench bench(dtype);
  return bench.run(ops::formula(text, {{"x", bench.input(bench.examples(1), std::ssize(x), x)}}));
}

Numbers slope_at(std::string_view text, const Numbers& at) {
  Workbench bench;
  const Value x = bench.input(bench.examples(1), std::ssize(at), at);
  return bench.run(differentiate(std::array{ops::formula(text, {{"x", x}})}, std::array{x}))[0];
}

TEST(Formula, FollowsTheUsualPrecedence) {
  const std::vector<std::pair<std::string, double>> cases{
      {"1 - x - 2", -4},    {"12 / x / 2", 2},        {"1 + 2 * x", 7}, {"(1 + 2) * x", 9},
      {"-x^2", -9},         {"2 * x**3", 54},         {"x - -1", 4},    {"1e-1 * x + .5", 0.8},
      {"max(x, 4) * 2", 8}, {"min(1 + x, 2 * x)", 4}, {"\n x\t* x ", 9}};
  for (const auto& [text, value] : cases) {
    EXPECT_NEAR(formula_at(text, {3})[0], value, 1e-12) << text;
  }
}

TEST(Formula, EveryFunctionMatchesTheCLibrary) {
  const std::map<std::string_view, double (*)(double)> references{
      {"abs", [](double x) { return std::abs(x); }},
      {"elu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
      {"erf", [](double x) { return std::erf(x); }},
      {"exp", [](double x) { return std::exp(x); }},
      {"gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {"hard_sigmoid", [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"identity", [](double x) { return x; }},
      {"log", [](double x) { return std::log(x); }},
      {"max", [](double x) { return std::max(x, 0.25); }},
      {"min", [](double x) { return std::min(x, 0.25); }},
      {"relu", [](double x) { return std::max(x, 0.0); }},
      {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"silu", [](double x) { return x / (1 + std::exp(-x)); }},
      {"softplus", [](double x) { return std::log1p(std::exp(x)); }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"tanh", [](double x) { return std::tanh(x); }}};
  Numbers x{NAN, -80, 80, 0.0009765625};
  for (int eighths = -70; eighths <= 70; ++eighths) x.push_back(eighths / 8.0);
  for (const expr::NamedFunction& function : expr::named_functions()) {
    ASSERT_TRUE(references.contains(function.name)) << function.name;
    const std::string text =
        fmt::format("{}(x{})", function.name, function.arity == 2 ? ", .25" : "");
    for (const auto& [dtype, tolerance] :
         {std::pair(DType::kFloat32, 1e-6), {DType::kFloat64, 1e-14}}) {
      const Numbers found = formula_at(text, x, dtype);
      for (std::size_t at = 0; at < x.size(); ++at) {
        const double expected = references.at(function.name)(x[at]);
        const double gap = std::isfinite(expected) ? tolerance * (1 + std::abs(expected)) : 0;
        EXPECT_THAT(found[at], ::testing::NanSensitiveDoubleNear(expected, gap))
            << text << " at " << x[at] << " in " << name_of(dtype);
      }
    }
  }
}

TEST(Formula, SlopesAtCornersAreThoseOfPyTorch) {
  EXPECT_EQ(slope_at("relu(x)", {-1, 0, 1}), (Numbers{0, 0, 1}));
  EXPECT_EQ(slope_at("abs(x)", {-1, 0, 1}), (Numbers{-1, 0, 1}));
  EXPECT_EQ(slope_at("max(0, x) + 10 * relu(x)", {0}), Numbers{0.5});
  EXPECT_EQ(slope_at("softplus(x)", {-1000, 0, 1000})[1], 0.5);
  EXPECT_EQ(formula_at("softplus(x)", {1000}), Numbers{1000});
  for (const char* guarded : {"sqrt(relu(x))", "sqrt(max(x, 0))", "sqrt(-min(0, -x))"}) {
    EXPECT_EQ(slope_at(guarded, {-1, 4}), (Numbers{0, 0.25})) << guarded;
  }
}

TEST(Formula, AnExponentialOverflowsWhereItsTypeDoes) {
  const Numbers found = formula_at("exp(x)", {88.5, 89, 1e30, -1e30}, DType::kFloat32);
  EXPECT_NEAR(found[0] / std::exp(88.5), 1, 1e-6);
  EXPECT_THAT(Numbers(found.begin() + 1, found.end()), ElementsAre(HUGE_VAL, HUGE_VAL, 0));
}

TEST(Formula, ALongOneSavesFewResultsAndHasItsGradient) {
  std::string text = "0";
  double slope = 0;
  for (int term = 1; term <= 100; ++term) {
    text += fmt::format("+tanh(x/{})", term);
    slope += (1 - std::pow(std::tanh(0.5 / term), 2)) / term;
  }
  EXPECT_NEAR(slope_at(text, {0.5})[0], slope, 1e-12);
  EXPECT_THAT(ops::Formula(text).op->output_blocks, ElementsAre(1, 12));
}

TEST(Formula, NamesItsFaults) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "needs a number, a name or '(' at its end"},
      {"x +", "at its end"},
      {"(x", "needs ')'"},
      {"2x", "needs an operator where it has 'x'"},
      {"x $ 2", "where it has '$ 2'"},
      {"x^0.5", "a whole power from 1 to 16 where it has '0.5'"},
      {"x * 1e999", "needs a number"},
      {"gleu(x)", "no function 'gleu'"},
      {"max(x)", "max takes 2 arguments, but has 1"},
      {"y", "no value 'y'"},
      {"1 + 2", "needs a name"},
      {std::string(500, '(') + "x", "nested 100 deep"},
      {"x" + std::string(2000, ' '), "may have 2000 characters"}};
  for (const auto& row : cases) {
    EXPECT_THAT(error_of([&] { formula_at(row.first, {1}); }), HasSubstr(row.second));
  }
}

}  // namespace
}  // namespace troupe::test
