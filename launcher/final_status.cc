#include "launcher/final_status.h"

#include "dist/train/run_report.h"

namespace troupe::launcher {
namespace {

using control::Ending;
using control::Stage;

/// Whether what the folder holds is this job's to speak of.
bool is_own(const EndedJob& job, const RunPaths& paths, const std::optional<RunStatus>& status) {
  if (job.reached == Stage::kTraining) return !paths.is_taken_from(job.launch);
  // Whoever wrote "running" has let go of the lock.
  if (status && status->has_started()) {
    return status->state == "running" || (job.resumes && status->state != "done");
  }
  return !paths.file_of_earlier_run();
}

}  // namespace

void record_ending(const EndedJob& job) {
  const Ending::Kind kind = job.ending.kind;
  const bool has_trained = job.reached == Stage::kTraining;
  // Ranks that end these ways have said so, and bad input at the start writes nothing.
  if (kind == Ending::Kind::kDone || (kind == Ending::Kind::kStopped && job.ending.is_shared) ||
      (kind == Ending::Kind::kBadInput && !has_trained)) {
    return;
  }
  const RunPaths paths{job.out};
  if (!is_own(job, paths, RunStatus::read(paths.status()))) return;
  // A rank beyond a cut link lets go within the timeout.
  const RunFolder folder(paths, has_trained ? job.timeout + RunFolder::kTimeToLetGo : Seconds());
  const std::optional<RunStatus> before = RunStatus::read(paths.status());
  if (!is_own(job, paths, before)) return;

  RunStatus status = before.value_or(RunStatus());
  status.state = kind == Ending::Kind::kStopped ? "stopped" : "failed";
  status.error = job.ending.text;
  status.launch = job.launch;
  status.restarts = job.restarts;
  const std::vector<Index> checkpoints = paths.checkpoints().steps();
  status.checkpoint_step = checkpoints.empty() ? 0 : checkpoints.front();
  folder.write_status(status);
  // Rank 0's own report knows the placement too.
  const bool is_reported = before && before->state == status.state &&
                           (kind == Ending::Kind::kStopped || job.ending.is_shared) &&
                           before->error == status.error && revalidate(paths.report());
  if (!is_reported) write_run_report(paths, status);
}

}  // namespace troupe::launcher
