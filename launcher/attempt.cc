#include "launcher/attempt.h"

#include <cstdlib>
#include <sstream>

#include "core/base/environment.h"
#include "core/base/seconds.h"
#include "core/config/document.h"

namespace troupe::launcher {
namespace {

using Kind = control::Ending::Kind;

constexpr const char* kBriefingVariable = "TROUPE_ATTEMPT";

config::Cluster cluster_section(const Arguments& arguments) {
  const Path subject = arguments.subject;
  const Path file =
      arguments.command == Arguments::Command::kEval ? subject / "config.yaml" : subject;
  try {
    // A pipe can be read only once, and that is for the rank.
    if (std::filesystem::is_regular_file(file)) {
      return config::load_document(file, arguments.settings).config.cluster();
    }
  } catch (const std::runtime_error&) {
    return {};
  }
  return {};
}

}  // namespace

Limits Limits::of(const Arguments& arguments) {
  if (arguments.command == Arguments::Command::kRun) {
    return {Seconds(arguments.timeout_s), arguments.max_restarts};
  }
  const config::Cluster cluster = cluster_section(arguments);
  return {Seconds(cluster.timeout_s()), cluster.max_restarts()};
}

std::optional<Briefing> Briefing::of_this_process() {
  Briefing briefing;
  std::istringstream words(environment(kBriefingVariable).value_or(""));
  int reached = 0;
  words >> briefing.restarts >> reached >> briefing.servers >> briefing.launch;
  briefing.reached = static_cast<control::Stage>(reached);
  return words ? std::optional(briefing) : std::nullopt;
}

void Briefing::withdraw() {
  ::unsetenv(kBriefingVariable);  // NOLINT(concurrency-mt-unsafe): no thread has started.
}

std::string Briefing::to_variable() const {
  return fmt::format("{}={} {} {} {}", kBriefingVariable, restarts, static_cast<int>(reached),
                     servers, launch);
}

int announce(const control::Ending& ending, std::ostream& results) {
  if (ending.kind != Kind::kDone && ending.kind != Kind::kStopped) {
    std::cerr << fmt::format("error: {}\n", readable(ending.text));
  } else if (!(results << printable(ending.text) << std::flush)) {
    std::cerr << "error: standard output could not be written\n";
    return exit_status(Kind::kWouldRepeat);
  }
  return exit_status(ending.kind);
}

}  // namespace troupe::launcher
