// The expected pieces are those of the `tokenizers` package.

#include "core/data/encode/wordpiece.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/data/encode/encoder_text.h"
#include "core/data/io/words.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using data::WordPiece;
using ::testing::ElementsAre;

std::vector<std::string> few_wordpieces() {
  return {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "un",     "##aff", "##able",
          "##a",   "a",     "cafe",  "Café",  "!",      "$",      "[",     "]",
          "中",    "中文",  "ᄒ",    "##ᅡ",   "i",      "i\u0307"};
}

std::string pieces_of(const WordPiece& model, std::string_view text) {
  std::vector<Index> ids;
  model.split(text, ids);
  std::vector<std::string> parts;
  for (const Index id : ids) parts.push_back(model.tokens()[id]);
  return fmt::format("{}", fmt::join(parts, " "));
}

TEST(WordPieces, TakeTheLongestTokensOrElseTheWholeWordIsUnknown) {
  const WordPiece model(few_wordpieces(), {});
  EXPECT_EQ(pieces_of(model, " Unaffable!\tunaffx"), "un ##aff ##able ! [UNK]");
  EXPECT_EQ(pieces_of(model, "a$a\u00A0a\u20ACa"), "a $ a [UNK]");
  EXPECT_EQ(pieces_of(model, ""), "");
  EXPECT_THAT(pieces_of(model, std::string(100, 'a')), ::testing::EndsWith("##a ##a"));
  EXPECT_EQ(pieces_of(model, std::string(500, 'a')), "[UNK]");
}

TEST(WordPieces, AreCleanedAsBertDoes) {
  const WordPiece model(few_wordpieces(), {});
  EXPECT_EQ(pieces_of(model, "CAFÉ ca\u0301fe"), "cafe cafe");
  EXPECT_EQ(pieces_of(model, "u\x01n\u200Bable\uFFFD"), "un ##able");
  EXPECT_EQ(pieces_of(model, "a中文 하 😀 İ"), "a 中 [UNK] ᄒ ##ᅡ [UNK] i");
  EXPECT_EQ(pieces_of(model, "a[MASK]a[a]"), "a [MASK] a [ a ]");
}

TEST(WordPieces, FollowTheirOptions) {
  EXPECT_EQ(pieces_of({few_wordpieces(), {false, false, false}}, "Café 中文"), "Café 中文");
  EXPECT_EQ(pieces_of({few_wordpieces(), {.strip_accents = false}}, "İ"), "i\u0307");
}

TEST(EncoderTexts, ALongOneIsCutOrInWindowsThatGiveEachWordItsWidestContext) {
  const WordPiece model(few_wordpieces(), {});
  const data::TokenViews words = data::split_characters("a!$[]中ia!$");
  const data::EncodedText cut = data::encode_text(model, words, {.max_length = 5});
  EXPECT_THAT(cut.ids, ElementsAre(2, 9, 12, 13, 3));
  EXPECT_TRUE(cut.is_long);
  const data::EncodedText windows = data::encode_text(model, words, {10, /*has_windows=*/true});
  EXPECT_THAT(windows.ids, ElementsAre(2, 9, 12, 13, 14, 15, 16, 20, 9, 3, 2, 20, 9, 12, 13, 3));
  EXPECT_THAT(windows.word_starts, ElementsAre(1, 2, 3, 4, 5, 6, 7, 12, 13, 14));
}

TEST(EncoderTexts, AWordWithoutPiecesTakesNoOtherWordsRow) {
  const data::TokenViews words{"unable", "\u200B", "a", "\u200B"};
  const data::EncodedText text = data::encode_text({few_wordpieces(), {}}, words, {9, true});
  EXPECT_THAT(text.word_starts, ElementsAre(1, 0, 3, 0));
  EXPECT_FALSE(text.is_long);
}

TEST(EncoderTexts, APairLosesThePiecesOfItsLongerTextFirst) {
  const WordPiece model(few_wordpieces(), {});
  const auto pair = [&](std::string_view first, std::string_view second) {
    return data::encode_pair(model, {&first, 1}, {&second, 1}, 8);
  };
  EXPECT_THAT(pair("a", "!!!!!!").ids, ElementsAre(2, 9, 3, 12, 12, 12, 12, 3));
  EXPECT_THAT(pair("$$$$$", "!!!!").ids, ElementsAre(2, 13, 13, 13, 3, 12, 12, 3));
  EXPECT_THAT(pair("$$$$", "!!!!").types, ElementsAre(0, 0, 0, 0, 1, 1, 1, 1));
}

TEST(RawLines, AreCutIntoWordsAsTaggersAreTrainedOn) {
  const auto words = [](std::string_view line) {
    const auto is_known = [](std::string_view word) { return word == "Mr."; };
    return fmt::format("{}", fmt::join(data::find_words(line, is_known), "|"));
  };
  EXPECT_EQ(words(" (U.S.), Ann's\u00A0well-known 3.5%."), "(|U.S.|)|,|Ann|'s|well-known|3.5|%|.");
  EXPECT_EQ(words("@ann: #fun 北京，a"), "@ann|:|#fun|北|京|，|a");
  EXPECT_EQ(words("a\fb \u200B c\u2764\uFE0F\u2764\u200D!"), "a|b|c|\u2764\uFE0F|\u2764\u200D|!");
  EXPECT_EQ(words("Mr. Ms. Paris,Rome\u2014Oslo 1,000"), "Mr.|Ms|.|Paris|,|Rome|\u2014|Oslo|1,000");
  EXPECT_EQ(words("🇫🇷🇩🇪👍🏽👩\u200D👧"), "🇫🇷|🇩🇪|👍🏽|👩\u200D👧");
  EXPECT_EQ(words(""), "");
}

TEST(WordPieces, AreReadFromEitherFileOfAFolder) {
  const TempFolder folder;
  const auto load = [&] { return WordPiece::from_folder(folder / ""); };
  EXPECT_THAT(error_of(load), HasSubstr("no tokenizer.json and no vocab.txt"));
  replace_file(folder / "vocab.txt", "[UNK]\na\n");
  EXPECT_THAT(error_of(load), HasSubstr("vocab.txt: the vocabulary has no token [CLS]"));
  replace_file(folder / "vocab.txt",
               fmt::format("\uFEFF{}\r\n", fmt::join(few_wordpieces(), "\r\n")));
  EXPECT_EQ(load().tokens(), few_wordpieces());
  EXPECT_EQ(pieces_of(load(), "Café"), "cafe");
  replace_file(folder / "tokenizer_config.json", R"({"do_lower_case": false})");
  EXPECT_EQ(pieces_of(load(), "Café"), "Café");
  replace_file(folder / "tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  EXPECT_THAT(error_of(load), HasSubstr("but this is a BertJapaneseTokenizer"));
  replace_file(folder / "tokenizer_config.json", R"({"do_basic_tokenize": false})");
  EXPECT_THAT(error_of(load), HasSubstr("`do_basic_tokenize: false` is not supported"));
  replace_file(folder / "tokenizer_config.json", "{}");
  replace_file(folder / "added_tokens.json", R"({"<x>": 99})");
  EXPECT_THAT(error_of(load), HasSubstr("added_tokens.json: the added token '<x>'"));

  const auto whole = nlohmann::json::parse(R"({
    "added_tokens": [{"content": "[UNK]"}],
    "normalizer": {"type": "BertNormalizer", "lowercase": true, "strip_accents": null},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"continuing_subword_prefix": "##",
              "vocab": {"[UNK]": 1, "[CLS]": 2, "[SEP]": 4, "e": 0}}})");
  replace_file(folder / "tokenizer.json", whole.dump());
  EXPECT_EQ(pieces_of(load(), "É"), "e");
  EXPECT_THAT(load().tokens(), ElementsAre("e", "[UNK]", "[CLS]", "[repeated3]", "[SEP]"));
  replace_file(folder / "tokenizer_config.json", R"({"strip_accents": false})");
  EXPECT_EQ(pieces_of(load(), "É E"), "[UNK] e");
  const auto refusal = [&](const char* patch) {
    nlohmann::json changed = whole;
    changed.merge_patch(nlohmann::json::parse(patch));
    replace_file(folder / "tokenizer.json", changed.dump());
    return error_of(load);
  };
  EXPECT_THAT(refusal(R"({"model": {"type": "BPE"}})"), HasSubstr(R"(model/type is "BPE")"));
  EXPECT_THAT(refusal(R"({"model": {"vocab": {"e": 9}}})"), HasSubstr("'e' has 9"));
  EXPECT_THAT(refusal(R"({"added_tokens": [{"content": "<x>"}]})"), HasSubstr("token '<x>'"));
  EXPECT_THAT(refusal(R"({"model": {"vocab": null}})"),
              HasSubstr("tokenizer.json: the file is damaged"));
}

}  // namespace
}  // namespace troupe::test
