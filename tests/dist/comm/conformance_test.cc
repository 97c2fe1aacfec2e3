// What every transport must do, as seen through the Communicator.

#include "tests/dist/comm/conformance.h"

#include <bit>

#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using comm::Communicator;

/// Neighbours are added in pairs, and then those sums, until one is left.
template <class T>
Numbers tree_sum(int terms, Index count) {
  std::vector<Numbers> sums;
  for (int term = 0; term < terms; ++term) sums.push_back(random_numbers(count, term));
  for (Numbers& sum : sums) std::ranges::transform(sum, sum.begin(), [](double x) { return T(x); });
  for (int apart = 1; apart < terms; apart *= 2) {
    for (int left = 0; left + apart < terms; left += 2 * apart) {
      std::ranges::transform(sums[left], sums[left + apart], sums[left].begin(),
                             [](double a, double b) { return T(a) + T(b); });
    }
  }
  return sums.front();
}

template <class T>
Numbers sum_of(Communicator& ranks, Index count, int terms_each = 1, bool is_narrow = false) {
  const Workbench bench(std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64,
                        device_under_test());
  Tensor terms(*bench.device, bench.dtype, terms_each, count);
  for (int own = 0; own < terms_each; ++own) {
    write_values(*bench.stream, random_numbers(count, ranks.rank() * terms_each + own),
                 terms.view().slice_rows(own, 1));
  }
  ranks.allreduce_rows(terms.view(), *bench.stream, "a test", is_narrow);
  return read_values(*bench.stream, terms.view().slice_rows(0, 1));
}

template <class T>
void check_sum(Communicator& ranks, Index count, int terms_each = 1) {
  EXPECT_EQ(
      distance(sum_of<T>(ranks, count, terms_each), tree_sum<T>(ranks.size() * terms_each, count)),
      0)
      << count << " values in " << terms_each << " terms on each of " << ranks.size();
}

void expect_same_on_all(Communicator& ranks, const Numbers& values) {
  const std::string mine(reinterpret_cast<const char*>(values.data()),
                         values.size() * sizeof(double));
  EXPECT_TRUE(ranks.broadcast_text(mine, "a test") == mine);
}

TEST(Conformance, AllreduceGivesEveryRankTheBitsOfTheFixedTree) {
  on_all_ranks([](Communicator& ranks) {
    for (const Index count : {0, 1, 2, 7, 100003}) {
      check_sum<float>(ranks, count);
      check_sum<double>(ranks, count);
    }
    for (const int terms_each : {2, 3, 5}) check_sum<float>(ranks, 37, terms_each);
    Numbers sums{1, static_cast<double>(ranks.rank())};
    ranks.allreduce(sums, "a test");
    EXPECT_THAT(sums, ElementsAre(ranks.size(), ranks.size() * (ranks.size() - 1) / 2));
  });
}

TEST(Conformance, InAnyOrderAllRanksStillGetTheSameBits) {
  on_all_ranks([](Communicator& ranks) {
    ranks.set_sum_order(comm::SumOrder::kAny);
    for (const Index count : {1, 7, 100003}) {
      const Numbers sum = sum_of<float>(ranks, count);
      EXPECT_LT(distance(sum, tree_sum<double>(ranks.size(), count)), 1e-5);
      expect_same_on_all(ranks, sum);
    }
    ranks.set_sum_order(comm::SumOrder::kTree);
  });
}

TEST(Conformance, AllreduceSendsWhatItsCostSaysAndHalfOfThatInBfloat16) {
  on_all_ranks([](Communicator& ranks) {
    constexpr Index kCount = 5040;
    for (const bool is_narrow : {false, true}) {
      const Index before = ranks.bytes_sent();
      const Numbers sum = sum_of<float>(ranks, kCount, 1, is_narrow);
      Numbers sent{static_cast<double>(ranks.bytes_sent() - before)};
      ranks.allreduce(sent, "a test");
      const double least = 2.0 * kCount * (is_narrow ? 2 : 4) * (ranks.size() - 1);
      // Where the ranks are no power of two, some slices also move within a half.
      EXPECT_GE(sent[0], least);
      EXPECT_LE(sent[0], least * (std::has_single_bit<unsigned>(ranks.size()) ? 1 : 1.3));
      EXPECT_LT(distance(sum, tree_sum<double>(ranks.size(), kCount)), 0.03 * ranks.size());
      expect_same_on_all(ranks, sum);
    }
  });
}

/// Rank r sends every rank r rows, and its number.
void check_round(Communicator& ranks, bool is_by_hosts) {
  const Workbench bench(DType::kFloat64, device_under_test());
  const int own = ranks.rank();
  std::vector<Tensor> rows;
  std::vector<int> numbers(ranks.size(), -1);
  comm::Round round;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    const View mine = rows.emplace_back(*bench.device, bench.dtype, own, 2).view();
    write_values(*bench.stream, Numbers(std::size_t{2} * own, 100 * own + peer), mine);
    round.send(peer, mine);
    round.send(peer, std::span(&own, 1));
    round.receive(peer, std::span(&numbers[peer], 1));
    round.receive(peer, rows.emplace_back(*bench.device, bench.dtype, peer, 2).view());
  }
  is_by_hosts ? ranks.run_by_hosts(std::move(round), *bench.stream, "a test")
              : ranks.run(std::move(round), *bench.stream, "a test");
  for (int peer = 0; peer < ranks.size(); ++peer) {
    EXPECT_EQ(numbers[peer], peer == own ? -1 : peer);
    if (peer == own) continue;
    EXPECT_EQ(read_values(*bench.stream, rows[2 * peer + 1].view()),
              Numbers(std::size_t{2} * peer, 100 * peer + own));
  }
}

TEST(Conformance, ARoundCarriesRowsAndValuesOfUnequalAndEmptySizes) {
  on_all_ranks([](Communicator& ranks) {
    check_round(ranks, /*is_by_hosts=*/false);
    check_round(ranks, /*is_by_hosts=*/true);
  });
}

TEST(Conformance, AllgatherTakesUnequalAndEmptyParts) {
  on_all_ranks([](Communicator& ranks) {
    const std::vector<std::string> texts =
        ranks.allgather_text(std::string(ranks.rank(), 'x'), "a test");
    for (int rank = 0; rank < ranks.size(); ++rank) {
      EXPECT_EQ(texts.at(rank), std::string(rank, 'x'));
    }
  });
}

TEST(Conformance, ALongMessageArrivesWhole) {
  std::string text(17 << 20, ' ');
  for (std::size_t at = 0; at < text.size(); at += 4099) text[at] = static_cast<char>(at % 127);
  on_all_ranks([&](Communicator& ranks) {
    EXPECT_TRUE(ranks.allgather_text(ranks.rank() == 0 ? text : "", "a test").front() == text);
  });
}

TEST(Conformance, GroupsWorkSideBySide) {
  on_all_ranks([](Communicator& ranks) {
    std::vector<int> members;
    for (int rank = ranks.size() - 1; rank >= 0; --rank) {
      if (rank % 2 == ranks.rank() % 2) members.push_back(rank);
    }
    Communicator group = ranks.group(members);
    EXPECT_EQ(group.allgather<int>(std::vector{ranks.rank()}, "a test"), members);
    check_sum<float>(group, 50);
    check_sum<float>(ranks, 50);
  });
}

TEST(Conformance, OneRanksErrorIsThrownByAll) {
  on_all_ranks([](Communicator& ranks) {
    ranks.agree("a test", [] {});
    const int last = ranks.size() - 1;
    try {
      ranks.agree("a test", [&] {
        if (ranks.rank() == last) throw InputError("no such file");
      });
      ADD_FAILURE() << "nothing was thrown";
    } catch (const comm::SharedError& error) {
      EXPECT_TRUE(error.is_input_error());
      EXPECT_EQ(error.what(),
                last == 0 ? "no such file" : fmt::format("rank {}: no such file", last));
    }
  });
}

TEST(Conformance, AMessageOfTheWrongSizeIsAnError) {
  on_all_ranks([](Communicator& ranks) {
    if (ranks.size() == 1 || ranks.rank() > 1) return;
    Communicator pair = ranks.group(std::vector{0, 1});
    const auto gather = [&] { pair.allgather<int>(std::vector<int>(ranks.rank() + 1), "a test"); };
    EXPECT_THAT(error_of<Error>(gather), HasSubstr("another size"));
  });
}

}  // namespace
}  // namespace troupe::test
