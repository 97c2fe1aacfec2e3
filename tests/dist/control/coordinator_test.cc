#include "dist/control/coordinator.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <future>

#include "core/base/host.h"
#include "dist/control/member.h"
#include "dist/control/session.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using control::Coordinator;
using control::Member;

/// A plain connection to the test's own coordinator.
class Stray {
 public:
  Stray(const Coordinator& coordinator, std::string_view bytes) {
    sockaddr_in address{AF_INET, htons(coordinator.invitation().port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(::connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  Stray(Stray&&) = delete;
  ~Stray() { ::close(socket_); }

  /// Returns once the coordinator has hung up.
  [[nodiscard]] std::string all_it_hears() const {
    std::string heard;
    std::array<char, 256> buffer{};
    for (ssize_t count = 0; (count = ::read(socket_, buffer.data(), buffer.size())) > 0;) {
      heard.append(buffer.data(), count);
    }
    return heard;
  }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM, 0);
};

std::string framed(const std::string& body) {
  return std::string{static_cast<char>(body.size()), 0, 0, 0} + body;
}

control::Join join_as(int rank, const std::string& build = "1") {
  control::Join join;
  join.mutable_plan()->add_placements(rank + 1);
  control::Fact& fact = *join.add_facts();
  fact.set_name("the build");
  fact.set_value(build);
  return join;
}

/// Their answers.
std::array<control::Start, 2> join_both(const Coordinator& coordinator,
                                        const control::Join& second) {
  auto first = std::async(std::launch::async, [&] {
    return Member(coordinator.invitation(), 0).join(join_as(0), 1min);
  });
  control::Start start = Member(coordinator.invitation(), 1).join(second, 1min);
  return {first.get(), start};
}

TEST(Coordinator, HandsEveryRankThePlanOfTheFirstAndOnlyThatOneTheListOfAll) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  EXPECT_THAT(coordinator.invitation().addresses, ElementsAre("127.0.0.1"));
  const auto [first, second] = join_both(coordinator, join_as(1));
  EXPECT_THAT(second.plan().placements(), ElementsAre(1));
  EXPECT_EQ(first.processes(1).host(), host_name());
  EXPECT_EQ(second.processes_size(), 0);
}

TEST(Coordinator, RefusesRanksThatDiffer) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  EXPECT_EQ(
      error_of([&] { join_both(coordinator, join_as(1, "2")); }),
      "rank 1 on " + host_name() + " differs from rank 0: the build is 2 there and 1 on rank 0");
}

TEST(Coordinator, DropsStrayAndMalformedConnectionsAndGoesOn) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  const Stray silent(coordinator, "");
  const Stray cut_short(coordinator, framed("abcdef").substr(0, 6));
  control::Frame without_token;
  *without_token.mutable_join() = join_as(1, "stray");
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string(4, '\xFF'), framed("\xFF\xFF\xFF"),
        framed(""), framed(without_token.SerializeAsString())}) {
    EXPECT_THAT(Stray(coordinator, bytes).all_it_hears(),
                Not(HasSubstr(coordinator.invitation().token)));
  }
  control::Invitation forged = coordinator.invitation();
  forged.token.back() ^= 1;
  EXPECT_THAT(error_of<Error>([&] { const Member member(forged, 0); }),
              HasSubstr("did not accept this rank's token"));
  EXPECT_THAT(error_of<Error>([&] { const Member member(coordinator.invitation(), 2); }),
              HasSubstr("did not accept"));

  EXPECT_EQ(join_both(coordinator, join_as(1))[0].processes_size(), 2);
}

TEST(Coordinator, DropsTheOldestOfTooManySilentConnections) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  std::deque<Stray> strays;
  while (strays.size() < 300) strays.emplace_back(coordinator, "");
  EXPECT_THAT(strays.front().all_it_hears(), HasSubstr(coordinator.invitation().job));
  EXPECT_EQ(join_both(coordinator, join_as(1))[0].processes_size(), 2);
}

TEST(Member, GivesItsTokenOnlyToItsOwnJob) {
  const Coordinator other(2, control::Reach::kThisMachine);
  control::Invitation invitation = control::Invitation::parse(other.invitation().to_text());
  invitation.job = "another";
  EXPECT_THAT(error_of<Error>([&] { const Member member(invitation, 0); }),
              HasSubstr("cannot reach the coordinator"));
}

/// Three ranks under a timeout of 10 s, which is 40 ticks.
class Watched : public ::testing::Test {
 protected:
  Watched() {
    for (int rank = 0; rank < 3; ++rank) {
      control::Hello hello;
      hello.set_rank(rank);
      hello.mutable_process()->set_host(fmt::format("h{}", rank));
      hello.mutable_process()->set_pid(100 + rank);
      session.admit(hello);
    }
  }

  void beat(int rank, std::uint64_t progress, const std::string& doing, int effort = 0) {
    control::Frame frame;
    frame.mutable_beat()->set_effort(effort);
    frame.mutable_beat()->set_step(7);
    frame.mutable_beat()->set_progress(progress);
    frame.mutable_beat()->set_doing(doing);
    frame.mutable_beat()->set_only_waits(doing.starts_with("waiting"));
    session.take(rank, frame);
  }

  /// Returns the ticks until the attempt ended, or `most`.
  int run(int most, const std::function<void(int tick)>& beats) {
    int ticks = 0;
    for (; ticks < most && endings.empty(); ++ticks) {
      beats(ticks);
      session.tick();
    }
    return ticks;
  }

  std::vector<int> dismissed;
  std::vector<std::string> endings;
  control::Session session{
      3, 10s,
      [this](int rank, const control::Frame& frame) {
        if (frame.has_dismissal()) dismissed.push_back(rank);
      },
      [this](const control::Ending& ending) { endings.push_back(ending.text); }};
};

TEST_F(Watched, LongWorkOfOneRankIsNoStall) {
  const auto beats = [&](int tick) {
    beat(0, tick, "busy with the saving of the model");
    for (const int rank : {1, 2}) beat(rank, 0, "waiting for rank 0");
  };
  EXPECT_EQ(run(1000, beats), 1000);
}

TEST_F(Watched, ASilentRankIsNamedWithWhatItWasDoing) {
  beat(2, 0, "busy with an evaluation");
  EXPECT_LT(run(1000,
                [&](int /*tick*/) {
                  for (const int rank : {0, 1}) beat(rank, 0, "waiting for rank 2");
                }),
            40);
  EXPECT_THAT(endings,
              ElementsAre(AllOf(HasSubstr("rank 2 (pid 102 on h2) has been silent"),
                                HasSubstr("after step 7 it was busy with an evaluation"))));
  EXPECT_THAT(dismissed, ElementsAre(2, 1, 0));
}

TEST_F(Watched, ARankThatBeatsButGetsNoFurtherIsNamedRatherThanThoseThatWait) {
  const auto beats = [&](int /*tick*/) {
    beat(1, 5, "busy with the writing of a checkpoint");
    for (const int rank : {0, 2}) beat(rank, 0, "waiting for rank 1");
  };
  EXPECT_LT(run(1000, beats), 40);
  EXPECT_THAT(endings,
              ElementsAre(AllOf(HasSubstr("rank 1 (pid 101 on h1): after step 7 it was busy"),
                                Not(HasSubstr("h0")), Not(HasSubstr("h2")))));
}

TEST_F(Watched, ARankThatComputesWithoutGettingFurtherHasThreeTimeouts) {
  const auto beats_with_progress_each = [&](int ticks) {
    return [this, ticks](int tick) {
      beat(1, tick / ticks, "busy with an evaluation", tick);
      for (const int rank : {0, 2}) beat(rank, 0, "waiting for rank 1");
    };
  };
  EXPECT_EQ(run(1000, beats_with_progress_each(80)), 1000);
  EXPECT_LT(run(1000, beats_with_progress_each(1000)), 120);
  EXPECT_THAT(endings, ElementsAre(AllOf(HasSubstr("rank 1 (pid 101 on h1)"),
                                         HasSubstr("endless loop"), Not(HasSubstr("h0")))));
}

TEST_F(Watched, OnlyTheFirstLossCountsAndARankThatSaidFarewellIsNone) {
  control::Frame farewell;
  farewell.mutable_farewell()->set_is_shared(true);
  session.take(1, farewell);
  for (const int rank : {1, 2, 0}) session.lose(rank);
  EXPECT_THAT(endings, ElementsAre(HasSubstr("rank 2 (pid 102 on h2) died")));
}

}  // namespace
}  // namespace troupe::test
