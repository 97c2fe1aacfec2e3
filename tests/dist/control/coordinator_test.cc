#include "dist/control/coordinator.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <future>

#include "dist/control/member.h"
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
  join.set_rank(rank);
  join.mutable_process()->set_host(fmt::format("host{}", rank));
  join.mutable_plan()->add_placements(rank + 1);
  control::Fact& fact = *join.add_facts();
  fact.set_name("the build");
  fact.set_value(build);
  return join;
}

/// Rank 1's answer.
control::Start join_both(const Coordinator& coordinator, const control::Join& second) {
  const auto first = std::async(std::launch::async,
                                [&] { Member(coordinator.invitation()).join(join_as(0), 1min); });
  control::Start start = Member(coordinator.invitation()).join(second, 1min);
  first.wait();
  return start;
}

TEST(Coordinator, HandsEveryRankThePlanOfTheFirst) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  EXPECT_THAT(coordinator.invitation().addresses, ElementsAre("127.0.0.1"));
  const control::Start start = join_both(coordinator, join_as(1));
  EXPECT_THAT(start.plan().placements(), ElementsAre(1));
  EXPECT_EQ(start.processes(1).host(), "host1");
}

TEST(Coordinator, RefusesRanksThatDiffer) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  EXPECT_EQ(error_of([&] { join_both(coordinator, join_as(1, "2")); }),
            "rank 1 on host1 differs from rank 0: the build is 2 there and 1 on rank 0");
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
  EXPECT_THAT(error_of<Error>([&] { const Member member(forged); }),
              HasSubstr("did not accept this rank's token"));
  EXPECT_THAT(error_of<Error>([&] { Member(coordinator.invitation()).join(join_as(2), 1min); }),
              HasSubstr("did not start"));

  EXPECT_EQ(join_both(coordinator, join_as(1)).processes_size(), 2);
}

TEST(Coordinator, DropsTheOldestOfTooManySilentConnections) {
  const Coordinator coordinator(2, control::Reach::kThisMachine);
  std::deque<Stray> strays;
  while (strays.size() < 300) strays.emplace_back(coordinator, "");
  EXPECT_THAT(strays.front().all_it_hears(), HasSubstr(coordinator.invitation().job));
  EXPECT_EQ(join_both(coordinator, join_as(1)).processes_size(), 2);
}

TEST(Member, GivesItsTokenOnlyToItsOwnJob) {
  const Coordinator other(2, control::Reach::kThisMachine);
  control::Invitation invitation = control::Invitation::parse(other.invitation().to_text());
  invitation.job = "another";
  EXPECT_THAT(error_of<Error>([&] { const Member member(invitation); }),
              HasSubstr("cannot reach the coordinator"));
}

}  // namespace
}  // namespace troupe::test
