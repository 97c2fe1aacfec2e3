#pragma once

#include "dist/comm/communicator.h"
#include "dist/control/member.h"
#include "dist/train/rank.h"
#include "launcher/attempt.h"

namespace troupe::launcher {

/// What a rank has beside its command line.
struct Surroundings {
  comm::Communicator& ranks;
  Requests& requests;
  std::optional<Briefing> briefing;
  control::Member* member = nullptr;
};

/// This rank's part of any command. A failure comes back as the ending.
control::Ending run_command(std::span<char* const> words, const Surroundings& surroundings);

}  // namespace troupe::launcher
