#include <troupe/custom_op.h>

#include <cmath>

#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using api::Expr;

/// Expects an error that names the line of this macro.
#define EXPECT_REFUSED(statement, message)                  \
  EXPECT_THAT(error_of([&] { std::ignore = (statement); }), \
              AllOf(HasSubstr(fmt::format("graph_test.cc:{}: ", __LINE__)), HasSubstr(message)))

struct Expressions : ::testing::Test {
  Expressions() { table.set({1, 2, 3, 4, 5, 6}); }

  api::Model model{{.precision = api::Precision::kFloat64}};
  api::Parameter table = model.table("table", 3, 2);
  api::Graph graph{model};
  Expr x = graph.input({1, -2});
  Expr three = graph.input({1, 2, 3});
};

TEST_F(Expressions, OperatorsHaveTheirMeanings) {
  const Expr y = graph.input({3, 4, 5, 6}, 2);
  EXPECT_THAT((x + y).values(), ElementsAre(4, 2, 6, 4));
  EXPECT_THAT((x - y).values(), ElementsAre(-2, -6, -4, -8));
  EXPECT_THAT((y * x).values(), ElementsAre(3, -8, 5, -12));
  EXPECT_THAT((3 - -x / 2 + 1).values(), ElementsAre(4.5, 3));
  EXPECT_THAT(relu(x).values(), ElementsAre(1, 0));
  EXPECT_NEAR(tanh(x).values()[1], std::tanh(-2), 1e-12);
  EXPECT_NEAR(sigmoid(x).values()[1], 1 / (1 + std::exp(2)), 1e-12);
  EXPECT_THAT(dot(x, y).values(), ElementsAre(-5, -7));
  EXPECT_THAT(linear(x, table, three).values(), ElementsAre(-2, -3, -4));
  EXPECT_THAT(matmul(three, table).values(), ElementsAre(22, 28));
  EXPECT_THAT(api::concat({x, y}).values(), ElementsAre(1, -2, 3, 4, 1, -2, 5, 6));
  EXPECT_THAT(split(three, {1, 2})[1].values(), ElementsAre(2, 3));
  EXPECT_THAT(api::sum({x, y}).values(), ElementsAre(9, 8));
  EXPECT_THAT(api::stack({x, y}).argmax(), ElementsAre(0, 1, 1));
  EXPECT_NEAR(softmax_cross_entropy(x, 1).scalar(), std::log(1 + std::exp(3)), 1e-12);
  EXPECT_THAT(attend(graph.zeros(2), y, y).values(), ElementsAre(4, 5));
  EXPECT_EQ(dropout(y, 0.5).values(), y.values());
}

TEST_F(Expressions, FunctionsAndFormulasHaveTheirMeanings) {
  const Expr y = graph.input({4, 1, -8, 0.5}, 2);
  EXPECT_THAT((x / y).values(), ElementsAre(0.25, -2, -0.125, -4));
  EXPECT_THAT((2 / x).values(), ElementsAre(2, -1));
  EXPECT_THAT((y / graph.input({2, 4}, 1)).values(), ElementsAre(2, 0.5, -2, 0.125));
  EXPECT_THAT(min(x, y).values(), ElementsAre(1, -2, -8, -2));
  EXPECT_THAT(max(x, y).values(), ElementsAre(4, 1, 1, 0.5));
  EXPECT_THAT(min(max(y, 0), 2).values(), ElementsAre(2, 1, 0, 0.5));
  EXPECT_THAT(sqrt(abs(x * x)).values(), ElementsAre(1, 2));
  EXPECT_NEAR(exp(x).values()[1], std::exp(-2), 1e-12);
  EXPECT_NEAR(log(y).values()[0], std::log(4), 1e-12);
  EXPECT_NEAR(gelu(x).values()[1], -std::erfc(std::sqrt(2)), 1e-12);
  EXPECT_NEAR(silu(x).values()[1], -2 / (1 + std::exp(2)), 1e-12);
  EXPECT_NEAR(softplus(x).values()[1], std::log1p(std::exp(-2)), 1e-12);
  EXPECT_NEAR(softmax(y).values()[1], 1 / (1 + std::exp(3)), 1e-12);

  const Expr mixed = api::formula("t^2 / x - 1", {{"t", table}, {"x", x}});
  EXPECT_THAT(mixed.values(), ElementsAre(0, -3, 8, -9, 24, -19));
  EXPECT_THAT(graph.gradients(mixed).at("table"), ElementsAre(2, -2, 6, -4, 10, -6));
  EXPECT_REFUSED(api::formula("gate * x", {{"gates", x}, {"x", x}}), "no value 'gate'");
  EXPECT_REFUSED(api::formula("gelo(x)", {{"x", x}}), "'gelu'");
  EXPECT_REFUSED(x / three, "should be 3 wide");
  EXPECT_REFUSED(exp(table), "graph.parameter");
}

TEST_F(Expressions, CallsOfOneFormulaMerge) {
  std::vector<Expr> parts;
  for (const Index row : {0, 1, 2}) parts.push_back(exp(graph.lookup(table, row)));
  std::ignore = parts.back().values();
  EXPECT_EQ(graph.statistics().batches, 4);  // The fixture's two inputs, the lookup and this.
}

TEST_F(Expressions, PoolingTakesEmptySequences) {
  const Expr all = graph.input({1, 3, 5}, 1);
  const auto pooled = [&](api::Pooling kind) {
    return api::stack(
               {pool(rows(all, 0, 2), kind), pool(rows(all, 2, 0), kind), pool(row(all, 2), kind)})
        .values();
  };
  EXPECT_THAT(pooled(api::Pooling::kSum), ElementsAre(4, 0, 5));
  EXPECT_THAT(pooled(api::Pooling::kMean), ElementsAre(2, 0, 5));
  EXPECT_THAT(pooled(api::Pooling::kMax), ElementsAre(3, 0, 5));
  EXPECT_THAT(pooled(api::Pooling::kFirst), ElementsAre(1, 0, 5));
  EXPECT_THAT(pooled(api::Pooling::kLast), ElementsAre(3, 0, 5));
  EXPECT_THAT(pool(graph.lookup(table, {}), api::Pooling::kMean).values(), ElementsAre(0, 0));
}

TEST_F(Expressions, RepeatedIdsAddTheirGradientsAndConstantUsesGiveNone) {
  const Expr looked_up = graph.lookup(table, {2, 0, 2});
  EXPECT_THAT(looked_up.values(), ElementsAre(5, 6, 1, 2, 5, 6));
  EXPECT_THAT(graph.gradients(looked_up).at("table"), ElementsAre(1, 1, 0, 0, 2, 2));
  EXPECT_THAT(graph.gradients(graph.lookup(table, 0) * graph.constant_lookup(table, 1)).at("table"),
              ElementsAre(3, 4, 0, 0, 0, 0));
  EXPECT_THAT(graph.gradients(graph.constant_parameter(table) * table).at("table"),
              ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(graph.gradients(looked_up + table).at("table"), ElementsAre(2, 2, 1, 1, 3, 3));
  EXPECT_THAT(row(graph.parameter(table), 1).values(), ElementsAre(3, 4));
}

TEST_F(Expressions, InputsTakeNewValues) {
  const Expr factor = graph.scalar_input(2);
  const Expr y = matmul(factor, x);
  EXPECT_THAT(y.values(), ElementsAre(2, -4));
  factor.set({3});
  x.set({5, 7});
  EXPECT_THAT(y.values(), ElementsAre(15, 21));
  EXPECT_THAT(error_of([&] { x.set({1}); }), HasSubstr("has 2 values, but 1 were given"));
  EXPECT_THAT(error_of([&] { y.set({1, 2}); }), HasSubstr("only an input"));
}

TEST_F(Expressions, SparseInputsLieOverTheirFill) {
  EXPECT_THAT(graph.sparse_input(4, {3, 1}, {7, 8}, -1).values(), ElementsAre(-1, 8, -1, 7));
  EXPECT_REFUSED(graph.sparse_input(4, 4, {1}), "id 4 is out of range");
  EXPECT_REFUSED(graph.sparse_input(4, {1, 1}, {1, 2}), "id 1 is given twice");
  EXPECT_REFUSED(graph.sparse_input(4, {1, 2}, {1}), "2 ids but 1 values");
}

TEST_F(Expressions, AValueIsComputedOnceAndTheGraphGoesOn) {
  const Expr doubled = x * 2;
  EXPECT_EQ(graph.statistics().batches, 0);
  EXPECT_THAT(doubled.values(), ElementsAre(2, -4));
  const Index batches = graph.statistics().batches;
  EXPECT_THAT((doubled + x).values(), ElementsAre(3, -6));
  EXPECT_THAT(doubled.values(), ElementsAre(2, -4));
  EXPECT_EQ(graph.statistics().batches, batches + 1);
}

TEST_F(Expressions, AnErrorPointsAtItsLineAndLeavesTheGraphWhole) {
  const Expr pair = api::stack({x, x});
  EXPECT_REFUSED(x + three, "add: float64 [1, 2] should be 3 wide");
  EXPECT_REFUSED(pair * table, "float64 [3, 2] does not go with 2 rows");
  EXPECT_REFUSED(linear(three, table), "the weights float64 [3, 2] take inputs 2 wide");
  EXPECT_REFUSED(api::stack({x, three}), "rows of 3 cannot go below rows of 2");
  EXPECT_REFUSED(api::concat({}), "no operands");
  EXPECT_REFUSED(api::split<2>(three), "cannot be cut into 2 equal parts");
  EXPECT_REFUSED(split(three, {1, 1}), "the sizes add up to 2");
  EXPECT_REFUSED(rows(pair, 1, 2), "out of range for 2 rows");
  EXPECT_REFUSED(attend(x, pair, x), "does not go with 2 rows");
  EXPECT_REFUSED(dropout(x, 1), "at least 0 and below 1");
  EXPECT_REFUSED(graph.lookup(table, 3), "id 3 is out of range for a table of 3 rows");
  EXPECT_REFUSED(graph.input({1, 2, 3}, 2), "3 values cannot fill rows of 2");
  EXPECT_REFUSED(softmax_cross_entropy(x, 2), "out of range for 2 classes");
  EXPECT_REFUSED(softmax_cross_entropy(pair, 1), "does not go with 1 row");
  EXPECT_REFUSED(x.scalar(), "expected a single value, got [1, 2]");
  EXPECT_REFUSED(tanh(table), "graph.parameter");
  EXPECT_REFUSED(model.parameter("tabel"), "'table'");
  EXPECT_REFUSED(model.table("table", 4, 2), "the shared parameter 'table' is");
  EXPECT_REFUSED(model.matrix("table", 3, 2), "from its first declaration");
  EXPECT_REFUSED(model.matrix("none", 0, 2), "sizes of at least 1");
  EXPECT_THAT((pair + x).values(), ElementsAre(2, -4, 2, -4));
}

TEST_F(Expressions, OneOfADeadOrAnotherGraphIsRefused) {
  Expr stale;
  EXPECT_REFUSED(x + stale, "a null expression");
  {
    api::Graph other(model);
    stale = other.input({1, 2});
    EXPECT_REFUSED(x + stale, "an expression of another graph");
    EXPECT_REFUSED(api::concat({stale, x}), "an expression of another graph");
    EXPECT_REFUSED(other.gradients(x), "an expression of another graph");
  }
  api::Graph next(model);  // It takes over the memory of the other.
  next.input({3, 4});
  EXPECT_REFUSED(stale.values(), "after its graph was destroyed");
  EXPECT_REFUSED(tanh(stale), "after its graph was destroyed");
  EXPECT_REFUSED(x * stale, "after its graph was destroyed");
  EXPECT_REFUSED(x + api::Model().vector("bias", 2), "a parameter of another model");
  EXPECT_REFUSED(x + api::Parameter(), "a null parameter");
}

TEST(Printing, ShowsAGraphBeforeAndAfterBatching) {
  api::Model model;
  const api::Parameter weights = model.matrix("the \"weights\"", 3, 2);
  api::Graph graph(model);
  for (const double x : {1.0, 2.0}) tanh(linear(graph.input({x, x}), weights));
  EXPECT_EQ(graph.print(), R"x(%0 = "input" : float32 [2, 2]
%1 = "the \"weights\"" : float32 [3, 2]
%2 = linear(%0, %1) : float32 [2, 3]
%3 = tanh(%2) : float32 [2, 3]
)x");
  EXPECT_THAT(graph.print({.batched = false}), HasSubstr("%6 = tanh(%5) : float32 [1, 3]\n"));
  EXPECT_EQ(graph.print({.graphviz = true}), R"x(digraph troupe {
  node [shape=box];
  n0 [label="%0 = input\nfloat32 [2, 2]", style=rounded];
  n1 [label="%1 = the \"weights\"\nfloat32 [3, 2]", style=rounded];
  n2 [label="%2 = linear\nfloat32 [2, 3]"];
  n0 -> n2;
  n1 -> n2;
  n3 [label="%3 = tanh\nfloat32 [2, 3]"];
  n2 -> n3;
}
)x");
}

struct Root {
  static Index infer(const std::vector<Index>& widths) {
    if (widths != std::vector<Index>{1}) throw std::invalid_argument("it takes one column");
    return 1;
  }
  static void forward(const auto& call) {
    for (Index row = 0; row < call.out.rows; ++row) {
      if (call.in[0](row, 0) < 0) throw std::domain_error("below zero");
      call.out(row, 0) = std::sqrt(call.in[0](row, 0));
    }
  }
  static void backward(const auto& /*call*/) {}
};

TEST_F(Expressions, ACustomOpMayRefuseItsOperandsOrFail) {
  const api::CustomOp root("root", Root());
  EXPECT_REFUSED(root({x}), "root: it takes one column");
  const Expr square = graph.scalar_input(-9);
  const Expr side = root({square});
  EXPECT_EQ(error_of<std::domain_error>([&] { return side.scalar(); }), "below zero");
  square.set({9});
  EXPECT_EQ(side.scalar(), 3);
}

/// Keeps a running sum and the one before it.
api::StateCell adder(const Expr& start, const Expr& offset) {
  return {.states = {{"sum", start}, {"before", start}, {"untouched", offset}},
          .statics = {{"offset", offset}},
          .step = [](api::CellStep& step) {
            step.set("before", step.state("sum"));
            step.set("sum", step.state("sum") + step.input("x"));
            step.output("y", step.state("sum") + step.input("offset"));
          }};
}

TEST_F(Expressions, AStateCellUnrolls) {
  const api::StateCell cell = adder(graph.scalar_input(10), graph.scalar_input(0.5));
  const Expr steps = graph.input({1, 2, 3}, 1);
  const api::Unrolled all = unroll(cell, {{"x", steps}});
  EXPECT_THAT(all.outputs.at("y").values(), ElementsAre(11.5, 13.5, 16.5));
  EXPECT_EQ(all.last.at("before").scalar(), 13);
  EXPECT_EQ(all.last.at("untouched").scalar(), 0.5);

  const api::Unrolled none = unroll(cell, {{"x", rows(steps, 0, 0)}});
  EXPECT_EQ(none.outputs.at("y").rows(), 0);
  EXPECT_EQ(none.last.at("sum").scalar(), 10);

  EXPECT_THAT(error_of([&] { unroll(cell, {{"z", steps}}); }), HasSubstr("has no input 'x'"));
  EXPECT_THAT(error_of([&] { unroll(adder(x, x), {{"x", steps}}); }), HasSubstr("add: "));
  EXPECT_REFUSED(unroll(cell, {{"x", steps}, {"z", x}}), "'z' has 1 rows, but 'x' has 3");
  EXPECT_REFUSED(unroll(cell, {{"offset", steps}}), "two inputs named 'offset'");
  const api::StateCell growing{{{"h", x}}, {}, [&](api::CellStep& step) { step.set("h", three); }};
  EXPECT_THAT(error_of([&] { unroll(growing, {{"x", steps}}); }),
              HasSubstr("from [1, 2] to [1, 3]"));
}

TEST(BeamSearch, AWideBeamFindsWhatTheTrainingDecoderScoresHighest) {
  api::Model model({.precision = api::Precision::kFloat64});
  const api::Parameter table = model.table("table", 3, 4, {.init = api::Initializer::normal(2)});
  const api::Cell gru(model, "gru", 4, 4, {.kind = api::CellKind::kGru});
  api::Graph graph(model);
  const auto cell_from = [&](std::uint64_t seed) -> api::StateCell {
    return {.states = {{"h", graph.input(random_numbers(4, seed))}},
            .step = [&](api::CellStep& step) {
              step.set("h", gru.step({step.state("h")}, step.input("token")).h);
              step.output("scores", linear(step.state("h"), table));
            }};
  };
  const auto feed = [&](Index token) {
    return api::NamedExprs{{"token", graph.lookup(table, token)}};
  };
  const std::vector<api::SearchSource> sources{{cell_from(1), 3, 2}, {cell_from(2), 4, 1}};
  const auto found = beam_search(sources, {.feed = feed, .beam = 32, .n_best = 2});

  for (auto best = found.begin(); const api::SearchSource& source : sources) {
    std::map<double, std::vector<Index>> by_loss;
    for (Index length = source.min_length; length <= source.max_length; ++length) {
      for (Index bits = 0; bits < Index{1} << length; ++bits) {
        std::vector<Index> tokens;
        for (Index at = 0; at < length; ++at) tokens.push_back(1 + (bits >> at & 1));
        std::vector<Index> previous{0};
        previous.insert(previous.end(), tokens.begin(), tokens.end());
        std::vector<Index> next = tokens;
        next.push_back(0);
        const Expr scores =
            unroll(source.cell, {{"token", graph.lookup(table, previous)}}).outputs["scores"];
        by_loss[api::sum({softmax_cross_entropy(scores, next)}).scalar()] = tokens;
      }
    }
    ASSERT_EQ(best->size(), 2);
    for (auto expected = by_loss.begin(); const api::Hypothesis& hypothesis : *best++) {
      EXPECT_EQ(hypothesis.tokens, expected->second);
      EXPECT_NEAR(hypothesis.log_probability, -expected++->first, 1e-10);
    }
  }
  EXPECT_REFUSED(beam_search(sources, {.feed = feed, .beam = 0}), "a beam and an n_best");
  const auto blind = [&](Index /*token*/) { return feed(0); };
  EXPECT_REFUSED(beam_search(sources, {.feed = blind, .end_token = 3}), "the end token 3");
  EXPECT_REFUSED(beam_search(sources, {feed, "score"}), "no output 'score'");
}

}  // namespace
}  // namespace troupe::test
