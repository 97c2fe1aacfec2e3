#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dist/actor/mailbox.h"
#include "dist/train/console.h"
#include "dist/train/gathering.h"
#include "dist/train/messages.h"
#include "dist/train/run_folder.h"

namespace troupe {

/// Owns the console and the run's logs: metrics.jsonl, status.json and summary.json.
class Reporter final : public actor::Actor {
 public:
  Reporter(actor::System& system, int stage, const Job& job, const RunFolder& folder,
           const Gathering& gathering, Console& console);

  actor::Inbox<Report> reports{*this};

  // After the run, one of these.

  /// Writes summary.json, and returns it as one line.
  std::string finish(Index bytes_sent, const std::vector<double>& peak_rss_mb);
  void mark_failed();

 private:
  using Clock = std::chrono::steady_clock;

  struct Totals {
    Index examples = 0;
    Index tokens = 0;
    double seconds = 0;
    Index skipped_steps = 0;
    Index max_staleness = 0;
  };

  bool fire() override;
  void record(const StepReport& report);
  void record(const Verdict& verdict);
  void show_progress();
  void write_status(std::string_view state) const;
  [[nodiscard]] double per_second(Index count) const;
  [[nodiscard]] Index epoch() const;

  const Job& job_;
  const RunFolder& folder_;
  const Gathering& gathering_;
  Console& console_;
  File metrics_;
  Clock::time_point began_ = Clock::now();
  Totals totals_;
  StepReport last_;
  std::optional<double> smoothed_loss_;
  Verdict saved_;
};

}  // namespace troupe
