#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// No mask is stored: the gradient is the same op, which draws the same one.
class Dropout final : public Op {
 public:
  Dropout(double rate, std::uint64_t site, Mask mask) : rate_(rate), site_(site), mask_(mask) {}

  [[nodiscard]] std::string_view name() const override { return "dropout"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    if (!(rate_ >= 0 && rate_ < 1)) {
      throw InputError("the rate must be at least 0 and below 1, got {}", rate_);
    }
    if (mask_ == Mask::kPerSequence && graph.layout(in[0].layout).parent == LayoutId::kNone) {
      throw InputError("one mask for each sequence needs sequences, got {}", graph.describe(in[0]));
    }
    return {in[0]};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<Dropout>({call.d_out[0]}, *this)};
  }

  void run(const OpCall& call) const override {
    const Operand& x = call.in[0];
    if (!call.options.training) return call.stream.launch(kernels::copy(x.view, call.out[0].view));
    const auto all_keys = mask_ == Mask::kPerRow ? x.layout->row_keys() : x.layout->owner_keys();
    const auto row_keys = all_keys.subspan(call.first_row, x.view.rows);
    call.stream.launch(kernels::Dropout{.x = x.view,
                                        .rate = rate_,
                                        .key = call.options.random.with(site_),
                                        .row_keys = call.stream.stage(row_keys),
                                        .out = call.out[0].view});
  }

 private:
  double rate_;
  std::uint64_t site_;
  Mask mask_;
};

}  // namespace

Value dropout(Value x, double rate, std::string_view site, Mask mask) {
  return rate == 0 ? x : apply<Dropout>({x}, rate, hash_text(site), mask);
}

}  // namespace troupe::ops
