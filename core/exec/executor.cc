#include "core/exec/executor.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "core/base/activity.h"
#include "core/base/profile.h"

namespace troupe {

using Origin = LayoutInfo::Origin;

namespace {

std::size_t index_of(LayoutId id) { return static_cast<std::size_t>(id); }

/// A row for the first of every `stride` rows of each sequence.
LayoutPtr strided(const Layout& sequences, Index stride) {
  const std::span<const Index> all = sequences.offsets();
  std::vector<Index> offsets{0};
  for (std::size_t end = 1; end < all.size(); ++end) {
    offsets.push_back(offsets.back() + ceil_div(all[end] - all[end - 1], stride));
  }
  return Layout::nested(sequences.parent(), std::move(offsets));
}

// With more threads than a layer has directions, each product is better split among them all.
Order order_for(const Device& device) {
  if (!device.is_host()) return Order::kBreadthFirst;
  return device.threads() == 2 ? Order::kSideBySide : Order::kDepthFirst;
}

Operand operand_of(std::span<const Index> ids, Index width = 1) {
  return {.view = {.dtype = DType::kInt64, .rows = std::ssize(ids) / width, .cols = width},
          .ids = ids};
}

}  // namespace

Executor::Executor(const Graph& graph, const std::vector<Value>& outputs, Stream& stream, Runs runs,
                   Arena arena)
    : graph_(graph),
      stream_(stream),
      is_output_(graph.value_count()),
      program_(lower(graph, outputs, order_for(stream.device()), runs)),
      plan_(graph, program_, outputs),
      layouts_(graph.layout_count()),
      operands_(graph.value_count()),
      results_(graph.value_count()),
      arena_(std::move(arena)),
      places_(plan_.buffers().size()),
      buffer_bytes_(plan_.buffers().size()),
      buffer_offsets_(plan_.buffers().size()) {
  const std::vector<bool> needed = graph.ancestors(outputs);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Graph::Node& node = graph.node(id);
    if (needed[id] && !node.op) {
      leaves_.push_back(node.first_output);
    } else if (needed[id] && graph.makes_ids(id)) {
      made_ids_.emplace_back(id, node.output_count);
    }
  }
  std::vector<std::size_t> blocks_until(graph.value_count());
  for (std::size_t count = 0; const Program::Block& block : program_.blocks) {
    ++count;
    for (const Program::Instruction& instruction : block.instructions) {
      for (const ValueId value : instruction.out) blocks_until[value] = count;
    }
  }
  outputs_after_.resize(program_.blocks.size() + 1);
  for (int number = 0; const Value output : outputs) {
    is_output_[output.id()] = true;
    outputs_after_[blocks_until[output.id()]].push_back(number++);
  }
  if (!stream.device().is_host()) compile_loops(outputs);
}

void Executor::bind_layout(LayoutId id, LayoutPtr layout) {
  for (; id != LayoutId::kNone; id = graph_.layout(id).parent) {
    if (!layout || layout->is_packed() ||
        (graph_.layout(id).parent == LayoutId::kNone) != !layout->parent()) {
      throw InputError("the layout given for '{}' is not nested as deep", graph_.layout(id).name);
    }
    if (layouts_.at(index_of(id)) == layout) return;
    forget_layouts_made_from(id);
    layouts_[index_of(id)] = layout;
    layout = layout->parent();
  }
}

void Executor::forget_layouts_made_from(LayoutId id) {
  for (std::size_t other = 0; other < layouts_.size(); ++other) {
    const LayoutInfo& info = graph_.layout(static_cast<LayoutId>(other));
    if (info.unpacked != id && info.unstrided != id) continue;
    layouts_[other] = nullptr;
    forget_layouts_made_from(static_cast<LayoutId>(other));
  }
}

void Executor::bind(Value leaf, ConstView values, std::uint64_t version) {
  operands_.at(leaf.id()) = {.view = values, .version = version};
  const LayoutId id = leaf.type().layout;
  LayoutPtr& layout = layouts_[index_of(id)];
  if (graph_.layout(id).origin == Origin::kTable && (!layout || layout->rows() != values.rows)) {
    layout = Layout::flat(values.rows);
  }
}

void Executor::bind_ids(Value leaf, std::span<const Index> ids) {
  operands_.at(leaf.id()) = operand_of(ids, leaf.type().width);
}

void Executor::suggest_place(Value output, View place) {
  const bool fits = place.data != nullptr && place.stride == place.cols;
  if (const int buffer = plan_.buffer_only_for(output.id()); buffer != kAbsent) {
    places_[buffer] = fits ? place : View();
  }
}

void Executor::run(const RunOptions& options, const std::function<void(int)>& on_output) {
  place_buffers();
  place_windows();
  const auto announce = [&](const std::vector<int>& ready) {
    if (on_output) std::ranges::for_each(ready, std::cref(on_output));
  };
  const Stream::Batch batch(stream_, host_arrays());
  announce(outputs_after_.front());
  for (std::size_t at = 0; at < program_.blocks.size();) {
    std::size_t end = at + 1;
    if (stream_.device().is_host()) {
      end = run_stage_on_host(at, options);
    } else if (program_.blocks[at].loop) {
      end = run_loops(at, options);
    } else {
      run_instruction(stream_, program_.blocks[at].instructions.front(), options, nullptr, 0);
    }
    while (at < end) announce(outputs_after_[++at]);
  }
}

std::size_t Executor::run_stage_on_host(std::size_t first, const RunOptions& options) {
  const std::span<const Program::Block> rest = std::span(program_.blocks).subspan(first);
  const auto is_later = [&](const Program::Block& block) { return block.stage > rest[0].stage; };
  const std::span stage(rest.begin(), std::ranges::find_if(rest, is_later));
  const auto run_side = [&](int side, Stream& stream) {
    for (const Program::Block& block : stage) {
      if (block.side == side) run_on_host(stream, block, options);
    }
  };
  if (std::ranges::count(stage, 0, &Program::Block::side) > 0) stream_.side_by_side(2, run_side);
  run_side(kAbsent, stream_);
  return first + stage.size();
}

// The ids and offsets that ops usually stage, so that they can go to a GPU in one copy.
std::span<const std::span<const std::byte>> Executor::host_arrays() {
  host_arrays_.clear();
  if (stream_.device().is_host()) return {};
  const auto add = [&](std::span<const Index> array) { host_arrays_.push_back(as_bytes(array)); };
  for (const ValueId leaf : leaves_) add(operands_[leaf].ids);
  for (const auto& [node, outputs] : made_ids_) std::ranges::for_each(outputs, add);
  for (const LayoutPtr& layout : layouts_) {
    if (layout) add(layout->offsets());
    if (!layout || !layout->is_packed()) continue;
    const Packing& packing = layout->packing();
    for (const auto* array :
         {&packing.step_offsets, &packing.source_rows, &packing.packed_rows, &packing.lengths}) {
      add(*array);
    }
    add(layout->owners().first(packing.lengths.size()));
  }
  return host_arrays_;
}

ConstView Executor::result(Value output) const {
  if (&output.graph() != &graph_ || output.id() >= std::ssize(is_output_) ||
      !is_output_[output.id()]) {
    throw InputError("the value is not among the executor's outputs");
  }
  return operands_[output.id()].view;
}

LayoutPtr Executor::layout(LayoutId id) const {
  if (const LayoutPtr& bound = layouts_.at(index_of(id))) return bound;
  throw InputError("the layout '{}' was not bound", graph_.layout(id).name);
}

void Executor::check_leaves() {
  for (const ValueId leaf : leaves_) {
    Operand& operand = operands_[leaf];
    if (operand.view.cols == 0) throw InputError("'{}' was given no value", graph_.leaf_name(leaf));
    const Type type = graph_.type(leaf);
    operand.layout = &layout_of(leaf);
    const ConstView& view = operand.view;
    if (view.dtype != type.dtype || view.rows != operand.layout->rows() ||
        view.cols != type.width) {
      throw InputError("'{}' should be {} [{}, {}], but was given {} [{}, {}]",
                       graph_.leaf_name(leaf), name_of(type.dtype), operand.layout->rows(),
                       type.width, name_of(view.dtype), view.rows, view.cols);
    }
  }
}

void Executor::make_ids() {
  for (auto& [id, outputs] : made_ids_) {
    const Graph::Node& node = graph_.node(id);
    node.op->make_ids(operands_[graph_.inputs(id).front()].ids, layout_of(node.first_output),
                      outputs);
    for (ValueId value = node.first_output; const std::vector<Index>& ids : outputs) {
      const LayoutId layout = graph_.type(value).layout;
      if (graph_.layout(layout).origin == Origin::kDerived) {
        layouts_[index_of(layout)] = Layout::flat(std::ssize(ids));
      }
      operands_[value] = operand_of(ids);
      operands_[value].layout = &layout_of(value);
      ++value;
    }
  }
}

// One that follows from another is made when a run first needs it.
const LayoutPtr& Executor::find_layout(LayoutId id) {
  LayoutPtr& layout = layouts_[index_of(id)];
  if (layout) return layout;

  const LayoutInfo& info = graph_.layout(id);
  if (info.has_known_rows()) {
    layout = Layout::flat(info.rows);
  } else if (info.origin == Origin::kPacked) {
    layout = Layout::packed(find_layout(info.unpacked), info.reversed);
  } else if (info.unstrided != LayoutId::kNone) {
    layout = strided(*find_layout(info.unstrided), info.stride);
  } else {
    throw InputError("the layout '{}' was not bound", info.name);
  }
  return layout;
}

Index Executor::measure() {
  check_leaves();
  make_ids();
  const std::span<const MemoryPlan::Buffer> buffers = plan_.buffers();
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    const ValueId value = buffers[index].value;
    const Type type = graph_.type(value);
    const Layout& layout = layout_of(value);
    const Index rows = buffers[index].per_step ? layout.packing().rows_at(0) : layout.rows();
    results_[value] = {{nullptr, type.dtype, rows, type.width, type.width}, &layout};
    if (places_[index].rows != rows || places_[index].cols != type.width) places_[index] = {};
    buffer_bytes_[index] = places_[index].data == nullptr ? results_[value].view.bytes() : 0;
  }
  return plan_.place(buffer_bytes_, buffer_offsets_);
}

void Executor::place_buffers() {
  const std::span<const MemoryPlan::Buffer> buffers = plan_.buffers();
  const Index bytes = measure();
  if (!arena_.memory || bytes > arena_.bytes) {
    arena_ = {};
    arena_ = {stream_.device().allocate(bytes + bytes / 4), bytes + bytes / 4};
  }
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    Result& result = results_[buffers[index].value];
    std::byte* const suggested = std::exchange(places_[index], {}).data;
    result.view.data =
        suggested != nullptr ? suggested : arena_.memory.get() + buffer_offsets_[index];
    operands_[buffers[index].value] = {.view = result.view, .layout = result.layout};
  }
}

void Executor::place_windows() {
  for (const Program::Block& block : program_.blocks) {
    for (const auto& [op, in, out] : block.instructions) {
      for (int index = 0; const ValueId value : out) {
        const std::optional<Window> window = op->window(index++);
        if (!window) break;
        const Operand& whole = operands_[in.front()];
        const Layout& layout = layout_of(value);
        const Index rows = plan_.is_per_step(value) ? whole.view.rows : layout.rows();
        operands_[value] = {.view = whole.view.slice_rows(window->first_row, rows)
                                        .slice_cols(window->first_col, graph_.type(value).width),
                            .layout = &layout,
                            .version = whole.version};
      }
    }
  }
}

void Executor::run_instruction(Stream& stream, const Program::Instruction& instruction,
                               const RunOptions& options, const Loop* loop, Index step) const {
  const Op& op = *instruction.op;
  if (op.window(0)) return;

  boost::container::small_vector<Operand, 8> inputs;
  for (const ValueId value : instruction.in) {
    const bool is_carried = inputs.empty() && op.carries();
    Operand& operand = inputs.emplace_back(operands_[value]);
    if (loop == nullptr) continue;
    const Index read_step = is_carried ? step - static_cast<Index>(loop->direction) : step;
    operand.view = at_step(operand.view, value, *loop, read_step);
    if (!states_in_place_.empty() && states_in_place_[value].data != nullptr) {
      operand.view = states_in_place_[value];
    }
  }
  boost::container::small_vector<Result, 8> outputs;
  for (const ValueId value : instruction.out) {
    Result& result = outputs.emplace_back(results_[value]);
    if (loop != nullptr) result.view = at_step(result.view, value, *loop, step);
  }
  const Index first_row = loop == nullptr ? 0 : outputs[0].layout->packing().step_offsets[step];
  const profile::Span span(profile::Category::kOp, op.name());
  op.run({stream,
          {inputs.data(), inputs.size()},
          {outputs.data(), outputs.size()},
          options,
          first_row});
  // Or a GPU's ops would show only the time that it takes to launch them.
  if (span.is_recorded()) stream.synchronize();
  note_progress();
}

template <class Byte>
BasicView<Byte> Executor::at_step(BasicView<Byte> whole, ValueId value, const Loop& loop,
                                  Index step) const {
  if (graph_.type(value).layout != loop.layout) return whole;
  const Packing& packing = layouts_[index_of(loop.layout)]->packing();
  const Index rows = packing.rows_at(step);
  return whole.slice_rows(rows == 0 || plan_.is_per_step(value) ? 0 : packing.step_offsets[step],
                          rows);
}

template ConstView Executor::at_step(ConstView, ValueId, const Loop&, Index) const;

}  // namespace troupe
