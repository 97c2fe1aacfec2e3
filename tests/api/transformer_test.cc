#include <troupe/transformer.h>

#include <numbers>

#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using api::Expr;

TEST(TransformerApi, ThePartsHaveTheirMeanings) {
  const api::Model model({.precision = kDouble});
  api::Graph graph(model);
  const Expr x = graph.input({1, 2, 3, 4, 5, 6}, 2);
  const auto expect_near = [](const Expr& found, const Numbers& expected) {
    EXPECT_LT(distance(found.values(), expected), 1e-12);
  };
  // Equal scores make each row the mean of those that it sees.
  expect_near(multi_head_attend(x * 0, x, x, {.heads = 2, .causal = true}), {1, 2, 2, 3, 3, 4});
  expect_near(multi_head_attend(x * 0, x, x, {.window = 1}), {2, 3, 3, 4, 4, 5});
  expect_near(multi_head_attend(x, x, x, {}), attend(x / std::numbers::sqrt2, x, x).values());
  expect_near(multi_head_attend(x, rows(x, 0, 0), rows(x, 0, 0), {}), Numbers(6));
  expect_near(add_sinusoids(row(x, 0), 3), {1 + std::sin(3), 2 + std::cos(3)});
  expect_near(api::rotate(graph.input({1, 0, 1, 0}, 2), 1), {1, 0, std::cos(1), std::sin(1)});
  expect_near(rms_norm(graph.input({1, 7}), graph.input({5, 10}), 0), {1, 14});
  const Expr taps = graph.input({1, 0, 10, 0, 100, 0});
  expect_near(convolve(x, taps), {310, 531, 53});
  expect_near(convolve(x, taps, {.stride = 2, .causal = true}), {100, 531});
  expect_near(convolve(x, taps, {.dilation = 2}), {510, 30, 51});

  EXPECT_THAT(error_of([&] { multi_head_attend(row(x, 0), x, x, {.causal = true}); }),
              AllOf(HasSubstr("transformer_test.cc:"), HasSubstr("a key for each query")));
  EXPECT_THAT(error_of([&] { convolve(x, graph.input({1, 2, 3})); }), HasSubstr("whole number"));
  EXPECT_THAT(error_of([&] { convolve(x, taps, {.stride = 0}); }), HasSubstr("at least 1"));
}

TEST(TransformerApi, ASearchWithAGrowingCacheScoresAsCausalAttentionDoes) {
  api::Model model({.precision = kDouble});
  const api::Parameter table = model.table("words", 4, 4, {.init = api::Initializer::normal(2)});
  api::Graph graph(model);
  const auto step = [](api::CellStep& now) {
    const Expr seen = now.append("seen", now.input("word"));
    now.output("scores", multi_head_attend(now.input("word"), seen, seen * -1, {.heads = 2}));
  };
  const api::StateCell cell{.states = {{"seen", rows(graph.zeros(4), 0, 0)}}, .step = step};
  const auto feed = [&](Index token) {
    return api::NamedExprs{{"word", graph.lookup(table, token)}};
  };
  const auto found = api::beam_search({{cell, 5, 3}}, {.feed = feed, .beam = 3, .n_best = 3});
  ASSERT_EQ(found.front().size(), 3);
  for (const api::Hypothesis& one : found.front()) {
    std::vector<Index> before{0};
    std::vector<Index> after = one.tokens;
    before.insert(before.end(), after.begin(), after.end());
    after.push_back(0);
    const Expr x = graph.lookup(table, before);
    const Expr scores = multi_head_attend(x, x, x * -1, {.heads = 2, .causal = true});
    EXPECT_NEAR(api::sum({softmax_cross_entropy(scores, after)}).scalar(), -one.log_probability,
                1e-9);
  }
}

TEST(TransformerApi, ExamplesOfAnyLengthsAreOneBatchWithTheResultsAndDropoutOfEachAlone) {
  api::Model model({.precision = kDouble});
  const api::Parameter table = model.table("words", 9, 4);
  const api::Parameter taps = model.matrix("taps", 6, 12);
  const api::Transformer encoder(model, "encoder", 6,
                                 {.layers = 2,
                                  .attention = {.heads = 2, .dropout = 0.3},
                                  .positions = api::TransformerOptions::Positions::kLearned,
                                  .dropout = 0.2});
  const api::Transformer decoder(model, "decoder", 4,
                                 {.attention = {.heads = 2, .causal = true}, .memory_width = 6});
  EXPECT_EQ(model.parameter("decoder.cross_kv_weight_l0").width(), 6);

  const api::Trainer trainer(model, api::Optimizer::sgd(1));
  const auto run = [&](bool autobatch) {
    api::Graph graph(trainer, {autobatch});
    std::vector<Expr> losses;
    for (const Index length : {5, 0, 1, 8, 5}) {
      graph.begin_example(std::ssize(losses));
      std::vector<Index> ids(length, length);
      const Expr source = convolve(add_sinusoids(graph.lookup(table, ids)), taps, {.stride = 2});
      ids.push_back(2);
      const Expr y = decoder(graph.lookup(table, ids), encoder(source));
      const Expr mixed = multi_head_attend(api::rotate(y, 2), y, y, {.heads = 2, .dropout = 0.3});
      losses.push_back(pool(tanh(mixed), api::Pooling::kSum));
    }
    Numbers all;
    for (const auto& [name, gradient] : graph.gradients(api::sum(losses))) {
      EXPECT_GT(distance(gradient, Numbers(gradient.size())), 1e-6) << name;
      std::ranges::copy(gradient, std::back_inserter(all));
    }
    return std::pair(all, graph.statistics().batches);
  };
  const auto [together, few] = run(true);
  const auto [alone, many] = run(false);
  EXPECT_LT(distance(together, alone), 1e-10);
  EXPECT_LT(3 * few, many);

  api::Graph graph(model);
  EXPECT_THAT(error_of([&] { decoder(graph.zeros(4)); }), HasSubstr("takes a memory"));
  EXPECT_THAT(error_of([&] { encoder(graph.zeros(4)); }), HasSubstr("takes rows of 6, got 4"));
}

}  // namespace
}  // namespace troupe::test
