#include "core/exec/memory_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

namespace troupe {
namespace {

/// The free parts of an arena. A step's cost follows these, and not the buffers that are alive,
/// which in an imperative graph may be all.
class FreeSpace {
 public:
  /// From the lowest gap that fits, or else from the top. Of very many gaps only the lowest and the
  /// highest are tried, or a deep graph would take quadratic time.
  Index take(Index bytes) {
    constexpr Index kTriedAtEachEnd = 16;
    if (bytes == 0) return 0;
    Index tried = 0;
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (tried++ == kTriedAtEachEnd && std::ssize(gaps_) > 2 * kTriedAtEachEnd) {
        gap = std::prev(gaps_.end(), kTriedAtEachEnd);
      }
      auto& [end, start] = *gap;
      if (end - start < bytes) continue;
      const Index offset = std::exchange(start, start + bytes);
      if (start == end) gaps_.erase(gap);
      return offset;
    }
    return std::exchange(top_, top_ + bytes);
  }

  void give_back(Index offset, Index bytes) {
    if (bytes == 0) return;
    const Index end = offset + bytes;
    auto above = gaps_.lower_bound(offset);
    if (above != gaps_.end() && above->first == offset) {
      offset = above->second;
      above = gaps_.erase(above);
    }
    if (end == top_) {
      top_ = offset;
      return;
    }
    if (above == gaps_.end() || above->second != end) above = gaps_.emplace_hint(above, end, 0);
    above->second = offset;
  }

 private:
  std::map<Index, Index> gaps_;  ///< The start of each, by its end. No two touch.
  Index top_ = 0;                ///< All is free from here on.
};

}  // namespace

MemoryPlan::MemoryPlan(const Graph& graph, const Program& program, std::span<const Value> outputs)
    : buffer_of_(graph.value_count(), kAbsent) {
  for (const auto& [instructions, loop, stage, side] : program.blocks) {
    for (const Program::Instruction& each : instructions) {
      add_outputs(each, stage, loop.has_value());
    }
    for (const Program::Instruction& each : instructions) {
      if (each.op->window(0)) continue;
      for (const ValueId input : each.in) use(input, stage, !each.op->carries());
    }
  }
  for (const Value output : outputs) use(output.id(), std::numeric_limits<int>::max(), false);
  for (const Program::Block& block : program.blocks) {
    if (!block.loop) overwrite_an_input(graph, block.instructions.front(), block.stage);
  }
  by_death_.resize(buffers_.size());
  std::iota(by_death_.begin(), by_death_.end(), 0);
  std::ranges::sort(by_death_, {}, [&](int buffer) { return buffers_[buffer].last_stage; });
}

void MemoryPlan::add_outputs(const Program::Instruction& instruction, int stage, bool in_loop) {
  for (const ValueId value : instruction.out) {
    if (instruction.op->window(0)) {
      buffer_of_[value] = buffer_of_[instruction.in.front()];
    } else {
      buffer_of_[value] = static_cast<int>(buffers_.size());
      buffers_.push_back({value, stage, stage, in_loop});
    }
  }
}

void MemoryPlan::use(ValueId value, int stage, bool same_step) {
  if (buffer_of_[value] == kAbsent) return;
  Buffer& buffer = buffers_[buffer_of_[value]];
  if (std::exchange(buffer.last_stage, stage) != stage) buffer.last_readers = 0;
  ++buffer.last_readers;
  ++buffer.readers;
  if (!same_step || stage != buffer.first_stage) buffer.per_step = false;
}

void MemoryPlan::overwrite_an_input(const Graph& graph, const Program::Instruction& instruction,
                                    int stage) {
  const ValueId output = instruction.out.front();
  for (int index = 0; const ValueId input : instruction.in) {
    const int buffer = buffer_of_[input];
    if (!instruction.op->may_overwrite(index++) || !is_whole_buffer(input) ||
        buffers_[buffer].last_stage != stage || buffers_[buffer].last_readers > 1 ||
        graph.type(input) != graph.type(output)) {
      continue;
    }
    buffers_[buffer].overwritten_by = buffer_of_[output];
    buffers_[buffer_of_[output]].overwrites = buffer;
    return;
  }
}

Index MemoryPlan::place(std::span<const Index> bytes, std::span<Index> offsets) const {
  Index total = 0;
  FreeSpace space;
  auto dying = by_death_.begin();
  for (int next = 0; next < std::ssize(buffers_); ++next) {
    for (; buffers_[*dying].last_stage < buffers_[next].first_stage; ++dying) {
      const int successor = buffers_[*dying].overwritten_by;
      if (successor != kAbsent && bytes[successor] > 0) continue;
      space.give_back(offsets[*dying], round_up(bytes[*dying], kMemoryAlignment));
    }
    const int overwritten = buffers_[next].overwrites;
    offsets[next] = overwritten != kAbsent ? offsets[overwritten]
                                           : space.take(round_up(bytes[next], kMemoryAlignment));
    total = std::max(total, offsets[next] + bytes[next]);
  }
  return total;
}

}  // namespace troupe
