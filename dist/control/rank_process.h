#pragma once

// What a process does as a watched rank, whether it is the troupe command or a user's program.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dist/comm/communicator.h"
#include "dist/control/member.h"
#include "dist/control/requests.h"

namespace troupe::control {

/// What signals and the coordinator have asked of this process.
Requests& process_requests();
void take_request(bool stops);

/// SIGUSR1 then asks for a checkpoint, and SIGINT and SIGTERM for a stop. The launcher starts a
/// rank with them blocked, so that none comes too early.
void take_signals_as_requests();
void unblock_request_signals();

/// Connects to the coordinator that the environment names. A rank that loses it calls `give_up`.
std::unique_ptr<Member> call_launcher(std::function<void()> on_dismissed = {});
/// All ranks call this. It throws a comm::SharedError if they run different programs.
void join_with_same_build(Member& member, comm::Communicator& ranks);

/// Prints the reason and ends the process, which nothing else in the library does. It is for a rank
/// that has no coordinator to end it, and whose threads may be stuck where none can throw.
[[noreturn]] void give_up(int rank, const std::string& reason);

/// `troupe run` leaves the job's number of servers here for the program.
inline constexpr const char* kServersVariable = "TROUPE_SERVERS";
/// That number, if `troupe run` started this process. Only the first call gets it, and no process
/// that is started afterwards.
std::optional<int> take_servers_of_program();

}  // namespace troupe::control
