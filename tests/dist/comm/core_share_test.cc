#include "dist/comm/core_share.h"

#include <gmock/gmock.h>

#include <numeric>

#include "dist/comm/thread_transport.h"

namespace troupe::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

std::vector<int> cores_from(int first, int count) {
  std::vector<int> cores(count);
  std::iota(cores.begin(), cores.end(), first);
  return cores;
}

/// Of ranks on one host, which are bound to these cores.
std::vector<int> shares_of(const std::vector<std::vector<int>>& bindings,
                           std::optional<Index> quota = std::nullopt) {
  std::vector<int> shares(bindings.size());
  comm::run_on_threads(static_cast<int>(bindings.size()), [&](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    shares[ranks.rank()] = comm::share_of_cores(ranks, bindings[ranks.rank()], quota);
  });
  return shares;
}

TEST(CoreShare, UnboundRanksDivideTheCores) {
  EXPECT_THAT(shares_of({3, cores_from(0, 6)}), Each(2));
  EXPECT_THAT(shares_of({3, cores_from(0, 8)}), Each(2));
}

TEST(CoreShare, ARankHasAllTheCoresThatItAloneIsBoundTo) {
  EXPECT_THAT(shares_of({cores_from(0, 4), cores_from(4, 6)}), ElementsAre(4, 6));
}

TEST(CoreShare, RanksThatAreBoundToOneSocketDivideThatSocket) {
  EXPECT_THAT(shares_of({cores_from(0, 8), cores_from(8, 8), cores_from(0, 8)}),
              ElementsAre(4, 8, 4));
}

TEST(CoreShare, AQuotaIsDividedHoweverTheRanksAreBound) {
  EXPECT_THAT(shares_of({cores_from(0, 8), cores_from(8, 8)}, 6), Each(3));
  EXPECT_THAT(shares_of({2, cores_from(0, 4)}, 64), Each(2));
}

}  // namespace
}  // namespace troupe::test
