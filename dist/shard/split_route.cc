// Each owner holds a run of a dense parameter's rows, with their moments. The workers pull all of
// them, and push a gradient for all. Where the owners are the workers, that is an allgather and a
// reduce-scatter, as in ZeRO's first stage, and takes the bytes of one allreduce.

#include <optional>

#include "dist/shard/route.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

class SplitRoute final : public Route {
 public:
  SplitRoute(const RouteContext& context, int parameter)
      : context_(context),
        parameter_(parameter),
        spec_(context.spec(parameter)),
        owners_(context.plan.owners(parameter)),
        workers_(context.plan.cluster.workers),
        terms_each_(spec_.frozen ? 0 : context.terms_each()),
        lanes_(context.lanes()),
        sum_(context.options, context.stream) {
    const auto room_for = [&](Index rows) {
      return Tensor(context.memory_for_sending(), spec_.dtype, rows, spec_.cols());
    };
    if (owners_.contains(context.rank())) {
      weights_.emplace(context.make_share<Weights>(parameter, context.stream));
    }
    const Index term_rows = own_rows() * terms_each_ * workers_;
    if (!context.is_worker()) {
      terms_ = (room_for_terms_ = room_for(term_rows)).view();
      return;
    }
    for (Lane& lane : lanes_) {
      lane = {room_for(std::max(spec_.rows(), term_rows)), room_for(spec_.rows() * terms_each_)};
    }
    // After its backward pass, a worker has no more use for its copy of the values.
    terms_ = lanes_.front().values.view().slice_rows(0, term_rows);
  }

  void pull(PulledTask& pulled, int lane, comm::Round& round) override {
    auto& [room, gradient, version] = lanes_[lane];
    const View values = room.view().slice_rows(0, context_.is_worker() ? spec_.rows() : 0);
    // Between two updates, as through a whole evaluation, a lane's copy stays good.
    if (std::exchange(version, version_) != version_) {
      for (int worker = 0; weights_ && worker < workers_; ++worker) {
        round.send(worker, weights_->values());
      }
      for_owners(values, 1, [&](int owner, View rows) {
        if (owner == context_.rank()) {
          context_.stream.launch(kernels::copy(weights_->values(), rows));
        }
        round.receive(owner, rows);
      });
    }
    pulled.parameters[parameter_] = {
        values, version, term_of(gradient.view(), 0, context_.terms_each()), spec_.cols()};
  }

  void push(int lane, comm::Round& round) override {
    if (spec_.frozen) return;
    version_ = new_version();
    const bool is_narrow = context_.options.sends_bfloat16;
    for_owners(lanes_[lane].gradient.view(), terms_each_, [&](int owner, View rows) {
      if (owner == context_.rank()) context_.stream.launch(kernels::copy(rows, terms_of(owner)));
      round.send(owner, rows, is_narrow);
    });
    for (int worker = 0; weights_ && worker < workers_; ++worker) {
      round.receive(worker, terms_of(worker), is_narrow);
    }
  }

  void sum(int /*lane*/, std::vector<ConstView>& counted) override {
    if (!weights_ || spec_.frozen) return;
    const Index count = workers_ * terms_each_;
    for (Index number = 0; number < count; ++number) {
      sum_.add(number, number + 1 == count, total(),
               term_of(terms_of(number / terms_each_), number % terms_each_, terms_each_));
    }
    counted.emplace_back(total());
  }

  void update(StepSize size) override {
    if (!weights_ || spec_.frozen) return;
    weights_->update(total(), context_.options.optimizer_of(spec_), size, context_.stream);
  }

  void lend(std::vector<Loan>& loans) override {
    if (weights_) loans[parameter_] = {&*weights_, &context_.stream};
  }

 private:
  struct Lane {
    Tensor values;
    Tensor gradient;
    std::uint64_t version = 0;
  };

  [[nodiscard]] Index own_rows() const { return weights_ ? weights_->range().count : 0; }
  /// See term_of.
  [[nodiscard]] View terms_of(Index worker) const {
    return terms_.slice_rows(worker * own_rows() * terms_each_, own_rows() * terms_each_);
  }
  /// The sum takes the place of the first term.
  [[nodiscard]] View total() const { return term_of(terms_of(0), 0, terms_each_); }

  /// On a worker, calls visit(owner, its rows of the tensor).
  template <class Visit>
  void for_owners(View all, Index terms, const Visit& visit) const {
    for (int owner = owners_.first; context_.is_worker() && owners_.contains(owner); ++owner) {
      const RowRange rows = context_.plan.share_of(context_.inventory, parameter_, owner);
      visit(owner, all.slice_rows(rows.first * terms, rows.count * terms));
    }
  }

  const RouteContext& context_;
  int parameter_;
  const ParameterSpec& spec_;
  Owners owners_;
  int workers_;
  Index terms_each_;
  std::vector<Lane> lanes_;
  std::uint64_t version_ = new_version();
  // On an owner.
  std::optional<Weights> weights_;
  Tensor room_for_terms_;
  View terms_;  ///< By worker.
  TermSum sum_;
};

}  // namespace

std::unique_ptr<Route> make_split_route(const RouteContext& context, int parameter) {
  return std::make_unique<SplitRoute>(context, parameter);
}

}  // namespace troupe
