#include "core/ops/pool.h"

#include <array>

#include "core/ops/checks.h"
#include "core/ops/lookup.h"
#include "core/ops/ops.h"

namespace troupe::ops {

std::vector<Type> PoolGradient::infer(const Graph& /*graph*/, std::span<const Type> /*in*/) const {
  return {type};
}

void PoolGradient::run(const OpCall& call) const {
  const bool is_max = kind == PoolKind::kMax;
  call.stream.launch(
      kernels::PoolGradient{.kind = kind,
                            .d_pooled = call.in[0].view,
                            .x = is_max ? call.in[1].view : ConstView(),
                            .pooled = is_max ? call.in[2].view : ConstView(),
                            .offsets = call.stream.stage(call.out[0].layout->offsets()),
                            .d_x = call.out[0].view});
}

std::vector<Type> Pool::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  return {in[0].with_layout(check_sequences(graph, in[0]))};
}

std::vector<Value> Pool::differentiate(const GradientCall& call) const {
  const Type type = call.in[0].type();
  if (kind != PoolKind::kMax) return {apply<PoolGradient>({call.d_out[0]}, kind, type)};
  return {apply<PoolGradient>({call.d_out[0], call.in[0], call.out[0]}, kind, type)};
}

void Pool::run(const OpCall& call) const {
  call.stream.launch(kernels::Pool{.kind = kind,
                                   .x = call.in[0].view,
                                   .offsets = call.stream.stage(call.in[0].layout->offsets()),
                                   .out = call.out[0].view});
}

std::shared_ptr<const Op> Expand::for_layout(LayoutId layout) const {
  return make_op<Expand>(layout);
}

std::vector<Type> Expand::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const Type out = in[0].with_layout(sequences);
  if (check_sequences(graph, out) != in[0].layout) {
    throw InputError("{} does not have one row for each sequence of {}", graph.describe(in[0]),
                     graph.describe(out));
  }
  return {out};
}

std::vector<Value> Expand::differentiate(const GradientCall& call) const {
  return {pool(call.d_out[0], PoolKind::kSum)};
}

void Expand::run(const OpCall& call) const {
  call.stream.launch(kernels::GatherRows{
      call.in[0].view, call.stream.stage(call.out[0].layout->owners()), call.out[0].view});
}

std::vector<Type> SumRows::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  return {in[0].with_layout(rows)};
}

std::vector<Value> SumRows::differentiate(const GradientCall& call) const {
  return {add(constant(call.in[0].graph(), call.in[0].type(), 0), call.d_out[0])};
}

void SumRows::run(const OpCall& call) const {
  const std::array<Index, 2> offsets{0, call.in[0].view.rows};
  call.stream.launch(kernels::Pool{.kind = PoolKind::kSum,
                                   .x = call.in[0].view,
                                   .offsets = call.stream.stage<Index>(offsets),
                                   .out = call.out[0].view});
}

Value pool(Value x, PoolKind kind) {
  const Value fused = fuse_lookup_and_pool(x, kind);
  return fused ? fused : apply<Pool>({x}, kind);
}

Value expand(Value x, LayoutId sequences) { return apply<Expand>({x}, sequences); }

Value sum_rows(Value x) { return apply<SumRows>({x}, x.graph().fixed_layout(1)); }

}  // namespace troupe::ops
