#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/report/json.h"
#include "dist/plan/plan.h"
#include "dist/train/trainer.h"
#include "tests/dist/train/toy_models.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {

using Settings = std::vector<std::string>;

inline Settings operator+(Settings first, const Settings& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

/// What a run left.
struct Outputs {
  Path folder;
  Json summary;
  std::vector<Json> metrics;
  std::string messages;
  std::map<std::string, Numbers> weights;
  std::string weights_bytes;

  /// The largest difference in any weight.
  [[nodiscard]] double distance_to(const Outputs& other) const;
};

/// A config and its data in a folder of their own, run with threads as ranks.
class ToyJob {
 public:
  /// `yaml` gets the data's path as data.train.
  ToyJob(const std::string& yaml, const std::string& data);

  /// The last rank alone also gets `odd_settings`.
  Outputs train(Cluster cluster, const Settings& settings = {}, const Settings& odd_settings = {});
  Outputs train(int workers, const Settings& settings = {}) {
    return train(Cluster{workers}, settings);
  }
  Outputs resume(const Path& folder, Cluster cluster, const Settings& settings = {});
  [[nodiscard]] std::string predict(const Outputs& run, const std::string& data,
                                    const Settings& settings = {}) const;
  [[nodiscard]] Json evaluate(const Outputs& run, const std::string& data, int workers) const;

  [[nodiscard]] const TempFolder& folder() const { return folder_; }

  /// Each worker's device, if it is not to be the CPU.
  std::function<std::unique_ptr<Device>(int worker)> make_device;
  std::optional<int> threads;  ///< Of each rank.
  int ranks_per_host = 100;

 private:
  Outputs run(const TrainRequest& request, Cluster cluster, const Settings& settings,
              const Settings& odd_settings);
  /// Returns what rank 0 returned, as JSON.
  Json run_ranks(Cluster cluster, std::ostream& messages,
                 const std::function<std::string(Rank)>& body) const;

  TempFolder folder_;
  int runs_ = 0;
};

}  // namespace troupe::test
