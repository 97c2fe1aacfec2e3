#include <fmt/ranges.h>
#include <zlib.h>

#include "core/data/format.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

Lines lines_of(const std::string& bytes) {
  const TempFolder folder;
  data::LineReader reader(folder.write("in.txt", bytes));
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

TEST(LineReader, EveryWayOfSavingATextReadsAlike) {
  const Lines expected{"café", "", "x"};
  for (const std::string& bytes :
       {"café\n\nx\n"s, "café\n\nx"s, "café\r\n\r\nx\r\n"s, "café\r\rx\r"s,
        "\xEF\xBB\xBF"s + "café\n\nx\n", "caf\xE9\n\nx\n"s, "cafe\u0301\n\nx\n"s,
        "\xFF\xFE"s + "c\0a\0f\0\xE9\0\n\0\n\0x\0"s, "\0c\0a\0f\0\xE9\0\n\0\n\0x"s,
        gzip("café\n\nx\n"), gzip("caf") + gzip("é\n\nx\n")}) {
    EXPECT_EQ(lines_of(bytes), expected);
  }
}

TEST(LineReader, LinesAndLineEndsMayStraddleItsChunks) {
  const std::string first((1 << 16) - 1, 'a');
  const std::string second(200000, 'b');
  EXPECT_EQ(lines_of(first + "\r\n" + second), (Lines{first, second}));
  EXPECT_EQ(lines_of(gzip(first + "\r\n" + second)), (Lines{first, second}));
}

TEST(LineReader, AStrayCarriageReturnDoesNotSplitALine) {
  EXPECT_THAT(lines_of("a\rb\nc\r\r\n"), ElementsAre("a b", "c"));
}

TEST(LineReader, RefusesWhatIsNotWholeText) {
  const std::string whole = gzip("one\ntwo\n");
  EXPECT_THAT(error_of([&] { lines_of(whole.substr(0, whole.size() - 4)); }),
              HasSubstr("in.txt: the gzip data is cut short"));
  EXPECT_THAT(error_of([] { lines_of("text\nmo\0re"s); }), HasSubstr("in.txt:2: this is not text"));
}

/// Each example as "column | column | ...".
Lines examples_of(const data::Format& format, const std::string& text) {
  const TempFolder folder;
  data::LineReader reader(folder.write("in.txt", text));
  Lines examples;
  const data::Format::Cursor next = format.open(reader, std::nullopt);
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
  EXPECT_THAT(error_of([&] { count({"a\tx", "b\ty"}); }), HasSubstr("join such files into one"));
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

}  // namespace
}  // namespace troupe::test
