#include "core/passes/loop_body.h"

#include <algorithm>
#include <map>

#include "core/ops/concat.h"
#include "core/ops/dropout.h"
#include "core/ops/elementwise.h"
#include "core/ops/matmul.h"
#include "core/ops/normalize.h"

namespace troupe {
namespace {

using Columns = LoopBody::Columns;
using expr::Exprs;

class LoopDescriber {
 public:
  LoopDescriber(const Graph& graph, const Program::Block& loop) : graph_(graph) {
    body().dtype = graph.type(loop.instructions.front().out[0]).dtype;
    for (const Program::Instruction& instruction : loop.instructions) {
      if (body().lacks.empty()) add(instruction);
    }
    for (auto state = body().states.begin(); const ValueId next : next_values_) {
      if (!body().lacks.empty()) break;
      // The states change one after another, so none may be read for another's sake.
      state->next = columns_of(next);
      const int source = state->next.value;
      if (is_state(source) || body().values[source].is_given) state->next = {copy_of(next)};
      ++state;
    }
  }

  /// The loop writes the value to memory, if it makes it.
  void keep(ValueId value) {
    const auto found = columns_.find(value);
    if (found == columns_.end()) return;
    LoopBody::Value& whole = body().values[found->second.value];
    whole.is_kept = !whole.is_given;
  }

  DescribedLoop take() {
    for (std::size_t at = 0; at < body().values.size(); ++at) {
      if (!body().values[at].is_given && !body().values[at].is_kept) result_.values[at] = kAbsent;
    }
    return std::move(result_);
  }

 private:
  LoopBody& body() { return result_.body; }
  [[nodiscard]] Index width_of(ValueId value) const { return graph_.type(value).width; }

  void add(const Program::Instruction& instruction) {
    const Op* op = instruction.op;
    const std::span<const ValueId> in = instruction.in;
    if (op->carries()) {
      body().states.push_back({.value = make(instruction.out[0])});
      if (in.size() == 2) body().states.back().initial = columns_of(in[1]).value;
      next_values_.push_back(in[0]);
      body().is_backward = op->carries() == Direction::kBackward;
    } else if (op->window(0)) {
      const Columns whole = columns_of(in[0]);
      for (int part = 0; const ValueId window : instruction.out) {
        columns_[window] = {whole.value,
                            whole.first + op->window(part++).value_or(Window()).first_col};
      }
    } else if (const auto* elementwise = dynamic_cast<const ops::Elementwise*>(op)) {
      add_map(*elementwise, instruction);
    } else if (const auto* product = dynamic_cast<const ops::MatMul*>(op)) {
      const int x = whole_of(in[0]);
      body().work.emplace_back(
          LoopBody::Product{x, columns_of(in[1]).value, product->transposed,
                            in.size() == 3 ? std::optional(columns_of(in[2])) : std::nullopt,
                            make(instruction.out[0])});
    } else if (dynamic_cast<const ops::Concat*>(op) != nullptr) {
      for (Columns to{make(instruction.out[0])}; const ValueId part : in) {
        add_copy(part, to);
        to.first += width_of(part);
      }
    } else if (const auto* normalize = dynamic_cast<const ops::Normalize*>(op)) {
      add_normalize(instruction, normalize->epsilon);
    } else if (dynamic_cast<const ops::NormalizeGradient*>(op) != nullptr) {
      add_normalize_gradient(instruction);
    } else if (dynamic_cast<const ops::Dropout*>(op) != nullptr) {
      const int mask = add_value(kAbsent, width_of(in[0]), /*is_given=*/true);
      result_.masks.push_back({&instruction, mask});
      add_formula({make(instruction.out[0])}, width_of(in[0]), {columns_of(in[0]), {mask}},
                  [](const Exprs& x) { return x[0] * x[1]; });
    } else {
      // A gradient's op is named after the op that the user knows.
      body().lacks = op->name().substr(0, op->name().find('_'));
    }
  }

  void add_map(const ops::Elementwise& op, const Program::Instruction& instruction) {
    LoopBody::Map map{&op.function, width_of(instruction.out[0]) / op.output_blocks[0]};
    for (auto count = op.input_blocks.begin(); const ValueId input : instruction.in) {
      const Columns whole = columns_of(input);
      for (Index block = 0; block < *count; ++block) {
        map.in.push_back(
            {whole.value, whole.first + block * map.width, width_of(input) < map.width});
      }
      ++count;
    }
    for (const ValueId output : instruction.out) {
      const int value = make(output);
      for (Index first = 0; first < width_of(output); first += map.width) {
        map.out.push_back({value, first});
      }
    }
    body().work.emplace_back(std::move(map));
  }

  void add_normalize(const Program::Instruction& instruction, double epsilon) {
    const Index width = width_of(instruction.in[0]);
    const Columns x = columns_of(instruction.in[0]);
    const Columns mean = mean_of(width, {x}, [](const Exprs& in) { return in[0]; });
    const Columns variance = mean_of(
        width, {x, mean}, [](const Exprs& in) { return (in[0] - in[1]) * (in[0] - in[1]); });
    const auto inverse = [&](expr::Expr of) { return 1 / sqrt(of + epsilon); };
    add_formula({make(instruction.out[0])}, width, {x, mean, variance},
                [&](const Exprs& in) { return (in[0] - in[1]) * inverse(in[2]); });
    add_formula({make(instruction.out[1])}, 1, {variance},
                [&](const Exprs& in) { return inverse(in[0]); });
  }

  void add_normalize_gradient(const Program::Instruction& instruction) {
    const Index width = width_of(instruction.in[0]);
    const Columns d_y = columns_of(instruction.in[0]);
    const Columns y = columns_of(instruction.in[1]);
    Columns inverse = columns_of(instruction.in[2]);
    inverse.is_repeated = true;
    const Columns mean = mean_of(width, {d_y}, [](const Exprs& in) { return in[0]; });
    const Columns along_y = mean_of(width, {d_y, y}, [](const Exprs& in) { return in[0] * in[1]; });
    add_formula({make(instruction.out[0])}, width, {d_y, mean, y, along_y, inverse},
                [](const Exprs& in) { return (in[0] - in[1] - in[2] * in[3]) * in[4]; });
  }

  template <class Formula>
  void add_formula(Columns out, Index width, std::vector<Columns> in, const Formula& formula) {
    expr::Trace trace;
    const Exprs inputs = trace.inputs(static_cast<int>(in.size()));
    const auto& function = result_.functions.emplace_back(
        std::make_unique<expr::Function>(trace.function(inputs, {formula(inputs)})));
    body().work.emplace_back(LoopBody::Map{function.get(), width, std::move(in), {out}});
  }

  /// Of a formula over each row, as a column that stands for all.
  template <class Formula>
  Columns mean_of(Index width, std::vector<Columns> in, const Formula& formula) {
    const Columns terms{add_value(kAbsent, width)};
    add_formula(terms, width, std::move(in), formula);
    const int mean = add_value(kAbsent, 1);
    body().work.emplace_back(LoopBody::Mean{terms, width, mean});
    return {mean, 0, /*is_repeated=*/true};
  }

  int add_value(ValueId value, Index width, bool is_given = false) {
    body().values.push_back({.width = width, .is_given = is_given});
    result_.values.push_back(value);
    return static_cast<int>(result_.values.size()) - 1;
  }

  int make(ValueId value) { return (columns_[value] = {add_value(value, width_of(value))}).value; }

  /// A value that the loop has not made is given.
  Columns columns_of(ValueId value) {
    if (!columns_.contains(value)) {
      columns_[value] = {add_value(value, width_of(value), /*is_given=*/true)};
    }
    return columns_[value];
  }

  void add_copy(ValueId from, Columns to) {
    add_formula(to, width_of(from), {columns_of(from)}, [](const Exprs& in) { return in[0]; });
  }

  int copy_of(ValueId value) {
    const int copy = add_value(value, width_of(value));
    add_copy(value, {copy});
    return copy;
  }

  /// As all of a value that the loop makes.
  int whole_of(ValueId value) {
    const int number = columns_of(value).value;
    const LoopBody::Value& whole = body().values[number];
    return !whole.is_given && whole.width == width_of(value) ? number : copy_of(value);
  }

  bool is_state(int value) {
    return std::ranges::count(body().states, value, &LoopBody::State::value) > 0;
  }

  const Graph& graph_;
  DescribedLoop result_;
  std::map<ValueId, Columns> columns_;
  std::vector<ValueId> next_values_;  ///< By state.
};

}  // namespace

DescribedLoop describe_loop(const Graph& graph, std::span<const Value> outputs,
                            const Program& program, const Program::Block& loop) {
  LoopDescriber describer(graph, loop);
  for (const Value output : outputs) describer.keep(output.id());
  for (const Program::Block& block : program.blocks) {
    if (&block == &loop) continue;
    for (const Program::Instruction& instruction : block.instructions) {
      for (const ValueId input : instruction.in) describer.keep(input);
    }
  }
  return describer.take();
}

}  // namespace troupe
