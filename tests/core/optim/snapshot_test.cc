#include "core/optim/snapshot.h"

#include <numeric>

#include "core/base/exact_sum.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

constexpr Index kCols = 512;
constexpr OptimizerOptions kDecayedAdam{.rule = UpdateRule::kAdam, .weight_decay = 0.01};

template <class Table>
void train(Table& table, const std::vector<typename Table::Id>& ids, Index step, Stream& stream) {
  Tensor gradient(stream.device(), DType::kFloat32, std::ssize(ids), kCols);
  write_values(stream, Numbers(ids.size() * kCols, 1.0 / static_cast<double>(step)),
               gradient.view());
  table.update_rows(ids, gradient.view(), kDecayedAdam, {step, 0.1}, stream);
}

template <class Table>
Numbers read(const Table& table, const std::vector<typename Table::Id>& ids, Stream& stream) {
  Tensor rows(stream.device(), DType::kFloat32, std::ssize(ids), kCols);
  table.read_rows(ids, rows.view(), stream);
  return read_values(stream, rows.view());
}

template <class Table>
Table make_table(const ParameterSpec& spec, Index rows, Stream& stream) {
  Table table(spec, RowRange::all(rows), stream.device());
  table.initialize(RandomKey(1), stream);
  table.prepare(kDecayedAdam, stream);
  return table;
}

/// One table is trained on while its snapshot is read. Restored into a second, and given the same
/// later steps, that must end as the first does.
template <class Table, class Ids>
void check_snapshot(const ParameterSpec& spec, Index places, const Ids& ids_of_step,
                    const std::vector<typename Table::Id>& all) {
  const Workbench bench;
  Stream& stream = *bench.stream;
  auto first = make_table<Table>(spec, places, stream);
  auto second = make_table<Table>(spec, places, stream);
  constexpr Index kBefore = 12;
  for (Index step = 1; step <= kBefore; ++step) train(first, ids_of_step(step), step, stream);

  Snapshot snapshot(first, {}, stream);
  Index last = kBefore;
  while (snapshot.has_chunk()) {
    ++last;
    train(first, ids_of_step(last), last, stream);
    EXPECT_LT(snapshot.backlog_bytes(), snapshot.resident_bytes() / 4);
    while (snapshot.backlog_bytes() > 0) second.restore(snapshot.next_chunk(), stream);
    if (snapshot.has_chunk()) second.restore(snapshot.next_chunk(), stream);
  }
  ASSERT_GT(last, kBefore + 1);
  EXPECT_NE(read(second, all, stream), read(first, all, stream));
  for (Index step = kBefore + 1; step <= last; ++step) {
    train(second, ids_of_step(step), step, stream);
  }
  EXPECT_EQ(read(second, all, stream), read(first, all, stream));
}

TEST(Snapshot, HasTheRowsOfItsOwnStepWhileTrainingGoesOn) {
  constexpr Index kRows = 1000;
  std::vector<Index> all(kRows);
  std::iota(all.begin(), all.end(), 0);
  const auto ids_of_step = [&](Index step) {
    std::vector<Index> ids = all;
    shuffle(ids, RandomKey(step));
    ids.resize(60);
    return ids;
  };
  check_snapshot<Weights>({.name = "table", .shape = {kRows, kCols}}, kRows, ids_of_step, all);
}

TEST(Snapshot, HasTheKeysAndCountsOfItsOwnStepThoughSlotsAreReused) {
  std::vector<RawKey> all;
  for (std::uint64_t key = 0; key < 1200; ++key) all.push_back({key});
  const auto ids_of_step = [&](Index step) {
    const auto window = std::span(all).subspan(step * 50, 90);
    return std::vector(window.begin(), window.end());
  };
  check_snapshot<KeyedTable>({.name = "table",
                              .shape = {0, kCols},
                              .admission = Admission{.after_steps = 2, .capacity = 430}},
                             1, ids_of_step, all);
}

TEST(ExactSum, DependsOnNeitherTheOrderNorTheGrouping) {
  std::vector<double> terms{0, 5e-324, 1e300};
  for (int index = 0; index < 500; ++index) {
    terms.push_back(std::ldexp(RandomKey(index).uniform(), 900 + index % 97));
  }
  ExactSum whole;
  for (const double term : terms) whole.add(term);
  EXPECT_NEAR(whole.value() / std::accumulate(terms.begin(), terms.end(), 0.0), 1, 1e-13);

  shuffle(terms, RandomKey(1));
  std::array<ExactSum, 3> parts;
  for (std::size_t at = 0; at < terms.size(); ++at) parts.at(at % 3).add(terms[at]);
  ExactSum::Digits digits{};
  for (const ExactSum& part : parts) {
    std::ranges::transform(part.digits(), digits, digits.begin(), std::plus());
  }
  EXPECT_EQ(ExactSum(digits).digits(), whole.digits());

  ExactSum small;
  for (const double term : {5e-324, 1e-323}) small.add(term);
  EXPECT_EQ(small.value(), 1.5e-323);
  small.add(std::nan(""));
  EXPECT_TRUE(std::isinf(ExactSum(small.digits()).value()));
}

TEST(ExactSum, TakesNegativeTerms) {
  ExactSum sum;
  for (const double term : {1e300, 0.25, -1e300, -1.0}) sum.add(term);
  EXPECT_EQ(sum.value(), -0.75);
  EXPECT_EQ(ExactSum(sum.digits()).value(), -0.75);
  ExactSum more;
  more.add(2);
  EXPECT_EQ((sum += more).value(), 1.25);
}

}  // namespace
}  // namespace troupe::test
