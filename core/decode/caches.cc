#include "core/decode/caches.h"

#include <utility>

#include "kernels/kernels.h"

namespace troupe::decode {

void Caches::clear() { rows_ = steps_ = 0; }

void Caches::bind(Executor& executor, const LayoutPtr& hypotheses, std::span<const Index> parents) {
  if (step_.positions) {
    positions_.assign(parents.size(), steps_);
    executor.bind_ids(step_.positions, positions_);
  }
  if (step_.caches.empty()) return;

  const std::vector<Index> before = std::exchange(ancestors_, {});
  std::vector<Index> offsets{0};
  for (const Index parent : parents) {
    if (steps_ > 0) {
      const auto inherited = before.begin() + parent * (steps_ - 1);
      ancestors_.insert(ancestors_.end(), inherited, inherited + steps_ - 1);
      ancestors_.push_back(first_of_last_step_ + parent);
    }
    offsets.push_back(std::ssize(ancestors_));
  }
  executor.bind_layout(step_.ancestors.type().layout,
                       Layout::nested(hypotheses, std::move(offsets)));
  executor.bind_ids(step_.ancestors, ancestors_);

  make_room(rows_ + std::ssize(parents));
  first_of_last_step_ = rows_;
  executor.bind_layout(step_.caches.front().past.type().layout, Layout::flat(rows_));
  for (auto tensor = tensors_.begin(); const StepFunction::Cache& cache : step_.caches) {
    executor.bind(cache.past, tensor++->view().slice_rows(0, rows_));
  }
}

void Caches::append(const Executor& executor) {
  ++steps_;
  for (auto tensor = tensors_.begin(); const StepFunction::Cache& cache : step_.caches) {
    const ConstView now = executor.result(cache.now);
    stream_.launch(kernels::copy(now, tensor++->view().slice_rows(first_of_last_step_, now.rows)));
    rows_ = first_of_last_step_ + now.rows;
  }
}

void Caches::make_room(Index rows) {
  if (rows <= capacity_ && !tensors_.empty()) return;
  capacity_ = 2 * rows;
  tensors_.resize(step_.caches.size());
  for (auto tensor = tensors_.begin(); const StepFunction::Cache& cache : step_.caches) {
    const Type type = cache.past.type();
    Tensor larger(stream_.device(), type.dtype, capacity_, type.width);
    if (rows_ > 0) {
      stream_.launch(
          kernels::copy(tensor->view().slice_rows(0, rows_), larger.view().slice_rows(0, rows_)));
    }
    *tensor++ = std::move(larger);
  }
}

}  // namespace troupe::decode
