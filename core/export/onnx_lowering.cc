#include "core/export/onnx_lowering.h"

#include "core/export/onnx_cells.h"
#include "core/export/onnx_ops.h"

namespace troupe::onnx {
namespace {

std::vector<Value> outputs_of(Graph& graph, NodeId id) {
  std::vector<Value> values;
  for (int at = 0; at < graph.node(id).output_count; ++at) {
    values.emplace_back(graph, graph.node(id).first_output + at);
  }
  return values;
}

LayoutId layout_of(const Graph& graph, const Block& loop) {
  return graph.type(graph.node(loop.nodes.front()).first_output).layout;
}

}  // namespace

Lowering::Lowering(Graph& graph, std::span<const Value> outputs, OnnxGraph& onnx, Evaluate evaluate)
    : graph_(graph),
      onnx_(onnx),
      evaluate_(std::move(evaluate)),
      blocks_(hoist(graph_, outputs)),
      leaves_its_loop_(graph_.value_count()) {
  for (const Block& block : blocks_) {
    for (const NodeId id : block.nodes) {
      if (block.loop) loops_[id] = &block;
    }
  }
  for (const Block& block : blocks_) {
    for (const NodeId id : block.nodes) {
      for (const ValueId input : graph_.inputs(id)) {
        if (loop_of({graph_, input}) != &block) leaves_its_loop_[input] = true;
      }
    }
  }
  for (const Value output : outputs) leaves_its_loop_[output.id()] = true;
}

Lowering::Lowering(Lowering& outside, const Block& loop, OnnxGraph& body)
    : graph_(outside.graph_), onnx_(body), outside_(&outside), loop_(&loop) {}

Name Lowering::operator()(Value value) {
  if (const auto known = names_.find(value.id()); known != names_.end()) return known->second;
  const Block* loop = loop_of(value);
  if (loop == loop_) {
    lower_node(value);
  } else if (outside_ == nullptr) {
    lower_as_cell(*loop);
    if (!names_.contains(value.id())) lower_as_scan(*loop);
  } else if (value.type().layout == layout_of(graph_, *loop_)) {
    bind(value, scan_over(unfolded(value), FLOAT, value.type().width));
  } else {
    bind(value, (*outside_)(value));
  }
  return names_.at(value.id());
}

Name Lowering::unfolded(Value sequences) {
  const Type type = sequences.type();
  return level(type.layout).unfold(outermost(), root()(sequences), type.width);
}

Name Lowering::start_of(Value state) {
  if (const std::vector<Value> inputs = state.inputs(); inputs.size() == 2) {
    return root()(inputs[1]);
  }
  const Type type = state.type();
  return outermost().spread(outermost().real(0), level(type.layout).count, type.width);
}

std::optional<Name> Lowering::last_of(Value next) {
  if (const Block* loop = loop_of(next)) lower_as_cell(*loop);
  const auto found = lasts_.find(next.id());
  return found == lasts_.end() ? std::nullopt : std::optional(found->second);
}

const Level& Lowering::level(LayoutId layout) const {
  const LayoutInfo& info = graph_.layout(layout);
  if (info.unpacked != LayoutId::kNone) return level(info.unpacked);
  std::map<LayoutId, Level>& levels = root().levels_;
  if (const auto found = levels.find(layout); found != levels.end()) return found->second;
  if (info.unstrided == LayoutId::kNone) {
    throw InputError("no input gives the lengths of [{}]", graph_.describe(layout));
  }
  return levels[layout] = level(info.unstrided).strided(outermost(), info.stride);
}

Name Lowering::rows(LayoutId layout) {
  const LayoutInfo& info = graph_.layout(layout);
  if (info.has_known_rows()) return onnx_.ints({info.rows});
  if (info.origin == LayoutInfo::Origin::kExamples) return root().batch_size_;
  return onnx_.op("ReduceProd", {level(layout).extent});
}

const Block* Lowering::loop_of(Value value) const {
  const auto found = root().loops_.find(graph_.producer(value.id()));
  return found == root().loops_.end() ? nullptr : found->second;
}

void Lowering::lower_node(Value value) {
  const NodeId id = graph_.producer(value.id());
  const Op* op = graph_.node(id).op.get();
  if (op == nullptr) {
    throw InputError("'{}' cannot be an input of an ONNX graph", graph_.leaf_name(value.id()));
  }
  const OpSite site{*this, onnx_, value.inputs(), outputs_of(graph_, id)};
  for (auto output = site.out.begin(); const Name& name : lower_op(*op, site)) {
    bind(*output++, name);
  }
  if (!names_.contains(value.id())) {
    throw InputError("an output of the op '{}' cannot be exported to ONNX", op->name());
  }
}

/// Does nothing unless the loop is a built-in cell whose states are its own results.
void Lowering::lower_as_cell(const Block& loop) {
  for (const NodeId id : loop.nodes) {
    const std::optional<Cell> cell = Cell::ending_in({graph_, graph_.node(id).first_output});
    if (!cell || !cell->feeds_itself() || loop_of(cell->x) == &loop) continue;
    if (lasts_.contains(cell->after.front().id())) return;
    const Cell::Run run = cell->lower_sequences(*this);
    bind(cell->after.front(), run.outputs);
    for (std::size_t at = 0; at < run.lasts.size(); ++at) {
      lasts_[cell->after[at].id()] = run.lasts[at];
    }
  }
}

/// The body has a row for each sequence, and padding leaves the states as they are.
void Lowering::lower_as_scan(const Block& loop) {
  OnnxGraph body = onnx_.make_body();
  Lowering step(*this, loop, body);
  std::vector<Value> states;
  std::vector<Value> results;
  Names operands;
  for (const NodeId id : loop.nodes) {
    for (const Value value : outputs_of(graph_, id)) {
      if (leaves_its_loop_[value.id()]) results.push_back(value);
      if (!graph_.node(id).op->carries()) continue;
      states.push_back(value);
      operands.push_back(start_of(value));
      step.bind(value, body.add_input(body.new_name(), FLOAT, {"", value.type().width}));
    }
  }
  const LayoutId layout = layout_of(graph_, loop);
  const Name is_real = step.scan_over(level(layout).is_real, BOOL, 1);
  for (const Value state : states) {
    const Name next = body.op("Where", {is_real, step(state.inputs().front()), step(state)});
    body.add_output(body.new_name(), next, {"", state.type().width});
  }
  for (const Value result : results) {
    body.add_output(body.new_name(), step(result), {"", result.type().width});
  }

  operands.insert(operands.end(), step.scanned_.begin(), step.scanned_.end());
  const GraphProto proto = std::move(body).finish().proto;
  const Index direction = graph_.layout(layout).reversed ? 1 : 0;
  const Names outputs =
      onnx_.add_node("Scan", operands, static_cast<int>(states.size() + results.size()),
                     {{"body", &proto},
                      {"num_scan_inputs", std::ssize(step.scanned_)},
                      {"scan_input_directions", Ints(step.scanned_.size(), direction)},
                      {"scan_output_directions", Ints(results.size(), direction)}});
  for (auto output = outputs.begin() + std::ssize(states); const Value result : results) {
    bind(result, onnx_.reshape(onnx_.transpose(*output++, {1, 0, 2}), {-1, result.type().width}));
  }
}

/// Makes [N, T, width] sequences an input of the Scan, and returns their rows at one step.
Name Lowering::scan_over(const Name& sequences, ElementType type, Index width) {
  scanned_.push_back(outermost().transpose(sequences, {1, 0, 2}));
  return onnx_.add_input(onnx_.new_name(), type, {"", width});
}

}  // namespace troupe::onnx
