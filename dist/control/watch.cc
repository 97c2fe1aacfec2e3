#include "dist/control/watch.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace troupe::control {
namespace {

constexpr Seconds kShortestBeatPeriod{0.001};
constexpr Seconds kLongestBeatPeriod{0.25};
constexpr double kBeatsInTimeout = 20;
// The rest is for the beat that came last, and for ending the ranks.
constexpr double kShareOfTimeout = 0.8;
constexpr std::size_t kMostRanksNamed = 4;

}  // namespace

Seconds beat_period(Seconds timeout) {
  return std::clamp(timeout / kBeatsInTimeout, kShortestBeatPeriod, kLongestBeatPeriod);
}

bool Patience::runs_out(Seconds period, Seconds timeout) {
  waited_ += period;
  return waited_ > kShareOfTimeout * timeout;
}

std::string Patience::waited() const { return fmt::format("{:.1f} s", waited_.count()); }

std::string last_known(const Beat& beat) {
  return fmt::format("{} it was {}",
                     beat.has_step() ? fmt::format("after step {}", beat.step()) : "in start-up",
                     beat.doing().empty() ? "being started" : beat.doing());
}

void Watch::hear(int rank, const Beat& beat) {
  Rank& one = ranks_[rank];
  const bool got_further = beat.progress() != one.beat.progress() || one.beat.doing().empty();
  if (got_further) standstill_.renew();
  if (got_further || beat.effort() != one.beat.effort()) idleness_.renew();
  one.beat = beat;
  one.silence.renew();
}

std::optional<std::string> Watch::find_fault() {
  const Seconds period = beat_period(timeout_);
  const Seconds timeout = have_all_joined_ ? timeout_ : std::max(timeout_, kShortestStart);
  for (int rank = 0; Rank & one : ranks_) {
    if (!one.has_left && one.silence.runs_out(period, timeout)) return describe_silence(rank);
    ++rank;
  }
  // A silent rank soon stalls the others, and is the better explanation.
  if (idleness_.runs_out(period, timeout + 3 * period)) return describe_stall(idleness_);
  if (standstill_.runs_out(period, kTimeoutsForEffort * timeout)) {
    return describe_stall(standstill_) + ". It uses the processor, so it may be in an endless loop";
  }
  return std::nullopt;
}

std::string Watch::describe_death(int rank) const {
  return fmt::format("{} died; {}", name_of(rank), last_known(ranks_[rank].beat));
}

std::string Watch::name_of(int rank) const {
  const std::optional<Process>& process = ranks_[rank].process;
  return process ? fmt::format("rank {} (pid {} on {})", rank, process->pid(), process->host())
                 : fmt::format("rank {}", rank);
}

std::string Watch::describe_silence(int rank) const {
  const Rank& one = ranks_[rank];
  if (!one.process) {
    return fmt::format(
        "start-up missed its deadline: rank {} has not called in after {}; it was still being "
        "started",
        rank, one.silence.waited());
  }
  return fmt::format("{} has been silent for {}, so it is stopped or its link is cut; {}",
                     name_of(rank), one.silence.waited(), last_known(one.beat));
}

// Those that do not just wait are the cause. If all wait, messages are not getting through.
std::string Watch::describe_stall(const Patience& patience) const {
  const auto only_waits = [](const Rank& one) { return one.has_left || one.beat.only_waits(); };
  const bool all_wait = std::ranges::all_of(ranks_, only_waits);
  std::vector<std::string> suspects;
  for (int rank = 0; const Rank& one : ranks_) {
    if ((all_wait || !only_waits(one)) && suspects.size() < kMostRanksNamed) {
      suspects.push_back(fmt::format("{}: {}", name_of(rank), last_known(one.beat)));
    }
    ++rank;
  }
  return fmt::format(
      "{}no rank has got any further for {}{}. {}",
      ranks_.front().beat.has_step() ? "" : "start-up missed its deadline: ", patience.waited(),
      all_wait ? ", and all wait, so a link between them may be cut" : "",
      fmt::join(suspects, "; "));
}

}  // namespace troupe::control
