#include "dist/train/row_reducer.h"

#include <numeric>

#include "kernels/kernels.h"

namespace troupe {

RowGradient RowReducer::reduce(const RowGradient& mine, std::span<const Index> counts,
                               comm::Communicator& workers, Stream& stream) {
  if (workers.size() == 1) return mine;
  std::vector<Index> ids = workers.allgather<Index>(mine.ids, counts, "the ids of a table's rows");

  gathered_.resize(std::ssize(ids));
  const Index first = std::accumulate(counts.begin(), counts.begin() + workers.rank(), Index{0});
  stream.launch(kernels::copy(mine.values, gathered_.view().slice_rows(first, mine.values.rows)));
  comm::Round round;
  for (Index peer = 0, start = 0; peer < workers.size(); start += counts[peer++]) {
    round.send(peer, mine.values);
    round.receive(peer, gathered_.view().slice_rows(start, counts[peer]));
  }
  workers.run(std::move(round), stream, "the gradients of a table's rows");

  ids_.clear();
  ids_.renumber(ids);
  sums_.resize(std::ssize(ids_.ids()));
  stream.launch(kernels::fill(sums_.view(), 0));
  stream.launch(kernels::ScatterAddRows{
      .source = gathered_.view(), .rows = stream.stage<Index>(ids), .out = sums_.view()});
  return {mine.parameter, ids_.ids(), sums_.view()};
}

}  // namespace troupe
