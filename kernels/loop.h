#pragma once

// A whole loop over time, in the form that a back end can turn into one kernel.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/device.h"

namespace troupe {

namespace expr {
struct Function;
}

/// What each time step does, to each sequence's row apart from all others. Values are known by
/// their place in `values`.
struct LoopBody {
  struct Value {
    Index width = 0;
    bool is_given = false;  ///< It comes from outside the loop.
    bool is_kept = false;   ///< The loop makes it, and something after the loop reads it.
  };

  /// A value's columns from some column on. One of a single column may stand for all.
  struct Columns {
    int value = 0;
    Index first = 0;
    bool is_repeated = false;
  };

  /// It starts as a sequence's row of `initial`, or as zeros, and becomes `next` after each step.
  struct State {
    int value = 0;
    Columns next;  ///< Of a value that the loop computes.
    std::optional<int> initial;
  };

  /// out = x * weights + addend. The loop makes x, and the weights are given.
  struct Product {
    int x = 0;
    int weights = 0;
    bool is_transposed = false;
    std::optional<Columns> addend;
    int out = 0;
  };

  /// A function, applied to `width` columns of each operand.
  struct Map {
    const expr::Function* function = nullptr;
    Index width = 0;
    std::vector<Columns> in;
    std::vector<Columns> out;
  };

  /// `out` is one column: the mean of `width` columns of a value that the loop makes.
  struct Mean {
    Columns in;
    Index width = 0;
    int out = 0;
  };

  DType dtype{};
  bool is_backward = false;  ///< It goes from each sequence's last step to its first.
  std::vector<Value> values;
  std::vector<State> states;
  std::vector<std::variant<Product, Map, Mean>> work;
  /// If not empty, the name of an op that has no form here. The rest is then incomplete.
  std::string lacks;
};

/// The operands of one run. All arrays are on the host; see Packing for their meaning.
struct LoopCall {
  std::span<const ConstView> values;  ///< Those that are given or kept, for all time steps.
  std::span<const Index> step_offsets;
  std::span<const Index> lengths;
  std::span<const Index> owners;  ///< The row of an initial value for each sequence.
  int loops_at_once = 1;          ///< With this one, to share the device.
};

/// The functions of its body must outlive it. One thread at a time uses it.
class CompiledLoop {
 public:
  virtual ~CompiledLoop() = default;

  /// Returns false if the loop cannot be one kernel after all, and is left to the caller.
  /// `step_by_step` does the same work, for a new kernel to be checked against.
  virtual bool run(Stream& stream, const LoopCall& call,
                   const std::function<void()>& step_by_step) = 0;
};

}  // namespace troupe
