#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/report/event_log.h"
#include "dist/actor/mailbox.h"
#include "dist/checkpoint/checkpoint_writer.h"
#include "dist/train/messages.h"
#include "dist/train/run_report.h"

namespace troupe {

/// Owns the console and the run's logs: metrics.jsonl, TensorBoard's events, status.json,
/// summary.json and report.html.
class Reporter final : public actor::Actor {
 public:
  Reporter(actor::System& system, int stage, const Job& job, const ReportTarget& target,
           const checkpoint::RunState& start);

  actor::Inbox<Report> reports{*this};
  actor::Inbox<checkpoint::Outcome> outcomes{*this};

  // After the run, one of these.

  /// Writes summary.json, and returns it as one line.
  std::string finish(const checkpoint::RunState& state, Index bytes_sent,
                     const std::vector<double>& peak_rss_mb, CacheCounts cache);
  void mark_stopped();
  void mark_failed(std::string_view error);

 private:
  using Clock = std::chrono::steady_clock;

  bool fire() override;
  void record(const StepReport& report);
  void record(const Verdict& verdict);
  void record(const checkpoint::Outcome& outcome);
  void log(const std::string& line, Index step, const report::Scalars& scalars);
  void show_progress();
  void conclude(std::string_view state, std::string_view error = "");
  [[nodiscard]] RunStatus status(std::string_view state) const;
  template <class Write>
  void try_to_log(const Write& write);
  [[nodiscard]] double per_second(Index count) const;
  [[nodiscard]] Index epoch() const;

  const Job& job_;
  ReportTarget target_;
  Console& console_;
  std::unique_ptr<File> metrics_;
  std::unique_ptr<report::EventLog> events_;
  Clock::time_point began_ = Clock::now();
  Index first_step_;  ///< The last before this attempt.
  Index checkpoint_step_;
  StepReport last_;
  std::optional<double> smoothed_loss_;
  bool has_lost_logs_ = false;
};

}  // namespace troupe
