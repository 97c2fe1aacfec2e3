// Files that the user describes, and files that are read in parts.

#include <fmt/ranges.h>

#include "core/data/formats/format.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using data::Dialect;
using data::Quoting;
using Texts = std::vector<std::string>;

/// Each row as "[tokens][tokens]", or as "=REPLY" in a prediction.
Texts rows_in(std::unique_ptr<data::Format> format, const Dialect& dialect, const std::string& text,
              const std::string& name = "in", std::optional<int> wanted = std::nullopt) {
  format->set_dialect(dialect);
  data::LineReader reader(File::in_memory(name, text));
  const data::Format::Cursor next = format->open(reader, wanted);
  Texts rows;
  while (const auto example = next()) {
    if (example->is_blank && !wanted) continue;
    std::string& row = rows.emplace_back(example->reply ? "=" + *example->reply : "");
    if (example->reply) continue;
    for (const data::Tokens& tokens : example->columns) {
      row += fmt::format("[{}]", fmt::join(tokens, "/"));
    }
  }
  return rows;
}

Texts labelled(const Dialect& dialect, const std::string& text, const std::string& name = "in") {
  return rows_in(data::labelled_text_format(), dialect, text, name);
}

Texts unlabelled(const Dialect& dialect, const std::string& text, const std::string& name = "in") {
  return rows_in(data::labelled_text_format(), dialect, text, name, 0);
}

TEST(Dialect, EachKeyReadsItsLayout) {
  const std::vector<std::pair<Dialect, std::string>> files{
      {{.delimiter = "|"}, "text|label\nit's \"a,b\"|so good\n"},
      {{.delimiter = "\t"}, "so good\tit's \"a,b\"\n"},
      {{.delimiter = "::"}, "\"so good\"::\"it's \"\"a,b\"\"\"\n"},
      {{.delimiter = " ", .columns = {"id", "label", "text"}}, "7  \"so good\" it's \"a,b\"\n"},
      {{.columns = {"label", "title", "text"}}, "\"so good\",\"x\",\"it's\n\"\"a,b\"\"\"\n"},
      {{.has_header = true, .columns = {"text", "label"}}, "\nx;y\nit's \"a,b\";so good\n"},
      {{.quoting = Quoting::kSingle}, "label,text\n'so good','it''s \"a,b\"'\n"},
      {{.quoting = Quoting::kBackslash}, "label,text\nso good,\"it's \\\"a,b\\\"\"\n"},
      {{.comment = "//"}, "// label,text,x\nlabel,text\n// a\nso good,\"it's \"\"a,b\"\"\"\n"},
  };
  for (const auto& [dialect, text] : files) {
    EXPECT_THAT(labelled(dialect, text), ElementsAre("[so good][it's/\"a,b\"]")) << text;
  }
  EXPECT_THAT(labelled({.has_header = false}, "1,a b\n", "in.csv"), ElementsAre("[1][a/b]"));
  EXPECT_THAT(labelled({.has_header = false}, "label\ttext\n"), ElementsAre("[label][text]"));
  EXPECT_THAT(labelled({.quoting = Quoting::kNone}, "label,text\n1,\"a\"\n2,\"b\n"),
              ElementsAre("[1][\"a\"]", "[2][\"b]"));
  EXPECT_THAT(labelled({.comment = "#"}, "label,text\n1,\"a\n# b\"\n"), ElementsAre("[1][a/#/b]"));
  EXPECT_THAT(labelled({.quoting = Quoting::kDouble}, "label\ttext\n1\t\"a\nb\tc\"\n"),
              ElementsAre("[1][a/b/c]"));
}

TEST(Dialect, ServesEveryFormat) {
  const Texts conll{"number", "word", "tag"};
  EXPECT_THAT(rows_in(data::conll_format(conll, 3), {.comment = "# ", .delimiter = ","},
                      "# a\n1,San Remo,B\n2,#,O\n"),
              ElementsAre("[1/2][San Remo/#][B/O]"));
  EXPECT_THAT(rows_in(data::lexicon_format(),
                      {.delimiter = " ", .columns = {"word", "p", "phonemes"}}, "cat 1.0 k a t\n"),
              ElementsAre("[cat][k/a/t]"));
  EXPECT_THAT(rows_in(data::aligned_format(), {.delimiter = "|||"}, "a | b ||| c\n"),
              ElementsAre("[a/|/b][c]"));
  EXPECT_THAT(rows_in(data::histories_format(), {.has_header = true}, "who,what\nu,1,2\n"),
              ElementsAre("[u][1/2]"));
  EXPECT_THAT(
      rows_in(data::histories_format(), {.columns = {"user", "items", "times"}}, "u,1 2,8 9\n"),
      ElementsAre("[u][1/2]"));
  EXPECT_THAT(rows_in(data::running_text_format(), {.comment = "%"}, "% a\nb %\n"),
              ElementsAre("[b/%]"));
  EXPECT_THAT(rows_in(data::table_format({{"b"}}), {.columns = {"a", "b"}}, "1;2\n"),
              ElementsAre("[2]"));
}

TEST(Dialect, AnErrorNamesTheKeyThatMendsIt) {
  const auto error = [](const Dialect& dialect, const std::string& text) {
    return error_of([&] { labelled(dialect, text, "in.csv"); });
  };
  EXPECT_THAT(error({}, "1,a b,c\n2,d,e\n"), HasSubstr("list its columns in data.columns"));
  EXPECT_THAT(error({.has_header = false}, "1,a b,c\n"),
              HasSubstr("in.csv:1: the format has 2 columns, but this row has 3; list all"));
  EXPECT_THAT(error({.columns = {"label", "txt"}}, "1,a\n"),
              HasSubstr("data.columns has no 'text'"));
  EXPECT_THAT(error({.has_header = true}, "label|text\n"), HasSubstr("data.delimiter"));
  EXPECT_THAT(error({}, "label,text\n# note\n"), HasSubstr("set data.comment"));
  EXPECT_THAT(error({.quoting = Quoting::kDouble}, "label,text\n1,\"a\" b\n"),
              AllOf(HasSubstr("in.csv:2: a quote"), HasSubstr("data.quoting")));
}

TEST(Dialect, APredictionMayLackWhatTheModelDoesNotRead) {
  const Dialect news{.columns = {"label", "title", "text"}};
  for (const char* text : {"1,x,\"a, b\"\n", "x,\"a, b\"\n", "\"a, b\"\n"}) {
    EXPECT_THAT(unlabelled(news, text, "in.csv"), ElementsAre("[0][a,/b]")) << text;
  }
  EXPECT_THAT(unlabelled(news, "a, b\n\"c\n"), ElementsAre("[0][a,/b]", "[0][\"c]"));
  EXPECT_THAT(unlabelled({.delimiter = "|"}, "1|a b\n"), ElementsAre("[0][a/b]"));
}

TEST(Prediction, EachRowIsOneExample) {
  EXPECT_THAT(unlabelled({}, "text\n\"\"\n\nText\na\n", "in.csv"),
              ElementsAre("=label", "[0][]", "[0][]", "[0][Text]", "[0][a]"));
  EXPECT_THAT(unlabelled({}, "id,text\n,\n\n1,a\n", "in.csv"),
              ElementsAre("=label", "[0][]", "=", "[0][a]"));
  EXPECT_THAT(unlabelled({}, "text\n\"a\nb\nc\"\n", "in.tsv"),
              ElementsAre("=label", "[0][\"a]", "[0][b]", "[0][c\"]"));
}

/// The rows with their lines, read as a preparation would. Nothing if the file cannot be split.
std::optional<Texts> read_in_parts(const data::Format& format, const Path& file,
                                   std::int64_t bytes) {
  Texts rows;
  const auto visit = [&](const data::RecordBatch& batch) {
    data::Cells::Digits digits;
    for (Index record = 0; record < batch.size(); ++record) {
      const data::Cells& cells = batch.column(batch.column_count() - 1);
      std::string& row = rows.emplace_back(error_of([&] { batch.fail(record, ""); }));
      for (Index at = cells.start(record); at < cells.start(record + 1); ++at) {
        row += cells.text(at, digits);
      }
    }
  };
  try {
    Index lines = 0;
    for (data::Part part : format.split(std::array{file}, bytes)) {
      part.lines_before = lines;
      lines += format.read(part, visit).lines;
    }
  } catch (const data::CannotSplit&) {
    return std::nullopt;
  }
  return rows;
}

TEST(Parts, OfAnySizeHaveEachRowOnceAtItsLine) {
  const TempFolder folder;
  const auto lines = data::labelled_text_format();
  const auto sentences = data::conll_format(Texts{"word", "tag"}, 2);
  const std::vector<std::pair<const data::Format*, std::string>> files{
      {lines.get(),
       "\xEF\xBB\xBF"
       "1 a b\r\n\r\n2 a rather longer line\r\n3 é\r\n4 d"},
      {lines.get(), "label,text\n1,a\n2,\"b, c\"\n\n3,d\n"},
      {lines.get(), "{\"label\": 1, \"text\": \"a\"}\n\n{\"label\": 2, \"text\": \"b\"}\n"},
      {sentences.get(), "a A\nb B\n\n\n \nc C\n\nd D\ne E\nf F"},
  };
  for (const auto& [format, text] : files) {
    const Path file = folder.write("in", text);
    const std::optional<Texts> whole = read_in_parts(*format, file, std::ssize(text));
    EXPECT_GE(whole.value_or(Texts()).size(), 2U);
    for (std::int64_t bytes = 1; bytes < std::ssize(text); ++bytes) {
      EXPECT_GT(format->split(std::array{file}, bytes).size(), 1U);
      EXPECT_EQ(read_in_parts(*format, file, bytes), whole) << bytes << " bytes of " << text;
    }
  }
}

TEST(Parts, NeverCutARowOfSeveralLines) {
  const TempFolder folder;
  const auto format = data::labelled_text_format();
  const std::string text =
      "A "
      "title\nlabel,text\n1,\"a\n2,b\n3,c\"\n4,d\n5,e\n6,f\n7,g\n8,h\n9,i\n1,j\n2,k\n3,l\n4,m\n5,"
      "n\n";
  const Path file = folder.write("in.csv", text);
  const std::optional<Texts> whole = read_in_parts(*format, file, std::ssize(text));
  int splits = 0;
  for (std::int64_t bytes = 1; bytes < std::ssize(text); ++bytes) {
    const std::optional<Texts> rows = read_in_parts(*format, file, bytes);
    splits += rows ? 1 : 0;
    EXPECT_EQ(rows ? rows : whole, whole) << bytes;
  }
  EXPECT_GT(splits, 0);
  EXPECT_EQ(format->split(std::array{folder.write("cr", "1 a\r2 b\r3 c\r")}, 2).size(), 1U);
}

}  // namespace
}  // namespace troupe::test
