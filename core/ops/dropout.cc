#include "core/ops/dropout.h"

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {

std::vector<Type> Dropout::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in.first(1));
  if (in.size() == 2) {
    check_ids(graph, in[1]);
    check_same_rows(graph, in[0], in[1]);
  }
  if (!(rate >= 0 && rate < 1)) {
    throw InputError("the rate must be at least 0 and below 1, got {}", rate);
  }
  if (mask == Mask::kPerSequence && graph.layout(in[0].layout).parent == LayoutId::kNone) {
    throw InputError("one mask for each sequence needs sequences, got {}", graph.describe(in[0]));
  }
  return {in[0]};
}

std::vector<Value> Dropout::differentiate(const GradientCall& call) const {
  if (call.in.size() == 2) return {apply<Dropout>({call.d_out[0], call.in[1]}, *this)};
  return {apply<Dropout>({call.d_out[0]}, *this)};
}

void Dropout::run(const OpCall& call) const {
  const Operand& x = call.in[0];
  if (!call.options.training) return call.stream.launch(kernels::copy(x.view, call.out[0].view));
  std::vector<RandomKey> given;
  std::span<const RandomKey> all_keys;
  if (call.in.size() == 2) {
    for (const Index key : call.in[1].ids) given.emplace_back(key);
    all_keys = given;
  } else {
    all_keys = mask == Mask::kPerRow ? x.layout->row_keys() : x.layout->owner_keys();
  }
  const auto row_keys = all_keys.subspan(call.first_row, x.view.rows);
  call.stream.launch(kernels::Dropout{.x = x.view,
                                      .rate = rate,
                                      .key = call.options.random.with(site),
                                      .row_keys = call.stream.stage(row_keys),
                                      .out = call.out[0].view});
}

Value dropout(Value x, double rate, std::string_view site, Mask mask) {
  return rate == 0 ? x : apply<Dropout>({x}, rate, hash_text(site), mask);
}

Value dropout(Value x, double rate, Value row_keys) {
  return apply<Dropout>({x, row_keys}, rate, /*site=*/0, Mask::kPerRow);
}

}  // namespace troupe::ops
