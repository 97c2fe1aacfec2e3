#include "dist/train/compute.h"

#include <utility>

#include "kernels/kernels.h"

namespace troupe {

Compute::Compute(actor::System& system, int stage, const Job& job, Device& device)
    : Actor(system, stage, "compute"),
      job_(job),
      stream_(device.create_stream()),
      trainer_(job.model(), Runner::Purpose::kTrain, *stream_),
      scorer_(job.model(), Runner::Purpose::kScore, *stream_) {
  for (int parameter = 0; parameter < job.network().parameters.size(); ++parameter) {
    const ParameterSpec& spec = job.network().parameters.spec(parameter);
    if (!job.network().is_sparse(parameter)) {
      weights_.try_emplace(parameter, spec, job.options().seed, *stream_);
    } else if (!spec.frozen) {
      row_gradients_.try_emplace(parameter, device, spec.dtype, 0, spec.cols());
    }
  }
  lay_out_gradients(device);
}

void Compute::lay_out_gradients(Device& device) {
  Index size = 0;
  for (const auto& [parameter, weights] : weights_) {
    if (!weights.spec().frozen) size += weights.spec().size();
  }
  const DType dtype = job_.network().output().loss.type().dtype;
  dense_gradients_ = Tensor(device, dtype, 1, size);
  std::byte* next = dense_gradients_.view().data;
  for (const auto& [parameter, weights] : weights_) {
    const ParameterSpec& spec = weights.spec();
    if (spec.frozen) continue;
    gradients_[parameter] = {next, dtype, spec.rows(), spec.cols(), spec.cols()};
    next += gradients_[parameter].bytes();
  }
}

bool Compute::fire() {
  if (!loans.has_credit()) return false;
  if (!step_began_) step_began_ = Clock::now();
  if (outcomes.has_message() && reports.has_credit()) {
    std::visit([&](const auto& decision) { apply(decision); }, outcomes.front().decision);
    outcomes.release();
    awaits_outcome_ = false;
    return true;
  }
  if (awaits_outcome_ || !tasks.has_message() || !contributions.has_credit()) return false;
  start(tasks.front());
  tasks.release();
  return true;
}

void Compute::start(const PulledTask& pulled) {
  const Task& task = pulled.task;
  switch (task.kind) {
    case Task::Kind::kScore:
      bind(scorer_, pulled);
      return score(task);
    case Task::Kind::kTrain:
      bind(trainer_, pulled);
      contributions.send(train(task));
      break;
    case Task::Kind::kReview:
      contributions.send({task.step, std::exchange(dev_tally_, {})});
      break;
  }
  awaits_outcome_ = true;
}

void Compute::bind(Runner& runner, const PulledTask& pulled) const {
  for (int parameter = 0; parameter < std::ssize(pulled.rows); ++parameter) {
    if (const auto own = weights_.find(parameter); own != weights_.end()) {
      runner.bind(parameter, own->second.values(), own->second.version());
    } else {
      runner.bind(parameter, pulled.rows[parameter].values, pulled.rows[parameter].version);
    }
  }
}

Contribution Compute::train(const Task& task) {
  Gradients gradients{.dense = dense_gradients_.view()};
  for (auto& [parameter, tensor] : row_gradients_) {
    const std::vector<Index>& ids = task.share.rows[parameter];
    tensor.resize(std::ssize(ids));
    gradients_[parameter] = tensor.view();
    gradients.tables.push_back({parameter, ids, tensor.view()});
  }

  nn::Tally tally;
  const std::vector<Piece>& pieces = task.share.pieces;
  if (pieces.empty()) stream_->launch(kernels::fill(gradients.dense, 0));
  for (const Piece& piece : pieces) {
    trainer_.run(piece, {.training = true, .random = job_.options().noise(task.step)});
    for (const auto& [parameter, sum] : gradients_) {
      const ConstView term = trainer_.gradient(parameter);
      stream_->launch(&piece == pieces.data() ? kernels::copy(term, sum)
                                              : kernels::add(sum, term, sum));
    }
    trainer_.tally_losses(piece, tally);
  }
  stream_->synchronize();
  return {task.step, tally, std::move(gradients)};
}

void Compute::score(const Task& task) {
  for (const Piece& piece : task.share.pieces) {
    scorer_.run(piece);
    scorer_.tally_losses(piece, dev_tally_);
    scorer_.tally_answers(piece, job_.dev_set(), dev_tally_);
  }
}

// The Exchange has summed the dense gradients in place.
void Compute::apply(const Update& update) {
  if (!update.report.gradient.finite) trainer_.forget_states();
  for (auto& [parameter, weights] : weights_) {
    if (weights.spec().frozen || !update.report.gradient.finite) continue;
    weights.update(gradients_.at(parameter), job_.options().optimizer, update.size, *stream_);
  }
  stream_->synchronize();

  const Clock::time_point now = Clock::now();
  StepReport report = update.report;
  report.seconds = std::chrono::duration<double>(now - step_began_.value_or(now)).count();
  step_began_ = now;
  reports.send(report);
}

void Compute::apply(const Verdict& verdict) {
  step_began_.reset();
  reports.send(verdict);
  if (!verdict.save) return;
  Loans lent;
  for (const auto& [parameter, weights] : weights_) lent.push_back(weights.lend());
  loans.send(std::move(lent));
}

}  // namespace troupe
