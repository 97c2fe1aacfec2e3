#pragma once

// The kinds of head. Each is defined in a file of its own in this folder, and has a message in
// core/config/config.proto with the keys `input`, `target`, `weight` and `example_weights`, which
// the builder reads.

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "core/heads/head.h"
#include "core/heads/head_site.h"

namespace troupe {

struct HeadKind {
  std::string_view name;  ///< In a config.
  data::Content target;
  std::unique_ptr<Head> (*build)(const HeadSite& site);
  std::vector<std::string_view> lower_is_better;  ///< Those of its metrics, besides the loss.
  bool spells = false;                            ///< See FieldUse::is_spelt.
  bool has_groups = false;                        ///< It has the option `group_by`.
};

/// A field of raw keys, so that groups which training never saw are told apart too.
inline std::string field_of_groups(const nn::Options& options) {
  return options.text("group_by") + " as a group";
}

template <class Derived>
std::unique_ptr<Head> make_head(const HeadSite& site) {
  return std::make_unique<Derived>(site);
}

HeadKind softmax_head();
HeadKind logistic_head();
HeadKind regression_head();
HeadKind sigmoid_head();
HeadKind crf_head();
HeadKind ctc_head();

inline const std::vector<HeadKind>& head_kinds() {
  static const std::vector kinds{softmax_head(), logistic_head(), regression_head(),
                                 sigmoid_head(), crf_head(),      ctc_head()};
  return kinds;
}

/// The name may have a head's before it.
inline bool higher_is_better(std::string_view name) {
  const std::string metric = MetricName(name).metric;
  return metric != "loss" && std::ranges::none_of(head_kinds(), [&](const HeadKind& kind) {
           return std::ranges::count(kind.lower_is_better, metric) > 0;
         });
}

}  // namespace troupe
