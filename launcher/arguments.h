#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace troupe::launcher {

struct Arguments {
  enum class Command : std::uint8_t { kPrint, kTrain, kEval, kPredict };

  Command command = Command::kPrint;
  std::string text;  ///< The help or the version to print.

  std::string subject;  ///< The config or the model.
  std::vector<std::string> files;
  std::vector<std::string> settings;
  std::string out;
  bool overwrite = false;

  std::optional<int> workers;
  std::optional<int> threads;
};

/// Throws InputError for a command line that is wrong.
Arguments parse_arguments(std::span<char* const> words);

}  // namespace troupe::launcher
