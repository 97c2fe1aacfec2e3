#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// No mask is stored: the gradient is the same op, which draws the same one.
class Dropout final : public Op {
 public:
  Dropout(double rate, std::uint64_t site) : rate_(rate), site_(site) {}

  [[nodiscard]] std::string_view name() const override { return "dropout"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    if (!(rate_ >= 0 && rate_ < 1)) {
      throw InputError("the rate must be at least 0 and below 1, got {}", rate_);
    }
    return {in[0]};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<Dropout>({call.d_out[0]}, *this)};
  }

  void run(const OpCall& call) const override {
    const Operand& x = call.in[0];
    if (!call.options.training) return call.stream.launch(kernels::copy(x.view, call.out[0].view));
    const auto row_keys = x.layout->row_keys().subspan(call.first_row, x.view.rows);
    call.stream.launch(kernels::Dropout{.x = x.view,
                                        .rate = rate_,
                                        .key = call.options.random.with(site_),
                                        .row_keys = call.stream.stage(row_keys),
                                        .out = call.out[0].view});
  }

 private:
  double rate_;
  std::uint64_t site_;
};

}  // namespace

Value dropout(Value x, double rate, std::string_view site) {
  return rate == 0 ? x : apply<Dropout>({x}, rate, hash_text(site));
}

}  // namespace troupe::ops
