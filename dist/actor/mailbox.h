#pragma once

// The two ends of an edge between actors. Each end belongs to one actor and is used only on that
// actor's strand. Sending a message takes a credit, and releasing it gives the credit back, so a
// fast sender waits for a slow receiver, and a message can lend a buffer until it is released.

#include <deque>
#include <memory>
#include <utility>

#include "core/base/error.h"
#include "dist/actor/actor.h"

namespace troupe::actor {

template <class Message>
class Inbox;

template <class Message>
class Outbox {
 public:
  explicit Outbox(Actor& owner) : owner_(owner) {}
  Outbox(Outbox&&) = delete;

  /// Before the system runs. An outbox that is never connected drops what it is given.
  void connect(Inbox<Message>& inbox, int credits) {
    inbox_ = &inbox;
    inbox.outbox_ = this;
    credits_ = credits;
  }

  [[nodiscard]] bool has_credit() const { return !is_closed_ && unreleased_ < credits_; }

  [[nodiscard]] bool is_closed() const { return is_closed_; }

  void send(Message message) {
    if (!has_credit()) throw Error("an actor sent a message without a credit");
    if (inbox_ == nullptr) return;
    ++unreleased_;
    inbox_->owner_.post([inbox = inbox_, parcel = std::make_shared<Message>(std::move(message))] {
      inbox->accept(std::move(*parcel));
    });
  }

 private:
  friend class Inbox<Message>;

  Actor& owner_;
  Inbox<Message>* inbox_ = nullptr;
  int credits_ = 1;
  int unreleased_ = 0;
  bool is_closed_ = false;
};

template <class Message>
class Inbox {
 public:
  explicit Inbox(Actor& owner) : owner_(owner) {}
  Inbox(Inbox&&) = delete;

  [[nodiscard]] bool has_message() const { return !messages_.empty(); }

  /// The oldest message. It stays in place until it is released.
  [[nodiscard]] Message& front() { return messages_.front(); }

  void release() {
    messages_.pop_front();
    --owner_.held_messages_;
    outbox_->owner_.post([outbox = outbox_] { --outbox->unreleased_; });
  }

  /// Drops the messages that are here or on their way. The sender never has credit again.
  void close() {
    is_closed_ = true;
    owner_.held_messages_ -= static_cast<int>(messages_.size());
    messages_.clear();
    outbox_->owner_.post([outbox = outbox_] { outbox->is_closed_ = true; });
  }

 private:
  friend class Outbox<Message>;

  void accept(Message message) {
    if (is_closed_) return;
    messages_.push_back(std::move(message));
    ++owner_.held_messages_;
  }

  Actor& owner_;
  Outbox<Message>* outbox_ = nullptr;
  std::deque<Message> messages_;
  bool is_closed_ = false;
};

}  // namespace troupe::actor
