// Each server holds a run of a dense parameter's rows. The workers pull all of them, and push a
// gradient for all.

#include <optional>

#include "dist/train/route.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

class ServedRoute final : public Route {
 public:
  ServedRoute(const RouteContext& context, int parameter)
      : context_(context),
        parameter_(parameter),
        spec_(context.spec(parameter)),
        lanes_(context.lanes()) {
    const auto room_for = [&](Index rows) {
      return Tensor(context.stream.device(), spec_.dtype, rows, spec_.cols());
    };
    if (context.is_worker()) {
      for (Lane& lane : lanes_) {
        lane = {room_for(spec_.rows()), room_for(spec_.frozen ? 0 : spec_.rows())};
      }
      return;
    }
    const Weights& share = weights_.emplace(context.make_share<Weights>(parameter, context.stream));
    for (int worker = 0; worker < context.plan.cluster.workers && !spec_.frozen; ++worker) {
      terms_.push_back(room_for(share.range().count));
    }
  }

  void pull(PulledTask& pulled, int lane, comm::Round& round) override {
    auto& [values, gradient, version] = lanes_[lane];
    // Between two updates, as through a whole evaluation, a lane's copy stays good.
    if (std::exchange(version, version_) != version_) {
      for (int worker = 0; weights_ && worker < context_.plan.cluster.workers; ++worker) {
        round.send(worker, weights_->values());
      }
      for_servers(values, [&](int server, View rows) { round.receive(server, rows); });
    }
    pulled.parameters[parameter_] = {values.view(), version, gradient.view()};
  }

  void push(int lane, comm::Round& round) override {
    if (spec_.frozen) return;
    for_servers(lanes_[lane].gradient, [&](int server, View rows) { round.send(server, rows); });
    for (int worker = 0; Tensor & term : terms_) round.receive(worker++, term.view());
  }

  void sum(int /*lane*/, View squares) override {
    if (terms_.empty()) return;
    const View total = terms_.front().view();
    for (const Tensor& term : std::span(terms_).subspan(1)) {
      context_.stream.launch(kernels::add(total, term.view(), total));
    }
    context_.stream.launch(kernels::AddUp{.x = total, .total = squares, .squares = true});
  }

  void update(StepSize size) override {
    if (spec_.frozen) return;
    version_ = new_version();
    if (weights_) {
      weights_->update(terms_.front().view(), context_.job.options().optimizer, size,
                       context_.stream);
    }
  }

  void lend(std::vector<Loan>& loans) const override {
    if (weights_) loans[parameter_] = {&*weights_, &context_.stream};
  }

 private:
  struct Lane {
    Tensor values;
    Tensor gradient;
    std::uint64_t version = 0;
  };

  /// On a worker, calls visit(server, its rows of the tensor).
  template <class Visit>
  void for_servers(Tensor& all, const Visit& visit) const {
    const Cluster& cluster = context_.plan.cluster;
    for (int server = cluster.workers; context_.is_worker() && server < cluster.ranks(); ++server) {
      const RowRange rows = context_.plan.share_of(context_.job.network(), parameter_, server);
      visit(server, all.view().slice_rows(rows.first, rows.count));
    }
  }

  const RouteContext& context_;
  int parameter_;
  const ParameterSpec& spec_;
  std::vector<Lane> lanes_;
  std::uint64_t version_ = new_version();
  // On a server.
  std::optional<Weights> weights_;
  std::vector<Tensor> terms_;  ///< Each worker's gradient. The sum takes the place of the first.
};

}  // namespace

std::unique_ptr<Route> make_served_route(const RouteContext& context, int parameter) {
  return std::make_unique<ServedRoute>(context, parameter);
}

}  // namespace troupe
