// A convolution is a product with the rows of its taps, so it needs no kernel of its own.

#include "core/ops/convolution.h"

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Unfolded rows as a row for each tap.
template <class Byte>
BasicView<Byte> by_tap(BasicView<Byte> unfolded, const Taps& taps) {
  if (unfolded.stride != unfolded.cols) throw Error("the rows of a convolution's taps have gaps");
  const Index width = unfolded.cols / taps.count;
  return {unfolded.data, unfolded.dtype, unfolded.rows * taps.count, width, width};
}

}  // namespace

std::string to_string(const Taps& taps) {
  return fmt::format("{} apart by {}, every {}{}", taps.count, taps.dilation, taps.stride,
                     taps.causal ? ", causal" : "");
}

void check_taps(const Taps& taps) {
  if (taps.count >= 1 && taps.dilation >= 1 && taps.stride >= 1) return;
  throw InputError(
      "the kernel size, the dilation and the stride must be at least 1, got {}, {}, {}", taps.count,
      taps.dilation, taps.stride);
}

std::vector<Type> Unfold::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  check_sequences(graph, in[0]);
  return {in[0].with_layout(to).with_width(taps.count * in[0].width)};
}

std::vector<Value> Unfold::differentiate(const GradientCall& call) const {
  return {apply<Fold>({call.d_out[0]}, taps, call.in[0].type())};
}

void Unfold::run(const OpCall& call) const {
  const std::span<const Index> from = call.in[0].layout->offsets();
  const Layout& outputs = *call.out[0].layout;
  std::vector<Index> rows;
  rows.reserve(outputs.rows() * taps.count);
  for (Index output = 0; const Index owner : outputs.owners()) {
    Index row = from[owner] + (output++ - outputs.offsets()[owner]) * taps.stride - taps.before();
    for (Index tap = 0; tap < taps.count; ++tap, row += taps.dilation) {
      rows.push_back(row >= from[owner] && row < from[owner + 1] ? row : kAbsent);
    }
  }
  call.stream.launch(kernels::GatherRows{call.in[0].view, call.stream.stage<Index>(rows),
                                         by_tap(call.out[0].view, taps)});
}

std::vector<Type> Fold::infer(const Graph& /*graph*/, std::span<const Type> /*in*/) const {
  return {type};
}

void Fold::run(const OpCall& call) const {
  const std::span<const Index> from = call.in[0].layout->offsets();
  const Layout& places = *call.out[0].layout;
  std::vector<Index> rows;
  std::vector<Index> offsets{0};
  for (Index row = 0; const Index owner : places.owners()) {
    Index start = row++ - places.offsets()[owner] + taps.before();
    for (Index tap = 0; tap < taps.count && start >= 0; ++tap, start -= taps.dilation) {
      const Index output = from[owner] + start / taps.stride;
      if (start % taps.stride == 0 && output < from[owner + 1]) {
        rows.push_back(output * taps.count + tap);
      }
    }
    offsets.push_back(std::ssize(rows));
  }
  const kernels::Bags bags{.kind = PoolKind::kSum,
                           .size = std::ssize(rows),
                           .rows = call.stream.stage<Index>(rows),
                           .offsets = call.stream.stage<Index>(offsets)};
  call.stream.launch(kernels::PooledLookup{by_tap(call.in[0].view, taps), bags, call.out[0].view});
}

Value convolve(Value x, Value weights, Value bias, const Taps& taps, LayoutId to) {
  check_taps(taps);
  check_sequences(x.graph(), x.type());
  if (to == LayoutId::kNone) to = x.graph().strided_layout(x.type().layout, taps.stride);
  return linear(apply<Unfold>({x}, taps, to), weights, bias);
}

std::pair<LayoutId, Index> before_strides(const Graph& graph, LayoutId layout) {
  constexpr Index kLongest = Index{1} << 32;  // No sequence has as many rows.
  Index stride = 1;
  for (; graph.layout(layout).unstrided != LayoutId::kNone;
       layout = graph.layout(layout).unstrided) {
    stride = std::min(stride * graph.layout(layout).stride, kLongest);
  }
  return {layout, stride};
}

}  // namespace troupe::ops
