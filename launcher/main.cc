#include <exception>

#include "core/base/error.h"
#include "dist/comm/process_manager.h"
#include "launcher/attempt.h"
#include "launcher/caller.h"
#include "launcher/keeper.h"
#include "launcher/rank_process.h"
#include "launcher/supervisor.h"
#include "launcher/sweep.h"

namespace troupe::launcher {
namespace {

int run(std::span<char* const> words) {
  if (is_keeper(words)) return run_keeper(words);
  if (words.size() == 2 && std::string_view(words[1]) == kProbeFlag) return 0;
  if (Briefing::of_this_process()) return run_for_launcher(words.front());
  const std::optional<comm::JobSlot> slot = comm::job_slot();
  if (slot && slot->manager == comm::JobSlot::Manager::kOpenMpi) return run_without_launcher(words);

  const Arguments arguments = parse_arguments(words);
  if (arguments.has_caller) stop_when_caller_ends();
  const bool is_sweep = arguments.command == Arguments::Command::kSweep;
  // srun also starts shells and scripts, whose other commands need no MPI and must not use it up.
  if (slot && (arguments.is_job() || is_sweep)) return run_without_launcher(words);
  if (is_sweep) return run_sweep(arguments);
  return launch(arguments, words, std::cout).status;
}

}  // namespace
}  // namespace troupe::launcher

int main(int argc, char** argv) {
  using Kind = troupe::control::Ending::Kind;
  try {
    return troupe::launcher::run({argv, argv + argc});
  } catch (const troupe::InputError& error) {
    return troupe::launcher::announce({Kind::kBadInput, error.what()});
  } catch (const std::exception& error) {
    return troupe::launcher::announce({Kind::kWouldRepeat, error.what()});
  }
}
