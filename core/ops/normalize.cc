#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Inputs: the gradient of Normalize's first output, and both its outputs.
class NormalizeGradient final : public Op {
 public:
  [[nodiscard]] std::string_view name() const override { return "normalize_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0]};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::NormalizeGradient{.d_out = call.in[0].view,
                                                  .out = call.in[1].view,
                                                  .inverse_deviation = call.in[2].view,
                                                  .d_x = call.out[0].view});
  }
};

/// Outputs: the normalized rows, and 1 over each row's deviation.
class Normalize final : public Op {
 public:
  explicit Normalize(double epsilon) : epsilon_(epsilon) {}

  [[nodiscard]] std::string_view name() const override { return "normalize"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    return {in[0], in[0].with_width(1)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<NormalizeGradient>({call.d_out[0], call.out[0], call.out[1]})};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::Normalize{.x = call.in[0].view,
                                          .epsilon = epsilon_,
                                          .out = call.out[0].view,
                                          .inverse_deviation = call.out[1].view});
  }

 private:
  double epsilon_;
};

}  // namespace

Value normalize(Value x, double epsilon) { return apply<Normalize>({x}, epsilon); }

}  // namespace troupe::ops
