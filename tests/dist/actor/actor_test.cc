#include <atomic>
#include <numeric>

#include "dist/actor/mailbox.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

using actor::System;

/// Sends 0, 1, 2, ...
struct Counter final : actor::Actor {
  Counter(System& system, int stage, int count) : Actor(system, stage, "counter"), limit(count) {}

  bool fire() override {
    if (sent == limit || !out.has_credit()) return false;
    out.send(sent++);
    return true;
  }

  actor::Outbox<int> out{*this};
  int limit;
  std::atomic<int> sent = 0;
};

/// Fires as the test says.
struct Receiver final : actor::Actor {
  Receiver(System& system, int stage) : Actor(system, stage, "receiver") {}

  bool fire() override { return in.has_message() && on_message(in.front()); }
  using Actor::every;

  actor::Inbox<int> in{*this};
  std::function<bool(int)> on_message;
};

struct Actors : ::testing::Test {
  Actors() { counter.out.connect(receiver.in, 3); }

  System system{2};
  Counter counter{system, 0, 2000};
  Receiver receiver{system, 1};
};

TEST_F(Actors, MessagesComeInOrderAndTheSenderIsNeverMoreThanItsCreditsAhead) {
  int expected = 0;
  receiver.on_message = [&](int message) {
    EXPECT_EQ(message, expected++);
    EXPECT_LE(counter.sent, message + 3);
    receiver.in.release();
    return true;
  };
  system.run();
  EXPECT_EQ(expected, 2000);
}

TEST_F(Actors, ClosingAnInboxStopsItsSender) {
  receiver.on_message = [&](int message) {
    message == 10 ? receiver.in.close() : receiver.in.release();
    return true;
  };
  system.run();
  EXPECT_THAT(counter.sent.load(), AllOf(::testing::Ge(11), ::testing::Le(13)));
}

TEST_F(Actors, AnExceptionStopsThemAllAndComesOutOfRun) {
  receiver.on_message = [](int message) -> bool { throw InputError("message {} is bad", message); };
  EXPECT_EQ(error_of([&] { system.run(); }), "message 0 is bad");
}

TEST_F(Actors, ADeadlockIsAnErrorThatNamesTheActorEvenWithATimerRunning) {
  receiver.on_message = [](int /*message*/) { return false; };
  receiver.every(std::chrono::milliseconds(1), [] {});
  EXPECT_THAT(error_of<Error>([&] { system.run(); }), HasSubstr("'receiver' holds a message"));
  EXPECT_EQ(counter.sent, 3);
}

TEST(Actor, ATimerTicksWhileAnotherStageIsBusy) {
  System system(2);
  Counter counter(system, 0, 1);
  Receiver busy(system, 0);
  Receiver ticking(system, 1);
  counter.out.connect(busy.in, 1);
  std::atomic<int> ticks = 0;
  ticking.every(std::chrono::milliseconds(1), [&] {
    ++ticks;
    ticks.notify_all();
  });
  busy.on_message = [&](int /*message*/) {
    for (int seen = 0; seen < 3; seen = ticks) ticks.wait(seen);
    busy.in.release();
    return true;
  };
  system.run();
  EXPECT_GE(ticks, 3);
}

}  // namespace
}  // namespace troupe::test
