// Each worker tells a table's owners which distinct rows it wants, gets those, and sends a gradient
// for each. Traffic and buffers therefore follow the batch, and not the table.
//
// A replicated table is the case where every worker owns every row: it reads its own copy, and its
// ids and gradients go to all.

#include <deque>
#include <optional>

#include "dist/plan/cache_size.h"
#include "dist/shard/early_rows.h"
#include "dist/shard/route.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

/// For all of a rank's caches of rows.
double cache_budget(const RouteContext& context) {
  constexpr double kShareOfGpu = 0.25;
  const std::optional<MemoryRoom> room = context.stream.device().memory_room();
  if (!room) return context.options.host_cache_bytes;
  return context.options.gpu_cache_bytes.value_or(std::min(
      kShareOfGpu * static_cast<double>(room->total), static_cast<double>(room->free) / 2));
}

template <class Table>
class TableRoute final : public Route {
 public:
  TableRoute(const RouteContext& context, int parameter, Stream& table_stream)
      : context_(context),
        parameter_(parameter),
        spec_(context.spec(parameter)),
        owners_(context.plan.owners(parameter)),
        is_replicated_(context.plan.is_replicated(parameter)),
        is_narrow_(context.options.sends_bfloat16),
        workers_(context.plan.cluster.workers),
        terms_each_(context.terms_each()),
        stream_(context.stream),
        table_stream_(table_stream),
        traffic_(no_rows(context.memory_for_sending())),
        sums_(no_rows(context.memory_for_sending())),
        term_sum_(context.options, stream_),
        near_table_(no_rows(table_stream.device())) {
    if (owners_.contains(context.rank())) {
      table_.emplace(context.make_share<Table>(parameter, table_stream));
    }
    if (context.pulls_early(parameter)) early_ = std::make_unique<EarlyRows>(context, spec_);
    for (int lane = 0; lane < context.lanes(); ++lane) {
      lanes_.push_back({no_rows(stream_.device()), no_rows(context.memory_for_sending())});
    }
  }

  void count_ids(const Task& task, comm::Round& round) override {
    Request& request = requests_.emplace_back();
    request.trains = task.trains() && !spec_.frozen;
    request.travels = !is_replicated_ || (request.trains && workers_ > 1);
    if (context_.is_worker()) {
      const std::vector<Index>& starts = task.rows[parameter_].starts;
      for (int owner = 0; owner < owners_.count; ++owner) {
        const int part = is_replicated_ ? 0 : owner;
        request.wanted.push_back({starts[part], starts[part + 1] - starts[part]});
      }
    }
    if (!request.travels) return;
    for_owners(request, [&](int owner, const Slice& slice) {
      round.send(owner, std::span(&slice.count, 1));
    });
    request.asked.resize(table_ ? workers_ : 0);
    for_workers(request, [&](int worker, Slice& slice) {
      if (worker == context_.rank()) slice.count = request.wanted[worker].count;
      round.receive(worker, std::span(&slice.count, 1));
    });
  }

  void send_ids(const Task& task, comm::Round& round) override {
    Request& request = requests_.back();
    if (!request.travels) {
      if (request.trains) request.ids = ids_of(task);
      return;
    }
    for_owners(request, [&](int owner, Slice slice) { round.send(owner, slice.of(ids_of(task))); });
    Index total = 0;
    for (Slice& slice : request.asked) slice.first = std::exchange(total, total + slice.count);
    request.ids.resize(total);
    for_workers(request, [&](int worker, Slice slice) {
      if (worker == context_.rank()) {
        std::ranges::copy(request.wanted[worker].of(ids_of(task)), slice.of(request.ids).begin());
      }
      round.receive(worker, slice.of(request.ids));
    });
  }

  void prefetch(const Task& task) override {
    if (!table_ || !is_cached() || !task.trains()) return;
    if (table_->cache() == nullptr) {
      table_->use_cache(cache_rows(context_.inventory, context_.options, context_.plan, parameter_,
                                   cache_budget(context_)),
                        stream_, table_stream_);
    }
    const Request& request = requests_.back();
    table_->prefetch(is_replicated_ && !request.trains ? ids_of(task) : request.ids);
  }

  void finish_ids() override {
    if (table_ && table_->cache() != nullptr) table_->cache()->send_evicted();
    Request& request = requests_.back();
    if (!request.trains || (workers_ == 1 && !early_)) return;
    request.numbers.resize(request.ids.size());
    request.distinct.add(request.ids, request.numbers);
  }

  void choose_early_rows(const Task& task, comm::Round& round) override {
    if constexpr (kHasFixedRows) {
      if (!early_ || requests_.size() < 2 || !requests_.front().trains) return;
      Request& request = requests_.back();
      request.comes_early = true;
      std::vector<EarlyRows::Share> wanted;
      std::vector<EarlyRows::Share> asked;
      for_owners(request,
                 [&](int owner, Slice slice) { wanted.push_back({owner, slice.range()}); });
      for_workers(request,
                  [&](int worker, Slice slice) { asked.push_back({worker, slice.range()}); });
      const double rate = context_.options.schedule.rate(task.step - 1);
      const bool changes_all =
          table_ && table_->would_fold(context_.options.optimizer_of(spec_), rate);
      const auto will_change = [&](Index place) {
        return changes_all || requests_.front().distinct.find(place);
      };
      early_->choose(std::move(wanted), std::move(asked), request.ids, will_change, round);
    }
  }

  // A server's link is idle outwards while the gradients come in, so its rows go with those. Among
  // workers, links carry as much each way in every round, and are idle only while they compute.
  void pull_early_rows(comm::Round& round) override {
    if (requests_.back().comes_early && !is_on_servers()) early_->send_early(fixed_rows(), round);
  }

  void pull(PulledTask& pulled, int lane, comm::Round& round) override {
    Request& request = requests_.back();
    auto& [rows, gradient] = lanes_[lane];
    if (context_.is_worker()) {
      rows.resize(pulled.task.rows[parameter_].size());
      gradient.resize(request.trains ? rows.view().rows * terms_each_ : 0);
      pulled.parameters[parameter_] = {.values = rows.view(),
                                       .gradient = term_of(gradient.view(), 0, terms_each_),
                                       .term_step = spec_.cols()};
    }
    if (is_replicated_) return read(pulled.task, ids_of(pulled.task), rows.view());
    if (request.comes_early) return early_->send_late(fixed_rows(), round);

    const bool is_narrow = is_narrow_ && pulled.task.trains();
    for_owners(request,
               [&](int owner, Slice slice) { round.receive(owner, slice.of(rows), is_narrow); });
    traffic_.resize(std::ssize(request.ids));
    for_workers(request, [&](int worker, Slice slice) {
      const View out = rows_from(worker, request, rows, 1);
      read(pulled.task, slice.of(request.ids), out);
      round.send(worker, out, is_narrow);
    });
  }

  void arrange(PulledTask& pulled, int lane) override {
    if (requests_.back().comes_early && context_.is_worker()) {
      early_->arrange(lanes_[lane].rows.view());
    }
    // A search counts in the table's own order, and the rows came grouped by their owners.
    if (is_replicated_ || !context_.is_worker() || pulled.task.trains() ||
        !context_.inventory[parameter_].is_searched) {
      return;
    }
    const std::vector<Index>& starts = pulled.task.rows[parameter_].starts;
    std::vector<Index> places;
    for (Index row = 0; row < spec_.rows(); ++row) {
      places.push_back(starts[row % owners_.count] + row / owners_.count);
    }
    auto& [rows, spare] = lanes_[lane];
    spare.resize(spec_.rows());
    stream_.launch(kernels::GatherRows{rows.view(), stream_.stage<Index>(places), spare.view()});
    pulled.parameters[parameter_] = {.values = spare.view()};
  }

  void push(int lane, comm::Round& round) override {
    Request& request = requests_.front();
    if (requests_.size() > 1 && requests_.back().comes_early && is_on_servers()) {
      early_->send_early(fixed_rows(), round);
    }
    if (!request.trains || !request.travels || sums_densely(request)) return;
    Tensor& gradient = lanes_[lane].gradient;
    // Replicas must all add the same terms.
    if (is_narrow_ && is_replicated_) context_.ranks.round_in_place(gradient.view(), stream_);
    for_owners(request, [&](int owner, Slice slice) {
      round.send(owner, slice.of(gradient, terms_each_), is_narrow_);
    });
    traffic_.resize(std::ssize(request.ids) * terms_each_);
    for_workers(request, [&](int worker, Slice slice) {
      round.receive(worker, slice.of(traffic_, terms_each_), is_narrow_);
    });
  }

  void sum(int lane, std::vector<ConstView>& counted) override {
    Request& request = requests_.front();
    if (!request.trains || !table_) return;
    Tensor& gradient = lanes_[lane].gradient;
    if (workers_ == 1) {
      sum_ = context_.is_worker() ? gradient.view() : traffic_.view();
    } else {
      sums_.resize(std::ssize(request.distinct.ids()));
      sums_densely(request) ? sum_densely(request, gradient) : sum_terms(request, gradient);
      sum_ = sums_.view();
    }
    const RowRange mine = is_replicated_ ? RowRange::cut(sum_.rows, context_.rank(), workers_)
                                         : RowRange::all(sum_.rows);
    counted.push_back(sum_.slice_rows(mine.first, mine.count));
  }

  [[nodiscard]] bool can_update_ahead(double rate) const override {
    return !table_ || spec_.frozen ||
           table_->can_update_ahead(context_.options.optimizer_of(spec_), rate);
  }

  void update(StepSize size) override {
    const Request& request = requests_.front();
    if (!request.trains || !table_) return;
    table_->update_rows(workers_ == 1 ? request.ids : request.distinct.ids(), sum_,
                        context_.options.optimizer_of(spec_), size, stream_);
  }

  void conclude_update(bool was_skipped) override {
    if (table_) table_->conclude_update(was_skipped);
  }

  void end_task() override { requests_.pop_front(); }

  [[nodiscard]] const RowCache* cache() const override {
    return table_ ? table_->cache() : nullptr;
  }

  void lend(std::vector<Loan>& loans) override {
    if (table_ && table_->cache() != nullptr) table_->cache()->write_back();
    if (table_) loans[parameter_] = {&*table_, &table_stream_};
  }

 private:
  using Id = Table::Id;
  static constexpr bool kHasFixedRows = std::is_same_v<Table, Weights>;

  struct Slice {
    template <class Values>
    [[nodiscard]] auto of(Values& values) const {
      return std::span(values).subspan(first, count);
    }
    [[nodiscard]] View of(Tensor& rows, Index terms = 1) const {
      return rows.view().slice_rows(first * terms, count * terms);
    }
    [[nodiscard]] RowRange range() const { return {first, 1, count}; }

    Index first = 0;
    Index count = 0;
  };

  /// The ids of one task.
  struct Request {
    bool trains = false;
    bool travels = false;
    bool comes_early = false;
    std::vector<Slice> wanted;  ///< On a worker: of its own rows, by owner.
    // On an owner.
    std::vector<Slice> asked;  ///< Of `ids`, by worker.
    std::vector<Id> ids;
    DistinctIds<Id> distinct;
    std::vector<Index> numbers;  ///< Of each of `ids` among the distinct ones.
  };

  struct Lane {
    Tensor rows;
    Tensor gradient;  ///< See term_of.
  };

  template <class Visit>
  void for_owners(const Request& request, const Visit& visit) const {
    for (int owner = owners_.first; const Slice& slice : request.wanted) visit(owner++, slice);
  }

  template <class Visit>
  static void for_workers(Request& request, const Visit& visit) {
    for (int worker = 0; Slice & slice : request.asked) visit(worker++, slice);
  }

  /// Where an owner has the rows that concern a worker. Its own need no copy.
  View rows_from(int worker, const Request& request, Tensor& own, Index terms) {
    return worker == context_.rank() ? request.wanted[worker].of(own, terms)
                                     : request.asked[worker].of(traffic_, terms);
  }

  void scatter(const Request& request, int worker, ConstView term, View sums, bool is_new) {
    stream_.launch(
        kernels::ScatterAddRows{term, request.asked[worker].of(request.numbers), sums, is_new});
  }

  void sum_terms(const Request& request, Tensor& own) {
    for (Index number = 0, count = workers_ * terms_each_; number < count; ++number) {
      const auto worker = static_cast<int>(number / terms_each_);
      const View term =
          term_of(rows_from(worker, request, own, terms_each_), number % terms_each_, terms_each_);
      term_sum_.add(number, number + 1 == count, sums_.view(),
                    [&](View sums, bool is_new) { scatter(request, worker, term, sums, is_new); });
    }
  }

  void sum_densely(const Request& request, Tensor& own) {
    scatter(request, context_.rank(), own.view(), sums_.view(), /*is_new=*/true);
    context_.peers.allreduce(sums_.view(), stream_, "a table's gradient", is_narrow_);
  }

  // Scoring passes the cache by, as it may want every row and would displace those of training.
  void read(const Task& task, std::span<const Id> ids, View out) {
    if (!table_) return;
    if (is_cached() && task.trains()) return table_->read_cached_rows(ids, out);
    if (&table_stream_ == &stream_) return table_->read_rows(ids, out, stream_);
    near_table_.resize(out.rows);
    table_->read_rows(ids, near_table_.view(), table_stream_);
    stream_.upload(near_table_.view().data, out);
  }

  [[nodiscard]] const std::vector<Id>& ids_of(const Task& task) const {
    return std::get<std::vector<Id>>(task.rows[parameter_].ids);
  }
  [[nodiscard]] bool sums_densely(const Request& request) const {
    return is_replicated_ && !context_.options.is_reproducible() &&
           is_summed_densely(static_cast<double>(request.ids.size()),
                             static_cast<double>(request.distinct.ids().size()));
  }
  [[nodiscard]] bool is_on_servers() const {
    return !context_.plan.cluster.is_worker(owners_.first);
  }
  [[nodiscard]] const Weights* fixed_rows() const {
    if constexpr (kHasFixedRows) return table_ ? &*table_ : nullptr;
    return nullptr;
  }
  [[nodiscard]] bool is_cached() const {
    return context_.plan.residences[parameter_] != Residence::kDevice;
  }

  [[nodiscard]] Tensor no_rows(Device& device) const {
    return {device, spec_.dtype, 0, spec_.cols()};
  }

  const RouteContext& context_;
  int parameter_;
  const ParameterSpec& spec_;
  Owners owners_;
  bool is_replicated_;
  bool is_narrow_;
  int workers_;
  Index terms_each_;
  Stream& stream_;
  Stream& table_stream_;
  std::optional<Table> table_;  ///< On an owner.
  std::unique_ptr<EarlyRows> early_;
  std::deque<Request> requests_;
  std::vector<Lane> lanes_;
  Tensor traffic_;  ///< A row for each id that was asked for.
  Tensor sums_;
  TermSum term_sum_;
  Tensor near_table_;
  ConstView sum_;
};

}  // namespace

std::unique_ptr<Route> make_table_route(const RouteContext& context, int parameter) {
  Stream& stream = context.plan.residences[parameter] == Residence::kDevice ? context.stream
                                                                            : context.host_stream;
  if (context.spec(parameter).admission) {
    return std::make_unique<TableRoute<KeyedTable>>(context, parameter, stream);
  }
  return std::make_unique<TableRoute<Weights>>(context, parameter, stream);
}

}  // namespace troupe
