// Each server holds a run of a dense parameter's rows. The workers pull all of them, and push a
// gradient for all.

#include <optional>

#include "dist/shard/route.h"

namespace troupe {
namespace {

class ServedRoute final : public Route {
 public:
  ServedRoute(const RouteContext& context, int parameter)
      : context_(context),
        parameter_(parameter),
        spec_(context.spec(parameter)),
        terms_each_(context.terms_each()),
        lanes_(context.lanes()),
        sum_(context.options, context.stream) {
    const auto room_for = [&](Index rows) {
      return Tensor(context.memory_for_sending(), spec_.dtype, rows, spec_.cols());
    };
    if (context.is_worker()) {
      for (Lane& lane : lanes_) {
        lane = {room_for(spec_.rows()), room_for(spec_.frozen ? 0 : spec_.rows() * terms_each_)};
      }
      return;
    }
    const Weights& share = weights_.emplace(context.make_share<Weights>(parameter, context.stream));
    for (int worker = 0; worker < context.plan.cluster.workers && !spec_.frozen; ++worker) {
      terms_.push_back(room_for(share.range().count * terms_each_));
    }
  }

  void pull(PulledTask& pulled, int lane, comm::Round& round) override {
    auto& [values, gradient, version] = lanes_[lane];
    // Between two updates, as through a whole evaluation, a lane's copy stays good.
    if (std::exchange(version, version_) != version_) {
      for (int worker = 0; weights_ && worker < context_.plan.cluster.workers; ++worker) {
        round.send(worker, weights_->values());
      }
      for_servers(values, 1, [&](int server, View rows) { round.receive(server, rows); });
    }
    pulled.parameters[parameter_] = {values.view(), version,
                                     term_of(gradient.view(), 0, terms_each_), spec_.cols()};
  }

  void push(int lane, comm::Round& round) override {
    if (spec_.frozen) return;
    for_servers(lanes_[lane].gradient, terms_each_,
                [&](int server, View rows) { round.send(server, rows); });
    for (int worker = 0; Tensor & term : terms_) round.receive(worker++, term.view());
  }

  void sum(int /*lane*/, std::vector<ConstView>& counted) override {
    if (terms_.empty()) return;
    const Index count = std::ssize(terms_) * terms_each_;
    for (Index number = 0; number < count; ++number) {
      sum_.add(number, number + 1 == count, total(),
               term_of(terms_[number / terms_each_].view(), number % terms_each_, terms_each_));
    }
    counted.emplace_back(total());
  }

  void update(StepSize size) override {
    if (spec_.frozen) return;
    version_ = new_version();
    if (weights_) {
      weights_->update(total(), context_.options.optimizer_of(spec_), size, context_.stream);
    }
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

  /// The sum takes the place of the first term.
  View total() { return term_of(terms_.front().view(), 0, terms_each_); }

  /// On a worker, calls visit(server, its rows of the tensor).
  template <class Visit>
  void for_servers(Tensor& all, Index terms, const Visit& visit) const {
    const Cluster& cluster = context_.plan.cluster;
    for (int server = cluster.workers; context_.is_worker() && server < cluster.ranks(); ++server) {
      const RowRange rows = context_.plan.share_of(context_.inventory, parameter_, server);
      visit(server, all.view().slice_rows(rows.first * terms, rows.count * terms));
    }
  }

  const RouteContext& context_;
  int parameter_;
  const ParameterSpec& spec_;
  Index terms_each_;
  std::vector<Lane> lanes_;
  std::uint64_t version_ = new_version();
  // On a server.
  std::optional<Weights> weights_;
  std::vector<Tensor> terms_;  ///< By worker. See term_of.
  TermSum sum_;
};

}  // namespace

std::unique_ptr<Route> make_served_route(const RouteContext& context, int parameter) {
  return std::make_unique<ServedRoute>(context, parameter);
}

}  // namespace troupe
