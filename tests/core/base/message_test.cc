#include "core/base/message.h"

#include "core/base/suggest.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

using ::testing::EndsWith;
using ::testing::StartsWith;

TEST(Message, ControlCharactersAreSpeltOutAndOtherTextStays) {
  const std::string text = "\x1B[2J\r\x7F\u009B\u2028\x9B S\\NP na\u00EFve\t\n";
  EXPECT_EQ(printable(text), "\\u001b[2J\\u000d\\u007f\\u009b\\u2028\\x9b S\\NP na\u00EFve\t\n");
  EXPECT_THAT(as_cell(text), EndsWith("na\u00EFve\\t\\n"));
  EXPECT_EQ(printable(printable(text)), printable(text));
  EXPECT_EQ(printable(std::string(1, '\0')), "\\u0000");
}

TEST(Message, AQuotedArgumentIsOneShortLine) {
  const std::string huge = "first\n" + std::string(1 << 20, '\'') + "last";
  const std::string said =
      Error("{:.1f}: got '{}', not '{}'\nnext {}", 0.25, huge, 7, "line").what();
  EXPECT_THAT(said, AllOf(StartsWith("0.2: got 'first\\n''"), HasSubstr(" [...] "),
                          EndsWith("last', not '7'\nnext line")));
  EXPECT_LT(said.size(), 200);
}

TEST(Message, NoneIsLongWhateverItIsMadeOf) {
  for (const std::string_view unit : {"\u20AC", "\x1B", "ab\n"}) {
    std::string huge;
    while (huge.size() < 1 << 20) huge += unit;
    const std::string said = Error("file:3: {}; try this", huge).what();
    EXPECT_THAT(said, AllOf(StartsWith("file:3: "), EndsWith("; try this")));
    EXPECT_LE(said.size(), 8000);
    EXPECT_EQ(printable(said), said);  // So no character was cut in two.
    EXPECT_EQ(said.find("\\x"), std::string::npos);
    EXPECT_LT(suggest(huge, std::vector<std::string>(100, "x" + std::string(500, 'y'))).size(),
              8000);
  }
}

}  // namespace
}  // namespace troupe::test
