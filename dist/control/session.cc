#include "dist/control/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/differences.h"

namespace troupe::control {
namespace {

Facts facts_of(const Join& join) {
  Facts facts;
  for (const Fact& fact : join.facts()) facts[fact.name()] = fact.value();
  return facts;
}

Frame dismissal() {
  Frame frame;
  frame.mutable_dismissal();
  return frame;
}

}  // namespace

Session::Session(int ranks, Seconds timeout, Send send, std::function<void(const Ending&)> on_end)
    : timeout_(timeout),
      send_(std::move(send)),
      on_end_(std::move(on_end)),
      watch_(ranks, timeout),
      joins_(ranks) {}

bool Session::can_admit(int rank) const {
  return rank >= 0 && rank < std::ssize(joins_) && !watch_.process(rank) && !has_ended_;
}

void Session::admit(const Hello& hello) {
  watch_.admit(hello.rank(), hello.process());
  Frame answer;
  answer.mutable_welcome()->set_timeout_s(timeout_.count());
  send_(hello.rank(), answer);
  if (request_) request(request_->stops());
}

void Session::take(int rank, const Frame& frame) {
  if (frame.has_beat()) watch_.hear(rank, frame.beat());
  if (frame.has_join()) take_join(rank, frame.join());
  if (frame.has_farewell()) take_farewell(rank, frame.farewell());
}

void Session::lose(int rank) {
  if (!watch_.has_left(rank)) end({Ending::Kind::kBroken, watch_.describe_death(rank)});
}

void Session::tick() {
  if (timeout_ == Seconds()) return;
  Frame beat;
  *beat.mutable_beat() = watch_.last_beat(0);
  send_to_all(beat);
  if (has_ended_) return;
  if (std::optional<std::string> fault = watch_.find_fault()) {
    end({Ending::Kind::kBroken, *std::move(fault)});
  }
}

// One rank's vote is enough, and more might take a checkpoint each.
void Session::request(bool stops) {
  Frame frame;
  frame.mutable_request()->set_stops(stops || (request_ && request_->stops()));
  request_ = frame.request();
  if (!watch_.process(0)) return;
  send_(0, frame);
  request_.reset();
}

// A program may take steps before it joins, with a model of its own that heeds no request.
Stage Session::stage() const {
  if (!watch_.have_all_joined()) return Stage::kStarting;
  return watch_.last_beat(0).has_step() ? Stage::kTraining : Stage::kJoined;
}

void Session::take_join(int rank, const Join& join) {
  if (!std::exchange(joins_[rank], join)) ++joined_;
  if (joined_ < std::ssize(joins_)) return;
  watch_.note_all_joined();
  const Join first = joins_.front().value_or(Join());
  const Facts expected = facts_of(first);
  Frame answer;
  *answer.mutable_start()->mutable_plan() = first.plan();
  for (int other = 0; other < std::ssize(joins_); ++other) {
    const Process process = watch_.process(other).value_or(Process());
    *answer.mutable_start()->add_processes() = process;
    const std::string found =
        differences(facts_of(joins_[other].value_or(Join())), "there", expected, "on rank 0");
    if (found.empty()) continue;
    answer.mutable_refusal()->set_reason(
        fmt::format("rank {} on {} differs from rank 0: {}", other, process.host(), found));
    return send_to_all(answer);
  }
  // Only rank 0 needs them, and to all they would take the square of the ranks.
  const Frame with_processes = answer;
  answer.mutable_start()->clear_processes();
  send_to_all(answer, &with_processes);
}

void Session::take_farewell(int rank, const Farewell& farewell) {
  const auto kind = static_cast<Ending::Kind>(
      std::clamp(farewell.kind(), 0, static_cast<int>(Ending::Kind::kBroken)));
  if (rank == 0 || !farewell.is_shared()) {
    end({kind, farewell.text(), farewell.is_shared(), /*is_reported=*/true});
  }
  watch_.release(rank);
  send_(rank, dismissal());
}

void Session::end(const Ending& ending) {
  if (timeout_ == Seconds() || std::exchange(has_ended_, true)) return;
  on_end_(ending);
  if (!ending.is_shared) send_to_all(dismissal());
}

// Rank 0 comes last, because it may take the coordinator with it.
void Session::send_to_all(const Frame& frame, const Frame* for_first) const {
  for (auto rank = static_cast<int>(joins_.size()); rank-- > 0;) {
    if (!watch_.process(rank) || watch_.has_left(rank)) continue;
    send_(rank, rank == 0 && for_first != nullptr ? *for_first : frame);
  }
}

}  // namespace troupe::control
