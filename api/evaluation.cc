#include "api/evaluation.h"

#include <utility>

#include "core/base/numbers_from.h"
#include "core/passes/differentiate.h"
#include "core/passes/recompute.h"
#include "core/tensor/ids.h"
#include "kernels/kernels.h"

namespace troupe::api::detail {

Evaluation::Evaluation(Recording& recording, std::unique_ptr<BatchedGraph> batched)
    : recording_(recording), model_(recording.model()), batched_(std::move(batched)) {
  for (const auto& [number, leaf] : batched_->leaves) {
    Use& use = uses_.emplace_back(Use{recording.use(number), leaf.value});
    const ParameterSpec& spec = model_.spec(use.parameter);
    if (!spec.is_table) continue;
    use.rows = leaf.is_read_whole ? numbers_from(0, spec.rows()) : renumber_lookups(number);
    use.is_whole = leaf.is_read_whole;
  }
}

std::vector<Index> Evaluation::renumber_lookups(int leaf) {
  DistinctIds<Index> distinct;
  for (BatchedGraph::Ids& lookups : batched_->ids) {
    if (lookups.table == leaf) distinct.add(lookups.ids, lookups.ids);
  }
  return distinct.ids();
}

void Evaluation::read_from_model(Use& use) {
  if (use.is_whole || !model_.spec(use.parameter).is_table) {
    const ModelState::Whole whole = model_.whole(use.parameter);
    use.values = whole.values;
    use.version = whole.version;
  } else {
    use.values = tensors_.emplace_back(model_.read_rows(use.parameter, use.rows)).view();
  }
}

void Evaluation::bind(Executor& executor) {
  for (Use& use : uses_) {
    if (use.values.cols == 0) read_from_model(use);
    executor.bind(use.leaf, use.values, use.version);
  }
  for (const auto& [id, layout] : batched_->layouts) executor.bind_layout(id, layout);
  for (const BatchedGraph::Ids& ids : batched_->ids) executor.bind_ids(ids.leaf, ids.ids);
  for (const auto& [leaf, numbers] : batched_->numbers) {
    const Type type = leaf.type();
    Tensor& tensor = tensors_.emplace_back(model_.worker().device(), type.dtype,
                                           std::ssize(numbers) / type.width, type.width);
    write_values(model_.stream(), numbers, tensor.view());
    executor.bind(leaf, tensor.view());
  }
}

void Evaluation::backpropagate(View loss,
                               const std::function<void(const Use&, ConstView)>& take_gradient) {
  std::vector<const Use*> trained;
  std::vector<Value> leaves;
  for (const Use& use : uses_) {
    if (!use.trains) continue;
    trained.push_back(&use);
    leaves.push_back(use.leaf);
  }
  const Value losses = batched_->wanted;
  const NodeId first_backward = batched_->graph.node_count();
  std::vector<Value> outputs = differentiate({&losses, 1}, leaves);
  recompute(outputs, first_backward);
  outputs.push_back(losses);

  Executor executor(batched_->graph, outputs, model_.stream(), Runs::kOnce,
                    std::exchange(model_.spares().arena, {}));
  bind(executor);
  executor.run(recording_.run_options());
  for (std::size_t index = 0; index < trained.size(); ++index) {
    take_gradient(*trained[index], executor.result(outputs[index]));
  }
  if (loss.data != nullptr) {
    model_.stream().launch(kernels::AddUp{std::array{executor.result(losses)}, loss});
  }
  model_.spares().arena = std::move(executor).take_arena();
}

}  // namespace troupe::api::detail
