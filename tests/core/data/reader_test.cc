#include <fmt/ranges.h>
#include <zlib.h>
#include <zstd.h>

#include "core/data/encode/subwords.h"
#include "core/data/encode/vectors.h"
#include "core/data/formats/format.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

Lines lines_of(const std::string& bytes, const std::string& encoding = "") {
  const TempFolder folder;
  data::LineReader reader(folder.write("in.txt", bytes));
  reader.set_dialect({.encoding = encoding});
  Lines lines;
  for (std::string line; reader.next(line);) lines.push_back(line);
  return lines;
}

std::string gzip(const std::string& text) {
  const TempFolder folder;
  gzFile file = gzopen((folder / "out").c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return read_file(folder / "out");
}

std::string zstd(const std::string& text) {
  std::string bytes(ZSTD_compressBound(text.size()), '\0');
  bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), text.data(), text.size(), 1));
  return bytes;
}

TEST(LineReader, EveryWayOfSavingATextReadsAlike) {
  const Lines expected{"café", "", "x"};
  for (const std::string& bytes :
       {"café\n\nx\n"s, "café\n\nx"s, "café\r\n\r\nx\r\n"s, "café\r\rx\r"s,
        "\xEF\xBB\xBF"s + "café\n\nx\n", "caf\xE9\n\nx\n"s, "cafe\u0301\n\nx\n"s,
        "\xFF\xFE"s + "c\0a\0f\0\xE9\0\n\0\n\0x\0"s, "\0c\0a\0f\0\xE9\0\n\0\n\0x"s,
        gzip("café\n\nx\n"), gzip("caf") + gzip("é\n\nx\n"),
        gzip("café\n\nx\n") + std::string(100000, '\0'), zstd("café\n\nx\n"),
        zstd("caf") + zstd("é\n\nx\n"), zstd("\xFF\xFE"s + "c\0a\0f\0\xE9\0\r\0\r\0x\0"s)}) {
    EXPECT_EQ(lines_of(bytes), expected);
  }
}

TEST(LineReader, LinesAndLineEndsMayStraddleItsChunks) {
  const std::string first((1 << 16) - 1, 'a');
  const std::string second(200000, 'b');
  EXPECT_EQ(lines_of(first + "\r\n" + second), (Lines{first, second}));
  EXPECT_EQ(lines_of(gzip(first + "\r\n" + second)), (Lines{first, second}));
  EXPECT_EQ(lines_of(zstd(first + "\r\n" + second)), (Lines{first, second}));
  EXPECT_EQ(lines_of(first + "\x93\xFA\n", "shift_jis"), Lines{first + "日"});
}

TEST(LineReader, AnEncodingThatIsNamedIsNotGuessedAt) {
  EXPECT_THAT(lines_of("\xE4\xE0\r\n\xC3\xA9", "cp1251"), ElementsAre("да", "Г©"));
  EXPECT_THAT(lines_of("\xFF\xFE\0\0a\0\0\0"s, "utf-32"), ElementsAre("a"));
  EXPECT_THAT(error_of([] { lines_of("a\ncaf\xE9\n", "UTF-8"); }),
              HasSubstr("in.txt:2: this is not UTF-8 text"));
  EXPECT_THAT(error_of([] { lines_of("a\nb\n\xFF\xFF\n", "shift_jis"); }),
              HasSubstr("in.txt:3: this is not shift_jis text"));
  EXPECT_THAT(error_of([] { lines_of("\xFF\xFE\n\0a"s); }),
              HasSubstr("in.txt:2: the UTF-16LE text ends within a character"));
}

TEST(Text, WordsOfAnyLengthAreSplitWhole) {
  for (std::size_t length = 1; length < 600; ++length) {
    const std::string word(length, 'a');
    EXPECT_EQ(data::split_words(fmt::format("{0} b\t {0}", word)), (Lines{word, "b", word}));
    EXPECT_EQ(data::split_words(std::string(length, ' ') + "a b "), (Lines{"a", "b"}));
  }
}

TEST(Text, TheQuickTestNeverMissesWhatComposingWouldChange) {
  const auto nfc = [](const std::string& text) {
    // A mark at the start joins nothing, and makes the quick test fail.
    return data::composed("\u0301 " + text).substr(3);
  };
  for (std::int32_t code = 1; code < 0x10000; ++code) {
    if (code >= 0xD800 && code < 0xE000) continue;
    for (std::string text : {"", "a", "\u1100", "\uAC00", "\u0B47", "\u0DD9", "\u30AB"}) {
      data::append_character(code, text);
      ASSERT_EQ(data::composed(text), nfc(text)) << code;
    }
  }
}

TEST(LineReader, AStrayCarriageReturnDoesNotSplitALine) {
  EXPECT_THAT(lines_of("a\rb\nc\r\r\n"), ElementsAre("a b", "c"));
}

TEST(LineReader, RefusesWhatIsNotWholeText) {
  const std::string whole = gzip("one\ntwo\n");
  EXPECT_THAT(error_of([&] { lines_of(whole.substr(0, whole.size() - 4)); }),
              HasSubstr("in.txt: the gzip data is cut short"));
  EXPECT_THAT(error_of([&] { lines_of(whole + "more\n"); }), HasSubstr("the gzip data is damaged"));
  EXPECT_THAT(error_of([] { lines_of(zstd("one\ntwo\n").substr(0, 12)); }),
              HasSubstr("in.txt: the zstd data is cut short"));
  EXPECT_THAT(error_of([] { lines_of("text\nmo\0re"s); }), HasSubstr("in.txt:2: this is not text"));
}

TEST(LineReader, NamesWhatAFileIsInstead) {
  EXPECT_THAT(error_of([] { lines_of("PK\3\4\x14\0"s); }), HasSubstr("an Excel workbook"));
  EXPECT_THAT(error_of([] { lines_of("\xFF\xFE\0\0a\0\0\0"s); }), HasSubstr("UTF-32"));
  EXPECT_THAT(error_of([] { lines_of("\3757zXZ\0"s); }), HasSubstr("an xz file"));
}

TEST(LineReader, RefusesALineOverItsLimitWithoutReadingItAll) {
  const std::string longest(1 << 20, 'a');
  data::LineReader reader(File::in_memory("in", longest + "\n" + longest + longest + '\0'), 1);
  std::string line;
  EXPECT_TRUE(reader.next(line));
  EXPECT_EQ(error_of([&] { reader.next(line); }),
            "in:2: the line is longer than the limit of 1 MiB");

  std::string marks = "a";
  for (int mark = 0; mark < 600; ++mark) marks += "\u0301\u0323";
  EXPECT_THAT(error_of([&] { lines_of(marks); }), HasSubstr("in.txt:1: a letter has over 1000"));
}

TEST(LineReader, SaysWhatItTookAViewOf) {
  data::LineReader reader(File::in_memory("in", "café\ncaf\xE9\na\rb\n\xF0\nx 2\u00A01/2\n"));
  EXPECT_EQ(*reader.peek(1), "café");
  EXPECT_EQ(reader.line_number(), 0);
  for (std::string line; reader.next(line);) {
  }
  EXPECT_THAT(
      reader.warnings(),
      ElementsAre("in:2: bytes that are not UTF-8 are read as Windows-1252 (2 times in all)",
                  HasSubstr("in:3: a carriage return"), HasSubstr("in:5: a no-break space")));
}

TEST(Paths, AComposedNameFindsADecomposedFile) {
  const TempFolder folder;
  const Path file = folder.write("cafe\u0301.txt", "");
  EXPECT_THAT(data::expand_globs({(folder / "caf\u00E9.txt").string()}), ElementsAre(file));
}

/// Each example as "column | column | ...".
Lines examples_of(const data::Format& format, const std::string& text,
                  const std::string& name = "in.txt", std::optional<int> wanted = std::nullopt) {
  data::LineReader reader(File::in_memory(name, text));
  Lines examples;
  const data::Format::Cursor next = format.open(reader, wanted);
  while (const auto example = next()) {
    Lines columns;
    for (const data::Tokens& tokens : example->columns) {
      columns.push_back(fmt::format("{}", fmt::join(tokens, ",")));
    }
    if (!example->is_blank) examples.push_back(fmt::format("{}", fmt::join(columns, " | ")));
  }
  return examples;
}

std::string conllu_line(std::string_view id, std::string_view form, std::string_view tag) {
  return fmt::format("{}\t{}\t_\t{}\t_\t_\t_\t_\t_\t_\n", id, form, tag);
}

Lines default_columns() { return {"word", "pos?", "...", "tag"}; }

TEST(Formats, LabelledText) {
  const auto format = data::labelled_text_format();
  EXPECT_THAT(examples_of(*format, "1 a  b \n\n0\t2\u00A01/2\n"),
              ElementsAre("1 | a,b", "0 | 2\u00A01/2"));
  EXPECT_THAT(examples_of(*format, "1\u00A0a\u00A0b\n"), ElementsAre("1 | a,b"));
  EXPECT_THAT(error_of([&] { examples_of(*format, "1 a\nword\n"); }),
              HasSubstr("in.txt:2: expected a label"));
}

TEST(Formats, FastText) {
  const auto format = data::fasttext_format();
  EXPECT_THAT(examples_of(*format, "__label__a x __label__b y __label__a\n"),
              ElementsAre("__label__a,__label__b | x,y"));
  EXPECT_THAT(error_of([&] { examples_of(*format, "x y\n"); }),
              HasSubstr("in.txt:1: there is no label"));
}

TEST(Formats, ConllHasNoCommentsAndAnyNumberOfColumns) {
  EXPECT_THAT(examples_of(*data::conll_format(default_columns(), 3), "# # O\nb N B-NP\n\n\nc V O"),
              ElementsAre("#,b | #,N | O,B-NP", "c | V | O"));
  EXPECT_THAT(examples_of(*data::conll_format(default_columns(), 2), "a\tO\n"),
              ElementsAre("a | _ | O"));
  EXPECT_THAT(examples_of(*data::conll_format(default_columns(), 4),
                          "-DOCSTART- -X- O O\n\na N I-NP B-PER\n"),
              ElementsAre("a | N | B-PER"));
  EXPECT_THAT(
      error_of([] { examples_of(*data::conll_format(default_columns(), 3), "a N O\nb O\n"); }),
      HasSubstr("in.txt:2: expected 3 columns, found 2"));
}

TEST(Formats, Lexicon) {
  const auto format = data::lexicon_format();
  EXPECT_THAT(
      examples_of(*format,
                  ";;; a comment\n'TIS  T IH Z # old\n\nREAD(2) R EH D\t\nNEW YORK\tN UW\n(1) W\n"),
      ElementsAre("'TIS | T,IH,Z", "READ | R,EH,D", "NEW,YORK | N,UW", "(1) | W"));
  EXPECT_THAT(error_of([&] { examples_of(*format, "A  EY\nWORD \n"); }),
              HasSubstr("in.txt:2: expected a word and its phonemes"));
}

TEST(Formats, AlignedFilesOrOneWithTabs) {
  const auto format = data::aligned_format();
  EXPECT_THAT(examples_of(*format, "a b\tc\t\n\td\n"), ElementsAre("a,b | c", " | d"));
  EXPECT_THAT(error_of([&] { examples_of(*format, "a b\n"); }),
              HasSubstr("in.txt:1: expected a source, one tab and a target"));

  const TempFolder folder;
  const auto count = [&](const Lines& texts) {
    std::vector<Path> files;
    for (const std::string& text : texts) {
      files.push_back(folder.write(fmt::format("{}.txt", files.size()), text));
    }
    int examples = 0;
    format->read_files(files,
                       [&](const data::Example& example) { examples += example.is_blank ? 0 : 1; });
    return examples;
  };
  EXPECT_EQ(count({"a\n\nb", "x\ny\nz\n\n"}), 3);
  EXPECT_EQ(count({"a\n", "b\nc\n", "x\n", "y\nz\n"}), 3);
  EXPECT_THAT(error_of([&] { count({"a\nb\nc\n", "x\n"}); }),
              AllOf(HasSubstr("0.txt has 3"), HasSubstr("1.txt has 1")));
  EXPECT_THAT(error_of([&] { count({"a", "b", "c"}); }), HasSubstr("there are 3 files"));
  EXPECT_THAT(error_of([&] { count({"a\tx", "b\ty"}); }), HasSubstr("each file is read as pairs"));
  const std::vector<Path> interleaved{"1.de", "1.en.gz", "2.de.gz", "2.en"};
  EXPECT_THAT(error_of([&] { format->read_files(interleaved, {}); }),
              HasSubstr("would pair 1.de with 2.de.gz"));
}

TEST(Formats, ConlluSkipsCommentsMultiwordTokensAndEmptyNodes) {
  const auto format = data::conllu_format();
  const std::string text = "# text = x\n" + conllu_line("1-2", "du", "_") +
                           conllu_line("1", "_", "ADP") + conllu_line("1.1", "gap", "VERB") +
                           conllu_line("2", "New York", "PROPN");
  EXPECT_THAT(examples_of(*format, text),
              ElementsAre("_,New York | _,_ | ADP,PROPN | _,_ | _,_ | _,_"));
  EXPECT_THAT(error_of([&] { examples_of(*format, "1 a b\n"); }),
              HasSubstr("in.txt:1: expected 10 columns"));
}

TEST(Formats, LabelledTextAsATableOrAsJsonLines) {
  const auto format = data::labelled_text_format();
  for (const char* text : {
           "1 a \"b\"\n0 café\n",
           "1\t\"a \"\"b\"\"\"\n0\tcafé\n",
           "label\ttext\n1\ta \"b\"\n0\tcafé\n",
           "Reviews\n\nid;Text;Label\n7;\"a\n\"\"b\"\"\";1.0\n8;café;0\n",
           R"({"text": "a\n\"b\"", "label": 1, "x": [NaN]}

              {"Label": "0", "text": ["cafe\u0301"]})",
       }) {
    EXPECT_THAT(examples_of(*format, text), ElementsAre("1 | a,\"b\"", "0 | café")) << text;
  }
  EXPECT_THAT(examples_of(*format, R"({"text": "a"})", "in", 0), ElementsAre("0 | a"));
  EXPECT_THAT(examples_of(*format, "text\na b\n", "in.csv", 0), ElementsAre("0 | a,b"));
  // On a pipe these are texts to label.
  EXPECT_THAT(examples_of(*format, "text\n", "in", 0), ElementsAre("0 | text"));
  EXPECT_THAT(examples_of(*format, "a b,text\n", "in", 0), ElementsAre("0 | a,b,text"));

  const auto error = [&](const std::string& text, const std::string& name = "in") {
    return error_of([&] { examples_of(*format, text, name); });
  };
  EXPECT_THAT(error("1,so good\n", "in.CSV.gz"), HasSubstr("a CSV file needs a header"));
  EXPECT_THAT(error("label,text\n,a\n"), HasSubstr("in:2: 'label' is a target, but has no value"));
  EXPECT_THAT(error("```\n1 a\n```\n"), HasSubstr("Markdown fence"));
  EXPECT_THAT(error("sentence\tlabel\na b\t1\n"),
              AllOf(HasSubstr("in:1: the header has no column 'text'"), HasSubstr("column_names")));
  format->rename_in_files("text", "sentence");
  EXPECT_THAT(examples_of(*format, "sentence\tlabel\na b\t1\n"), ElementsAre("1 | a,b"));
}

TEST(Formats, OthersAsJsonLines) {
  EXPECT_THAT(examples_of(*data::fasttext_format(), R"({"label": ["a b", "c", "c"], "text": "x"})"),
              ElementsAre("a b,c | x"));
  EXPECT_THAT(examples_of(*data::running_text_format(), R"({"text": "a b"})", "in", 0),
              ElementsAre("a,b"));
  EXPECT_THAT(examples_of(*data::running_text_format(), R"({"a": 1})"), ElementsAre(R"({"a":,1})"));
  EXPECT_THAT(examples_of(*data::histories_format(),
                          R"({"user": 1, "items": [123456789012345678901, "b"]})", "in", 1),
              ElementsAre("1 | 123456789012345678901,b,<unk>"));
  const auto aligned = data::aligned_format();
  aligned->rename_in_files("source", "pair.de");
  aligned->rename_in_files("target", "pair.en");
  const std::string pair = R"({"pair": {"de": "ja", "en": "oh yes"}})";
  EXPECT_THAT(examples_of(*aligned, pair), ElementsAre("ja | oh,yes"));
  EXPECT_THAT(examples_of(*aligned, pair, "in", 1), ElementsAre("ja | "));
}

TEST(Formats, JsonLinesNameTheLineAndTheCause) {
  const auto error = [](const std::string& line) {
    return error_of([&] { examples_of(*data::labelled_text_format(), "\n" + line, "in.jsonl"); });
  };
  EXPECT_THAT(error("{\n"), HasSubstr("in.jsonl:2: not valid JSON"));
  EXPECT_THAT(error(R"([{"label": 1, "text": ""}])"), HasSubstr("no list around them"));
  EXPECT_THAT(error(R"({"label": 1, "txt": ""})"), HasSubstr("no key 'text'; did you mean 'txt'?"));
  EXPECT_THAT(error(R"({"label": 1, "label": 2})"), HasSubstr("'label' is given twice"));
  EXPECT_THAT(error(R"({"label": [1], "text": ""})"), HasSubstr("should be one value"));
  EXPECT_THAT(error(R"({"label": null, "text": ""})"), HasSubstr("has no value"));
  EXPECT_THAT(error(R"({"label": 1, "text": "\u0000"})"), HasSubstr("NUL"));
  EXPECT_THAT(error(R"({"label": 1, "text": "\ud83d"})"), HasSubstr("half a surrogate pair"));
  EXPECT_THAT(error(R"({"label": 1, "text": "\ude00"})"), HasSubstr("half a surrogate pair"));
  EXPECT_THAT(error(R"({"label": pos, "text": ""})"), HasSubstr("'pos' is no value"));
  EXPECT_THAT(error(R"({"label": 1, "text": ""}{"label": 2, "text": ""})"),
              HasSubstr("one whole object on each line"));
  EXPECT_THAT(error(R"({"label": 1, "text": "", "x": {"y": 1})"), HasSubstr("not valid JSON"));
  EXPECT_THAT(error(R"({"text": )" + std::string(100000, '[') + "}"), HasSubstr("not valid JSON"));
}

TEST(Formats, JsonUnderKeysThatAreNotReadMayBeAnything) {
  EXPECT_THAT(examples_of(*data::labelled_text_format(),
                          R"({"a": -Infinity, "label": 1, "b": ["\ud83d", 1e999], "text": "x"})"),
              ElementsAre("1 | x"));
}

TEST(Formats, StructureIsParsedBeforeAccentsAreComposed) {
  const auto format = data::labelled_text_format();
  EXPECT_THAT(examples_of(*format, "{\"label\": 1, \"text\": \"x\\n\u0301y\"}"),
              ElementsAre("1 | x,\u0301y"));
  EXPECT_THAT(examples_of(*format, "label;text\n1;a\u037E e\u0301\n"), ElementsAre("1 | a;,é"));

  const auto histories = data::histories_format();
  EXPECT_THAT(examples_of(*histories, "u a\u037Eb\n"), ElementsAre("u | a;b"));
  histories->set_dialect({.as_released = true});
  EXPECT_THAT(examples_of(*histories, "u a\u037Eb\n"), ElementsAre("u | a,b"));
}

TEST(Formats, ConllIsSplitAtTabsAndEchoedAsItWas) {
  const auto format = data::conll_format(default_columns(), 3);
  EXPECT_THAT(examples_of(*format, "San Remo\tN\tB-LOC\na N\tO\nb\t\tN\tO\t\n"),
              ElementsAre("San Remo,a,b | N,N,N | B-LOC,O,O"));
  data::LineReader reader(File::in_memory("in", "cafe\u0301   N\nSan Remo\tN\na  N  _ \n"));
  const data::Example example = format->open(reader, 2)().value_or(data::Example());
  EXPECT_THAT(example.columns.at(0), ElementsAre("café", "San Remo", "a"));
  EXPECT_EQ(format->write(example, 2, Lines{"X", "Y", "Z"}),
            "cafe\u0301   N X\nSan Remo\tN\tY\na  N  Z \n");
}

TEST(Formats, AConllFileShowsItsColumns) {
  const TempFolder folder;
  const auto shape = [&](const std::string& text) {
    const auto [count, needs_tabs] =
        data::find_conll_shape(folder.write("in", text), {}, default_columns());
    return std::pair(count, needs_tabs);
  };
  EXPECT_EQ(shape("a\tO\nb\tO\n"), std::pair(2, false));
  EXPECT_EQ(shape("San Remo\tB-LOC\nb\tO\n"), std::pair(2, true));
  EXPECT_EQ(shape("a N\tO\nb V\tO\n"), std::pair(3, false));
  EXPECT_THAT(error_of([&] { shape("#\na O\n"); }),
              AllOf(HasSubstr("in:1:"), HasSubstr("data.comment")));
}

TEST(Formats, OneFileOfPairsMayHaveAHeaderAndQuotes) {
  const auto format = data::aligned_format();
  for (const char* text : {
           "a \"b\"\tc\nd\te\n",
           "\"a \"\"b\"\"\"\tc\nd\te\n",
           "\"a \"\"b\"\"\"\t\"c\"\n\"d\"\t\"e\"\n",
           "Source\tTarget\na \"b\"\tc\nd\te\n",
           "Pairs\ntarget,id,source\nc,1,\"a\n\"\"b\"\"\"\ne,2,d\n",
       }) {
    EXPECT_THAT(examples_of(*format, text), ElementsAre("a,\"b\" | c", "d | e")) << text;
  }
  EXPECT_THAT(examples_of(*format, "\"Ja.\"\t\"Yes.\"\na\tb\n"),
              ElementsAre("\"Ja.\" | \"Yes.\"", "a | b"));
  const TempFolder folder;
  EXPECT_THAT(format->read_files(std::array{folder.write("in", "de\ten\na b\tc d\n")},
                                 [](const data::Example& /*example*/) {}),
              ElementsAre(HasSubstr("data.column_names to {source: de, target: en}")));
}

TEST(Subwords, AnyLineIsLearntFromAndCutWhole) {
  std::string unspaced;
  for (int at = 0; at < 400000; ++at) {
    data::append_character(0x4E00 + (at % 97) * (at % 97) % 97, unspaced);
  }
  std::string spaced;
  while (spaced.size() < 1100000) spaced += "word ";
  spaced += "end";
  Lines lines;
  for (const std::string& line : {unspaced.substr(0, 210000), spaced}) {
    for (const std::string_view part : data::Subwords::stretches_of(line)) lines.emplace_back(part);
  }
  const data::Subwords subwords(data::Subwords::learn(lines, 80));
  EXPECT_EQ(subwords.join(subwords.split(unspaced)), Lines{unspaced});
  EXPECT_EQ(subwords.join(subwords.split(spaced)), data::split_words(spaced));
}

/// Of the tokens "the", "Paris", ". . ." and "rare", each as its first number, or -1.
std::vector<float> vectors_of(const std::string& text) {
  const TempFolder folder;
  data::Vocabulary vocabulary;
  for (const char* token : {"the", "Paris", ". . .", "rare"}) vocabulary.add(token);
  const data::Vectors vectors(folder.write("in", text), vocabulary, 2);
  std::vector<float> firsts;
  for (Index id = 0; id < vocabulary.size(); ++id) {
    firsts.push_back(vectors.of(id).empty() ? -1 : vectors.of(id).front());
  }
  return firsts;
}

TEST(Vectors, TheExactSpellingWinsAndThenTheFirstInAnotherCase) {
  const std::string lines =
      "The 9 0\nthe 1 0\nthe 9 0\nparis 2e0 1e-60\nPARIS 9 0\n. . . 3 0\n 9 0\n";
  for (const std::string& text : {lines, "7 2\n" + lines, gzip("7 2 \r\n\n" + lines)}) {
    EXPECT_THAT(vectors_of(text), ElementsAre(1, 2, 3, -1));
  }
}

TEST(Vectors, AWordMayEndInANumberIfTheFileSaysItsWidth) {
  EXPECT_THAT(vectors_of("2 2\nthe 12 9 0\nthe 1 0\n"), ElementsAre(1, -1, -1, -1));
}

TEST(Vectors, MalformedFilesAreRefused) {
  const auto error = [](const std::string& text) { return error_of([&] { vectors_of(text); }); };
  EXPECT_THAT(error("a 1 2 3\n"),
              HasSubstr("in:1: the vectors have 3 numbers, but the embedding's dim is 2"));
  EXPECT_THAT(error("5 300\n"), HasSubstr("in:1: the vectors have 300 numbers"));
  EXPECT_THAT(error("a 1 2\nb 1\n"), HasSubstr("in:2: expected a word and 2 numbers, found 1"));
  EXPECT_THAT(error("a 1 2\nb 1 2 3\n"), HasSubstr("in:2: expected a word and 2 numbers, found 3"));
  EXPECT_THAT(error("a 1 2\nthe nan 2\n"), HasSubstr("in:2: expected a number, got 'nan'"));
  EXPECT_THAT(error("a 0,5 2\n"), HasSubstr("'0,5'"));
  EXPECT_THAT(error("3 2\na 1 2\n"), HasSubstr("promises 3 vectors, but there are 1"));
  EXPECT_THAT(error(""), HasSubstr("there are no vectors"));
}

}  // namespace
}  // namespace troupe::test
