// What every transport must do, as seen through the Communicator.

#include "tests/dist/comm/conformance.h"

#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using comm::Communicator;

template <class T>
void check_sum(Communicator& ranks, Index count) {
  const Workbench bench(std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64,
                        device_under_test());
  Tensor tensor(*bench.device, bench.dtype, 1, count);
  write_values(*bench.stream, random_numbers(count, ranks.rank()), tensor.view());
  ranks.allreduce(tensor.view(), *bench.stream, "a test");

  std::vector<T> expected(count);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Numbers terms = random_numbers(count, rank);
    for (Index at = 0; at < count; ++at) expected[at] += static_cast<T>(terms[at]);
  }
  EXPECT_EQ(distance(read_values(*bench.stream, tensor.view()), {expected.begin(), expected.end()}),
            0)
      << count;
}

TEST(Conformance, AllreduceGivesEveryRankTheBitsOfTheSumInRankOrder) {
  on_all_ranks([](Communicator& ranks) {
    for (const Index count : {0, 1, 2, 7, 100003}) {
      check_sum<float>(ranks, count);
      check_sum<double>(ranks, count);
    }
    Numbers sums{1, static_cast<double>(ranks.rank())};
    ranks.allreduce(sums, "a test");
    EXPECT_THAT(sums, ElementsAre(ranks.size(), ranks.size() * (ranks.size() - 1) / 2));
  });
}

TEST(Conformance, AllreduceSendsWhatItsCostSays) {
  on_all_ranks([](Communicator& ranks) {
    const Index before = ranks.bytes_sent();
    check_sum<float>(ranks, Index{10} * ranks.size());
    EXPECT_EQ(ranks.bytes_sent() - before, 2 * 10 * 4 * (ranks.size() - 1));
  });
}

TEST(Conformance, ARoundCarriesRowsAndValuesOfUnequalAndEmptySizes) {
  on_all_ranks([](Communicator& ranks) {
    // Rank r sends every rank r rows, and its number.
    const Workbench bench(DType::kFloat64, device_under_test());
    const int own = ranks.rank();
    Tensor mine(*bench.device, bench.dtype, own, 2);
    write_values(*bench.stream, Numbers(std::size_t{2} * own, own), mine.view());
    std::vector<Tensor> rows;
    std::vector<int> numbers(ranks.size(), -1);
    comm::Round round;
    for (int peer = 0; peer < ranks.size(); ++peer) {
      round.send(peer, mine.view());
      round.send(peer, std::span(&own, 1));
      round.receive(peer, std::span(&numbers[peer], 1));
      round.receive(peer, rows.emplace_back(*bench.device, bench.dtype, peer, 2).view());
    }
    ranks.run(std::move(round), *bench.stream, "a test");
    for (int peer = 0; peer < ranks.size(); ++peer) {
      EXPECT_EQ(numbers[peer], peer == own ? -1 : peer);
      if (peer == own) continue;
      EXPECT_EQ(read_values(*bench.stream, rows[peer].view()),
                Numbers(std::size_t{2} * peer, peer));
    }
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
