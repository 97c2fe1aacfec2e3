#include <fmt/ranges.h>

#include "core/data/encode/dataset.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using data::ColumnType;

/// Each example on a line, with its columns' tokens.
std::string read_as(const data::Format& format, const std::string& text) {
  const TempFolder folder;
  std::string all;
  format.read_files(std::array{folder.write("file", text)}, [&](const data::Example& example) {
    if (example.is_blank) return;
    for (const data::Tokens& tokens : example.columns) {
      all += fmt::format("[{}]", fmt::join(tokens, "/"));
    }
    all += "\n";
  });
  return all;
}

std::string read_table(const std::string& text) {
  return read_as(*data::table_format({{"title", ColumnType::kText},
                                      {"ids", ColumnType::kList},
                                      {"price", ColumnType::kNumber}}),
                 text);
}

TEST(Table, ReadsTheSameHoweverItWasSaved) {
  const std::string clean = read_table("title,ids,price\nred hat,1 2,1.5\n,,2\n");
  EXPECT_EQ(clean, "[red/hat][1/2][1.5]\n[][][2]\n");
  for (const char* text :
       {"price\tother\tids\ttitle\n1,5\t\"x\" y\t1|2\tred hat\n2\t\t\t\n",
        "Sales, 2024\n\n Title ;IDS;Price\r\n\"red\r\nhat\";1,2;1,5;\r\n;;\r\n;;2",
        "sep=,\n\"title\",\"ids\",\"price\"\nred  hat, \"['1', '2']\" "
        ",1.5\ntitle,ids,price\n\"\",[],2\n"}) {
    EXPECT_EQ(read_table(text), clean) << text;
  }
  EXPECT_THAT(read_table("title,ids,price\n\"a \"\"b\"\"\",,1\n"), HasSubstr(R"([a/"b"])"));
}

TEST(Table, AStrayQuoteInATsvFileSwallowsNoRow) {
  EXPECT_EQ(read_table("price\tids\ttitle\n1\t(7, 8)\t\"great\n2\t\t5\"\n3\t\t\"two\nlines\"\n"),
            "[\"great][7/8][1]\n[5\"][][2]\n[two/lines][][3]\n");
}

TEST(Table, NamesTheLineAndTheCause) {
  const auto error = [](const std::string& text) { return error_of([&] { read_table(text); }); };
  EXPECT_THAT(error("title,ids,prize\na,1,2\n"),
              AllOf(HasSubstr("file:1: the header has no column 'price'"), HasSubstr("prize")));
  EXPECT_THAT(error("title,ids,price\na,1\n"),
              HasSubstr("file:2: the header has 3 columns, but this row has 2"));
  EXPECT_THAT(error("title,ids,price\na,1,2,3\n"), HasSubstr("this row has 4"));
  EXPECT_THAT(error("title,ids,price\n\"a,1,2\nb,1,2\n"), HasSubstr("file:2: a quote opens here"));
  EXPECT_THAT(error("title,ids,price\n\"a,1,2\n\"b,1,2\n"),
              HasSubstr("file:2: a quote opens here"));
  EXPECT_THAT(error("title,ids,price,ids\n"), HasSubstr("two columns named 'ids'"));

  const auto aligned = data::table_format({{"a", ColumnType::kList}, {"b", ColumnType::kList, 0}});
  EXPECT_THAT(error_of([&] { read_as(*aligned, "a,b\n1 2,3\n"); }),
              HasSubstr("file:2: 'b' has 1 entries, but 'a' has 2"));
}

TEST(Table, JsonLinesReadAsTheSameRows) {
  EXPECT_EQ(read_table(R"({"title": "red hat", "ids": [1.0, "2"], "price": 1.5}
                          {"price": "2", "ids": [], "title": null, "other": {}})"),
            read_table("title,ids,price\nred hat,1 2,1.5\n,,2\n"));
}

TEST(Table, APointAmongDecimalCommasIsNotGuessedAt) {
  EXPECT_THAT(error_of([] { read_table("title;ids;price\n;;1.234\n;;2,5\n"); }),
              HasSubstr("file:3: a column has both '2,5' and '1.234'"));
  EXPECT_EQ(read_table("title\tids\tprice\n\t\t-0,250\n\t\t1234,567\n"),
            "[][][-0.250]\n[][][1234.567]\n");
}

TEST(Table, WarnsOfATitleOfTotalsAndOfRoundedIds) {
  const TempFolder folder;
  const Path file = folder.write("file", "Sales\nid,n\nTotal,1\n1.23457E+11,2\nTotal,3\n\n");
  EXPECT_THAT(
      data::table_format({{"id"}})->read_files(std::array{file}, [](const auto& /*row*/) {}),
      ElementsAre(HasSubstr("file:2: this is taken as the header"),
                  HasSubstr("file:4: an id has an exponent"),
                  HasSubstr("file:5: the last row looks like totals")));
}

TEST(Libsvm, RefusesMalformedRows) {
  const auto error = [](const std::string& text) {
    return error_of([&] { read_as(*data::libsvm_format(), text); });
  };
  EXPECT_THAT(error("1 2:3\n1 2:x\n"), HasSubstr("file:2: expected FEATURE:NUMBER, got '2:x'"));
  EXPECT_THAT(error("1 2:3 2:4\n"), HasSubstr("the feature 2 is given twice"));
  EXPECT_THAT(error("2:3\n"), HasSubstr("expected a label"));
  EXPECT_THAT(error("1,2 2:3\n"), HasSubstr("a row has one label"));
  EXPECT_EQ(read_as(*data::libsvm_format(), "+1\n1.0\n"), "[1][][]\n[1][][]\n");
}

TEST(Histories, TakeAnySeparatorAndNeedAnItem) {
  const auto format = data::histories_format();
  for (const char* text : {"u\t1,2\n\n", "user_id,items\nu,\"1 2\"", "u ['1', '2']"}) {
    EXPECT_EQ(read_as(*format, text), "[u][1/2]\n");
  }
  std::string events;
  for (int row = 0; row < 60; ++row) events += fmt::format("u{},{},4.5,999\n", row / 5, row);
  EXPECT_THAT(error_of([&] { read_as(*format, events); }), HasSubstr("a row for each event"));
  EXPECT_THAT(error_of([&] { read_as(*format, "u 1\nv\n"); }),
              HasSubstr("file:2: expected a user and their items"));
}

TEST(Numbers, AreNeverGuessedAt) {
  data::Field field{.name = "price", .content = data::Content::kNumbers};
  const auto number = [&](const std::string& token) {
    const data::Encoding encoding{.fields = {field}, .vocabularies = {{"", {}}}};
    data::Dataset dataset(encoding);
    dataset.add({.columns = {{token}}});
    return dataset.gather(0, std::array{Index{0}}).numbers.at(0);
  };
  EXPECT_THAT(error_of([&] { number(""); }), HasSubstr("data.fields.price.missing"));
  EXPECT_THAT(error_of([&] { number("1,234"); }), HasSubstr("decimal point"));
  EXPECT_THAT(error_of([&] { number("inf"); }), HasSubstr("should be a number"));
  field.missing = -1;
  field.log = true;
  EXPECT_DOUBLE_EQ(number("NaN"), -std::log(2));
  EXPECT_DOUBLE_EQ(number("#N/A"), -std::log(2));
  EXPECT_DOUBLE_EQ(number("\u22122"), -std::log(3));
  EXPECT_DOUBLE_EQ(number("+2e0"), std::log(3));
}

}  // namespace
}  // namespace troupe::test
