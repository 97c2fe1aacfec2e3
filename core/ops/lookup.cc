#include "core/ops/lookup.h"

#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"
#include "core/tensor/ids.h"

namespace troupe::ops {
namespace {

Type gradient_type(Value table) { return table.graph().gradient_type(table.id()); }

/// Inputs: the gradient of the rows looked up, and their ids. The output has a row for each row
/// that the table was bound with, so it is as small as the pull was.
class LookupGradient final : public Op {
 public:
  explicit LookupGradient(Type type) : type_(type) {}

  [[nodiscard]] std::string_view name() const override { return "lookup_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> /*in*/) const override {
    return {type_};
  }

  void run(const OpCall& call) const override {
    const View out = call.out[0].view;
    check_range(call.in[1].ids, out.rows);
    call.stream.launch(kernels::fill(out, 0));
    call.stream.launch(kernels::ScatterAddRows{
        .source = call.in[0].view, .rows = call.stream.stage(call.in[1].ids), .out = out});
  }

 private:
  Type type_;
};

/// Inputs: the table and the ids.
class Lookup final : public Op {
 public:
  [[nodiscard]] std::string_view name() const override { return "lookup"; }
  [[nodiscard]] bool reads_other_rows(int input) const override { return input == 0; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    check_real(graph, in.first(1));
    check_ids(graph, in[1]);
    return {in[0].with_layout(in[1].layout)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {apply<LookupGradient>({call.d_out[0], call.in[1]}, gradient_type(call.in[0]))};
  }

  void run(const OpCall& call) const override {
    check_range(call.in[1].ids, call.in[0].view.rows);
    call.stream.launch(kernels::GatherRows{.source = call.in[0].view,
                                           .rows = call.stream.stage(call.in[1].ids),
                                           .out = call.out[0].view});
  }
};

/// Input 1 is the ids.
kernels::Bags stage_bags(const OpCall& call, PoolKind kind, Index table_rows) {
  const Operand& ids = call.in[1];
  check_range(ids.ids, table_rows);
  return {.kind = kind,
          .size = std::ssize(ids.ids),
          .rows = call.stream.stage(ids.ids),
          .offsets = call.stream.stage(ids.layout->offsets())};
}

/// Inputs: the gradient of the pooled rows, and the ids. The output is like LookupGradient's.
class PooledLookupGradient final : public Op {
 public:
  PooledLookupGradient(PoolKind kind, Type type) : kind_(kind), type_(type) {}

  [[nodiscard]] std::string_view name() const override { return "pooled_lookup_gradient"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> /*in*/) const override {
    return {type_};
  }

  void run(const OpCall& call) const override {
    const View out = call.out[0].view;
    call.stream.launch(kernels::fill(out, 0));
    call.stream.launch(
        kernels::PooledLookupGradient{call.in[0].view, stage_bags(call, kind_, out.rows), out});
  }

 private:
  PoolKind kind_;
  Type type_;
};

/// Inputs: the table and sequences of ids.
class PooledLookup final : public Op {
 public:
  explicit PooledLookup(PoolKind kind) : kind_(kind) {}

  [[nodiscard]] std::string_view name() const override { return "pooled_lookup"; }
  [[nodiscard]] bool reads_other_rows(int /*input*/) const override { return true; }

  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override {
    return {in[0].with_layout(check_sequences(graph, in[1]))};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    return {
        apply<PooledLookupGradient>({call.d_out[0], call.in[1]}, kind_, gradient_type(call.in[0]))};
  }

  void run(const OpCall& call) const override {
    const ConstView table = call.in[0].view;
    call.stream.launch(
        kernels::PooledLookup{table, stage_bags(call, kind_, table.rows), call.out[0].view});
  }

 private:
  PoolKind kind_;
};

/// Outputs: for each row of a layout, the place of its id among the distinct ones; and those. The
/// layout is that of the ids, or a packing of it.
class Distinct final : public Op {
 public:
  Distinct(LayoutId places, LayoutId distinct) : places_(places), distinct_(distinct) {}

  [[nodiscard]] std::string_view name() const override { return "distinct"; }

  [[nodiscard]] std::vector<Type> infer(const Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in[0].with_layout(places_), in[0].with_layout(distinct_)};
  }

  void make_ids(std::span<const Index> ids, const Layout& layout,
                std::span<std::vector<Index>> out) const override {
    std::vector<Index>& places = out[0];
    places.resize(ids.size());
    for (std::size_t row = 0; row < ids.size(); ++row) {
      places[row] = ids[layout.is_packed() ? layout.packing().source_rows[row] : row];
    }
    DistinctIds<Index> distinct;
    distinct.add(places, places);
    out[1] = distinct.ids();
  }

  void run(const OpCall& /*call*/) const override {}

 private:
  LayoutId places_;
  LayoutId distinct_;
};

/// Whether it looks up ids that are given from outside, a sequence at a time.
bool looks_up_sequences(Value x) {
  const Graph& graph = x.graph();
  return graph.layout(x.type().layout).origin == LayoutInfo::Origin::kNested &&
         graph.op_of<Lookup>(x) != nullptr && x.inputs().back().inputs().empty();
}

}  // namespace

Value lookup(Value table, Value ids) { return apply<Lookup>({table, ids}); }

Value fuse_lookup_and_pool(Value x, PoolKind kind) {
  Graph& graph = x.graph();
  const bool fuses = (kind == PoolKind::kSum || kind == PoolKind::kMean) && looks_up_sequences(x);
  return fuses ? graph.add(std::make_shared<PooledLookup>(kind), x.inputs()).front() : Value();
}

std::optional<DistinctRows> distinct_rows_of(Value x) {
  Graph& graph = x.graph();
  const Value in_order = before_packing(x);
  if (!looks_up_sequences(in_order)) return std::nullopt;
  const std::vector<Value> inputs = in_order.inputs();
  const auto op = std::make_shared<Distinct>(x.type().layout, graph.derived_layout("distinct ids"));
  const std::vector<Value> ids = graph.add(op, std::span(inputs).last(1));
  return DistinctRows{.rows = lookup(inputs[0], ids[1]), .places = ids[0]};
}

}  // namespace troupe::ops
