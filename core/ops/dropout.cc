#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Inputs: x, and perhaps the keys of its rows, which are otherwise those of its layout.
/// No mask is stored: the gradient is the same op, which draws the same one.
class Dropout final : public Op {
 public:
  Dropout(double rate, std::uint64_t site, Mask mask) : rate_(rate), site_(site), mask_(mask) {}

  [[nodiscard]] std::string_view name() const override { return "dropout"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in.first(1));
    if (in.size() == 2) {
      check_ids(graph, in[1]);
      check_same_rows(graph, in[0], in[1]);
    }
    if (!(rate_ >= 0 && rate_ < 1)) {
      throw InputError("the rate must be at least 0 and below 1, got {}", rate_);
    }
    if (mask_ == Mask::kPerSequence && graph.layout(in[0].layout).parent == LayoutId::kNone) {
      throw InputError("one mask for each sequence needs sequences, got {}", graph.describe(in[0]));
    }
    return {in[0]};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    if (call.in.size() == 2) return {apply<Dropout>({call.d_out[0], call.in[1]}, *this)};
    return {apply<Dropout>({call.d_out[0]}, *this)};
  }

  void run(const OpCall& call) const override {
    const Operand& x = call.in[0];
    if (!call.options.training) return call.stream.launch(kernels::copy(x.view, call.out[0].view));
    std::vector<RandomKey> given;
    std::span<const RandomKey> all_keys;
    if (call.in.size() == 2) {
      for (const Index key : call.in[1].ids) given.emplace_back(key);
      all_keys = given;
    } else {
      all_keys = mask_ == Mask::kPerRow ? x.layout->row_keys() : x.layout->owner_keys();
    }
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

Value dropout(Value x, double rate, Value row_keys) {
  return apply<Dropout>({x, row_keys}, rate, /*site=*/0, Mask::kPerRow);
}

}  // namespace troupe::ops
