#include "core/metrics/metrics.h"

#include <gtest/gtest.h>

#include <vector>

#include "core/data/io/text.h"

namespace troupe::nn {
namespace {

double f1(const std::vector<std::string_view>& predicted,
          const std::vector<std::string_view>& truth) {
  MetricState state;
  state.count_chunks(predicted, truth);
  return metric_named(compute_metrics(Task::kChunks, state), "f1");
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
}

TEST(Chunks, AreToldFromPartsOfSpeech) {
  EXPECT_TRUE(are_chunk_tags(std::vector<std::string>{"O", "B-NP", "I-NP"}));
  EXPECT_FALSE(are_chunk_tags(std::vector<std::string>{"O", "INTJ", "SYM"}));
}

double bleu(const std::vector<std::pair<std::string, std::string>>& outputs_and_references) {
  MetricState state;
  for (const auto& [output, reference] : outputs_and_references) {
    state.count_translation(data::split_words(output), data::split_words(reference));
  }
  return metric_named(compute_metrics(Task::kTranslation, state), "bleu");
}

// The figures are those of sacreBLEU 2.6.0 with tokenize="none".
TEST(Bleu, AgreesWithSacreBleu) {
  EXPECT_NEAR(bleu({{"the cat sat on the mat .", "the cat sat on a mat ."},
                    {"a a a dog runs", "a dog runs in the park"},
                    {"", "hello there"}}),
              31.893303986361015, 1e-10);
  EXPECT_NEAR(bleu({{"a b c d e f", "a b x d e"}}), 22.957488466614336, 1e-10);
  EXPECT_EQ(bleu({{"a b c", "a b c"}}), 0);
  EXPECT_EQ(bleu({{"w x y z", "a b c d"}}), 0);
}

TEST(Transcriptions, AreScoredAgainstTheNearestReference) {
  MetricState state;
  state.count_transcription({"a", "b"}, std::vector<Words>{{"a", "c"}, {"a", "b"}});
  state.count_transcription({"a", "b"}, std::vector<Words>{{"x", "y", "z", "w"}, {"c", "a", "b"}});
  const Metrics metrics = compute_metrics(Task::kTranscription, state);
  EXPECT_EQ(metric_named(metrics, "wer"), 0.5);
  EXPECT_EQ(metric_named(metrics, "per"), 0.2);
}

TEST(ManyLabels, PrecisionCountsExamplesAndRecallCountsLabels) {
  MetricState state;
  state.count_prediction(1, std::vector<Index>{0, 1, 2});
  state.count_prediction(1, std::vector<Index>{2});
  const Metrics metrics = compute_metrics(Task::kMultiLabel, state);
  EXPECT_EQ(metric_named(metrics, "p_at_1"), 0.5);
  EXPECT_EQ(metric_named(metrics, "r_at_1"), 0.25);
}

}  // namespace
}  // namespace troupe::nn
