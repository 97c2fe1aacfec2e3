#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "core/config/train_options.h"
#include "core/optim/keyed_table.h"
#include "dist/comm/communicator.h"
#include "dist/plan/plan.h"
#include "dist/shard/task.h"
#include "dist/shard/term_sum.h"

namespace troupe {

/// What the routes of one rank share.
struct RouteContext {
  [[nodiscard]] int rank() const { return ranks.rank(); }
  [[nodiscard]] bool is_worker() const { return plan.cluster.is_worker(rank()); }
  [[nodiscard]] const ParameterSpec& spec(int parameter) const { return inventory[parameter].spec; }
  /// A task has its own buffers, in one of so many lanes, from its pull to its end.
  [[nodiscard]] int lanes() const { return options.staleness + 1; }
  /// A worker sends its gradient of a step in so many terms.
  [[nodiscard]] Index terms_each() const {
    return TermLayout(options, plan.cluster.workers).terms_each;
  }

  /// Whether rows that a step does not change are pulled before it ends. It pays only over a
  /// network. GPUs update before their hosts know the scale, and an update may admit or evict keys
  /// that it does not look up.
  [[nodiscard]] bool pulls_early(int parameter) const {
    return options.can_pull_early() && ranks.spans_hosts() && !ranks.stays_on_devices(stream) &&
           inventory[parameter].is_sparse && !spec(parameter).admission &&
           !plan.is_replicated(parameter) && plan.residences[parameter] == Residence::kDevice;
  }

  /// For a tensor that goes to other ranks in every step.
  [[nodiscard]] Device& memory_for_sending() const {
    return ranks.memory_for_sending(stream.device());
  }

  /// This rank's share of a parameter, whose values are undefined.
  template <class Table>
  [[nodiscard]] Table make_share(int parameter, Stream& on) const {
    RowStorage storage = options.storage_of(spec(parameter), inventory[parameter].is_sparse);
    if (plan.residences[parameter] == Residence::kFile) storage.folder = options.table_folder;
    return Table(spec(parameter), plan.share_of(inventory, parameter, rank()), on.device(),
                 std::move(storage));
  }

  const Inventory& inventory;
  const config::TrainOptions& options;
  const Plan& plan;
  comm::Communicator& ranks;
  comm::Communicator& peers;  ///< The ranks of this one's role.
  Stream& stream;
  Stream& host_stream;  ///< The same, if the device is the host.
};

/// This rank's share of a parameter, if it has one, and the stream that may use it.
struct Loan {
  /// Calls use(share, stream), if there is a share.
  template <class Use>
  void visit(const Use& use) const {
    if (const auto* rows = std::get_if<Weights*>(&share)) use(**rows, *stream);
    if (const auto* keyed = std::get_if<KeyedTable*>(&share)) use(**keyed, *stream);
  }

  std::variant<std::monostate, Weights*, KeyedTable*> share;
  Stream* stream = nullptr;
};

/// Holds this rank's share of some parameters, and knows how their values get to the workers and
/// their gradients back. All ranks take every route through the same phases in the same order. In a
/// phase with a round, a route only adds its messages, and all routes' messages travel together.
///
/// The phases of the ids are for the newest task. It is pulled before the next one's begin, and
/// the phases after the pull are for the oldest.
class Route {
 public:
  virtual ~Route() = default;

  virtual void count_ids(const Task& /*task*/, comm::Round& /*round*/) {}
  virtual void send_ids(const Task& /*task*/, comm::Round& /*round*/) {}
  virtual void prefetch(const Task& /*task*/) {}
  virtual void finish_ids() {}
  // See EarlyRows.

  virtual void choose_early_rows(const Task& /*task*/, comm::Round& /*round*/) {}
  virtual void pull_early_rows(comm::Round& /*round*/) {}

  /// On a worker, fills in the task's bindings.
  virtual void pull(PulledTask& pulled, int lane, comm::Round& round) = 0;
  /// After the pull's round.
  virtual void arrange(PulledTask& /*pulled*/, int /*lane*/) {}

  // Only in a task that trains.

  virtual void push(int /*lane*/, comm::Round& /*round*/) {}
  /// Sums the workers' terms in order. Over all ranks, `counted` gains each element of the sum
  /// once; in reproducible mode, as whole rows of a parameter.
  virtual void sum(int lane, std::vector<ConstView>& counted) = 0;
  /// Whether `update` can leave it to the device to skip the step.
  [[nodiscard]] virtual bool can_update_ahead(double /*rate*/) const { return true; }
  /// Not if the step is known to be skipped.
  virtual void update(StepSize size) = 0;
  /// Before the next update, and perhaps after the next pull.
  virtual void conclude_update(bool /*was_skipped*/) {}

  virtual void end_task() {}

  /// Null without a cache of rows.
  [[nodiscard]] virtual const RowCache* cache() const { return nullptr; }

  /// `loans` is by parameter.
  virtual void lend(std::vector<Loan>& loans) = 0;
};

/// For a table with a sparse gradient, in any placement.
std::unique_ptr<Route> make_table_route(const RouteContext& context, int parameter);

/// For a parameter with a dense gradient that is sharded or on the servers.
std::unique_ptr<Route> make_split_route(const RouteContext& context, int parameter);

}  // namespace troupe
