#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/error.h"
#include "core/data/batch/delay.h"
#include "core/data/formats/event_split.h"
#include "core/data/formats/packed_record.h"
#include "core/data/io/text.h"

namespace troupe::data {
namespace {

using testing::ElementsAre;

TEST(Instant, ReadsNumbersExactly) {
  EXPECT_EQ(Instant::of("1700000000123456789"), Instant{1700000000123456789});
  EXPECT_EQ(Instant::of("1700000000.000000001"), (Instant{1700000000, 1}));
  EXPECT_EQ(Instant::of("1.5e3"), Instant{1500});
  EXPECT_EQ(Instant::of("-0.25"), (Instant{-1, 750'000'000}));
  for (const char* text : {"-0.25", "-3", "0", "12.5", "-9223372036854775808"}) {
    EXPECT_EQ(Instant::of(text).number(), text);
  }
  EXPECT_EQ(Instant::of("2.25").since(Instant::of("-0.5")), 2.75);
}

TEST(Instant, ReadsDatesAsProgramsWriteThem) {
  for (const char* text : {"2024-02-29 23:30", "2024-02-29T23:30:00", "2024-02-29T23:30:00.000Z",
                           "2024-03-01 01:30:00+02:00", "2024-02-29 18:30:00 -0500",
                           "2024-03-01 00:30:00+01", "2024/2/29 23:30:00 UTC"}) {
    EXPECT_EQ(Instant::of(text), Instant{1709249400}) << text;
  }
  EXPECT_EQ(Instant::of("1969-12-31"), Instant{-86400});
  EXPECT_EQ(Instant::of("0987-06-05T04:03:02.10").date(), "0987-06-05 04:03:02.1");
  for (const char* text : {"", "nan", "1e30", "17/05/24", "05/17/2024", "2023-02-29", "2024-13-01",
                           "2024-05-17 25:00", "2024-05-17 08:30 PM", "2024-05-17 08:30 CET"}) {
    EXPECT_THROW(Instant::of(text), InputError) << text;
  }
}

TEST(EventLog, OrdersUsersAndTimesAndKeepsTiesInAnyMemory) {
  RecordBatch batch(3, "log");
  for (const Tokens& event : std::vector<Tokens>{{"10", "a", "5"},
                                                 {"9", "b", "256"},
                                                 {"10", "c", "-1"},
                                                 {"9", "d", "2.5"},
                                                 {"10", "e", "5.0"},
                                                 {"9", "f", "2.25"},
                                                 {"10", "a", "5"}}) {
    batch.add_record(std::vector<Tokens>{{event[0]}, {event[1]}, {event[2]}}, 1);
  }
  for (const std::size_t memory : {1, 100, 10000}) {
    EventLog log(memory);
    log.add(batch);
    Tokens histories;
    std::move(log).for_each_history([&](std::string_view user, std::span<const Event> events) {
      std::string& text = histories.emplace_back(user);
      for (const Event& event : events) text += packed_entry(event.record, EventLog::kItem);
    });
    EXPECT_THAT(histories, ElementsAre("9fdb", "10caea")) << memory;
  }
}

/// Of a history with an event at each time from 1 to 7, each example's times.
Tokens examples_of_week(const EventSplit& rules, Split split, std::size_t dropped = 0) {
  std::vector<Event> history;
  for (int time = 1; time <= 7; ++time) history.push_back({{time}});
  Tokens examples;
  for (const auto [example, later] : rules.examples(history, split, dropped)) {
    std::string& times = examples.emplace_back();
    for (const Event& event : example) times += event.time.number();
  }
  return examples;
}

TEST(EventSplit, ByLastEvents) {
  EXPECT_THAT(examples_of_week({}, Split::kTraining, 2), ElementsAre("12345"));
  EXPECT_THAT(examples_of_week({}, Split::kDev, 1), ElementsAre("123456"));
  EXPECT_THAT(examples_of_week({}, Split::kEvaluation), ElementsAre("1234567"));
  EXPECT_THAT(examples_of_week({}, Split::kDev, 9), ElementsAre());
  EXPECT_THAT(examples_of_week({.longest = 2}, Split::kTraining, 2), ElementsAre("1", "23", "45"));
  EXPECT_THAT(examples_of_week({.longest = 3}, Split::kDev, 1), ElementsAre("456"));
}

TEST(EventSplit, AtInstants) {
  EventSplit rules{.dev_from = Instant{4}, .test_from = Instant{6}};
  EXPECT_THAT(examples_of_week(rules, Split::kTraining), ElementsAre("123"));
  EXPECT_THAT(examples_of_week(rules, Split::kDev), ElementsAre("1234", "12345"));
  EXPECT_THAT(examples_of_week(rules, Split::kEvaluation), ElementsAre("123456", "1234567"));
  rules = {.test_from = Instant{6}, .longest = 3};
  EXPECT_THAT(examples_of_week(rules, Split::kTraining, 1), ElementsAre("1", "234"));
  EXPECT_THAT(examples_of_week(rules, Split::kDev), ElementsAre("345"));
  EXPECT_THAT(examples_of_week(rules, Split::kEvaluation), ElementsAre("456", "567"));
}

TEST(EventSplit, RefusesToRepeatAHugeHistory) {
  const std::vector<Event> history(20000);
  EventSplit rules{.test_from = Instant{0}};
  EXPECT_THROW(static_cast<void>(rules.examples(history, Split::kEvaluation, 0)), InputError);
  rules.longest = 50;
  EXPECT_EQ(rules.examples(history, Split::kEvaluation, 0).size(), history.size());
}

TEST(Delay, MovesKeysAndListsWithinEachSequence) {
  Ragged keys(1);
  keys.offsets = {{0, 2, 2, 3}};
  keys.ids = {0, 0, 0};
  keys.keys = {RawKey::of("a"), RawKey::of("b"), RawKey::of("c")};
  EXPECT_THAT(delayed(keys, {}).keys,
              ElementsAre(RawKey::of("</s>"), RawKey::of("a"), RawKey::of("</s>")));

  Ragged lists(2);
  lists.offsets = {{0, 2, 5}, {0, 1, 3, 5, 5, 6}};
  lists.ids = {1, 2, 3, 4, 5, 6};
  const Ragged later = delayed(lists, {});
  EXPECT_THAT(later.offsets, ElementsAre(ElementsAre(0, 2, 5), ElementsAre(0, 0, 1, 1, 3, 3)));
  EXPECT_THAT(later.ids, ElementsAre(1, 4, 5));
}

}  // namespace
}  // namespace troupe::data
