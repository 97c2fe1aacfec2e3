#pragma once

#include <string>
#include <vector>

#include "core/data/encode/preparation.h"
#include "dist/train/rank.h"

namespace troupe {

/// How this rank takes part in preparing data. Rank 0 shows its progress on the console.
data::PreparationOptions preparation_options(Rank rank);

struct PrepareRequest {
  Path config;
  std::vector<std::string> settings;  ///< KEY=VALUE
  bool as_json = false;
};

/// `troupe prepare`, which every rank calls. Rank 0 returns what is to be printed.
std::string prepare_data(const PrepareRequest& request, Rank rank);

}  // namespace troupe
