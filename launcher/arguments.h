#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/hosts.h"

namespace troupe::launcher {

struct Arguments {
  enum class Command : std::uint8_t { kPrint, kTrain, kEval, kPredict, kPlan };

  Command command = Command::kPrint;
  std::string text;  ///< The help or the version to print.

  std::string subject;  ///< The config or the model.
  std::vector<std::string> files;
  std::vector<std::string> settings;
  std::string out;
  bool overwrite = false;
  bool as_json = false;

  std::optional<int> workers;
  int servers = 0;
  std::optional<int> threads;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
};

/// Throws InputError for a command line that is wrong.
Arguments parse_arguments(std::span<char* const> words);

/// The ranks that a launcher is to start.
struct Ranks {
  int count = 1;
  Hosts hosts;  ///< Empty for this machine alone.
};

/// Throws InputError if the hosts cannot be read, or do not fit the numbers of workers and servers.
Ranks ranks_to_start(const Arguments& arguments);

}  // namespace troupe::launcher
