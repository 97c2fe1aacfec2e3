#include <array>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/ops/ops.h"
#include "core/passes/differentiate.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using Json = nlohmann::json;
using enum nn::CellKind;

Numbers flatten(const Json& rows) {
  if (!rows[0].is_array()) return rows;
  Numbers flat;
  for (const Json& row : rows) flat.insert(flat.end(), row.begin(), row.end());
  return flat;
}

/// fixtures/cells.json holds values from PaddlePaddle's cell formulas, evaluated in float64.
void check_reference(const std::string& variant, nn::CellKind kind, DType dtype, double tolerance) {
  SCOPED_TRACE(fmt::format("{} in {}", variant, name_of(dtype)));
  const Json reference = Json::parse(read_file(TROUPE_FIXTURES "/cells.json")).at(variant);
  Workbench bench(dtype);
  const LayoutId tokens = bench.sequences(reference["lengths"]);
  const auto leaf_like = [&](const Json& rows) {
    const LayoutId layout =
        rows.size() == reference["lengths"].size() ? bench.graph.examples_layout() : tokens;
    return bench.input(layout, std::ssize(rows[0]), flatten(rows));
  };
  std::map<std::string, Value> leaves;
  for (const auto& [name, rows] : reference["inputs"].items()) leaves[name] = leaf_like(rows);

  nn::Scope scope = bench.scope("cell");
  nn::RecurrentOptions options{.cell = {.kind = kind, .hidden = 2}, .initial = {leaves["h0"]}};
  if (leaves.contains("c0")) options.initial.push_back(leaves["c0"]);
  const nn::RecurrentOutputs result = nn::recurrent(scope, leaves["x"], options);
  ASSERT_EQ(bench.parameters.size(), reference["parameters"].size());
  for (const auto& [name, rows] : reference["parameters"].items()) {
    leaves[name] = bench.parameter("cell." + name + "_l0");
    bench.values_of(leaves[name]) = flatten(rows);
  }

  const std::map<std::string, Value> outputs{
      {"y", result.sequence}, {"h_last", result.states.front()}, {"c_last", result.states.back()}};
  std::vector<Value> losses;
  for (const auto& [name, rows] : reference["outputs"].items()) {
    EXPECT_LT(distance(bench.run(outputs.at(name)), flatten(rows)), tolerance) << name;
    losses.push_back(
        ops::multiply(outputs.at(name), leaf_like(reference["output_gradients"][name])));
  }
  for (const auto& [name, leaf] : leaves) {
    const Numbers gradient = bench.run(differentiate(losses, std::array{leaf})[0]);
    EXPECT_LT(distance(gradient, flatten(reference["gradients"].at(name))), tolerance) << name;
  }
}

TEST(Cells, MatchTheReferenceInValuesAndGradients) {
  const std::map<std::string, nn::CellKind> variants{{"lstm_cudnn", kLstm},
                                                     {"lstm_basic", kBasicLstm},
                                                     {"gru_cudnn", kGru},
                                                     {"gru_basic", kBasicGru}};
  for (const auto& [variant, kind] : variants) {
    check_reference(variant, kind, DType::kFloat64, 1e-12);
    check_reference(variant, kind, DType::kFloat32, 1e-5);
  }
}

TEST(Cells, BothActivationsAndTheForgetBiasCanBeReplaced) {
  Workbench bench;
  nn::Scope scope = bench.scope("cell");
  const nn::Cell cell = nn::make_cell(scope,
                                      {.kind = kBasicLstm,
                                       .hidden = 1,
                                       .gate_activation = Activation::kIdentity,
                                       .cell_activation = Activation::kRelu,
                                       .forget_bias = 10},
                                      1);
  bench.values_of(bench.parameter("cell.weight")) = {2, 3, 4, 5, 0, 0, 0, 0};  // i, g, f, o
  bench.values_of(bench.parameter("cell.bias")) = {0, 0, 0, 0};
  const Value one = bench.input(bench.examples(1), 1, {1});
  const std::vector<Numbers> states = bench.run(cell(one, std::array{one, one}));
  EXPECT_THAT(states[1], ElementsAre((4 + 10) * 1 + 2 * 3));
  EXPECT_THAT(states[0], ElementsAre(5 * 20));
}

TEST(Recurrent, TheBackwardDirectionIsTheForwardOneOverTheReversedText) {
  Workbench bench;
  const LayoutId tokens = bench.sequences({3, 2});
  nn::Scope both = bench.scope("both");
  nn::Scope forward = bench.scope("forward");
  const auto two_way = nn::recurrent(both, bench.input(tokens, 1, {1, 2, 3, 4, 5}),
                                     {.cell = {kGru, 1}, .bidirectional = true});
  const auto one_way =
      nn::recurrent(forward, bench.input(tokens, 1, {3, 2, 1, 5, 4}), {.cell = {kGru, 1}});
  for (const std::string role : {"weight_ih", "weight_hh", "bias_ih", "bias_hh"}) {
    bench.values_of(bench.parameter("forward." + role + "_l0")) =
        bench.values_of(bench.parameter("both." + role + "_l0_reverse"));
  }
  const std::array<Index, 2> halves{1, 1};
  const Numbers y = bench.run(one_way.sequence);
  EXPECT_THAT(bench.run(ops::split(two_way.sequence, halves)[1]),
              ElementsAre(y[2], y[1], y[0], y[4], y[3]));
  EXPECT_THAT(bench.run(ops::split(two_way.last, halves)[1]), ElementsAre(y[2], y[4]));
}

TEST(Parameters, CanBeNamedSharedAndGivenAnInitializer) {
  Workbench bench;
  const Value x = bench.input(bench.examples(1), 2);
  nn::Scope first = bench.scope(
      "first",
      {.parameters = {{"bias", {.name = "offset", .initializer = Initializer::constant(3)}}}});
  nn::Scope second = bench.scope("second", {.share = "first"});
  nn::linear(first, x, 4);
  nn::linear(second, x, 4, /*bias=*/false);
  EXPECT_EQ(bench.parameters.size(), 2);
  EXPECT_EQ(bench.parameters.spec(bench.parameters.index_of("offset")).initializer,
            Initializer::constant(3));
  EXPECT_THAT(error_of([&] { nn::linear(second, x, 5); }),
              HasSubstr("'first.weight' is float64 [4, 2]"));
  EXPECT_THAT(error_of([&] { bench.parameter("ofset"); }), HasSubstr("did you mean 'offset'"));
}

}  // namespace
}  // namespace troupe::test
