#pragma once

#include <map>
#include <string>
#include <vector>

#include "dist/train/json.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {

using Settings = std::vector<std::string>;

/// What a run left.
struct Outputs {
  Path folder;
  Json summary;
  std::vector<Json> metrics;
  std::string messages;
  std::map<std::string, Numbers> weights;

  /// The largest difference in any weight.
  [[nodiscard]] double distance_to(const Outputs& other) const;
};

/// A config and its data in a folder of their own, run with threads as ranks.
class ToyJob {
 public:
  /// `yaml` gets the data's path as data.train.
  ToyJob(const std::string& yaml, const std::string& data);

  Outputs train(int workers, Settings settings = {});
  [[nodiscard]] Json evaluate(const Outputs& run, const std::string& data, int workers) const;

  [[nodiscard]] const TempFolder& folder() const { return folder_; }

 private:
  TempFolder folder_;
  int runs_ = 0;
};

/// Seeded CoNLL sentences of words, parts of speech and chunk tags, which a model can learn.
std::string toy_sentences(int count, int seed);

}  // namespace troupe::test
