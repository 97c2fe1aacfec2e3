#include "dist/train/shard.h"

#include <utility>

namespace troupe {

Shard::Shard(actor::System& system, int stage, const Job& job, Device& device)
    : Actor(system, stage, "shard"), job_(job), stream_(device.create_stream()) {
  for (int parameter = 0; parameter < job.network().parameters.size(); ++parameter) {
    if (!job.network().is_sparse(parameter)) continue;
    const ParameterSpec& spec = job.network().parameters.spec(parameter);
    tables_.emplace(parameter, Table{Weights(spec, job.options().seed, *stream_),
                                     Tensor(device, spec.dtype, 0, spec.cols())});
  }
}

bool Shard::fire() {
  if (!loans.has_credit()) return false;
  if (outcomes.has_message()) {
    std::visit([&](const auto& decision) { apply(decision); }, outcomes.front().decision);
    if (outcomes.front().ends_run) tasks.close();
    outcomes.release();
    awaits_outcome_ = false;
    return true;
  }
  if (awaits_outcome_ || !tasks.has_message() || !pulled.has_credit()) return false;
  awaits_outcome_ = tasks.front().kind != Task::Kind::kScore;
  pull(std::move(tasks.front()));
  tasks.release();
  return true;
}

void Shard::pull(Task task) {
  std::vector<PulledTask::Rows> rows(job_.network().parameters.size());
  for (auto& [parameter, table] : tables_) {
    if (task.share.rows.empty()) {
      rows[parameter] = {table.weights.whole(*stream_), table.weights.version()};
      continue;
    }
    const std::vector<Index>& ids = task.share.rows[parameter];
    table.pulled_rows.resize(std::ssize(ids));
    table.weights.read_rows(ids, table.pulled_rows.view(), *stream_);
    rows[parameter] = {table.pulled_rows.view()};
  }
  stream_->synchronize();
  pulled.send({std::move(task), std::move(rows)});
}

void Shard::apply(const Update& update) {
  if (!update.report.gradient.finite) return;
  for (const auto& [parameter, ids, values] : update.gradients.tables) {
    tables_.at(parameter).weights.update_rows(ids, values, job_.options().optimizer, update.size,
                                              *stream_);
  }
  stream_->synchronize();
}

void Shard::apply(const Verdict& verdict) {
  if (!verdict.save) return;
  Loans lent;
  for (const auto& [parameter, table] : tables_) lent.push_back(table.weights.lend());
  loans.send(std::move(lent));
}

}  // namespace troupe
