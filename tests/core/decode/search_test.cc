#include "core/decode/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/support/errors.h"

namespace troupe::test {
namespace {

using Ids = std::vector<Index>;
using Scores = std::vector<double>;

/// A model given as the log-probabilities of each token after a prefix. Token 0 ends a sequence.
class TableModel {
 public:
  explicit TableModel(std::function<Scores(const Ids&)> after) : after_(std::move(after)) {}

  std::vector<std::vector<decode::Hypothesis>> search(
      const std::vector<decode::SearchSource>& sources, const decode::SearchOptions& options) {
    rows_by_step.clear();
    return decode::search([&](const decode::Frontier& frontier) { return advance(frontier); },
                          sources, options);
  }

  std::vector<decode::Hypothesis> search(const decode::SearchOptions& options,
                                         Index max_length = 10) {
    return search({{.max_length = max_length}}, options).front();
  }

  Ids rows_by_step;
  Index choices_given = 0;

 private:
  decode::Chooser advance(const decode::Frontier& frontier) {
    std::vector<Ids> prefixes(frontier.tokens.size());
    for (std::size_t row = 0; !rows_by_step.empty() && row < prefixes.size(); ++row) {
      prefixes[row] = prefixes_[frontier.parents[row]];
      prefixes[row].push_back(frontier.tokens[row]);
    }
    prefixes_ = prefixes;
    rows_by_step.push_back(std::ssize(prefixes));
    return std::bind_front(&TableModel::choose, this);
  }

  decode::Choices choose(std::span<const Index> rows, Index count) {
    decode::Choices choices;
    for (const Index row : rows) {
      const Scores scores = after_(prefixes_[row]);
      Ids order(scores.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [&](Index token) { return scores[token]; });
      choices.count = std::min(count, std::ssize(order));
      for (const Index token : std::span(order).first(choices.count)) {
        choices.tokens.push_back(token);
        choices.log_probabilities.push_back(scores[token]);
      }
      choices.log_probabilities_of_end.push_back(scores[0]);
    }
    choices_given += std::ssize(choices.tokens);
    return choices;
  }

  std::function<Scores(const Ids&)> after_;
  std::vector<Ids> prefixes_;
};

TableModel always(const Scores& probabilities) {
  Scores logs;
  for (const double probability : probabilities) logs.push_back(std::log(probability));
  return TableModel([logs](const Ids& /*prefix*/) { return logs; });
}

TEST(Search, PerTokenALongerOutputWinsWhateverNumberIsAskedFor) {
  // With the end token, "1" costs 1.0 over two tokens, and "2 2 2" costs 1.2 over four.
  TableModel model([](const Ids& prefix) {
    const std::map<Ids, Scores> known{{{}, {-9, -0.5, -1.05}},
                                      {{1}, {-0.5, -9, -9}},
                                      {{2}, {-9, -9, -0.05}},
                                      {{2, 2}, {-9, -9, -0.05}},
                                      {{2, 2, 2}, {-0.05, -9, -9}}};
    return known.contains(prefix) ? known.at(prefix) : Scores(3, -9);
  });
  EXPECT_THAT(model.search({.beam = 3})[0].tokens, ElementsAre(1));
  for (const Index n_best : {1, 2, 3}) {
    const auto found = model.search({.beam = 3, .n_best = n_best, .length_penalty = 1});
    ASSERT_EQ(found.size(), n_best);
    EXPECT_THAT(found[0].tokens, ElementsAre(2, 2, 2));
    EXPECT_NEAR(found[0].log_probability, -1.2, 1e-12);
    EXPECT_NEAR(found[0].score, -0.3, 1e-12);
  }
}

TEST(Search, ABeamOfOneIsGreedyAndAWiderOneCanDoBetter) {
  TableModel model([](const Ids& prefix) {
    if (prefix.empty()) return Scores{-9, -0.6, -0.8};
    return prefix == Ids{1} ? Scores{-1, -1.1, -1.2} : Scores{-0.1, -3, -3};
  });
  EXPECT_THAT(model.search({.beam = 1})[0].tokens, ElementsAre(1));
  EXPECT_THAT(model.search({.beam = 2})[0].tokens, ElementsAre(2));
}

TEST(Search, TiesGoToTheEarlierHypothesisThenTheLowerToken) {
  const auto found = always({0.25, 0.25, 0.25, 0.25})
                         .search({{.min_length = 2, .max_length = 2}}, {.beam = 4, .n_best = 4})[0];
  std::vector<Ids> outputs;
  for (const decode::Hypothesis& hypothesis : found) outputs.push_back(hypothesis.tokens);
  EXPECT_THAT(outputs, ElementsAre(Ids{1, 1}, Ids{1, 2}, Ids{1, 3}, Ids{2, 1}));
}

/// The `beam` likeliest sequences of three tokens other than 0, from all candidates of each step.
std::vector<Ids> plain_beam_search(const std::function<Scores(const Ids&)>& after, Index beam) {
  std::vector<std::pair<double, Ids>> kept(1);
  for (int length = 0; length < 3; ++length) {
    std::vector<std::pair<double, Ids>> all;
    for (const auto& [sum, prefix] : kept) {
      const Scores scores = after(prefix);
      for (Index token = 1; token < std::ssize(scores); ++token) {
        all.emplace_back(sum + scores[token], prefix).second.push_back(token);
      }
    }
    std::ranges::stable_sort(all, std::greater(), [](const auto& one) { return one.first; });
    kept.assign(all.begin(), all.begin() + beam);
  }
  std::vector<Ids> sequences;
  for (const auto& [sum, tokens] : kept) sequences.push_back(tokens);
  return sequences;
}

TEST(Search, AWideBeamFindsWhatAllCandidatesGiveFromFewChoices) {
  constexpr Index kBeam = 200;
  // With no spread all tie, and with a large one a few hypotheses have most of the successors.
  for (const double spread : {0.0, 1.0, 30.0}) {
    const auto after = [spread](const Ids& prefix) {
      RandomKey key(prefix.size());
      for (const Index token : prefix) key = key.with(token);
      Scores scores{-1};
      while (scores.size() < 250) {
        scores.push_back(-key.with(scores.size()).uniform() *
                         (prefix.empty() ? spread * spread : spread));
      }
      return scores;
    };
    TableModel model(after);
    std::vector<Ids> found;
    const auto results =
        model.search({{.min_length = 3, .max_length = 3}}, {.beam = kBeam, .n_best = kBeam});
    for (const decode::Hypothesis& hypothesis : results[0]) found.push_back(hypothesis.tokens);
    EXPECT_EQ(found, plain_beam_search(after, kBeam)) << spread;
    EXPECT_LT(model.choices_given, 4 * kBeam * 20) << spread;
  }
}

TEST(Search, EachSourceHasItsOwnLimitsAndLeavesWhenItIsDone) {
  TableModel talkative = always({0.01, 0.99});
  const auto capped =
      talkative.search({{.max_length = 0}, {.max_length = 3}, {.max_length = 1}}, {});
  EXPECT_THAT(talkative.rows_by_step, ElementsAre(3, 2, 1, 1));
  EXPECT_THAT(capped[1][0].tokens, ElementsAre(1, 1, 1));
  EXPECT_NEAR(capped[1][0].log_probability, 3 * std::log(0.99) + std::log(0.01), 1e-12);

  const auto padded =
      always({0.9, 0.1}).search({{.max_length = 9}, {.min_length = 2, .max_length = 9}}, {});
  EXPECT_THAT(padded[0][0].tokens, ElementsAre());
  EXPECT_THAT(padded[1][0].tokens, ElementsAre(1, 1));
}

TEST(Search, EndsAsSoonAsNoLiveHypothesisCanWin) {
  TableModel model = always({0.6, 0.2, 0.2});
  model.search({.beam = 3});
  EXPECT_EQ(model.rows_by_step.size(), 1);
  model.search({.beam = 3, .length_penalty = 1});
  EXPECT_GT(model.rows_by_step.size(), 1);
}

TEST(Search, APromptIsFedInAndNotScored) {
  TableModel model([](const Ids& prefix) {
    return prefix == Ids{2, 1} ? Scores{-9, -9, -0.5} : Scores{-0.25, -9, -9};
  });
  const Ids prompt{2, 1};
  const decode::Hypothesis best =
      model.search({{.max_length = 5, .prompt = prompt}}, {.beam = 2})[0][0];
  EXPECT_THAT(best.tokens, ElementsAre(2));
  EXPECT_EQ(best.log_probability, -0.75);
}

TEST(Sampling, FollowsTheTemperatureAndTheTopK) {
  const auto shares = [](decode::Sampling sampling) {
    std::vector<decode::SearchSource> sources;
    for (int source = 0; source < 40; ++source) {
      sources.push_back({.min_length = 1, .max_length = 1, .random = RandomKey(source)});
    }
    Scores counts(4);
    for (const auto& samples :
         always({0.4, 0.3, 0.2, 0.1}).search(sources, {.n_best = 100, .sampling = sampling})) {
      for (const decode::Hypothesis& sample : samples) counts[sample.tokens.at(0)] += 1.0 / 4000;
    }
    return counts;
  };
  const auto near = [](double share) { return ::testing::DoubleNear(share, 0.025); };
  EXPECT_THAT(shares({}), ElementsAre(0, near(3.0 / 6), near(2.0 / 6), near(1.0 / 6)));
  EXPECT_THAT(shares({.temperature = 0.5}),
              ElementsAre(0, near(9.0 / 14), near(4.0 / 14), near(1.0 / 14)));
  EXPECT_THAT(shares({.top_k = 2}), ElementsAre(0, near(0.6), near(0.4), 0));
}

}  // namespace
}  // namespace troupe::test
