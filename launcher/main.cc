#include <exception>

#include "core/base/error.h"
#include "dist/comm/mpi_transport.h"
#include "dist/control/coordinator.h"
#include "launcher/attempt.h"
#include "launcher/rank_process.h"
#include "launcher/supervisor.h"

namespace troupe::launcher {
namespace {

int run(std::span<char* const> words) {
  if (is_keeper(words)) return run_keeper(words);
  if (words.size() == 2 && std::string_view(words[1]) == kProbeFlag) return 0;
  if (Briefing::of_this_process()) return run_for_launcher(words);
  if (comm::is_mpi_rank()) return run_without_launcher(words);

  const Arguments arguments = parse_arguments(words);
  const Ranks ranks = ranks_to_start(arguments);
  // One worker is supervised too, so that it can be restarted.
  const bool trains = arguments.command == Arguments::Command::kTrain;
  if (!ranks.needs_mpi() && !(trains && control::has_loopback())) return run_alone(words);
  return supervise(arguments, ranks, words.subspan(1));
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
