#include <troupe/ops.h>
#include <troupe/structured.h>

#include <cmath>

#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

struct SequenceLosses : ::testing::Test {
  api::Model model{{.precision = api::Precision::kFloat64}};
  api::Parameter words = model.table("words", 6, 3);
  api::Parameter transitions = model.matrix("transitions", 4, 4);
};

TEST_F(SequenceLosses, SequencesOfAnyLengthsAreOneBatchWithTheSameResult) {
  using Sequence = std::vector<Index>;
  const std::vector<Sequence> texts{{0, 1, 2, 3}, {}, {4}, {5, 0, 1}};
  const std::vector<Sequence> tags{{1, 2, 0, 1}, {}, {0}, {0, 1, 1}};
  const std::vector<Sequence> labels{{1, 1}, {}, {}, {0, 1, 0}};
  const auto run = [&](bool autobatch) {
    api::Graph graph(model, {autobatch});
    const api::Expr steps = transitions + graph.input(api::crf_constraints({"O", "B", "I"}), 4);
    std::vector<api::Expr> losses;
    for (std::size_t at = 0; at < texts.size(); ++at) {
      const api::Expr scores = graph.lookup(words, texts[at]);
      losses.push_back(crf_loss(scores, steps, tags[at]));
      losses.push_back(ctc_loss(scores, labels[at]));
    }
    const api::Expr all = api::stack(losses);
    Numbers results = all.values();
    const Index batches = graph.statistics().batches;
    for (const auto& [name, gradient] : graph.gradients(all)) {
      results.insert(results.end(), gradient.begin(), gradient.end());
    }
    return std::pair(results, batches);
  };
  EXPECT_LT(distance(run(true).first, run(false).first), 1e-12);
  EXPECT_LE(run(true).second, 6);
}

TEST_F(SequenceLosses, TheyHaveTheirMeanings) {
  api::Graph graph(model);
  transitions.set(Numbers(16));
  // I is the best tag everywhere, but cannot start a sequence.
  const api::Expr scores = graph.input({0, 0, 9, 0, 0, 9}, 3);
  const api::Expr steps = transitions + graph.input(api::crf_constraints({"O", "B", "I"}), 4);
  EXPECT_THAT(crf_decode(scores, transitions), ElementsAre(2, 2));
  EXPECT_THAT(crf_decode(scores, steps), ElementsAre(1, 2));
  const double chance = std::exp(9) / (std::exp(9) + 4);
  EXPECT_NEAR(crf_marginals(scores, steps)[5], chance, 1e-12);
  EXPECT_NEAR(api::sum({crf_loss(scores, steps, {1, 2})}).scalar(), -std::log(chance), 1e-12);

  const api::Expr frames = log(graph.input({0.4, 0.6, 0.4, 0.6}, 2));
  EXPECT_NEAR(ctc_loss(frames, 0).scalar(), -std::log(0.64), 1e-12);
  EXPECT_TRUE(ctc_decode(frames).empty());
  EXPECT_THAT(ctc_decode(frames, 2), ElementsAre(0));

  const api::Expr rows = graph.input({3, 4, 0, 0, -2, 0}, 2);
  EXPECT_LT(distance(cosine(rows, graph.input({5, 0})).values(), {0.6, 0, -1}), 1e-12);
}

TEST_F(SequenceLosses, WhatDoesNotFitIsRefusedAtItsLine) {
  api::Graph graph(model);
  const api::Expr scores = graph.lookup(words, {0, 1});
  const auto refuses = [](const auto& call, const std::string& message) {
    EXPECT_THAT(error_of(call), AllOf(HasSubstr("structured_test.cc:"), HasSubstr(message)));
  };
  refuses([&] { crf_loss(scores, transitions, 0); }, "2 rows of scores were given 1 tags");
  refuses([&] { crf_loss(scores, transitions, {0, 3}); }, "the tag 3 is out of range for 3 tags");
  refuses([&] { crf_loss(scores, words, {0, 1}); }, "3 tags need transitions of [4, 4]");
  refuses([&] { crf_decode(scores, words); }, "3 tags need transitions of [4, 4]");
  refuses([&] { ctc_loss(scores, 2); }, "the label 2 is out of range for 2 labels");
  refuses([&] { ctc_loss(scores, {1, 1}); }, "needs at least 3 frames, but has 2");
  refuses([&] { ctc_decode(scores, 0); }, "at least 1");
}

}  // namespace
}  // namespace troupe::test
