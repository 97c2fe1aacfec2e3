#include "dist/control/member.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <future>
#include <thread>

#include "core/base/activity.h"
#include "core/base/error.h"
#include "core/base/host.h"
#include "dist/control/channel.h"
#include "dist/control/watch.h"

namespace troupe::control {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kTimeToAnswer(30);

Frame present_beat() {
  const Vitals vitals = Vitals::take();
  Frame frame;
  Beat& beat = *frame.mutable_beat();
  if (vitals.step) beat.set_step(*vitals.step);
  beat.set_progress(vitals.progress);
  beat.set_effort(vitals.effort);
  beat.set_doing(vitals.doing);
  beat.set_only_waits(vitals.only_waits);
  return frame;
}

}  // namespace

class Member::Link {
 public:
  Link(Invitation invitation, Reactions reactions)
      : invitation_(std::move(invitation)), reactions_(std::move(reactions)) {
    connect();
    if (!channel_) {
      throw Error("{} cannot reach the coordinator on port {} of {}; is a firewall in the way?",
                  host_name(), invitation_.port, fmt::join(invitation_.addresses, " or "));
    }
    channel_->socket().set_option(asio::ip::tcp::no_delay(true));
    channel_->read_all([this](const Frame& frame) { take(frame); }, [this] { take_close(); });
    context_.restart();
    thread_ = std::jthread([this] {
      const auto stay_awake = asio::make_work_guard(context_);
      context_.run();
    });
  }
  Link(Link&&) = delete;
  ~Link() { context_.stop(); }

  [[nodiscard]] const Invitation& invitation() const { return invitation_; }

  void beat_now() {
    asio::post(context_, [this] { channel_->write(present_beat()); });
  }

  /// A frame of no kind if none comes.
  Frame ask(const Frame& question, Seconds timeout) {
    const auto promise = std::make_shared<std::promise<Frame>>();
    std::future<Frame> answer = promise->get_future();
    asio::post(context_, [this, promise, question] {
      asker_ = promise;
      is_leaving_ = question.has_farewell();
      channel_->socket().is_open() ? channel_->write(question) : give_answer({});
    });
    return answer.wait_for(timeout) == std::future_status::ready ? answer.get() : Frame();
  }

 private:
  /// All addresses at once, because one that leads nowhere may take minutes to say so.
  void connect() {
    std::vector<std::shared_ptr<Channel>> attempts;
    for (const std::string& address : invitation_.addresses) {
      const auto attempt = attempts.emplace_back(std::make_shared<Channel>(Socket(context_)));
      const auto take_greeting = [this, attempt](const Frame& frame) {
        if (!channel_ && frame.greeting().job() == invitation_.job) channel_ = attempt;
      };
      attempt->socket().async_connect({asio::ip::make_address(address), invitation_.port},
                                      [attempt, take_greeting](Failure failure) {
                                        if (!failure) {
                                          attempt->read(kLongestStrangeFrame, take_greeting);
                                        }
                                      });
    }
    for (const Clock::time_point deadline = Clock::now() + kTimeToAnswer;
         !channel_ && context_.run_one_until(deadline) > 0;) {
    }
    for (const std::shared_ptr<Channel>& attempt : attempts) {
      if (attempt != channel_) attempt->close();
    }
  }

  void take(const Frame& frame) {
    silence_.renew();
    if (frame.has_beat()) {
      first_ranks_beat_ = frame.beat();
    } else if (frame.has_request()) {
      if (reactions_.on_request) reactions_.on_request(frame.request().stops());
    } else {
      if (frame.has_dismissal() && is_watched() && reactions_.on_dismissed) {
        reactions_.on_dismissed();
      }
      if (frame.welcome().timeout_s() > 0) beat(timeout_ = Seconds(frame.welcome().timeout_s()));
      give_answer(frame);
    }
  }

  void take_close() {
    lose_coordinator("its coordinator has ended");
    give_answer({});
  }

  void give_answer(const Frame& frame) {
    if (asker_) std::exchange(asker_, nullptr)->set_value(frame);
  }

  void beat(Seconds timeout) {
    const Seconds period = beat_period(timeout);
    if (silence_.runs_out(period, timeout)) {
      lose_coordinator(fmt::format(
          "its coordinator has been silent for {}, so that is stopped or a link is cut. Of rank 0, "
          "the last news is that {}",
          silence_.waited(), last_known(first_ranks_beat_)));
      return channel_->close();
    }
    channel_->write(present_beat());
    timer_.expires_after(std::chrono::ceil<Clock::duration>(period));
    timer_.async_wait([this, timeout](Failure /*failure*/) { beat(timeout); });
  }

  [[nodiscard]] bool is_watched() const { return timeout_ > Seconds() && !is_leaving_; }

  void lose_coordinator(const std::string& reason) {
    if (is_watched() && reactions_.on_lost) std::exchange(reactions_.on_lost, nullptr)(reason);
  }

  Invitation invitation_;
  Reactions reactions_;
  asio::io_context context_;
  asio::steady_timer timer_{context_};
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<std::promise<Frame>> asker_;
  Seconds timeout_{};
  Patience silence_;
  Beat first_ranks_beat_;
  bool is_leaving_ = false;
  std::jthread thread_;  ///< Last, so that it ends first.
};

Member::Member(const Invitation& invitation, int rank, Reactions reactions)
    : link_(std::make_unique<Link>(invitation, std::move(reactions))) {
  Frame question;
  Hello& hello = *question.mutable_hello();
  hello.set_token(invitation.token);
  hello.set_rank(rank);
  hello.mutable_process()->set_host(host_name());
  hello.mutable_process()->set_pid(::getpid());
  if (!link_->ask(question, kTimeToAnswer).has_welcome()) {
    throw Error("the coordinator did not accept this rank's token or number");
  }
}

Member::~Member() = default;

const Invitation& Member::invitation() const { return link_->invitation(); }

Start Member::join(const Join& mine, Seconds timeout) {
  const Activity activity("the start", Activity::Kind::kWait);
  Frame question;
  *question.mutable_join() = mine;
  const Frame answer = link_->ask(question, timeout);
  if (answer.has_refusal()) throw InputError("{}", answer.refusal().reason());
  if (!answer.has_start()) throw Error("the coordinator did not start the job");
  return answer.start();
}

bool Member::ends_after(const std::string& evaluation) {
  Frame question;
  question.mutable_evaluation()->set_json(evaluation);
  return link_->ask(question, std::chrono::years(1)).decision().ends_run();
}

void Member::beat_now() { link_->beat_now(); }

void Member::leave(const Ending& ending) {
  Frame question;
  Farewell& farewell = *question.mutable_farewell();
  farewell.set_kind(static_cast<int>(ending.kind));
  // A frame that is too long would pass for this rank's death.
  farewell.set_text(ending.kind == Ending::Kind::kDone ? ending.text : readable(ending.text));
  farewell.set_is_shared(ending.is_shared);
  link_->ask(question, kTimeToAnswer);
}

}  // namespace troupe::control
