#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "core/data/io/text.h"
#include "core/metrics/chunks.h"
#include "core/metrics/classes.h"
#include "core/metrics/ranks.h"
#include "core/metrics/sequences.h"

namespace troupe {
namespace {

double f1(const std::vector<std::string_view>& predicted,
          const std::vector<std::string_view>& truth) {
  MetricState state;
  count_chunks(state, predicted, truth);
  return micro_f1(state);
}

TEST(Chunks, CountOnlyIfBothEndsAndTheTypeAreRight) {
  const std::vector<std::string_view> truth{"B-NP", "I-NP", "O", "B-VP", "B-VP"};
  EXPECT_EQ(f1(truth, truth), 1);
  EXPECT_DOUBLE_EQ(f1({"B-NP", "I-NP", "O", "B-VP", "I-VP"}, truth), 2.0 * 1 / (2 + 3));
  EXPECT_DOUBLE_EQ(f1({"B-PP", "I-PP", "O", "B-VP", "B-VP"}, truth), 2.0 * 2 / (3 + 3));
  EXPECT_EQ(f1({"O", "O", "O", "O", "O"}, truth), 0);
}

TEST(Chunks, AreTheSameInEveryScheme) {
  const std::vector<std::string_view> truth{"B-A", "I-A", "B-B", "O", "B-A"};
  EXPECT_EQ(f1({"I-A", "I-A", "I-B", "O", "I-A"}, truth), 1);
  EXPECT_EQ(f1({"B-A", "E-A", "S-B", "O", "S-A"}, truth), 1);
  EXPECT_EQ(f1({"B-A", "L-A", "U-B", "O", "U-A"}, truth), 1);
  EXPECT_EQ(f1({"B-A", "M-A", "M-A", "E-A"}, {"B-A", "I-A", "I-A", "I-A"}), 1);
}

TEST(Chunks, AreToldFromPartsOfSpeech) {
  EXPECT_TRUE(are_chunk_tags(std::vector<std::string>{"O", "B-NP", "I-NP"}));
  EXPECT_FALSE(are_chunk_tags(std::vector<std::string>{"O", "INTJ", "SYM"}));
}

double bleu(const std::vector<std::pair<std::string, std::string>>& outputs_and_references) {
  MetricState state;
  for (const auto& [output, reference] : outputs_and_references) {
    count_translation(state, data::split_words(output), data::split_words(reference));
  }
  return troupe::bleu(state);
}

// The figures are those of sacreBLEU 2.6.0 with tokenize="none".
TEST(Bleu, AgreesWithSacreBleu) {
  EXPECT_NEAR(bleu({{"the cat sat on the mat .", "the cat sat on a mat ."},
                    {"a a a dog runs", "a dog runs in the park"},
                    {"", "hello there"}}),
              31.893303986361015, 1e-10);
  EXPECT_NEAR(bleu({{"a b c d e f", "a b x d e"}}), 22.957488466614336, 1e-10);
  EXPECT_NEAR(bleu({{"a\u00A0b c\u3000\u2009d e f\u202F", "a b\u202Fx d e"}}), 22.957488466614336,
              1e-10);
  EXPECT_EQ(bleu({{"a b c", "a b c"}}), 0);
  EXPECT_EQ(bleu({{"w x y z", "a b c d"}}), 0);
}

TEST(Transcriptions, AreScoredAgainstTheNearestReference) {
  MetricState state;
  count_transcription(state, {"a", "b"}, std::vector<Words>{{"a", "c"}, {"a", "b"}});
  count_transcription(state, {"a", "b"}, std::vector<Words>{{"x", "y", "z", "w"}, {"c", "a", "b"}});
  EXPECT_EQ(sequence_error_rate(state), 0.5);
  EXPECT_EQ(token_error_rate(state), 0.2);
}

TEST(Auc, CountsATieAsHalfAndNeedsBothClasses) {
  const auto auc = [](const std::vector<Sample>& all) { return area_under_curve({all}); };
  EXPECT_EQ(auc({{0.8, 1}, {0.1, 0}, {0.35, 1}, {0.4, 0}}), 0.75);
  EXPECT_EQ(auc({{1, 1}, {1, 0}, {0, 0}}), 0.75);
  EXPECT_TRUE(std::isnan(auc({{1, 1}, {2, 1}})));
  EXPECT_TRUE(std::isnan(auc({{1, 1}, {NAN, 0}})));
}

TEST(MetricState, PartsMergeWithoutRounding) {
  MetricState first;
  first.add("sum", 1e100);
  first.add("sum", 1);
  first.count("table", "a", "b");
  first.keep("samples", {1, 2});
  MetricState second;
  second.add("sum", -1e100);
  second.count("table", "a", "b");
  second.count("table", "", "c");
  second.keep("samples", {3, 4});
  first.merge(second);
  EXPECT_EQ(first.sum("sum"), 1);
  EXPECT_EQ(first.table("table"), (MetricState::Table{{{"", "c"}, 1}, {{"a", "b"}, 2}}));
  ASSERT_EQ(first.samples("samples").own.size(), 2);
  EXPECT_EQ(first.samples("samples").own[1].truth, 4);
}

}  // namespace
}  // namespace troupe
