#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/tensor/layout.h"
#include "kernels/device.h"

namespace troupe {

/// What one run of a graph needs besides its inputs.
struct RunOptions {
  bool training = false;
  RandomKey random;  ///< Of this seed and step.
};

struct Operand {
  ConstView view;              ///< Without data for ids.
  std::span<const Index> ids;  ///< Ids stay on the host, as layouts do.
  const Layout* layout = nullptr;
  std::uint64_t version = 0;  ///< See kernels::MatMul::b_version.
};

struct Result {
  View view;
  const Layout* layout = nullptr;
};

/// The arguments of one execution of a node. Inside a loop, the views of values in the loop's
/// layout cover one time step, and the other views are whole.
struct OpCall {
  Stream& stream;
  std::span<const Operand> in;
  std::span<const Result> out;
  const RunOptions& options;
  Index first_row = 0;  ///< Where the time step starts in the loop's layout.
};

/// A node, and the loss's gradient by each of its outputs.
struct GradientCall {
  std::span<const Value> in;
  std::span<const Value> out;
  std::span<const Value> d_out;
};

/// Where an output lies inside the node's first input.
struct Window {
  Index first_row = 0;
  Index first_col = 0;
};

/// The way that a state is carried through time.
enum class Direction : std::int8_t { kBackward = -1, kForward = 1 };

constexpr std::string_view name_of(Direction direction) {
  return direction == Direction::kForward ? "forward" : "backward";
}

/// An operation with its attributes. It is immutable and holds no tensors. The library's ops derive
/// from OpKind.
class Op {
 public:
  virtual ~Op() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Whether both are of one kind and have equal attributes. An op that states none, such as a
  /// user's, equals only itself.
  [[nodiscard]] virtual bool equals(const Op& other) const { return this == &other; }
  friend bool operator==(const Op& a, const Op& b) { return a.equals(b); }

  /// Such as "rate=0.5", for each attribute.
  [[nodiscard]] virtual std::vector<std::string> describe_attributes(const Graph& /*graph*/) const {
    return {};
  }

  /// The types of the outputs. Throws InputError if the inputs do not fit.
  [[nodiscard]] virtual std::vector<Type> infer(const Graph& graph,
                                                std::span<const Type> in) const = 0;

  /// Adds nodes that give the gradient by each input; a null or missing value stands for zero.
  /// Gradients that nobody needs are never run, so there is no need to ask which are.
  [[nodiscard]] virtual std::vector<Value> differentiate(const GradientCall& /*call*/) const {
    throw InputError("{} has no gradient", name());
  }

  virtual void run(const OpCall& call) const = 0;

  /// Adds nodes that give the op's one output for less, if these inputs allow it. Else it is null.
  [[nodiscard]] virtual Value simplify(std::span<const Value> /*in*/) const { return {}; }

  /// Takes the place of `run` in an op from ids to ids. Their number may be that of a layout's
  /// rows, so it is called before all other ops. `layout` is that of the first output.
  virtual void make_ids(std::span<const Index> /*ids*/, const Layout& /*layout*/,
                        std::span<std::vector<Index>> /*out*/) const {
    throw Error("{} makes no ids", name());
  }

  /// Whether the op's one output may take the place of an input of its type that is not read again.
  [[nodiscard]] virtual bool may_overwrite(int /*input*/) const { return false; }

  /// An op whose outputs are all windows takes no memory and is never run.
  [[nodiscard]] virtual std::optional<Window> window(int /*output*/) const { return std::nullopt; }

  /// Set if input 0 is read at the time step before this one, which lets it be a later value.
  [[nodiscard]] virtual std::optional<Direction> carries() const { return std::nullopt; }

  // What `extract_step` needs in order to apply an op to one position of each sequence.

  /// Whether the output is the input's rows in another order.
  [[nodiscard]] virtual bool only_reorders() const { return false; }
  /// Whether an output row reads other rows of this input than its own, even in one layout.
  [[nodiscard]] virtual bool reads_other_rows(int /*input*/) const { return false; }
  /// For an op that is told its output's layout, the same op with another. Null for all others.
  [[nodiscard]] virtual std::shared_ptr<const Op> for_layout(LayoutId /*layout*/) const {
    return nullptr;
  }
};

}  // namespace troupe
