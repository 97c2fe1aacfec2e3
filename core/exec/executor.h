#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/exec/memory_plan.h"
#include "core/graph/graph.h"
#include "core/graph/op.h"
#include "core/passes/loop_body.h"
#include "core/passes/program.h"
#include "core/tensor/tensor.h"

namespace troupe {

/// The memory of a run's values.
struct Arena {
  Memory memory;
  Index bytes = 0;
};

/// Computes some values of a graph, batch after batch, in one arena that grows as batches need.
/// Bindings last until they are replaced, and what they point to must outlive the runs that use it.
class Executor {
 public:
  /// It may start with the arena that an earlier executor left.
  Executor(const Graph& graph, const std::vector<Value>& outputs, Stream& stream,
           Runs runs = Runs::kMany, Arena arena = {});

  /// Binds the layout and those that it is nested in.
  void bind_layout(LayoutId id, LayoutPtr layout);
  /// A table may be bound with only some of its rows, which its ids then count in.
  /// See kernels::MatMul::b_version for `version`.
  void bind(Value leaf, ConstView values, std::uint64_t version = 0);
  void bind_ids(Value leaf, std::span<const Index> ids);

  /// Lets the next run compute an output straight into `place`, if nothing else reads it. Whether
  /// it did shows in `result`.
  void suggest_place(Value output, View place);

  /// Calls `on_output` with the number of each output as soon as its work has been launched, so
  /// that others can start on it while the rest is computed.
  void run(const RunOptions& options = {}, const std::function<void(int)>& on_output = {});

  /// The memory that a run on what is bound would take. It allocates and computes nothing.
  Index measure();

  /// One of the outputs, until the next run.
  [[nodiscard]] ConstView result(Value output) const;

  /// As it was bound.
  [[nodiscard]] LayoutPtr layout(LayoutId id) const;

  [[nodiscard]] Index arena_bytes() const { return arena_.bytes; }
  /// The results stay where they are for as long as the arena is not used again.
  Arena take_arena() && { return std::move(arena_); }

 private:
  /// A loop on a GPU.
  struct DeviceLoop {
    DescribedLoop described;
    std::shared_ptr<CompiledLoop> kernel;  ///< For all its steps. It may be null.
    std::vector<Tensor> masks;
    /// The carries whose readers can take a state from where the step before left it.
    std::vector<const Program::Instruction*> plain_carries;
  };

  struct TimeStep {
    std::span<const Program::Instruction> instructions;
    const Loop* loop = nullptr;
    Index step = 0;
    std::span<const Program::Instruction* const> in_place;  ///< The carries that need not run.
  };

  /// The copy of a state that was read in place, for what reads it after the loop.
  struct LateCarry {
    const Program::Instruction* carry = nullptr;
    const Loop* loop = nullptr;
    Index step = 0;
  };

  void check_leaves();
  void make_ids();
  const Layout& layout_of(ValueId value) { return *find_layout(graph_.type(value).layout); }
  const LayoutPtr& find_layout(LayoutId id);
  void forget_layouts_made_from(LayoutId id);
  void place_buffers();
  void place_windows();
  void compile_loops(std::span<const Value> outputs);
  [[nodiscard]] std::span<const std::span<const std::byte>> host_arrays();
  /// Runs the loops of one stage that begin at this block, and returns the block after them.
  std::size_t run_loops(std::size_t first, const RunOptions& options);
  bool run_whole(std::size_t block, int loops_at_once, const RunOptions& options);
  void draw_masks(DeviceLoop& loop, const RunOptions& options);
  void run_step_by_step(std::span<const std::size_t> blocks, const RunOptions& options);
  /// Nothing, if the loop has had all its steps after so many.
  std::optional<TimeStep> begin_time_step(std::size_t block, Index count);
  /// Returns the block after it.
  std::size_t run_stage_on_host(std::size_t first, const RunOptions& options);
  void run_on_host(Stream& stream, const Program::Block& block, const RunOptions& options) const;
  void run_instruction(Stream& stream, const Program::Instruction& instruction,
                       const RunOptions& options, const Loop* loop, Index step) const;
  template <class Byte>
  BasicView<Byte> at_step(BasicView<Byte> whole, ValueId value, const Loop& loop, Index step) const;

  const Graph& graph_;
  Stream& stream_;
  std::vector<bool> is_output_;  ///< By value.
  Program program_;
  MemoryPlan plan_;
  std::map<std::size_t, DeviceLoop> device_loops_;  ///< By block.
  std::vector<std::vector<int>> outputs_after_;     ///< By the number of blocks that have run.
  std::vector<ValueId> leaves_;                     ///< Those that the outputs need.

  std::vector<LayoutPtr> layouts_;  ///< By layout id.
  std::vector<Operand> operands_;   ///< By value.
  std::vector<Result> results_;     ///< By value, for those with a buffer.
  std::vector<std::pair<NodeId, std::vector<std::vector<Index>>>> made_ids_;  ///< By output.
  Arena arena_;
  std::vector<View> places_;  ///< By buffer: where the next run puts it, if not in the arena.

  // Scratch that is kept from run to run.
  std::vector<Index> buffer_bytes_;
  std::vector<Index> buffer_offsets_;
  std::vector<ConstView> loop_values_;
  std::vector<ConstView> states_in_place_;  ///< On a GPU, by value, during a time step.
  std::vector<LateCarry> late_carries_;
  std::vector<std::span<const std::byte>> host_arrays_;
};

}  // namespace troupe
