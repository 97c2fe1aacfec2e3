#include "kernels/expr/expression.h"

#include <algorithm>
#include <bit>
#include <span>

#include "core/base/error.h"

namespace troupe::expr {
namespace {

constexpr int kNowhere = -1;

std::span<const int> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands).first(arity(instruction.primitive));
}

Expr recorded(Trace& trace, Term term) {
  return term.expr ? term.expr : trace.constant(term.number);
}

/// A result may take the register of an operand that is not read again.
void allocate_registers(Function& function) {
  const int count = static_cast<int>(function.instructions.size());
  std::vector<int> last_read(count);
  for (int place = 0; place < count; ++place) {
    for (const int operand : operands_of(function.instructions[place])) last_read[operand] = place;
  }
  for (const int output : function.outputs) last_read[output] = count;
  const auto is_constant = [&](int place) {
    return function.instructions[place].primitive == Primitive::kConstant;
  };

  std::vector<int> free;
  for (int place = 0; place < count; ++place) {
    for (const int operand : operands_of(function.instructions[place])) {
      if (last_read[operand] != place || is_constant(operand)) continue;
      free.push_back(function.registers[operand]);
      last_read[operand] = kNowhere;
    }
    if (free.empty() || is_constant(place)) free.push_back(function.register_count++);
    function.registers.push_back(free.back());
    free.pop_back();
  }
}

std::string shape_of(const Function& function) {
  std::vector<int> numbers{function.input_count, static_cast<int>(function.outputs.size())};
  numbers.insert(numbers.end(), function.outputs.begin(), function.outputs.end());
  for (const auto& [primitive, operands] : function.instructions) {
    numbers.insert(numbers.end(),
                   {static_cast<int>(primitive), operands[0], operands[1], operands[2]});
  }
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int)};
}

}  // namespace

std::string to_string(const Function& function) {
  std::vector<std::string> names;
  const auto list = [&](std::span<const int> places) {
    std::string text;
    for (const int place : places) text += (text.empty() ? "" : ", ") + names[place];
    return text;
  };
  std::string text;
  for (int results = 0; const Instruction& instruction : function.instructions) {
    const int first = instruction.operands[0];
    if (instruction.primitive == Primitive::kInput) {
      names.push_back(fmt::format("x{}", first));
    } else if (instruction.primitive == Primitive::kConstant) {
      names.push_back(fmt::format("{}", function.constants[first]));
    } else {
      names.push_back(fmt::format("t{}", results++));
      text += fmt::format("{} = {}({}); ", names.back(), name_of(instruction.primitive),
                          list(operands_of(instruction)));
    }
  }
  return text + "-> " + list(function.outputs);
}

Expr Trace::input() {
  instructions_.push_back({Primitive::kInput, {input_count_++}});
  return {this, static_cast<int>(instructions_.size()) - 1};
}

Exprs Trace::inputs(int count) {
  Exprs all(count);
  std::ranges::generate(all, [&] { return input(); });
  return all;
}

Expr Trace::constant(double value) {
  const auto bits = [](double number) { return std::bit_cast<std::uint64_t>(number); };
  const auto number =
      static_cast<int>(std::ranges::find(constants_, bits(value), bits) - constants_.begin());
  if (number == std::ssize(constants_)) constants_.push_back(value);
  return record({Primitive::kConstant, {number}});
}

Expr Trace::apply(Primitive primitive, Expr a, Expr b, Expr c) {
  // Gradients add many negations, and a subtraction has the same bits.
  for (const auto& [kept, negated] : {std::pair(a, b), {b, a}}) {
    if (primitive == Primitive::kAdd && primitive_at(negated.place) == Primitive::kNegate) {
      return record({Primitive::kSubtract, {kept.place, instructions_[negated.place].operands[0]}});
    }
  }
  return record({primitive, {a.place, b.place, c.place}});
}

// Traces are short, and an equal instruction can only lie after its last operand.
Expr Trace::record(const Instruction& instruction) {
  const int first = arity(instruction.primitive) > 0 ? std::ranges::max(instruction.operands) : 0;
  const auto place =
      static_cast<int>(std::find(instructions_.begin() + first, instructions_.end(), instruction) -
                       instructions_.begin());
  if (place == std::ssize(instructions_)) instructions_.push_back(instruction);
  return {this, place};
}

Exprs Trace::call(const Function& function, const Exprs& inputs) {
  Exprs results;
  results.reserve(function.instructions.size());
  for (const auto& [primitive, operands] : function.instructions) {
    const auto operand = [&](int at) {
      return at < arity(primitive) ? results[operands[at]] : Expr();
    };
    if (primitive == Primitive::kInput) {
      results.push_back(inputs.at(operands[0]));
    } else if (primitive == Primitive::kConstant) {
      results.push_back(constant(function.constants[operands[0]]));
    } else {
      results.push_back(apply(primitive, operand(0), operand(1), operand(2)));
    }
  }
  Exprs outputs;
  for (const int output : function.outputs) outputs.push_back(results[output]);
  return outputs;
}

std::vector<bool> Trace::needed(const Exprs& inputs, const Exprs& outputs) const {
  std::vector<bool> is_given(instructions_.size());
  std::vector<bool> is_needed(instructions_.size());
  for (const Expr input : inputs) is_given[input.place] = true;
  for (const Expr output : outputs) is_needed[output.place] = true;
  for (auto place = std::ssize(instructions_) - 1; place >= 0; --place) {
    if (!is_needed[place] || is_given[place]) continue;
    for (const int operand : operands_of(instructions_[place])) is_needed[operand] = true;
  }
  return is_needed;
}

Function Trace::function(const Exprs& inputs, const Exprs& outputs) const {
  Function function{.input_count = static_cast<int>(inputs.size())};
  std::vector<int> input_at(instructions_.size(), kNowhere);
  for (int number = 0; const Expr input : inputs) input_at[input.place] = number++;

  const std::vector<bool> is_needed = needed(inputs, outputs);
  std::vector<int> new_place(instructions_.size());
  for (std::size_t place = 0; place < instructions_.size(); ++place) {
    if (!is_needed[place]) continue;
    Instruction instruction = instructions_[place];
    if (input_at[place] != kNowhere) {
      instruction = {Primitive::kInput, {input_at[place]}};
    } else if (instruction.primitive == Primitive::kInput) {
      throw Error("an expression reads an input that its function lacks");
    } else if (instruction.primitive == Primitive::kConstant) {
      function.constants.push_back(constants_[instruction.operands[0]]);
      instruction.operands[0] = static_cast<int>(function.constants.size()) - 1;
    }
    for (int at = 0; at < arity(instruction.primitive); ++at) {
      instruction.operands[at] = new_place[instruction.operands[at]];
    }
    new_place[place] = static_cast<int>(function.instructions.size());
    function.instructions.push_back(instruction);
  }
  for (const Expr output : outputs) function.outputs.push_back(new_place[output.place]);
  allocate_registers(function);
  function.shape = shape_of(function);
  return function;
}

Expr apply(Primitive primitive, Term a, Term b) {
  Trace& trace = *(a.expr ? a : b).expr.trace;
  const Expr first = recorded(trace, a);
  return trace.apply(primitive, first, recorded(trace, b));
}

Expr select(Expr condition, Term yes, Term no) {
  Trace& trace = *condition.trace;
  const Expr first = recorded(trace, yes);
  return trace.apply(Primitive::kSelect, condition, first, recorded(trace, no));
}

}  // namespace troupe::expr
