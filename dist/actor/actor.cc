#include "dist/actor/actor.h"

// Asio 1.74 compiles as C++20 only after <utility>.
#include <utility>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base/error.h"

namespace troupe::actor {

namespace asio = boost::asio;

struct System::State {
  void run_stage(asio::io_context& stage) {
    try {
      const auto stay_awake = asio::make_work_guard(stage);
      stage.run();
    } catch (...) {
      const std::scoped_lock lock(failure_mutex);
      if (!failure) failure = std::current_exception();
      stop();
    }
  }

  void finish_post() {
    if (--unfinished_posts == 0) stop();
  }

  void stop() {
    for (asio::io_context& stage : stages) stage.stop();
  }

  std::deque<asio::io_context> stages;
  std::vector<Actor*> actors;
  /// A post makes any further posts before it finishes, so at zero nothing can happen any more.
  std::atomic<int> unfinished_posts = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
};

struct Actor::Strand {
  explicit Strand(asio::io_context& stage) : executor(asio::make_strand(stage)), timer(executor) {}

  void repeat(std::chrono::milliseconds period, std::function<void()> tick) {
    timer.expires_after(period);
    timer.async_wait([this, period, tick = std::move(tick)](boost::system::error_code error) {
      if (error) return;
      tick();
      repeat(period, tick);
    });
  }

  asio::strand<asio::io_context::executor_type> executor;
  asio::steady_timer timer;
};

System::System(int stages) : state_(std::make_unique<State>()) { state_->stages.resize(stages); }

System::~System() = default;

void System::run() {
  if (state_->actors.empty()) return;
  for (Actor* actor : state_->actors) actor->post([] {});
  {
    std::vector<std::jthread> threads;
    for (asio::io_context& stage : state_->stages) {
      threads.emplace_back([&] { state_->run_stage(stage); });
    }
  }
  if (state_->failure) std::rethrow_exception(state_->failure);
  for (const Actor* actor : state_->actors) {
    if (actor->held_messages_ == 0) continue;
    throw Error("the actors wait for each other: '{}' holds a message and cannot fire",
                actor->name_);
  }
}

void System::profile_in(std::deque<profile::Track>& tracks) {
  for (Actor* actor : state_->actors) actor->track_ = &tracks.emplace_back(actor->name_);
}

Actor::Actor(System& system, int stage, std::string name)
    : system_(*system.state_),
      name_(std::move(name)),
      strand_(std::make_unique<Strand>(system_.stages.at(stage))) {
  system_.actors.push_back(this);
}

Actor::~Actor() { std::erase(system_.actors, this); }

void Actor::post(std::function<void()> change) {
  ++system_.unfinished_posts;
  asio::post(strand_->executor, [this, change = std::move(change)] {
    const profile::Track::Current track(track_);
    change();
    // One piece of work at a time, so that the others on this stage get their turns.
    if (fire()) post([] {});
    system_.finish_post();
  });
}

void Actor::every(std::chrono::milliseconds period, std::function<void()> tick) {
  strand_->repeat(period, std::move(tick));
}

}  // namespace troupe::actor
