#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/exact_sum.h"

namespace troupe {

/// Names and values. The first two are `examples` and `loss`, and the third is the task's main one.
using Metrics = std::vector<std::pair<std::string, double>>;

}  // namespace troupe

namespace troupe::nn {

inline constexpr int kBleuOrders = 4;

using Words = std::vector<std::string>;

/// The sums that metrics are computed from. The states of parts of a data set add up to that of
/// the whole, which is what makes an evaluation exact on any number of workers. No sum rounds: all
/// but the loss are counts.
class MetricState {
 public:
  /// A ranking is judged by its first so many items.
  static constexpr Index kRankedItems = 10;

  enum Sum : std::uint8_t {
    kExamples,
    kLossTerms,
    kPredictions,
    kRightPredictions,
    kTrueLabels,
    kPredictedChunks,
    kRightChunks,
    kTrueChunks,
    kOutputs,
    kWrongOutputs,
    kEdits,
    kOutputWords,
    kReferenceWords,
    kNgrams,  ///< Of each order, as is the next.
    kMatchedNgrams = kNgrams + kBleuOrders,
    kHits = kMatchedNgrams + kBleuOrders,  ///< At each place of a ranking.
    kSumCount = kHits + kRankedItems,
  };

  struct BinaryScore {
    double score = 0;
    Index truth = 0;
  };

  MetricState& operator+=(const MetricState& other);

  double& operator[](Sum sum) { return sums_[sum]; }
  double operator[](Sum sum) const { return sums_[sum]; }
  std::span<double> sums() { return sums_; }
  ExactSum& loss() { return loss_; }
  [[nodiscard]] const ExactSum& loss() const { return loss_; }
  /// No sum gives the exact AUC, so a binary task keeps every score.
  std::vector<BinaryScore>& binary_scores() { return binary_scores_; }
  [[nodiscard]] const std::vector<BinaryScore>& binary_scores() const { return binary_scores_; }

  void count_prediction(Index predicted, std::span<const Index> true_labels);
  /// The right item was at this place in a ranking, from 0.
  void count_hit(Index place);
  /// Counts the chunks of one sentence as the CoNLL script does.
  void count_chunks(std::span<const std::string_view> predicted,
                    std::span<const std::string_view> truth);

  /// Counts an output against the reference that is the fewest edits away; of equals, the first.
  void count_transcription(const Words& output, std::span<const Words> references);
  void count_translation(const Words& output, const Words& reference);

 private:
  std::array<double, kSumCount> sums_{};
  ExactSum loss_;
  std::vector<BinaryScore> binary_scores_;
};

enum class Task : std::uint8_t {
  kLabel,          ///< One right label for each example or token.
  kMultiLabel,     ///< Any number of right labels.
  kChunks,         ///< A label for each token, in a scheme such as BIO.
  kText,           ///< A language model.
  kTranscription,  ///< A sequence that is right or wrong, such as a word's phonemes.
  kTranslation,
  kRanking,  ///< The item that comes next in a history.
  kBinary,   ///< The chance of a click, say.
};

/// Whether the labels are O and tags such as B-NP and I-NP (or E, S, L and U).
bool are_chunk_tags(std::span<const std::string> labels);

Metrics compute_metrics(Task task, const MetricState& state);

/// Throws InputError if there is no such metric.
double metric_named(const Metrics& metrics, std::string_view name);

bool higher_is_better(std::string_view metric);

}  // namespace troupe::nn
