#pragma once

#include "core/heads/head.h"

namespace troupe {

/// A head that picks one label for each row of its logits, and is scored by how often it is right.
class LabelHead : public Head {
 public:
  void score(const HeadRun& run, MetricState& state) const override;

 protected:
  LabelHead(std::string layer, int target) : Head(std::move(layer), target) {}

  /// While it is built, once it has its logits.
  void note_target(const HeadSite& site);

  /// One for each row.
  [[nodiscard]] virtual std::vector<Index> best_labels(const HeadRun& run) const = 0;

 private:
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override;
  void score_chunks(const HeadRun& run, std::span<const Index> best, MetricState& state) const;

  bool has_many_ = false;    ///< An example has any number of right labels.
  bool has_chunks_ = false;  ///< The labels are tags in a scheme such as BIO.
};

}  // namespace troupe
