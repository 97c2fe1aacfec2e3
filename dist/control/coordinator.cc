#include "dist/control/coordinator.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/random.h>

#include <deque>
#include <map>
#include <thread>

#include "core/base/error.h"
#include "dist/control/agreement.h"
#include "dist/control/channel.h"

namespace troupe::control {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Failure = boost::system::error_code;

constexpr auto kTimeToShowToken = 10s;
constexpr auto kSweepPeriod = 250ms;
constexpr std::size_t kMostStrangers = 256;  // Besides one for each rank.

std::string random_word() {
  std::array<std::uint8_t, 16> bytes{};
  if (::getentropy(bytes.data(), bytes.size()) != 0) throw Error("the system has no random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

/// Its time does not tell how much of a guess was right.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  if (guess.size() != secret.size()) return false;
  int differences = 0;
  for (std::size_t at = 0; at < secret.size(); ++at) differences |= guess[at] ^ secret[at];
  return differences == 0;
}

std::vector<std::string> outward_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw Error("this machine's addresses cannot be listed");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, ::freeifaddrs);
  std::vector<std::string> addresses;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET ||
        (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
      continue;
    }
    const in_addr address = reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr;
    addresses.push_back(asio::ip::address_v4(ntohl(address.s_addr)).to_string());
  }
  if (addresses.empty()) {
    throw Error("this machine has no IPv4 address that other hosts could reach");
  }
  return addresses;
}

}  // namespace

class Coordinator::Server {
 public:
  Server(int ranks, Reach reach) : ranks_(ranks) {
    using Address = asio::ip::address_v4;
    const bool is_local = reach == Reach::kThisMachine;
    try {
      acceptor_ = {context_, {is_local ? Address::loopback() : Address::any(), 0}};
    } catch (const boost::system::system_error& error) {
      throw Error("the coordinator cannot listen: {}", error.what());
    }
    ::fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    invitation_ = {random_word(), random_word(), acceptor_.local_endpoint().port(),
                   is_local ? std::vector{Address::loopback().to_string()} : outward_addresses()};
    sweep();
    thread_ = std::jthread([this] { context_.run(); });
  }
  Server(Server&&) = delete;
  ~Server() { context_.stop(); }

  [[nodiscard]] const Invitation& invitation() const { return invitation_; }

 private:
  using ChannelPtr = std::shared_ptr<Channel>;

  struct Stranger {
    std::weak_ptr<Channel> channel;
    Clock::time_point deadline;
  };

  void accept() {
    is_accepting_ = true;
    acceptor_.async_accept([this](Failure failure, Socket socket) {
      is_accepting_ = false;
      if (failure) return;  // Such as for want of descriptors. The next sweep tries again.
      greet(std::make_shared<Channel>(std::move(socket)));
      accept();
    });
  }

  void sweep() {
    drop_strangers();
    if (!is_accepting_) accept();
    timer_.expires_after(kSweepPeriod);
    timer_.async_wait([this](Failure /*failure*/) { sweep(); });
  }

  void drop_strangers() {
    std::erase_if(strangers_, [](const Stranger& stranger) { return stranger.channel.expired(); });
    while (!strangers_.empty() && (strangers_.size() > kMostStrangers + ranks_ ||
                                   strangers_.front().deadline < Clock::now())) {
      if (const ChannelPtr channel = strangers_.front().channel.lock()) channel->close();
      strangers_.pop_front();
    }
  }

  void greet(const ChannelPtr& channel) {
    strangers_.push_back({channel, Clock::now() + kTimeToShowToken});
    drop_strangers();
    Frame greeting;
    greeting.mutable_greeting()->set_job(invitation_.job);
    channel->write(greeting);
    channel->read(kLongestStrangeFrame, [this, channel](const Frame& frame) {
      is_same_secret(frame.hello().token(), invitation_.token) ? welcome(channel)
                                                               : channel->close();
    });
  }

  void welcome(const ChannelPtr& channel) {
    std::erase_if(strangers_, [&](const Stranger& one) { return one.channel.lock() == channel; });
    Frame answer;
    answer.mutable_welcome();
    channel->write(answer);
    channel->read(kLongestFrame, [this, channel](const Frame& frame) {
      const int rank = frame.join().rank();
      if (!frame.has_join() || rank < 0 || rank >= ranks_ || members_.contains(rank)) {
        return channel->close();
      }
      members_[rank] = {channel, frame.join()};
      if (std::ssize(members_) == ranks_) answer_all();
    });
  }

  void answer_all() {
    std::vector<Join> joins;
    for (const auto& [rank, member] : members_) joins.push_back(member.second);
    const Frame answer = settle(joins);
    for (const auto& [rank, member] : members_) member.first->write(answer);
  }

  int ranks_;
  asio::io_context context_;
  asio::ip::tcp::acceptor acceptor_{context_};
  asio::steady_timer timer_{context_};
  Invitation invitation_;
  bool is_accepting_ = false;
  std::deque<Stranger> strangers_;  ///< The oldest first.
  std::map<int, std::pair<ChannelPtr, Join>> members_;
  std::jthread thread_;  ///< Last, so that it ends first.
};

Coordinator::Coordinator(int ranks, Reach reach)
    : server_(std::make_unique<Server>(ranks, reach)) {}

Coordinator::~Coordinator() = default;

const Invitation& Coordinator::invitation() const { return server_->invitation(); }

}  // namespace troupe::control
