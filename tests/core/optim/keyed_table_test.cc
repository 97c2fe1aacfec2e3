#include "core/optim/keyed_table.h"

#include <set>

#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

/// Rows of one weight, which starts at 1 and is trained with momentum at rate 1.
struct Keyed : Workbench {
  explicit Keyed(Admission admission)
      : table({.name = "table",
               .shape = {0, 1},
               .dtype = dtype,
               .initializer = Initializer::constant(1),
               .admission = admission},
              RowRange::all(KeyedTable::bucket_count(admission)), *device) {}

  void update(const std::vector<RawKey>& keys, double gradient) {
    Tensor rows(*device, dtype, std::ssize(keys), 1);
    write_values(*stream, Numbers(keys.size(), gradient), rows.view());
    table.update_rows(keys, rows.view(), optimizer, {++step, 1}, *stream);
  }

  [[nodiscard]] Numbers read(const std::vector<RawKey>& keys) const {
    Tensor rows(*device, dtype, std::ssize(keys), 1);
    table.read_rows(keys, rows.view(), *stream);
    return read_values(*stream, rows.view());
  }

  [[nodiscard]] Index rows() const {
    Index count = 0;
    for (Index place = 0; place < table.range().count; ++place) count += table.row_count(place);
    return count;
  }

  KeyedTable table;
  OptimizerOptions optimizer{.rule = UpdateRule::kMomentum, .first_decay = 0.5};
  Index step = 0;
};

constexpr RawKey kA{1};
constexpr RawKey kB{2};
constexpr RawKey kC{3};

TEST(RawKey, TellsApartEverySpellingAndKeepsNumbersExactly) {
  std::set<RawKey> keys;
  const std::vector<std::string> tokens{"",
                                        "0",
                                        "00",
                                        "-0",
                                        "7",
                                        "07",
                                        "+7",
                                        "-7",
                                        "7.0",
                                        "18446744073709551609",
                                        "18446744073709551616",
                                        "a",
                                        std::string("a\0", 2),
                                        "fifteen letters",
                                        "sixteen letters.",
                                        "sixteen letters!"};
  for (const std::string& token : tokens) keys.insert(RawKey::of(token));
  EXPECT_EQ(keys.size(), tokens.size());
  EXPECT_EQ(RawKey::of("18446744073709551615"), RawKey{~std::uint64_t{0}});
}

TEST(KeyedTable, TwoKeysWithTheSameHashKeepSeparateRows) {
  // The hash mixes high ^ f(low). Undoing the last mix shows f, and so the high that cancels it.
  const auto f = [](std::uint64_t low) {
    std::uint64_t x = RawKey{low}.hash();
    x = (x ^ x >> 31 ^ x >> 62) * 0x319642B2D24D8EC3;
    x = (x ^ x >> 27 ^ x >> 54) * 0x96DE1B173F119089;
    return x ^ x >> 30 ^ x >> 60;
  };
  const RawKey twin{kB.low, f(kA.low) ^ f(kB.low)};
  ASSERT_EQ(twin.hash(), kA.hash());
  Keyed keyed({});
  keyed.update({kA}, 0.25);
  EXPECT_THAT(keyed.read({kA, twin}), ElementsAre(0.75, 0));
  keyed.update({twin}, 0.5);
  EXPECT_THAT(keyed.read({kA, twin}), ElementsAre(0.75, 0.5));
}

TEST(KeyedTable, AKeyReadsAsZeroUntilItHasComeInEnoughSteps) {
  Keyed keyed({.after_steps = 3});
  keyed.update({kA, kB}, 8);
  keyed.update({kA}, 8);
  EXPECT_EQ(keyed.rows(), 0);
  keyed.update({kB, kA}, 0.25);
  EXPECT_THAT(keyed.read({kA, kB, kC}), ElementsAre(0.75, 0, 0));
}

TEST(KeyedTable, TheLongestUnusedIsEvictedAndItsSlotStartsAfresh) {
  Keyed keyed({.capacity = 2});
  keyed.update({kA, kB}, 4);
  keyed.update({kA}, 0);
  keyed.update({kC}, 0.25);  // With B's weight or its momentum, this would not give 0.75.
  EXPECT_THAT(keyed.read({kA, kB, kC}), ElementsAre(1 - 4 - 2, 0, 0.75));
  keyed.update({kB}, 0.5);
  EXPECT_THAT(keyed.read({kA, kB, kC}), ElementsAre(0, 0.5, 0.75));
}

TEST(KeyedTable, ANewRowHasNotDecayedWithTheOthers) {
  Keyed keyed({});
  keyed.optimizer.weight_decay = 0.1;
  keyed.update({kA}, 0);
  keyed.update({kB}, 0);
  EXPECT_LT(distance(keyed.read({kA, kB}), {0.81, 0.9}), 1e-15);
}

TEST(KeyedTable, GrowsAsNeededOrStaysJustWithinItsCapacity) {
  for (const Index capacity : {0, 5000}) {
    Keyed keyed({.capacity = capacity});
    std::vector<RawKey> keys(7000);
    const std::uint64_t steps =
        capacity == 0 ? 80 : 3;  // Far enough for the memory to be remapped.
    for (std::uint64_t step = 0; step < steps; ++step) {
      for (std::uint64_t at = 0; at < keys.size(); ++at) keys[at] = {at, step};
      keyed.update(keys, 0.5);
    }
    EXPECT_EQ(keyed.rows(), capacity == 0 ? 560000 : capacity);
    EXPECT_THAT(keyed.read({RawKey{0, 0}}), ElementsAre(capacity == 0 ? 0.5 : 0));
  }
}

}  // namespace
}  // namespace troupe::test
