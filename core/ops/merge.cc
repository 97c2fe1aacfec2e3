#include "core/ops/merge.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ops/checks.h"
#include "core/tensor/ids.h"
#include "kernels/kernels.h"

namespace troupe::ops {
namespace {

/// Each move names its source by id, and each distinct source becomes one input.
Value merge(Graph& graph, std::vector<Move> moves, LayoutId layout) {
  DistinctIds<Index> sources;
  for (Index latest = kAbsent, number = 0; Move & move : moves) {
    if (std::exchange(latest, move.input) != move.input) number = sources.add(move.input);
    move.input = number;
  }
  std::vector<Value> inputs;
  for (const Index id : sources.ids()) inputs.emplace_back(graph, id);
  return graph.add(make_op<Merge>(Merge::Form::kMerge, std::move(moves), layout), inputs).front();
}

const Merge* scatter_of(Value term) {
  const auto* op = term.graph().op_of<Merge>(term);
  return op != nullptr && op->form == Merge::Form::kScatter ? op : nullptr;
}

}  // namespace

std::vector<Type> Merge::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  for (const Type& type : in) {
    if (type.width == in[0].width) continue;
    throw InputError("{} and {} differ in width", graph.describe(in[0]), graph.describe(type));
  }
  return {in[0].with_layout(rows).with_kind(Kind::kDense)};
}

std::vector<Value> Merge::differentiate(const GradientCall& call) const {
  std::vector<std::vector<Move>> back(call.in.size());
  for (const Move& move : moves) back[move.input].push_back({0, move.to, move.from, move.count});
  std::vector<Value> gradients;
  for (std::vector<Move>& turned : back) {
    const LayoutId layout = call.in[gradients.size()].type().layout;
    const LayoutInfo& info = call.out[0].graph().layout(layout);
    const bool fills = turned.size() == 1 && info.has_known_rows() && turned[0].count == info.rows;
    gradients.push_back(apply<Merge>({call.d_out[0]}, fills ? Form::kWindow : Form::kScatter,
                                     std::move(turned), layout));
  }
  return gradients;
}

std::optional<Window> Merge::window(int /*output*/) const {
  if (form != Form::kWindow) return std::nullopt;
  return Window{.first_row = moves.front().from};
}

void Merge::run(const OpCall& call) const {
  const View out = call.out[0].view;
  // A counting sort by row. The counts lie two places on, so that placing leaves the offsets.
  std::vector<Index> offsets(out.rows + 2);
  for (const Move& move : moves) {
    for (Index row = move.to; row < move.to + move.count; ++row) ++offsets[row + 2];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<const std::byte*> addresses(offsets.back());
  for (const Move& move : moves) {
    const ConstView source = call.in[move.input].view;
    for (Index row = 0; row < move.count; ++row) {
      addresses[offsets[move.to + row + 1]++] = source.slice_rows(move.from + row, 1).data;
    }
  }
  call.stream.launch(kernels::MergeRows{call.stream.stage<const std::byte*>(addresses),
                                        call.stream.stage<Index>(offsets), out});
}

std::string to_string(const Move& move) {
  return fmt::format("{} from {}:{} to {}", move.count, move.input, move.from, move.to);
}

Value merge_rows(std::span<const RowRun> runs, LayoutId layout) {
  const auto [source, first, count] = runs.front();
  if (runs.size() == 1) {
    if (first == 0 && source.type().layout == layout) return source;
    return apply<Merge>({source}, Merge::Form::kWindow, std::vector<Move>{{0, first, 0, count}},
                        layout);
  }
  std::vector<Move> moves;
  moves.reserve(runs.size());
  for (Index to = 0; const RowRun& run : runs) {
    moves.push_back({run.source.id(), run.first, to, run.count});
    to += run.count;
  }
  return merge(source.graph(), std::move(moves), layout);
}

void fuse_scatters(std::vector<Value>& terms) {
  const auto is_scatter = [](Value term) { return scatter_of(term) != nullptr; };
  if (terms.size() < 2 || std::ranges::none_of(terms, is_scatter)) return;
  Graph& graph = terms.front().graph();
  const LayoutId layout = terms.front().type().layout;
  std::vector<Move> moves;
  std::vector<Value> rest;
  for (const Value term : terms) {
    if (const Merge* scatter = scatter_of(term)) {
      const ValueId source = graph.inputs(graph.producer(term.id())).front();
      for (const Move& move : scatter->moves) {
        moves.push_back({source, move.from, move.to, move.count});
      }
    } else if (graph.layout(layout).has_known_rows()) {
      moves.push_back({term.id(), 0, 0, graph.layout(layout).rows});
    } else {
      rest.push_back(term);
    }
  }
  rest.push_back(merge(graph, std::move(moves), layout));
  terms = std::move(rest);
}

}  // namespace troupe::ops
