#include "dist/control/member.h"

#include <fmt/ranges.h>

#include <optional>

#include "core/base/error.h"
#include "dist/control/channel.h"

namespace troupe::control {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kTimeToConnect(30);

}  // namespace

struct Member::Link {
  /// Returns early if nothing is under way any more.
  void run_until(const std::function<bool()>& is_done, std::chrono::duration<double> timeout) {
    const Clock::time_point deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
    context.restart();
    while (!is_done() && context.run_one_until(deadline) > 0) {
    }
  }

  /// All addresses at once, because one that leads nowhere may take minutes to say so.
  void connect(const Invitation& invitation) {
    std::vector<std::shared_ptr<Channel>> attempts;
    for (const std::string& address : invitation.addresses) {
      const auto attempt = attempts.emplace_back(std::make_shared<Channel>(Socket(context)));
      const auto take_greeting = [this, attempt, job = invitation.job](const Frame& frame) {
        if (!channel && frame.greeting().job() == job) channel = attempt;
      };
      attempt->socket().async_connect({asio::ip::make_address(address), invitation.port},
                                      [attempt, take_greeting](boost::system::error_code failure) {
                                        if (!failure) {
                                          attempt->read(kLongestStrangeFrame, take_greeting);
                                        }
                                      });
    }
    run_until([&] { return channel != nullptr; }, kTimeToConnect);
    for (const std::shared_ptr<Channel>& attempt : attempts) {
      if (attempt != channel) attempt->close();
    }
  }

  /// A frame of no kind if none comes.
  Frame ask(const Frame& question, std::chrono::duration<double> timeout) {
    answer.reset();
    channel->write(question);
    channel->read(kLongestFrame, [this](const Frame& frame) { answer = frame; });
    run_until([&] { return answer.has_value(); }, timeout);
    return answer.value_or(Frame());
  }

  asio::io_context context;
  std::shared_ptr<Channel> channel;
  std::optional<Frame> answer;
};

Member::Member(const Invitation& invitation) : link_(std::make_unique<Link>()) {
  link_->connect(invitation);
  if (!link_->channel) {
    throw Error("{} cannot reach the coordinator on port {} of {}; is a firewall in the way?",
                host_name(), invitation.port, fmt::join(invitation.addresses, " or "));
  }
  Frame hello;
  hello.mutable_hello()->set_token(invitation.token);
  if (!link_->ask(hello, kTimeToConnect).has_welcome()) {
    throw Error("the coordinator did not accept this rank's token");
  }
}

Member::~Member() = default;

Start Member::join(const Join& mine, std::chrono::duration<double> timeout) {
  Frame question;
  *question.mutable_join() = mine;
  const Frame answer = link_->ask(question, timeout);
  if (answer.has_refusal()) throw InputError("{}", answer.refusal().reason());
  if (!answer.has_start()) throw Error("the coordinator did not start the job");
  return answer.start();
}

}  // namespace troupe::control
