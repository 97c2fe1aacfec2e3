// CRF and CTC against the enumeration of all paths, on every back end.

#include <cmath>
#include <map>
#include <numeric>

#include "core/decode/tagging.h"
#include "core/decode/transcription.h"
#include "core/ops/crf.h"
#include "core/ops/ctc.h"
#include "core/passes/differentiate.h"
#include "kernels/ruled_out.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using Steps = std::vector<Index>;

/// Every sequence of this length over so many classes, in the order of a dictionary.
std::vector<Steps> all_paths(Index length, Index classes) {
  if (length == 0) return {{}};
  std::vector<Steps> paths;
  for (const Steps& start : all_paths(length - 1, classes)) {
    for (Index last = 0; last < classes; ++last) paths.emplace_back(start).push_back(last);
  }
  return paths;
}

Numbers spread_numbers(Index count, double spread, std::uint64_t seed) {
  Numbers numbers = random_numbers(count, seed);
  for (double& number : numbers) number *= spread;
  return numbers;
}

Steps offsets_of(const Steps& lengths) {
  Steps offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

struct CrfAnswers {
  Numbers losses;  ///< Of each sequence.
  Numbers by_scores;
  Numbers by_transitions;
  Numbers marginals;
  Steps best;
};

struct CrfProblem {
  CrfProblem(Steps each, Index classes, double spread)
      : lengths(std::move(each)),
        offsets(offsets_of(lengths)),
        tags(classes),
        scores(spread_numbers(offsets.back() * tags, spread, 1)),
        transitions(spread_numbers((tags + 1) * (tags + 1), spread, 2)) {
    for (Index row = 0; row < offsets.back(); ++row) right.push_back(row * row % tags);
  }

  /// Adds `share` to each score and transition that the path uses, and returns their sum.
  double walk(const Steps& path, Index first, double share, CrfAnswers& counts) const {
    double total = 0;
    Index from = tags;
    for (Index at = 0; at <= std::ssize(path); ++at) {
      const Index to = at < std::ssize(path) ? path[at] : tags;
      const Index cell = std::exchange(from, to) * (tags + 1) + to;
      total += transitions[cell];
      counts.by_transitions[cell] += share;
      if (to == tags) continue;
      total += scores[(first + at) * tags + to];
      counts.by_scores[(first + at) * tags + to] += share;
    }
    return total;
  }

  [[nodiscard]] CrfAnswers enumerate() const {
    CrfAnswers all{.by_scores = Numbers(scores.size()),
                   .by_transitions = Numbers(transitions.size())};
    for (std::size_t at = 0; at < lengths.size(); ++at) {
      const std::vector<Steps> paths = all_paths(lengths[at], tags);
      Numbers worths;
      for (const Steps& path : paths) worths.push_back(walk(path, offsets[at], 0, all));
      const auto best = std::ranges::max_element(worths);
      std::ranges::copy(paths[best - worths.begin()], std::back_inserter(all.best));
      double sum = 0;
      for (const double worth : worths) sum += std::exp(worth - *best);
      all.losses.push_back(*best + std::log(sum));
      for (std::size_t path = 0; path < paths.size(); ++path) {
        walk(paths[path], offsets[at], std::exp(worths[path] - *best) / sum, all);
      }
    }
    all.marginals = all.by_scores;
    for (std::size_t at = 0; at < lengths.size(); ++at) {
      all.losses[at] -= walk({right.begin() + offsets[at], right.begin() + offsets[at + 1]},
                             offsets[at], -1, all);
    }
    return all;
  }

  [[nodiscard]] CrfAnswers solve(DType dtype) const {
    Workbench bench(dtype, device_under_test());
    const LayoutId rows = bench.sequences(lengths);
    const std::vector leaves{
        bench.input(rows, tags, scores),
        bench.input(bench.graph.fixed_layout(tags + 1), tags + 1, transitions)};
    const Value loss = ops::crf_loss(leaves[0], leaves[1], bench.ids(rows, right));
    std::vector<Value> wanted = differentiate(std::span(&loss, 1), leaves);
    wanted.push_back(loss);
    const std::vector<Numbers> found = bench.run(wanted);
    CrfAnswers all{.by_scores = found[0], .by_transitions = found[1]};
    for (std::size_t at = 0; at < lengths.size(); ++at) {
      all.losses.push_back(
          std::accumulate(found[2].begin() + offsets[at], found[2].begin() + offsets[at + 1], 0.0));
    }

    Tensor own_scores(*bench.device, dtype, offsets.back(), tags);
    Tensor own_transitions(*bench.device, dtype, tags + 1, tags + 1);
    write_values(*bench.stream, scores, own_scores.view());
    write_values(*bench.stream, transitions, own_transitions.view());
    const decode::ScoredCrf crf{own_scores.view(), own_transitions.view(), offsets};
    all.marginals = decode::tag_marginals(crf, *bench.stream);
    all.best = decode::best_tags(crf, *bench.stream);
    return all;
  }

  Steps lengths;
  Steps offsets;
  Index tags;
  Numbers scores;
  Numbers transitions;
  Steps right;
};

void expect_alike(const CrfAnswers& found, const CrfAnswers& expected, double tolerance) {
  EXPECT_LT(distance(found.losses, expected.losses), 10 * tolerance);
  EXPECT_LT(distance(found.by_scores, expected.by_scores), tolerance);
  EXPECT_LT(distance(found.by_transitions, expected.by_transitions), tolerance);
  EXPECT_LT(distance(found.marginals, expected.marginals), tolerance);
  EXPECT_EQ(found.best, expected.best);
}

// At the wider spreads, the exponentials of most transitions underflow.
TEST(Structured, TheCrfMatchesEnumeration) {
  for (const double spread : {1, 100, 2000}) {
    for (const CrfProblem& problem :
         {CrfProblem({3, 0, 1, 5}, 4, spread), {{2, 1}, 35, spread}, {{4}, 1, spread}}) {
      SCOPED_TRACE(fmt::format("{} tags within {}", problem.tags, spread));
      expect_alike(problem.solve(DType::kFloat64), problem.enumerate(), 1e-10);
      expect_alike(problem.solve(DType::kFloat32), problem.enumerate(), 3e-6 * spread);
    }
  }
}

TEST(Structured, NoPathTakesAStepThatIsRuledOut) {
  for (const double never : {kernels::kRuledOut, -HUGE_VAL}) {
    CrfProblem problem({4, 3}, 3, 1);
    problem.right = {0, 1, 1, 0, 1, 0, 0};
    // Tag 2 is by far the best, but neither starts nor follows a tag 0, and only ends a sequence.
    for (Index row = 0; row < 7; ++row) problem.scores[3 * row + 2] = 200;
    for (const Index cell : {2, 8, 9, 10, 14}) problem.transitions[cell] = never;
    const CrfAnswers expected = problem.enumerate();
    expect_alike(problem.solve(DType::kFloat64), expected, 1e-10);
    expect_alike(problem.solve(DType::kFloat32), expected, 1e-4);

    problem.right[0] = 2;
    EXPECT_LT(problem.solve(DType::kFloat32).losses[0], 1000);
  }
}

TEST(Structured, EqualPathsGoToTheLowerTag) {
  CrfProblem problem({3}, 40, 0);
  problem.scores[40 + 37] = problem.scores[40 + 5] = 1;
  EXPECT_THAT(problem.solve(DType::kFloat32).best, ElementsAre(0, 5, 0));
}

TEST(Structured, ALongCrfLosesLittleInFloat32) {
  const CrfProblem problem({2000}, 3, 5);
  const CrfAnswers exact = problem.solve(DType::kFloat64);
  const CrfAnswers rough = problem.solve(DType::kFloat32);
  EXPECT_NEAR(rough.losses[0] / exact.losses[0], 1, 1e-6);
  EXPECT_LT(distance(rough.by_scores, exact.by_scores), 1e-4);
  EXPECT_LT(distance(rough.marginals, exact.marginals), 1e-5);
}

TEST(Structured, SchemesAllowTheirOwnSteps) {
  const auto legal_after = [](const std::vector<std::string>& tags, Index from) {
    const decode::TagScheme scheme(tags);
    std::string legal;
    for (Index to = 0; to <= scheme.edge(); ++to) {
      if (scheme.allows(from, to)) legal += to == scheme.edge() ? "." : tags[to] + " ";
    }
    return legal;
  };
  const std::vector<std::string> bio{"O", "B-a", "I-a", "B-b", "I-b", "I-c"};
  EXPECT_EQ(legal_after(bio, 0), "O B-a B-b I-c .");
  EXPECT_EQ(legal_after(bio, 2), "O B-a I-a B-b I-c .");
  EXPECT_EQ(legal_after(bio, 6), "O B-a B-b I-c .");
  const std::vector<std::string> bioes{"O", "B-a", "I-a", "E-a", "S-a", "B-b", "L-b", "U-b"};
  EXPECT_EQ(legal_after(bioes, 1), "I-a E-a ");
  EXPECT_EQ(legal_after(bioes, 3), "O B-a S-a B-b U-b .");
  EXPECT_EQ(legal_after(bioes, 5), "L-b ");
  EXPECT_EQ(legal_after({"B", "M", "E", "S"}, 1), "M E ");
  EXPECT_EQ(legal_after({"NOUN", "B", "I"}, 0), "NOUN B I .");

  Steps iob1{2, 2, 1, 4, 0, 5, 9, 4};
  decode::TagScheme(bio).repair(iob1);
  EXPECT_THAT(iob1, ElementsAre(1, 2, 1, 3, 0, 5, 9, 3));
}

/// By the labels that they spell, the alignments' total chance, and that of each frame's classes.
struct Spellings {
  Spellings(std::span<const double> logits, Index classes) : chances(logits.begin(), logits.end()) {
    const Index frames = std::ssize(logits) / classes;
    for (Index frame = 0; frame < frames; ++frame) {
      const auto row = std::span(chances).subspan(frame * classes, classes);
      double sum = 0;
      for (double& chance : row) sum += chance = std::exp(chance);
      for (double& chance : row) chance /= sum;
    }
    for (const Steps& path : all_paths(frames, classes)) {
      Steps labels;
      double chance = 1;
      for (Index frame = 0; frame < frames; ++frame) {
        chance *= chances[frame * classes + path[frame]];
        const bool repeats = frame > 0 && path[frame] == path[frame - 1];
        if (!repeats && path[frame] != classes - 1) labels.push_back(path[frame]);
      }
      totals[labels] += chance;
      Numbers& own = visits.try_emplace(labels, logits.size()).first->second;
      for (Index frame = 0; frame < frames; ++frame) own[frame * classes + path[frame]] += chance;
    }
  }

  Numbers chances;
  std::map<Steps, double> totals;
  std::map<Steps, Numbers> visits;
};

/// The gradient by the logits, and the loss.
std::vector<Numbers> solve_ctc(DType dtype, const Steps& frames, const Numbers& logits,
                               const std::vector<Steps>& targets,
                               ops::Unfit unfit = ops::Unfit::kPassedOver) {
  Workbench bench(dtype, device_under_test());
  Steps lengths;
  Steps labels;
  for (const Steps& target : targets) {
    lengths.push_back(std::ssize(target));
    labels.insert(labels.end(), target.begin(), target.end());
  }
  const Value x =
      bench.input(bench.sequences(frames), std::ssize(logits) / offsets_of(frames).back(), logits);
  const Value loss = ops::ctc_loss(x, bench.ids(bench.sequences(lengths), labels), unfit);
  return bench.run({differentiate(std::span(&loss, 1), std::span(&x, 1)).front(), loss});
}

TEST(Structured, CtcMatchesEnumeration) {
  constexpr Index kClasses = 4;
  // The last four cannot be spelt, or are empty on both sides.
  const Steps frames{6, 5, 3, 1, 4, 6, 2, 3, 0, 0};
  const std::vector<Steps> targets{{0, 1, 0},       {2, 2, 2}, {},     {1}, {0, 1, 2, 0},
                                   {1, 1, 0, 2, 1}, {1, 1},    {0, 3}, {2}, {}};
  const Steps offsets = offsets_of(frames);
  for (const double spread : {1, 30}) {
    const Numbers logits = spread_numbers(offsets.back() * kClasses, spread, 3);
    Numbers losses;
    Numbers slopes;
    for (std::size_t at = 0; at < frames.size(); ++at) {
      const auto own = std::span(logits).subspan(offsets[at] * kClasses, frames[at] * kClasses);
      Spellings all(own, kClasses);
      const double total = all.totals[targets[at]];
      losses.push_back(total > 0 ? -std::log(total) : 0);
      for (std::size_t cell = 0; cell < all.chances.size(); ++cell) {
        slopes.push_back(total > 0 ? all.chances[cell] - all.visits[targets[at]][cell] / total : 0);
      }
    }
    for (const auto& [dtype, tolerance] :
         {std::pair(DType::kFloat64, 1e-11), {DType::kFloat32, 3e-6 * spread}}) {
      const std::vector<Numbers> found = solve_ctc(dtype, frames, logits, targets);
      EXPECT_LT(distance(found[0], slopes), tolerance);
      EXPECT_LT(distance(found[1], losses), tolerance);
    }
  }
}

TEST(Structured, ACtcTargetThatCannotFitIsRefused) {
  const auto solve = [] {
    solve_ctc(DType::kFloat32, {2}, Numbers(6), {{1, 1}}, ops::Unfit::kRefused);
  };
  EXPECT_THAT(error_of(solve), HasSubstr("2 labels needs at least 3 frames, but has 2"));
}

TEST(Structured, ALongCtcLosesLittleInFloat32) {
  Steps target(150);
  for (Index at = 0; at < 150; ++at) target[at] = at * at % 9;
  const Numbers logits = spread_numbers(6000, 3, 4);
  const std::vector<Numbers> exact = solve_ctc(DType::kFloat64, {600}, logits, {target});
  const std::vector<Numbers> rough = solve_ctc(DType::kFloat32, {600}, logits, {target});
  EXPECT_NEAR(rough[1][0] / exact[1][0], 1, 1e-6);
  EXPECT_LT(distance(rough[0], exact[0]), 1e-4);
}

TEST(Structured, AWideBeamRanksEveryTranscript) {
  const Numbers logits = spread_numbers(20, 2, 5);
  const Spellings all(logits, 4);
  const std::vector<decode::Transcript> found = decode::transcribe(logits, 4, 1000);
  ASSERT_EQ(found.size(), all.totals.size());
  EXPECT_TRUE(std::ranges::is_sorted(found, std::greater(), &decode::Transcript::log_probability));
  for (const auto& [labels, log_probability] : found) {
    EXPECT_NEAR(log_probability, std::log(all.totals.at(labels)), 1e-12);
  }
}

TEST(Structured, ABeamSumsTheAlignmentsThatGreedyDecodingDoesNot) {
  const Numbers logits{std::log(0.4), std::log(0.6), std::log(0.4), std::log(0.6)};
  EXPECT_TRUE(decode::transcribe(logits, 2, 1).front().labels.empty());
  const decode::Transcript best = decode::transcribe(logits, 2, 2).front();
  EXPECT_THAT(best.labels, ElementsAre(0));
  EXPECT_NEAR(best.log_probability, std::log(0.64), 1e-12);

  const Numbers sure{9, 0, 0, 9, 0, 0, 0, 0, 9, 9, 0, 0, 0, 9, 0};
  for (const Index beam : {1, 3}) {
    EXPECT_THAT(decode::transcribe(sure, 3, beam).front().labels, ElementsAre(0, 0, 1));
    EXPECT_TRUE(decode::transcribe({}, 3, beam).front().labels.empty());
  }
}

}  // namespace
}  // namespace troupe::test
