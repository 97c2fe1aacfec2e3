// How an executor runs loops: as one kernel where the device can, and otherwise step by step.

#include <algorithm>
#include <array>

#include "core/base/profile.h"
#include "core/exec/executor.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

const Loop& loop_of(const Program::Block& block) {
  if (!block.loop) throw Error("a block is no loop");
  return *block.loop;
}

/// A window of a state, and another carry, would look for it in its own buffer.
std::vector<const Program::Instruction*> plain_carries_of(const Program::Block& loop) {
  std::vector<const Program::Instruction*> carries;
  for (const Program::Instruction& carry : loop.instructions) {
    const auto needs_buffer = [&](const Program::Instruction& reader) {
      return (reader.op->carries() || reader.op->window(0)) &&
             reader.in.front() == carry.out.front();
    };
    if (carry.op->carries() && std::ranges::none_of(loop.instructions, needs_buffer)) {
      carries.push_back(&carry);
    }
  }
  return carries;
}

}  // namespace

void Executor::compile_loops(std::span<const Value> outputs) {
  for (std::size_t at = 0; at < program_.blocks.size(); ++at) {
    const Program::Block& block = program_.blocks[at];
    if (!block.loop) continue;
    DeviceLoop& loop = device_loops_[at];
    loop.described = describe_loop(graph_, outputs, program_, block);
    const LoopBody& body = loop.described.body;
    loop.kernel = stream_.device().compile(body);
    for (const DescribedLoop::Mask& mask : loop.described.masks) {
      loop.masks.emplace_back(stream_.device(), body.dtype, 0, body.values[mask.value].width);
    }
    loop.plain_carries = plain_carries_of(block);
    states_in_place_.resize(graph_.value_count());
  }
}

std::size_t Executor::run_loops(std::size_t first, const RunOptions& options) {
  const std::vector<Program::Block>& blocks = program_.blocks;
  std::size_t end = first + 1;
  while (end < blocks.size() && blocks[end].loop && blocks[end].stage == blocks[first].stage) ++end;
  // Before any loop, or their launches would keep the loops' from joining.
  for (auto loop = device_loops_.lower_bound(first); loop != device_loops_.lower_bound(end);
       ++loop) {
    draw_masks(loop->second, options);
  }
  std::vector<std::size_t> left;
  for (std::size_t block = first; block < end; ++block) {
    if (!run_whole(block, static_cast<int>(end - first), options)) left.push_back(block);
  }
  run_step_by_step(left, options);
  return end;
}

void Executor::run_on_host(Stream& stream, const Program::Block& block,
                           const RunOptions& options) const {
  if (!block.loop) return run_instruction(stream, block.instructions.front(), options, nullptr, 0);
  const Loop& loop = *block.loop;
  const Index steps = layouts_[static_cast<std::size_t>(loop.layout)]->packing().steps();
  for (Index count = 0; count < steps; ++count) {
    const Index step = loop.direction == Direction::kForward ? count : steps - 1 - count;
    for (const Program::Instruction& instruction : block.instructions) {
      run_instruction(stream, instruction, options, &loop, step);
    }
  }
}

bool Executor::run_whole(std::size_t block, int loops_at_once, const RunOptions& options) {
  DeviceLoop& loop = device_loops_.at(block);
  if (!loop.kernel) return false;
  loop_values_.clear();
  for (const ValueId value : loop.described.values) {
    loop_values_.push_back(value == kAbsent ? ConstView() : operands_[value].view);
  }
  for (auto room = loop.masks.begin(); const DescribedLoop::Mask& mask : loop.described.masks) {
    const ConstView with_ones = room++->view();
    loop_values_[mask.value] = with_ones.slice_rows(0, with_ones.rows - 1);
  }
  for (ConstView& view : loop_values_) {
    if (view.rows == 1) view.stride = 0;  // It may stand for all rows.
  }
  const Layout& layout =
      *layouts_[static_cast<std::size_t>(loop_of(program_.blocks[block]).layout)];
  const Packing& packing = layout.packing();
  const profile::Span span(profile::Category::kOp, "whole_loop");
  const bool has_run =
      loop.kernel->run(stream_,
                       {loop_values_, packing.step_offsets, packing.lengths,
                        layout.owners().first(packing.lengths.size()), loops_at_once},
                       [&] { run_step_by_step(std::array{block}, options); });
  if (span.is_recorded()) stream_.synchronize();
  return has_run;
}

// A mask's last row is the ones that it is made from.
void Executor::draw_masks(DeviceLoop& loop, const RunOptions& options) {
  for (auto room = loop.masks.begin(); const auto& [dropout, value] : loop.described.masks) {
    const Layout& layout = layout_of(dropout->out.front());
    room->resize(layout.rows() + 1);
    const View all = room++->view();
    const View ones = all.slice_rows(layout.rows(), 1);
    const Result mask{all.slice_rows(0, layout.rows()), &layout};
    stream_.launch(kernels::fill(ones, 1));
    std::vector<Operand> in{{.view = ones.broadcast(layout.rows()), .layout = &layout}};
    for (const ValueId keys : dropout->in.subspan(1)) in.push_back(operands_[keys]);
    dropout->op->run({stream_, in, std::span(&mask, 1), options, 0});
  }
}

// The loops take each instruction in turn, so that a GPU joins those of a layer's two directions.
void Executor::run_step_by_step(std::span<const std::size_t> blocks, const RunOptions& options) {
  std::vector<TimeStep> now;
  late_carries_.clear();
  for (Index count = 0; count == 0 || !now.empty(); ++count) {
    now.clear();
    std::size_t longest = 0;
    for (const std::size_t block : blocks) {
      if (const std::optional<TimeStep> step = begin_time_step(block, count)) now.push_back(*step);
      longest = std::max(longest, program_.blocks[block].instructions.size());
    }
    for (std::size_t at = 0; at < longest; ++at) {
      for (const auto& [instructions, loop, step, in_place] : now) {
        if (at >= instructions.size() || std::ranges::count(in_place, &instructions[at]) > 0) {
          continue;
        }
        run_instruction(stream_, instructions[at], options, loop, step);
      }
    }
    for (const TimeStep& ended : now) {
      for (const Program::Instruction* carry : ended.in_place) states_in_place_[carry->out[0]] = {};
    }
  }
  for (const auto& [carry, loop, step] : late_carries_) {
    run_instruction(stream_, *carry, options, loop, step);
  }
}

// A state that has all its rows in the step before is not copied, which spares a launch.
std::optional<Executor::TimeStep> Executor::begin_time_step(std::size_t block, Index count) {
  const Loop& loop = loop_of(program_.blocks[block]);
  const Packing& packing = layouts_[static_cast<std::size_t>(loop.layout)]->packing();
  if (count >= packing.steps()) return std::nullopt;
  const Index step = loop.direction == Direction::kForward ? count : packing.steps() - 1 - count;
  const Index before = step - static_cast<Index>(loop.direction);
  TimeStep begun{program_.blocks[block].instructions, &loop, step};
  if (packing.rows_at(before) < packing.rows_at(step)) return begun;
  begun.in_place = device_loops_.at(block).plain_carries;
  for (const Program::Instruction* carry : begun.in_place) {
    const ValueId next = carry->in.front();
    states_in_place_[carry->out.front()] =
        at_step(operands_[next].view, next, loop, before).slice_rows(0, packing.rows_at(step));
    if (!plan_.is_per_step(carry->out.front())) late_carries_.push_back({carry, &loop, step});
  }
  return begun;
}

}  // namespace troupe
