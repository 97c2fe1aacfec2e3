#include <numeric>
#include <set>

#include "core/data/batch_order.h"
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
    data::build_vocabularies(source, encoding);
    dataset = data::Dataset(encoding, source);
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
  for (int line = 0; line < count; ++line)
    text += "y" + std::string(" w w w w w w w w w w").substr(0, 2 * (line % 10) + 2) + "\n";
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
      const data::Batch batch = order.pieces((number - 1) / 11, (number - 1) % 11, {}).front();
      const std::span<const Index> examples = batch.examples->example_numbers();
      return Ids(examples.begin(), examples.end());
    };
    std::multiset<Index> seen;
    Index widest_spread = 0;
    for (Index number = 12; number <= 22; ++number) {
      std::set<Index> lengths;
      for (const Index example : step(1, number))
        lengths.insert(corpus.dataset.tokens(*seen.insert(example)));
      widest_spread = std::max(widest_spread, *lengths.rbegin() - *lengths.begin());
    }
    EXPECT_EQ(seen.size(), 103);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 103);
    EXPECT_EQ(widest_spread <= 1, sorted);
    EXPECT_NE(step(1, 1), step(1, 12));
    EXPECT_NE(step(1, 1), step(2, 1));
  }
}

TEST(Pieces, AreBalancedByTokensAndMayBeEmpty) {
  const Corpus corpus(lines_of_many_lengths(10), {});
  EXPECT_THAT(data::cut_by_tokens(corpus.dataset, Ids{0, 1, 2, 5}, 2),
              ElementsAre(Ids{5}, Ids{2, 1, 0}));
  EXPECT_THAT(data::cut_by_tokens(corpus.dataset, Ids{4}, 3), ElementsAre(Ids{4}, Ids{}, Ids{}));
}

}  // namespace
}  // namespace troupe::test
