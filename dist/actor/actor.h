#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "core/base/profile.h"

namespace troupe::actor {

class Actor;

/// Runs actors until none has anything left to do. A stage is a thread, on which its actors take
/// turns. The system must outlive its actors.
class System {
 public:
  explicit System(int stages);
  System(System&&) = delete;
  ~System();

  /// Returns when no message is on its way and no actor can fire. The first exception from an actor
  /// stops all the others and comes out here. Actors that wait for each other are an error too, so
  /// a deadlock is reported rather than sat through.
  void run();

  /// Before the run. Adds a track for each actor, on which it then records what it does.
  void profile_in(std::deque<profile::Track>& tracks);

 private:
  friend class Actor;
  struct State;

  std::unique_ptr<State> state_;
};

/// The owner of some state. All its code runs on its strand, so that state needs no lock.
class Actor {
 public:
  Actor(System& system, int stage, std::string name);
  Actor(Actor&&) = delete;
  virtual ~Actor();

  /// From any thread: runs `change` on the actor's strand, then lets the actor fire.
  void post(std::function<void()> change);

 protected:
  /// Does one piece of work if the actor has the inputs and the credit for it, and returns whether
  /// it did. It never waits for another actor of this system.
  virtual bool fire() = 0;

  /// Calls `tick` on the strand again and again. That does not keep the system running.
  void every(std::chrono::milliseconds period, std::function<void()> tick);

 private:
  friend class System;
  template <class Message>
  friend class Inbox;
  struct Strand;

  System::State& system_;
  std::string name_;
  std::unique_ptr<Strand> strand_;
  profile::Track* track_ = nullptr;
  int held_messages_ = 0;  ///< In all its inboxes.
};

}  // namespace troupe::actor
