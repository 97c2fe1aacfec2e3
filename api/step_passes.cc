#include "api/step_passes.h"

#include "core/tensor/ids.h"
#include "kernels/kernels.h"

namespace troupe::api::detail {
namespace {

/// The distinct rows of some uses of a table, grouped by the part that holds them, as
/// RowRange::dealt deals them. Each use learns where among them its own rows are.
WantedRows rows_of_uses(std::span<Evaluation::Use* const> uses, int parts) {
  if (uses.size() == 1 && parts == 1) return {uses[0]->rows, {0, std::ssize(uses[0]->rows)}};
  std::vector<DistinctIds<Index>> by_part(parts);
  for (Evaluation::Use* use : uses) {
    std::vector<Index>& places = use->pulled_places.emplace();
    for (const Index row : use->rows) places.push_back(by_part[row % parts].add(row / parts));
  }
  std::vector<Index> ids;
  std::vector<Index> starts{0};
  for (const DistinctIds<Index>& part : by_part) {
    ids.insert(ids.end(), part.ids().begin(), part.ids().end());
    starts.push_back(std::ssize(ids));
  }
  for (Evaluation::Use* use : uses) {
    if (!use->pulled_places) continue;
    for (std::size_t at = 0; Index & place : *use->pulled_places) {
      place += starts[use->rows[at++] % parts];
    }
  }
  return {std::move(ids), std::move(starts)};
}

}  // namespace

void StepPasses::add(Recording& graph, std::unique_ptr<BatchedGraph> batched, Index loss_terms) {
  std::optional<Evaluation>& evaluation = micro_batches_.emplace_back();
  if (!batched) return;
  loss_terms_ += loss_terms;
  for (Evaluation::Use& use : evaluation.emplace(graph, std::move(batched)).uses()) {
    if (!use.trains && model_.spec(use.parameter).is_table) evaluation->read_from_model(use);
  }
}

std::vector<WantedRows> StepPasses::collect_rows(const Plan& plan) {
  std::vector<std::vector<Evaluation::Use*>> uses(model_.size());
  for (std::optional<Evaluation>& evaluation : micro_batches_) {
    for (Evaluation::Use& use : evaluation ? evaluation->uses() : std::span<Evaluation::Use>()) {
      if (use.trains) uses[use.parameter].push_back(&use);
    }
  }
  std::vector<WantedRows> rows(model_.size());
  for (int parameter = 0; parameter < model_.size(); ++parameter) {
    if (!model_.spec(parameter).is_table) continue;
    rows[parameter] = rows_of_uses(uses[parameter], plan.parts(parameter));
  }
  return rows;
}

void StepPasses::run(const PulledTask& pulled, GradientAccumulator& gradients) {
  Stream& stream = model_.stream();
  const auto add_nothing = [&](View sum, bool is_new) {
    if (is_new) stream.launch(kernels::fill(sum, 0));
  };
  gradients.begin(pulled, std::ssize(micro_batches_));
  for (Index at = 0; at < std::ssize(micro_batches_); ++at) {
    std::vector<bool> has_gradient(model_.size());
    const auto add_gradient = [&](const Evaluation::Use& use, ConstView gradient) {
      has_gradient[use.parameter] = true;
      if (!use.pulled_places) return gradients.add(at, use.parameter, gradient);
      const std::vector<Index>& places = *use.pulled_places;
      gradients.add(at, use.parameter, [&](View sum, bool is_new) {
        stream.launch(kernels::ScatterAddRows{gradient, places, sum, is_new});
      });
    };
    if (std::optional<Evaluation>& evaluation = micro_batches_[at]) {
      std::vector<Tensor> copies;
      for (Evaluation::Use& use : evaluation->uses()) {
        bind_pulled(use, pulled.parameters[use.parameter], copies);
      }
      evaluation->backpropagate(pulled.loss, add_gradient);
    }
    for (int parameter = 0; parameter < model_.size(); ++parameter) {
      if (has_gradient[parameter] || pulled.parameters[parameter].gradient.rows == 0) continue;
      gradients.add(at, parameter, add_nothing);
    }
  }
}

// Each micro-batch sees a table of its own rows, in its own order, wherever they came from.
void StepPasses::bind_pulled(Evaluation::Use& use, const PulledTask::Binding& binding,
                             std::vector<Tensor>& copies) const {
  if (use.values.cols > 0) return;
  if (!use.pulled_places) {
    use.values = binding.values;
    use.version = binding.version;
    return;
  }
  Stream& stream = model_.stream();
  const View rows =
      copies
          .emplace_back(stream.device(), model_.dtype(), std::ssize(use.rows), binding.values.cols)
          .view();
  stream.launch(kernels::GatherRows{binding.values, stream.stage<Index>(*use.pulled_places), rows});
  use.values = rows;
}

}  // namespace troupe::api::detail
