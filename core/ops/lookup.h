#pragma once

#include <optional>

#include "core/graph/op_kind.h"
#include "core/ops/pool.h"

namespace troupe::ops {

/// Inputs: the gradient of the rows looked up, and their ids. The output has a row for each row
/// that the table was bound with, so it is as small as the pull was. With several ids in a row, a
/// second output is room for a copy of the gradient that has no gaps between its rows.
struct LookupGradient final : OpKind<LookupGradient> {
  Type type;  ///< Of the output.
  static constexpr std::tuple kAttributes{Attribute("type", &LookupGradient::type)};

  [[nodiscard]] std::string_view name() const override { return "lookup_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the table and the ids. Several ids in a row give their rows side by side.
struct Lookup final : OpKind<Lookup> {
  [[nodiscard]] std::string_view name() const override { return "lookup"; }
  [[nodiscard]] bool reads_other_rows(int input) const override { return input == 0; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the gradient of the pooled rows, and the ids. The output is like LookupGradient's.
struct PooledLookupGradient final : OpKind<PooledLookupGradient> {
  PoolKind kind{};
  Type type;  ///< Of the output.
  static constexpr std::tuple kAttributes{Attribute("kind", &PooledLookupGradient::kind),
                                          Attribute("type", &PooledLookupGradient::type)};

  [[nodiscard]] std::string_view name() const override { return "pooled_lookup_gradient"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void run(const OpCall& call) const override;
};

/// Inputs: the table and sequences of ids.
struct PooledLookup final : OpKind<PooledLookup> {
  PoolKind kind{};  ///< The sum or the mean.
  static constexpr std::tuple kAttributes{Attribute("kind", &PooledLookup::kind)};

  [[nodiscard]] std::string_view name() const override { return "pooled_lookup"; }
  [[nodiscard]] bool reads_other_rows(int /*input*/) const override { return true; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  void run(const OpCall& call) const override;
};

/// Outputs: for each row of a layout, the place of its id among the distinct ones; and those. The
/// layout is that of the ids, or a packing of it.
struct Distinct final : OpKind<Distinct> {
  LayoutId places_layout = LayoutId::kNone;
  LayoutId distinct_layout = LayoutId::kNone;
  static constexpr std::tuple kAttributes{Attribute("places_layout", &Distinct::places_layout),
                                          Attribute("distinct_layout", &Distinct::distinct_layout)};

  [[nodiscard]] std::string_view name() const override { return "distinct"; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  void make_ids(std::span<const Index> ids, const Layout& layout,
                std::span<std::vector<Index>> out) const override;
  void run(const OpCall& /*call*/) const override {}
};

/// pool(x, kind) as one op on the table and the ids, if x is a lookup and there is such an op, or
/// else null. The lookup itself then runs only if something else reads it.
Value fuse_lookup_and_pool(Value x, PoolKind kind);

/// A value as lookup(rows, places), with one row for each of its distinct ids.
struct DistinctRows {
  Value rows;
  Value places;
};

/// If x is a lookup of sequences of ids, in their own order or in time order.
std::optional<DistinctRows> distinct_rows_of(Value x);

}  // namespace troupe::ops
