#include <numeric>
#include <set>

#include "core/data/batch/batch_order.h"
#include "core/data/batch/shuffle.h"
#include "core/data/encode/cached_dataset.h"
#include "core/data/encode/line_sample.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using Ids = std::vector<Index>;

/// Labelled text, of which one field reads the text.
struct Corpus {
  Corpus(const std::string& text, data::Field field) {
    field.name = field.vocabulary = "text";
    field.column = 1;
    field.column_level = "tokens";
    encoding.fields.push_back(field);
    const TempFolder folder;
    const data::Source source{{folder.write("in.txt", text)}};
    dataset = data::load_training_set(source, encoding);
  }

  [[nodiscard]] Ids ids(Index example, std::optional<RandomKey> noise = std::nullopt) const {
    return data::make_batch(dataset, Ids{example}, noise).fields[0].ids;
  }

  data::Encoding encoding{.format = data::labelled_text_format()};
  data::Dataset dataset{encoding};
};

/// Example n has n % 10 + 1 tokens.
std::string lines_of_many_lengths(int count) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += "y" + std::string(" w w w w w w w w w w").substr(0, 2 * (line % 10) + 2) + "\n";
  }
  return text;
}

TEST(Vocabulary, RareWordsAreUnknownAndTheCommonestComeFirst) {
  const Corpus corpus("y b a rare\ny a B b a\n", {.lowercase = true, .min_count = 2});
  EXPECT_THAT(corpus.encoding.vocabulary(0).tokens(), ElementsAre("<unk>", "a", "b"));
  EXPECT_THAT(corpus.ids(0), ElementsAre(2, 1, 0));
  EXPECT_THAT(Corpus("y b a a\n", {.max_size = 1}).ids(0), ElementsAre(0, 1, 1));
}

TEST(Fields, PunctuationCanBeSplitOff) {
  const Corpus corpus("y Où?! l'été\n", {.lowercase = true, .split_punctuation = true});
  EXPECT_THAT(corpus.encoding.vocabulary(0).tokens(),
              ElementsAre("<unk>", "!", "'", "?", "l", "où", "été"));
}

TEST(Fields, CharactersNestUnderWords) {
  const Corpus corpus("y x\ny çç a\n", {.characters = true});
  const data::FieldBatch field = data::make_batch(corpus.dataset, Ids{1, 0}).fields[0];
  EXPECT_THAT(field.ids, ElementsAre(1, 1, 2, 3));
  EXPECT_THAT(field.layout->offsets(), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(field.layout->parent()->offsets(), ElementsAre(0, 2, 3));
}

TEST(Fields, NgramsAreHashedAfterTheVocabularyAndKnowTheirOrder) {
  const Ids ids = Corpus("y a b a b\n", {.ngrams = 2, .buckets = 1000}).ids(0);
  ASSERT_EQ(ids.size(), 7);
  EXPECT_EQ(ids[4], ids[6]);
  EXPECT_NE(ids[4], ids[5]);
  EXPECT_TRUE(
      std::all_of(ids.begin() + 4, ids.end(), [](Index id) { return id >= 3 && id < 1003; }));
  // The word, then "<a", "ab", "b>", "<ab" and "ab>".
  EXPECT_EQ(
      Corpus("y ab\n", {.shortest_piece = 2, .longest_piece = 3, .buckets = 1000}).ids(0).size(),
      6);
}

TEST(Fields, TokenDropoutActsOnlyWithNoise) {
  std::string line = "y";
  for (int word = 0; word < 1000; ++word) line += fmt::format(" w{}", word);
  const Corpus corpus(line, {.dropout = 0.2, .rare_dropout = 1});
  EXPECT_EQ(std::ranges::count(corpus.ids(0), data::kUnknownId), 0);
  EXPECT_NEAR(std::ranges::count(corpus.ids(0, RandomKey(1)), data::kUnknownId), 600, 50);
}

TEST(BatchOrder, AnEpochHasEachExampleOnceAndAStepIsAFunctionOfTheSeed) {
  const Corpus corpus(lines_of_many_lengths(103), {});
  for (const bool sorted : {false, true}) {
    const auto step = [&](int seed, Index number) {
      data::BatchOrder order(corpus.dataset, {.size = 10, .sort_by_length = sorted},
                             RandomKey(seed));
      const data::Batch batch = order.micro_batches(number - 1, {}).front();
      const std::span<const Index> examples = batch.examples->example_numbers();
      return Ids(examples.begin(), examples.end());
    };
    std::multiset<Index> seen;
    Index widest_spread = 0;
    for (Index number = 12; number <= 22; ++number) {
      std::set<Index> lengths;
      for (const Index example : step(1, number)) {
        lengths.insert(corpus.dataset.tokens(*seen.insert(example)));
      }
      widest_spread = std::max(widest_spread, *lengths.rbegin() - *lengths.begin());
    }
    EXPECT_EQ(seen.size(), 103);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 103);
    EXPECT_EQ(widest_spread <= 1, sorted);
    EXPECT_NE(step(1, 1), step(1, 12));
    EXPECT_NE(step(1, 1), step(2, 1));
  }
}

TEST(BatchOrder, AStretchIsThatOfTheWholeShuffle) {
  for (int trial = 0; trial < 200; ++trial) {
    const RandomKey key(trial);
    Ids all(1 + key.with("count").below(300));
    std::iota(all.begin(), all.end(), 0);
    shuffle(all, key);
    const auto first = static_cast<Index>(key.with("first").below(all.size()));
    const auto end = first + 1 + static_cast<Index>(key.with("end").below(all.size() - first));
    EXPECT_EQ(data::shuffled_stretch(std::ssize(all), key, first, end),
              Ids(all.begin() + first, all.begin() + end));
  }
}

TEST(BatchOrder, AnEpochOfSeveralStretchesIsOneShuffleOfAllExamples) {
  constexpr Index kCount = 140001;
  constexpr Index kSize = 1000;
  std::string text;
  for (Index line = 0; line < kCount; ++line) text += "y w\n";
  const Corpus corpus(text, {});
  data::BatchOrder order(corpus.dataset, {.size = kSize}, RandomKey(7));
  Ids expected(kCount);
  std::iota(expected.begin(), expected.end(), 0);
  shuffle(expected, RandomKey(7).with("batch order").with(1));
  Ids found;
  for (Index batch = 0; batch < order.batch_count(); ++batch) {
    const data::Batch micro_batch = order.micro_batches(order.batch_count() + batch, {}).at(0);
    std::ranges::copy(micro_batch.examples->example_numbers(), std::back_inserter(found));
  }
  EXPECT_TRUE(found == expected);
}

TEST(BatchOrder, ATokenBudgetIsKeptUnlessOneExampleIsOverIt) {
  const Corpus corpus(lines_of_many_lengths(103), {});
  for (const bool sorted : {false, true}) {
    const data::BatchOptions options{.tokens = 9, .sort_by_length = sorted};
    data::BatchOrder order(corpus.dataset, options, RandomKey(1));
    std::vector<std::set<Index>> seen(3);
    std::vector<std::set<Ids>> batches(3);
    for (Index number = 0; number < 3 * order.batch_count(); ++number) {
      const Index epoch = number / order.batch_count();
      const data::Batch batch = order.micro_batches(number, {}).at(0);
      batches[epoch].emplace(batch.examples->example_numbers().begin(),
                             batch.examples->example_numbers().end());
      EXPECT_TRUE(batch.fields[0].ids.size() <= 9 || batch.example_count == 1);
      for (const Index example : batch.examples->example_numbers()) {
        EXPECT_TRUE(seen.at(epoch).insert(example).second);
      }
    }
    EXPECT_THAT(seen, ::testing::Each(::testing::SizeIs(103)));
    EXPECT_LT(order.batch_count(), 90);
    EXPECT_NE(batches[1], batches[2]);
  }
}

TEST(Fields, AGeneratedOneEndsEachSequenceAndSpellsItsWordsAgainInAnyUnits) {
  for (const data::Units units :
       {data::Units::kWords, data::Units::kCharacters, data::Units::kSubwords}) {
    const Corpus corpus(
        "y çay çaylar ﬁ\ny aylar\n",
        {.is_target = true, .is_generated = true, .units = units, .subword_count = 13});
    const data::FieldBatch both = data::make_batch(corpus.dataset, Ids{1, 0}).fields[0];
    EXPECT_EQ(both.previous.front(), data::kEndId);
    EXPECT_TRUE(std::equal(both.ids.begin(), both.ids.end() - 1, both.previous.begin() + 1));

    Ids ids = corpus.ids(0);
    EXPECT_EQ(ids.back(), data::kEndId);
    ids.pop_back();
    EXPECT_THAT(corpus.encoding.fields[0].decode(ids, corpus.encoding.vocabulary(0)),
                ElementsAre("çay", "çaylar", "ﬁ"));
    EXPECT_EQ(ids.size() == 3, units == data::Units::kWords);
    EXPECT_EQ(ids.size() == 12, units == data::Units::kCharacters);
  }
}

TEST(Subwords, MoreCharactersThanPiecesAreNoObstacle) {
  const Corpus corpus("y 一二三四五六七八九十\n",
                      {.units = data::Units::kSubwords, .subword_count = 5});
  EXPECT_EQ(std::ranges::count(corpus.ids(0), data::kUnknownId), 0);
}

TEST(LineSample, KeepsAllThatFitsOrElseAnEvenShareWithinItsBudget) {
  const auto sample = [](int count) {
    data::LineSample kept(/*most_bytes=*/10000);
    for (int line = 0; line < count; ++line) kept.add(fmt::format("{:010}", line));
    return kept.lines();
  };
  EXPECT_EQ(sample(1000).size(), 1000);
  const std::vector<std::string> lines = sample(100000);
  EXPECT_THAT(lines.size(), ::testing::AllOf(::testing::Gt(400), ::testing::Le(1000)));
  EXPECT_TRUE(std::ranges::is_sorted(lines));
  EXPECT_NEAR(std::stoi(lines[lines.size() / 2]), 50000, 6000);
}

TEST(HeldOut, TheAlternativesOfAWordStayTogether) {
  std::string lexicon;
  for (int line = 0; line < 200; ++line) lexicon += fmt::format("w{} p{}\n", line % 100, line);
  const TempFolder folder;
  const data::Source dev{{folder.write("in.txt", lexicon)},
                         [](std::uint64_t key) { return data::is_held_out(key, 0.3); }};
  std::map<std::string, int> lines;
  dev.for_each_example(*data::lexicon_format(),
                       [&](const data::Example& example) { ++lines[example.columns[0][0]]; });
  EXPECT_NEAR(lines.size(), 30, 12);
  EXPECT_THAT(lines, ::testing::Each(::testing::Pair(::testing::_, 2)));
}

TEST(MicroBatches, AreBalancedByTokensAndMayBeEmpty) {
  const Corpus corpus(lines_of_many_lengths(10), {});
  EXPECT_THAT(data::cut_by_cost(corpus.dataset, Ids{0, 1, 2, 5}, 2),
              ElementsAre(Ids{5}, Ids{2, 1, 0}));
  EXPECT_THAT(data::cut_by_cost(corpus.dataset, Ids{4}, 3), ElementsAre(Ids{4}, Ids{}, Ids{}));
}

TEST(MicroBatches, AreBalancedByPairsOfTokensUnderAttention) {
  const Corpus corpus("y a a a a a a\ny a a\ny a a\ny a a\ny a a\ny a a\ny a a\n", {});
  const Ids all{0, 1, 2, 3, 4, 5, 6};
  EXPECT_THAT(data::cut_by_cost(corpus.dataset, all, 2),
              ElementsAre(Ids{0, 4, 6}, Ids{1, 2, 3, 5}));
  const auto balanced = ElementsAre(Ids{0}, Ids{1, 2, 3, 4, 5, 6});
  EXPECT_THAT(data::cut_by_cost(corpus.dataset, all, 2, {1, 6}), balanced);
  EXPECT_THAT(data::cut_by_place(corpus.dataset, all, 2, {1, 6}), balanced);
}

}  // namespace
}  // namespace troupe::test
