#include "core/graph/op.h"
#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/tensor/ids.h"

namespace troupe::ops {
namespace {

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
    const Value table = call.in[0];
    const bool is_sparse = table.graph().is_table(table.id());
    const Type type = table.type().with_kind(is_sparse ? Kind::kSparseRows : Kind::kDense);
    return {apply<LookupGradient>({call.d_out[0], call.in[1]}, type)};
  }

  void run(const OpCall& call) const override {
    check_range(call.in[1].ids, call.in[0].view.rows);
    call.stream.launch(kernels::GatherRows{.source = call.in[0].view,
                                           .rows = call.stream.stage(call.in[1].ids),
                                           .out = call.out[0].view});
  }
};

}  // namespace

Value lookup(Value table, Value ids) { return apply<Lookup>({table, ids}); }

}  // namespace troupe::ops
