#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"
#include "core/passes/program.h"

namespace troupe {

/// Decides where each computed value lives in one arena. Lifetimes are found once for a graph;
/// sizes change with every batch, so places are chosen for each run.
class MemoryPlan {
 public:
  struct Buffer {
    ValueId value = kAbsent;
    int first_stage = 0;
    int last_stage = 0;
    /// Made and used within one time step, so all steps share the rows of one and stay in cache.
    bool per_step = false;
    int readers = 0;           ///< Among them the caller, for each time that it is an output.
    int last_readers = 0;      ///< Those of them in the last stage.
    int overwrites = kAbsent;  ///< The buffer whose place it takes.
    int overwritten_by = kAbsent;
  };

  MemoryPlan(const Graph& graph, const Program& program, std::span<const Value> outputs);

  /// By rising first stage. Leaves and windows have none.
  [[nodiscard]] std::span<const Buffer> buffers() const { return buffers_; }

  /// Whether the value is, or is a window of, a buffer that holds one time step.
  [[nodiscard]] bool is_per_step(ValueId value) const {
    return buffer_of_[value] != kAbsent && buffers_[buffer_of_[value]].per_step;
  }

  /// The buffer that is this output and nothing else, and that no op reads. It may be absent.
  [[nodiscard]] int buffer_only_for(ValueId output) const {
    return is_whole_buffer(output) && buffers_[buffer_of_[output]].readers == 1 ? buffer_of_[output]
                                                                                : kAbsent;
  }

  /// Gives each buffer an offset at which it overlaps no other that is alive with it, and returns
  /// the size of the arena.
  Index place(std::span<const Index> bytes, std::span<Index> offsets) const;

 private:
  void add_outputs(const Program::Instruction& instruction, int stage, bool in_loop);
  void use(ValueId value, int stage, bool same_step);
  void overwrite_an_input(const Graph& graph, const Program::Instruction& instruction, int stage);
  [[nodiscard]] bool is_whole_buffer(ValueId value) const {
    return buffer_of_[value] != kAbsent && buffers_[buffer_of_[value]].value == value;
  }

  std::vector<Buffer> buffers_;
  std::vector<int> buffer_of_;  ///< By value.
  std::vector<int> by_death_;   ///< The buffers by rising last stage.
};

}  // namespace troupe
