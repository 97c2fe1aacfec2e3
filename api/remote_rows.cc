#include "api/remote_rows.h"

#include "kernels/kernels.h"

namespace troupe::api::detail {
namespace {

/// The requested rows that one owner has.
struct OwnedRows {
  OwnedRows(const RowRequest& request, int owner) {
    const RowRange share = request.model->rows_held_by(owner, request.parameter);
    for (Index at = 0; at < std::ssize(request.rows); ++at) {
      const Index place = share.place_of(request.rows[at]);
      if (place == share.count) continue;
      places.push_back(place);
      positions.push_back(at);
    }
  }

  std::vector<Index> places;     ///< In its share.
  std::vector<Index> positions;  ///< In the request.
};

}  // namespace

Tensor exchange_rows(std::span<const RowRequest> requests, WorkerState& worker) {
  Stream& stream = worker.stream();
  const auto room_for = [&](const RowRequest& request, std::size_t rows) {
    const ParameterSpec& spec = request.model->spec(request.parameter);
    return Tensor(worker.device(), spec.dtype, static_cast<Index>(rows), spec.cols());
  };
  const auto read_own = [&](const RowRequest& request, const OwnedRows& own, View out) {
    if (!own.places.empty()) {
      request.model->share(request.parameter).read_rows(own.places, out, stream);
    }
  };

  comm::Round round;
  std::vector<Tensor> sent;
  const RowRequest* mine = nullptr;
  for (const RowRequest& request : requests) {
    if (request.reader == worker.rank()) {
      mine = &request;
      continue;
    }
    const OwnedRows own(request, worker.rank());
    const View out = sent.emplace_back(room_for(request, own.places.size())).view();
    read_own(request, own, out);
    round.send(request.reader, out);
  }
  if (mine == nullptr) {
    worker.ranks().run(std::move(round), stream, "the rows of a value");
    return {};
  }

  Tensor by_owner = room_for(*mine, mine->rows.size());
  std::vector<Index> arrivals(mine->rows.size());  // Where in that each requested row will be.
  Index end = 0;
  for (int owner = 0; owner < worker.cluster().ranks(); ++owner) {
    const OwnedRows owned(*mine, owner);
    const View part = by_owner.view().slice_rows(end, std::ssize(owned.places));
    owner == worker.rank() ? read_own(*mine, owned, part) : round.receive(owner, part);
    for (const Index position : owned.positions) arrivals[position] = end++;
  }
  worker.ranks().run(std::move(round), stream, "the rows of a value");
  Tensor rows = room_for(*mine, mine->rows.size());
  stream.launch(kernels::GatherRows{by_owner.view(), stream.stage<Index>(arrivals), rows.view()});
  return rows;
}

}  // namespace troupe::api::detail
