#include "core/data/encode/number_statistics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

using testing::ElementsAre;

NumberStatistics statistics_of(const std::vector<double>& numbers, Index width, Index buckets) {
  NumberSummary summary(width, buckets);
  summary.add(numbers);
  return summary.finish();
}

std::vector<double> skewed_numbers(int count, double offset) {
  std::vector<double> numbers;
  for (int at = 0; at < count; ++at) {
    numbers.push_back(offset + std::exp(18 * RandomKey(7).with(at).uniform()) - 50);
  }
  return numbers;
}

TEST(NumberStatistics, StandardizesEachPlaceOfAVector) {
  std::vector<double> rows{1, 10, 0.1, 3, 30, 0.1, 1, 30, 0.1, 3, 10, 0.1, 2, 20, 0.1, 2, 20, 0.1};
  const NumberStatistics statistics = statistics_of(rows, 3, 0);
  const double spread = std::sqrt(2.0 / 3);
  EXPECT_THAT(statistics.deviations,
              ElementsAre(testing::DoubleEq(spread), testing::DoubleEq(10 * spread), 1));
  statistics.standardize(rows);
  EXPECT_DOUBLE_EQ(rows[3], 1 / spread);
  EXPECT_DOUBLE_EQ(rows[10], -1 / spread);
  EXPECT_NEAR(rows[2], 0, 1e-15);
}

TEST(NumberStatistics, ALargeMeanCostsTheDeviationNothing) {
  EXPECT_THAT(statistics_of({1.7e12 - 1, 1.7e12 + 1}, 1, 0).deviations, ElementsAre(1));
  EXPECT_THAT(statistics_of({1.7e12 - 0.5, 1.7e12 + 0.5}, 1, 0).deviations, ElementsAre(0.5));
  EXPECT_THROW(statistics_of({1e200, 2}, 1, 0), InputError);
}

TEST(NumberStatistics, QuantilesOfFewValuesAreExact) {
  const NumberStatistics statistics = statistics_of({8, -1, 3, 2, 7, 0, 6, 5}, 1, 4);
  EXPECT_THAT(statistics.boundaries, ElementsAre(2, 5, 7));
  EXPECT_EQ(statistics.bucket_of(-1e300), 0);
  EXPECT_EQ(statistics.bucket_of(4.9), 1);
  EXPECT_EQ(statistics.bucket_of(5), 2);
  EXPECT_EQ(statistics.bucket_of(1e300), 3);
  EXPECT_THAT(statistics_of({0.0, -0.0}, 1, 4).boundaries, ElementsAre());
}

TEST(NumberStatistics, ACommonValueHasABucketToItself) {
  std::vector<double> numbers(1000, 0);
  numbers.insert(numbers.end(), {-1, 1, 2, 3, 4});
  EXPECT_THAT(statistics_of(numbers, 1, 4).boundaries, ElementsAre(0, 1, 3));
  EXPECT_THAT(statistics_of(numbers, 1, 9).boundaries, ElementsAre(0, 1, 2, 3, 4));
}

TEST(NumberStatistics, BucketsOfManyValuesAreEven) {
  for (const bool is_times : {false, true}) {
    std::vector<double> numbers = skewed_numbers(200000, 0);
    for (int at = 0; is_times && at < std::ssize(numbers); ++at) numbers[at] = 1.4e9 + 300.0 * at;
    const NumberStatistics statistics = statistics_of(numbers, 1, 20);
    std::vector<int> sizes(20);
    for (const double number : numbers) ++sizes.at(statistics.bucket_of(number));
    for (const int size : sizes) EXPECT_NEAR(size, 10000, 50);
  }
}

TEST(NumberStatistics, DoNotDependOnHowTheNumbersWereDivided) {
  const std::vector<double> numbers = skewed_numbers(150000, 3);
  for (const Index buckets : {0, 16}) {
    NumberSummary few(2, buckets);
    NumberSummary many(2, buckets);
    few.add(std::span(numbers).last(1000));
    many.add(std::span(numbers).first(numbers.size() - 1000));
    const NumberSummary sent = few;
    few.merge(many);
    many.merge(sent);
    const NumberStatistics whole = statistics_of(numbers, 2, buckets);
    EXPECT_EQ(few.finish(), whole);
    EXPECT_EQ(many.finish(), whole);
    EXPECT_EQ(nlohmann::json::parse(nlohmann::json(whole).dump()).get<NumberStatistics>(), whole);
  }
}

}  // namespace
}  // namespace troupe::data
