#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include "core/base/random.h"

namespace troupe::test {
namespace {

TEST(FuzzTargets, TakeTheirSeedsAndSurviveSeededDamageToThem) {
  for (const auto& [name, target] : fuzz_targets()) {
    int refusals = 0;
    for (const std::string& seed : target.seeds()) {
      EXPECT_TRUE(target.feed(seed)) << name;
      for (int trial = 0; trial < 30; ++trial) {
        const RandomKey key(trial);
        std::string damaged = seed;
        damaged[key.below(seed.size())] = static_cast<char>(key.with(1).below(256));
        if (trial % 3 == 0) damaged.resize(key.with(2).below(seed.size()));
        refusals += target.feed(damaged) ? 0 : 1;
      }
    }
    EXPECT_GT(refusals, 0) << name;
  }
}

}  // namespace
}  // namespace troupe::test
