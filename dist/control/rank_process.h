#pragma once

// What a process does as a watched rank, whether it is the troupe command or a user's program.
// Alone in the library, these end the process: when an attempt is over, its threads may be stuck.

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

/// Connects to the coordinator that the environment names. The process ends if that abandons it.
std::unique_ptr<Member> call_launcher();
/// All ranks call this. It throws a comm::SharedError if they run different programs.
void join_with_same_build(Member& member, comm::Communicator& ranks);

/// Tells the coordinator, and returns the exit status. Ending MPI waits for all ranks, so unless
/// they end together the process ends here.
int leave(Member& member, const Ending& ending);
/// The reason is empty if the coordinator has it already.
[[noreturn]] void give_up(int rank, const std::string& reason);

/// `troupe run` leaves the job's number of servers here for the program.
inline constexpr const char* kServersVariable = "TROUPE_SERVERS";
/// That number, if `troupe run` started this process. Only the first call gets it, and no process
/// that is started afterwards.
std::optional<int> take_servers_of_program();

}  // namespace troupe::control
