#include "dist/control/coordinator.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/host.h"
#include "dist/control/channel.h"
#include "dist/control/session.h"

namespace troupe::control {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTimeToShowToken = 10s;
constexpr Seconds kLongestTimeout = 1h;      // For the pace of a coordinator that does not watch.
constexpr std::size_t kMostStrangers = 256;  // Besides one for each rank.

/// Its time does not tell how much of a guess was right.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  if (guess.size() != secret.size()) return false;
  int differences = 0;
  for (std::size_t at = 0; at < secret.size(); ++at) differences |= guess[at] ^ secret[at];
  return differences == 0;
}

std::vector<std::string> addresses_for(Reach reach) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, ::freeifaddrs);
  const unsigned wanted = IFF_UP | (reach == Reach::kThisMachine ? IFF_LOOPBACK : 0);
  std::vector<std::string> addresses;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET ||
        (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != wanted) {
      continue;
    }
    const in_addr address = reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr;
    addresses.push_back(asio::ip::address_v4(ntohl(address.s_addr)).to_string());
  }
  return addresses;
}

}  // namespace

class Coordinator::Server {
 public:
  Server(int ranks, Reach reach, Supervision supervision)
      : ranks_(ranks),
        period_(
            beat_period(supervision.timeout > Seconds() ? supervision.timeout : kLongestTimeout)),
        session_(
            ranks, supervision.timeout,
            [this](int rank, const Frame& frame) { members_.at(rank)->write(frame); },
            std::move(supervision.on_end)),
        on_evaluation_(std::move(supervision.on_evaluation)) {
    using Address = asio::ip::address_v4;
    const bool is_local = reach == Reach::kThisMachine;
    try {
      acceptor_ = {context_, {is_local ? Address::loopback() : Address::any(), 0}};
    } catch (const boost::system::system_error& error) {
      throw Error("the coordinator cannot listen: {}", error.what());
    }
    ::fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    invitation_ = {random_word(), random_word(), acceptor_.local_endpoint().port(),
                   is_local ? std::vector{Address::loopback().to_string()} : addresses_for(reach)};
    if (invitation_.addresses.empty()) {
      throw Error("this machine has no IPv4 address that other hosts could reach");
    }
    sweep();
    thread_ = std::jthread([this] { context_.run(); });
  }
  Server(Server&&) = delete;
  ~Server() { context_.stop(); }

  [[nodiscard]] const Invitation& invitation() const { return invitation_; }
  [[nodiscard]] Stage stage() const { return stage_; }

  void request(bool stops) {
    asio::post(context_, [this, stops] { session_.request(stops); });
  }

  void answer_evaluation(const std::function<bool(const std::string&)>& ends_run) {
    const std::optional<std::string> evaluation = exchange_evaluation(std::nullopt);
    if (!evaluation) return;
    Frame answer;
    answer.mutable_decision()->set_ends_run(ends_run(*evaluation));
    asio::post(context_, [this, answer] { members_.at(0)->write(answer); });
  }

 private:
  using ChannelPtr = std::shared_ptr<Channel>;

  struct Stranger {
    std::weak_ptr<Channel> channel;
    Clock::time_point deadline;
  };

  std::optional<std::string> exchange_evaluation(std::optional<std::string> next) {
    const std::scoped_lock lock(mutex_of_evaluation_);
    return std::exchange(evaluation_, std::move(next));
  }

  void accept() {
    is_accepting_ = true;
    acceptor_.async_accept([this](Failure failure, Socket socket) {
      is_accepting_ = false;
      if (failure) return;  // Such as for want of descriptors. The next sweep tries again.
      // NOLINTNEXTLINE(bugprone-unused-return-value,cert-err33-c): it only makes frames prompter.
      socket.set_option(asio::ip::tcp::no_delay(true), failure);
      greet(std::make_shared<Channel>(std::move(socket)));
      accept();
    });
  }

  void sweep() {
    drop_strangers();
    if (!is_accepting_) accept();
    session_.tick();
    timer_.expires_after(std::chrono::ceil<Clock::duration>(period_));
    timer_.async_wait([this](Failure /*failure*/) { sweep(); });
  }

  void drop_strangers() {
    while (!strangers_.empty() && (strangers_.size() > kMostStrangers + ranks_ ||
                                   strangers_.begin()->second.deadline < Clock::now())) {
      if (const ChannelPtr channel = strangers_.begin()->second.channel.lock()) channel->close();
      strangers_.erase(strangers_.begin());
    }
  }

  void greet(const ChannelPtr& channel) {
    const Index number = ++greeted_;
    strangers_[number] = {channel, Clock::now() + kTimeToShowToken};
    drop_strangers();
    Frame greeting;
    greeting.mutable_greeting()->set_job(invitation_.job);
    channel->write(greeting);
    channel->read(kLongestStrangeFrame, [this, channel, number](const Frame& frame) {
      strangers_.erase(number);
      const Hello& hello = frame.hello();
      is_same_secret(hello.token(), invitation_.token) && session_.can_admit(hello.rank())
          ? welcome(channel, hello)
          : channel->close();
    });
  }

  void welcome(const ChannelPtr& channel, const Hello& hello) {
    const int rank = hello.rank();
    members_[rank] = channel;
    session_.admit(hello);
    const auto take = [this, rank](const Frame& frame) {
      session_.take(rank, frame);
      stage_ = session_.stage();
      if (rank != 0 || !frame.has_evaluation() || !on_evaluation_) return;
      exchange_evaluation(frame.evaluation().json());
      on_evaluation_();
    };
    channel->read_all(take, [this, rank] { session_.lose(rank); });
  }

  int ranks_;
  Seconds period_;
  Session session_;
  std::function<void()> on_evaluation_;
  std::mutex mutex_of_evaluation_;
  std::optional<std::string> evaluation_;  ///< One that waits for its answer.
  std::atomic<Stage> stage_ = Stage::kStarting;
  asio::io_context context_;
  asio::ip::tcp::acceptor acceptor_{context_};
  asio::steady_timer timer_{context_};
  Invitation invitation_;
  bool is_accepting_ = false;
  Index greeted_ = 0;
  std::map<Index, Stranger> strangers_;  ///< The oldest first.
  std::map<int, ChannelPtr> members_;
  std::jthread thread_;  ///< Last, so that it ends first.
};

bool has_loopback() { return !addresses_for(Reach::kThisMachine).empty(); }

Coordinator::Coordinator(int ranks, Reach reach, Supervision supervision)
    : server_(std::make_unique<Server>(ranks, reach, std::move(supervision))) {}

Coordinator::~Coordinator() = default;

const Invitation& Coordinator::invitation() const { return server_->invitation(); }

Stage Coordinator::stage() const { return server_->stage(); }

void Coordinator::request(bool stops) { server_->request(stops); }

void Coordinator::answer_evaluation(const std::function<bool(const std::string&)>& ends_run) {
  server_->answer_evaluation(ends_run);
}

}  // namespace troupe::control
