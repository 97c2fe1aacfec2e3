#include "core/data/io/external_sort.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/random.h"
#include "tests/support/temp_folder.h"

namespace troupe::data {
namespace {

using KeyedValues = std::vector<std::pair<std::string, std::string>>;

KeyedValues sorted_externally(const KeyedValues& records, const Path& folder, std::size_t memory) {
  ExternalSort sort(folder, memory);
  for (const auto& [key, value] : records) sort.add(key, value);
  KeyedValues sorted;
  std::move(sort).finish(
      [&](std::string_view key, std::string_view value) { sorted.emplace_back(key, value); });
  return sorted;
}

TEST(ExternalSort, EqualsAStableSortWithAnyMemory) {
  KeyedValues records{{"", ""}, {"long", std::string(100000, 'x')}};
  for (int at = 0; at < 5000; ++at) {
    const RandomKey key = RandomKey(3).with(at);
    records.emplace_back(std::string(key.below(3), static_cast<char>(key.with(1).below(256))),
                         std::to_string(at));
  }
  KeyedValues expected = records;
  std::ranges::stable_sort(expected, {}, &KeyedValues::value_type::first);
  const test::TempFolder folder;
  for (const std::size_t memory : {1, 700, 30000, 1 << 20}) {
    EXPECT_EQ(sorted_externally(records, folder / "", memory), expected) << memory;
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder / ""));
}

TEST(ExternalSort, NeedsItsFolderOnlyForWhatMemoryCannotHold) {
  const test::TempFolder folder;
  const KeyedValues records{{"a", "1"}, {"b", "2"}};
  EXPECT_EQ(sorted_externally({}, folder / "absent", 1), KeyedValues());
  EXPECT_EQ(sorted_externally(records, folder / "absent", 1000), records);
  EXPECT_THROW(sorted_externally(records, folder / "absent", 1), Error);
}

}  // namespace
}  // namespace troupe::data
