#include "api/batch_dealer.h"

#include <algorithm>

#include "api/model_state.h"
#include "core/base/numbers_from.h"

namespace troupe::api::detail {

std::vector<Index> BatchDealer::deal(Index steps, Index examples, Index size) {
  if (examples < 1 || size < 1) {
    throw InputError("batches of {} cannot be drawn from {} examples", size, examples);
  }
  const std::span<const Index> batch = global_batch(steps, examples, size);
  const auto part = [&](Index number, Index parts) {
    const RowRange rows = RowRange::cut(std::ssize(batch), number, parts);
    return batch.subspan(rows.first, rows.count);
  };
  const int workers = context_.plan.cluster.workers;
  if (!context_.options.is_reproducible()) {
    const std::span<const Index> mine = part(context_.rank(), workers);
    return {mine.begin(), mine.end()};
  }

  if (last_.steps == steps && (last_.examples != examples || last_.size != size)) {
    throw InputError("in reproducible mode a step has one batch, and this one has been drawn");
  }
  last_ = {steps, examples, size};
  const Index all = context_.options.fixed_micro_batches;
  const Index each = TermLayout(context_.options, workers).micro_batches_each();
  const Index first = context_.rank() * each;
  std::vector<Index> mine;
  for (Index number = first; number < std::min(first + each, all); ++number) {
    for (const Index example : part(number, all)) {
      mine.push_back(example);
      last_.micro_batches[example] = number - first;
    }
  }
  return mine;
}

Index BatchDealer::micro_batch_of(Index steps, Index example) const {
  const auto found = last_.micro_batches.find(example);
  if (last_.steps == steps && found != last_.micro_batches.end()) return found->second;
  throw InputError(
      "in reproducible mode a step's examples come from next_batch, which did not give this worker "
      "example {}",
      example);
}

std::span<const Index> BatchDealer::global_batch(Index steps, Index examples, Index size) {
  const Index steps_in_epoch = ceil_div(examples, std::min(size, examples));
  if (const Index epoch = steps / steps_in_epoch;
      epoch != epoch_ || std::ssize(order_) != examples) {
    epoch_ = epoch;
    order_ = numbers_from(0, examples);
    shuffle(order_, context_.options.seed.with("order").with(epoch));
  }
  const Index first = steps % steps_in_epoch * size;
  return std::span(order_).subspan(first, std::min(size, examples - first));
}

}  // namespace troupe::api::detail
