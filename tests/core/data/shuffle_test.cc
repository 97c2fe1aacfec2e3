#include <numeric>
#include <set>

#include "core/data/batch/batch_order.h"
#include "core/data/encode/cached_dataset.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using Examples = std::vector<Index>;

bool has_each_once(Examples examples, Index count) {
  Examples each(count);
  std::iota(each.begin(), each.end(), 0);
  std::ranges::sort(examples);
  return examples == each;
}

TEST(BlockShuffle, HasEachExampleOnceAndEachBlockInOneWindow) {
  for (int trial = 0; trial < 300; ++trial) {
    const RandomKey key = RandomKey().with(trial);
    const auto draw = [&](std::string_view name, Index most) {
      return 1 + static_cast<Index>(key.with(name).below(most));
    };
    const Index count = draw("examples", 500);
    const Index block_size = draw("block", 20);
    const Index most_blocks = draw("window", 10);
    data::BlockShuffle shuffle(count, block_size, most_blocks, key);
    EXPECT_TRUE(has_each_once(shuffle.examples(0, count), count)) << trial;
    for (Index window = shuffle.windows() - 1; window >= 0; --window) {
      std::set<Index> blocks;
      for (const Index example :
           shuffle.examples(shuffle.start_of(window), shuffle.start_of(window + 1))) {
        blocks.insert(example / block_size);
      }
      EXPECT_EQ(Examples(blocks.begin(), blocks.end()), shuffle.blocks_of(window));
      EXPECT_LE(std::ssize(blocks), most_blocks + 1);
    }
  }
}

// Checkpoints depend on it.
TEST(BlockShuffle, NeverChanges) {
  EXPECT_THAT(data::BlockShuffle(100000, 300, 64, RandomKey(1)).examples(50000, 50004),
              ElementsAre(63025, 29176, 98470, 61253));
}

TEST(BlockShuffle, PermutationsPutEveryNumberEverywhereAlike) {
  constexpr Index kCount = 11;
  constexpr int kTrials = 11000;
  std::vector<int> times(kCount * kCount);
  for (int trial = 0; trial < kTrials; ++trial) {
    for (Index at = 0; at < kCount; ++at) {
      ++times[at * kCount + data::permuted(at, kCount, RandomKey().with(trial))];
    }
  }
  EXPECT_THAT(times, ::testing::Each(AllOf(::testing::Gt(850), ::testing::Lt(1150))));
}

// The worst case for any shuffle by blocks. A whole shuffle's batches would deviate by 1/32.
TEST(BlockShuffle, BatchesOfDataThatIsSortedByLabelAreAsMixedAsInAWholeShuffle) {
  constexpr Index kCount = 10'000'000;
  constexpr Index kBatch = 256;
  constexpr int kSamples = 400;
  data::BlockShuffle shuffle(kCount, 1000, 512, RandomKey(3));
  double squares = 0;
  for (Index first = 0; first < kCount; first += kCount / kSamples) {
    const Index early = std::ranges::count_if(shuffle.examples(first, first + kBatch),
                                              [](Index example) { return example < kCount / 2; });
    squares += std::pow(static_cast<double>(early) / kBatch - 0.5, 2);
  }
  EXPECT_LT(std::sqrt(squares / kSamples), 1.0 / 32);
}

/// About 20 blocks. Example n has n % 10 + 1 tokens.
class LargeData : public ::testing::Test {
 protected:
  static constexpr Index kCount = 100003;

  LargeData() {
    std::string text;
    for (int line = 0; line < kCount; ++line) {
      text += 'y';
      for (int word = 0; word <= line % 10; ++word) text += fmt::format(" w{}", (line + word) % 97);
      text += '\n';
    }
    const TempFolder folder;
    encoding.fields = {{.name = "text", .column = 1, .column_level = "tokens"}};
    dataset = data::load_training_set({{folder.write("in.txt", text)}}, encoding);
  }

  static Examples examples_in(const std::vector<data::Batch>& micro_batches) {
    Examples all;
    for (const data::Batch& batch : micro_batches) {
      std::ranges::copy(batch.examples->example_numbers(), std::back_inserter(all));
    }
    std::ranges::sort(all);
    return all;
  }

  data::Encoding encoding{.format = data::labelled_text_format()};
  data::Dataset dataset{encoding};
};

TEST_F(LargeData, EachEpochHasEachExampleOnceAndABatchFollowsFromTheSeedAndTheStep) {
  for (data::BatchOptions options : {data::BatchOptions{.size = 700},
                                     {.size = 700, .sort_by_length = true},
                                     {.tokens = 4000},
                                     {.tokens = 4000, .sort_by_length = true}}) {
    options.shuffle_blocks = 6;
    data::BatchOrder order(dataset, options, RandomKey(1));
    std::vector<Examples> batches;
    std::vector<Examples> epochs(2);
    for (Index number = 0; number < 2 * order.batch_count(); ++number) {
      const std::vector<data::Batch> whole = order.micro_batches(number, {});
      EXPECT_LE(whole.at(0).fields[0].ids.size(), options.tokens > 0 ? 4000 : 7000);
      std::ranges::copy(batches.emplace_back(examples_in(whole)),
                        std::back_inserter(epochs[number / order.batch_count()]));
    }
    EXPECT_TRUE(has_each_once(epochs[0], kCount) && has_each_once(epochs[1], kCount));
    EXPECT_TRUE(epochs[0] != epochs[1]);
    EXPECT_LE(std::ssize(batches[0]), 4000);

    for (const Index number : {200, 3, 47}) {
      std::vector<data::Batch> of_all;
      for (int worker = 0; worker < 3; ++worker) {
        data::BatchOrder own(dataset, options, RandomKey(1));
        std::ranges::move(own.micro_batches(number, {worker, 3, 2}), std::back_inserter(of_all));
      }
      EXPECT_EQ(examples_in(of_all), batches[number]);
    }
    data::BatchOrder other(dataset, options, RandomKey(2));
    EXPECT_NE(examples_in(other.micro_batches(0, {})), batches[0]);
  }
}

TEST_F(LargeData, KeepsItsOwnOrderOrThatOfTheFirstReleaseIfAsked) {
  const auto batch = [&](data::BatchOptions options, Index number) {
    options.size = 3;
    return examples_in(data::BatchOrder(dataset, options, RandomKey(1)).micro_batches(number, {}));
  };
  EXPECT_THAT(batch({.shuffles = false, .shuffle_blocks = 6}, 5), ElementsAre(15, 16, 17));
  Examples whole(kCount);
  std::iota(whole.begin(), whole.end(), 0);
  shuffle(whole, RandomKey(1).with("batch order").with(0));
  const auto is_first = ::testing::UnorderedElementsAre(whole[0], whole[1], whole[2]);
  EXPECT_THAT(batch({.shuffle_blocks = 6, .shuffles_as_released = true}, 0), is_first);
  EXPECT_THAT(batch({}, 0), is_first);
  EXPECT_THAT(batch({.shuffle_blocks = 6}, 0), ::testing::Not(is_first));
}

TEST_F(LargeData, MicroBatchesAreRunsOfAboutEqualTokensAndOnlyTheLastAreEmpty) {
  EXPECT_THAT(data::cut_by_place(dataset, {9, 3, 0, 1, 2}, 2),
              ElementsAre(Examples{0, 1, 2, 3}, Examples{9}));
  EXPECT_THAT(data::cut_by_place(dataset, {0, 10, 19}, 3),
              ElementsAre(Examples{0}, Examples{10}, Examples{19}));
  EXPECT_THAT(data::cut_by_place(dataset, {9, 10}, 3),
              ElementsAre(Examples{9}, Examples{10}, Examples{}));
}

TEST_F(LargeData, RunningTextGoesOnAcrossBlocks) {
  Examples all(kCount);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<Index> ids = dataset.gather(0, all).ids;
  std::vector<Index> text;
  for (Index first = 0; first < std::ssize(ids); first += 50000) {
    dataset.append_text(first, std::min(first + 50000, std::ssize(ids)), 1, text);
  }
  EXPECT_TRUE(text == ids);
}

}  // namespace
}  // namespace troupe::test
