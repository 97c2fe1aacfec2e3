#include <array>

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/lookup.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

/// Inputs: the gradient of the pooled rows and, for max, the pooling's input and output.
class PoolGradient final : public Op {
 public:
  PoolGradient(PoolKind kind, Type type) : kind_(kind), type_(type) {}

  [[nodiscard]] std::string_view name() const override { return "pool_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> /*in*/) const override {
    return {type_};
  }

  void run(const OpCall& call) const override {
    const bool is_max = kind_ == PoolKind::kMax;
    call.stream.launch(
        kernels::PoolGradient{.kind = kind_,
                              .d_pooled = call.in[0].view,
                              .x = is_max ? call.in[1].view : ConstView(),
                              .pooled = is_max ? call.in[2].view : ConstView(),
                              .offsets = call.stream.stage(call.out[0].layout->offsets()),
                              .d_x = call.out[0].view});
  }

 private:
  PoolKind kind_;
  Type type_;
};

class Pool final : public Op {
 public:
  explicit Pool(PoolKind kind) : kind_(kind) {}

  [[nodiscard]] std::string_view name() const override { return "pool"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    return {in[0].with_layout(check_sequences(graph, in[0]))};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    const Type type = call.in[0].type();
    if (kind_ != PoolKind::kMax) return {apply<PoolGradient>({call.d_out[0]}, kind_, type)};
    return {apply<PoolGradient>({call.d_out[0], call.in[0], call.out[0]}, kind_, type)};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::Pool{.kind = kind_,
                                     .x = call.in[0].view,
                                     .offsets = call.stream.stage(call.in[0].layout->offsets()),
                                     .out = call.out[0].view});
  }

 private:
  PoolKind kind_;
};

class Expand final : public Op {
 public:
  explicit Expand(LayoutId sequences) : sequences_(sequences) {}

  [[nodiscard]] std::string_view name() const override { return "expand"; }

  [[nodiscard]] std::shared_ptr<const Op> for_layout(LayoutId layout) const override {
    return std::make_shared<Expand>(layout);
  }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    const Type out = in[0].with_layout(sequences_);
    if (check_sequences(graph, out) != in[0].layout) {
      throw InputError("{} does not have one row for each sequence of {}", graph.describe(in[0]),
                       graph.describe(out));
    }
    return {out};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {pool(call.d_out[0], PoolKind::kSum)};
  }

  void run(const OpCall& call) const override {
    call.stream.launch(kernels::GatherRows{
        call.in[0].view, call.stream.stage(call.out[0].layout->owners()), call.out[0].view});
  }

 private:
  LayoutId sequences_;
};

class SumRows final : public Op {
 public:
  explicit SumRows(LayoutId single_row) : single_row_(single_row) {}

  [[nodiscard]] std::string_view name() const override { return "sum_rows"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in);
    return {in[0].with_layout(single_row_)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {add(constant(call.in[0].graph(), call.in[0].type(), 0), call.d_out[0])};
  }

  void run(const OpCall& call) const override {
    const std::array<Index, 2> offsets{0, call.in[0].view.rows};
    call.stream.launch(kernels::Pool{.kind = PoolKind::kSum,
                                     .x = call.in[0].view,
                                     .offsets = call.stream.stage<Index>(offsets),
                                     .out = call.out[0].view});
  }

 private:
  LayoutId single_row_;
};

}  // namespace

Value pool(Value x, PoolKind kind) {
  const Value fused = fuse_lookup_and_pool(x, kind);
  return fused ? fused : apply<Pool>({x}, kind);
}

Value expand(Value x, LayoutId sequences) { return apply<Expand>({x}, sequences); }

Value sum_rows(Value x) { return apply<SumRows>({x}, x.graph().fixed_layout(1)); }

}  // namespace troupe::ops
