#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/export/export.h"
#include "dist/train/device_choice.h"

namespace troupe::launcher {

struct Arguments {
  enum class Command : std::uint8_t {
    kPrint,
    kPrepare,
    kTrain,
    kRun,
    kEval,
    kPredict,
    kPlan,
    kSweep,
    kExport,
    kCompact,
    kDoctor
  };
  using DeviceKind = DeviceRequest::Kind;

  /// Whether the command can span several ranks.
  [[nodiscard]] bool is_job() const {
    return command == Command::kPrepare || command == Command::kTrain || command == Command::kRun ||
           command == Command::kEval;
  }

  Command command = Command::kPrint;
  std::string text;  ///< The help or the version to print.

  std::string subject;  ///< The config or the model.
  std::vector<std::string> files;
  std::vector<std::string> settings;
  std::string out;
  bool overwrite = false;
  bool profile = false;
  bool resume = false;
  bool has_caller = false;  ///< See caller.h.
  bool as_json = false;
  std::string graph;                    ///< "text", "dot" or empty.
  std::vector<std::string> variations;  ///< KEY=A,B,C

  bool by_class = false;
  std::optional<int> top_k;
  bool prints_scores = false;
  bool prints_inputs = false;
  std::string output_layer;
  bool prints_spans = false;
  bool keeps_going = false;
  std::optional<std::string> candidates;
  std::vector<std::string> users;

  std::string format;  ///< Of an export.
  std::string layer;
  std::string since;
  OnnxOptions onnx;

  std::vector<std::string> program;  ///< With its arguments.
  double timeout_s = 600;
  int max_restarts = 3;

  std::optional<int> workers;
  int servers = 0;
  std::optional<int> threads;
  DeviceKind device = DeviceKind::kAuto;
  bool tf32 = false;
  bool bf16 = false;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
};

/// With this as its only argument the program does nothing, which shows that a host can run it.
inline constexpr const char* kProbeFlag = "--probe";

/// Throws InputError for a command line that is wrong.
Arguments parse_arguments(std::span<char* const> words);

}  // namespace troupe::launcher
