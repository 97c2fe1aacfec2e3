#include "core/ops/elementwise.h"

#include <algorithm>

#include "core/ops/checks.h"
#include "core/ops/ops.h"

namespace troupe::ops {
namespace {

using expr::Expr;
using expr::Exprs;

Exprs flattened(const Elementwise::Blocks& values) {
  Exprs all;
  for (const Exprs& blocks : values) all.insert(all.end(), blocks.begin(), blocks.end());
  return all;
}

std::vector<int> counts_of(const Elementwise::Blocks& values) {
  std::vector<int> counts;
  for (const Exprs& blocks : values) counts.push_back(static_cast<int>(blocks.size()));
  return counts;
}

bool is_costly(expr::Primitive primitive) {
  return expr::arity(primitive) == 1 && primitive != expr::Primitive::kNegate;
}

/// What the forward pass might keep for the backward pass: its costly results, and the blocks of
/// wider inputs, so that those can die young.
Exprs worth_saving(expr::Trace& trace, const Elementwise::Blocks& in, const Exprs& outputs) {
  Exprs found;
  for (const Exprs& blocks : in) {
    if (blocks.size() > 1) found.insert(found.end(), blocks.begin(), blocks.end());
  }
  const std::vector<bool> is_computed = trace.needed(flattened(in), outputs);
  // A long formula computes the rest again, so that its memory does not grow with its length.
  constexpr std::size_t kMostSaved = 12;
  for (int place = 0; place < std::ssize(is_computed) && found.size() < kMostSaved; ++place) {
    if (is_computed[place] && is_costly(trace.primitive_at(place))) {
      found.push_back({&trace, place});
    }
  }
  std::erase_if(found, [&](Expr one) { return std::ranges::count(outputs, one) > 0; });
  return found;
}

/// A row or a column that stood for many takes the sum of their gradients.
Value summed_like(Type input, Value gradient) {
  if (input.width != gradient.type().width) gradient = sum_columns(gradient);
  return input.layout == gradient.type().layout ? gradient : sum_rows(gradient);
}

}  // namespace

void Elementwise::define(std::string name, const expr::Trace& trace, const Blocks& in,
                         const Blocks& out) {
  name_ = std::move(name);
  function = trace.function(flattened(in), flattened(out));
  input_blocks = counts_of(in);
  output_blocks = counts_of(out);
}

void Elementwise::define_with_gradient(std::string name, expr::Trace& trace, const Blocks& in,
                                       Blocks out) {
  Exprs saved = worth_saving(trace, in, flattened(out));
  Blocks offered;  // To the gradient's op.
  for (const int count : counts_of(out)) offered.push_back(trace.inputs(count));
  Gradient& gradient = gradient_.emplace(Gradient{.given = static_cast<int>(offered.size())});
  const Exprs d_in = trace.gradient(flattened(out), flattened(offered), flattened(in));

  Blocks computed;
  for (auto next = d_in.begin(); const int count : counts_of(in)) {
    Exprs blocks(next, next + count);
    next += count;
    if (std::ranges::count(blocks, Expr()) == count) {
      gradient.results.push_back(kAbsent);
    } else if (const auto same = std::ranges::find(offered, blocks); same != offered.end()) {
      gradient.results.push_back(static_cast<int>(same - offered.begin()));
    } else {
      std::ranges::replace(blocks, Expr(), trace.constant(0));
      gradient.results.push_back(gradient.given + static_cast<int>(computed.size()));
      computed.push_back(std::move(blocks));
    }
  }

  for (const Exprs& blocks : in) offered.push_back(blocks.size() == 1 ? blocks : Exprs());
  offered.insert(offered.end(), out.begin(), out.end());
  offered.push_back(saved);
  const std::vector<bool> is_needed = trace.needed(flattened(offered), flattened(computed));
  const auto needed = [&](Expr one) { return is_needed[one.place]; };
  std::erase_if(saved, std::not_fn(needed));
  offered.back() = saved;
  if (!saved.empty()) out.push_back(saved);
  Blocks read;
  for (int number = 0; number < std::ssize(offered); ++number) {
    if (std::ranges::none_of(offered[number], needed)) continue;
    gradient.reads.push_back(number);
    read.push_back(offered[number]);
  }
  if (!computed.empty()) {
    auto op = std::make_shared<Elementwise>();
    op->define(name + "_gradient", trace, read, computed);
    op->broadcasts_columns = broadcasts_columns;
    gradient.op = std::move(op);
  }
  define(std::move(name), trace, in, out);
}

std::vector<std::string> Elementwise::describe_attributes(const Graph& /*graph*/) const {
  if (name_ != "formula" && name_ != "scale") return {};
  return {to_string(function)};
}

std::vector<Type> Elementwise::infer(const Graph& graph, std::span<const Type> in) const {
  check_real(graph, in);
  const auto is_one_row = [&](Type type) { return is_single_row(graph, type); };
  const auto first_full = std::ranges::find_if_not(in, is_one_row);
  Type block = first_full == in.end() ? in.front() : *first_full;
  std::size_t guide = in.size() - 1;  // The input that gives the width.
  while (broadcasts_columns && guide > 0 && in[guide].width == input_blocks[guide]) --guide;
  block.width = in[guide].width / input_blocks[guide];

  for (auto blocks = input_blocks.begin(); const Type& type : in) {
    if (!is_one_row(type)) check_same_rows(graph, block, type);
    const Index expected = *blocks++ * block.width;
    if (type.width != expected && !(broadcasts_columns && type.width == 1)) {
      throw InputError("{} should be {} wide to go with {}", graph.describe(type), expected,
                       graph.describe(in[guide]));
    }
    if (type.kind == Kind::kDense) block.kind = Kind::kDense;
  }
  std::vector<Type> out;
  for (const int count : output_blocks) out.push_back(block.with_width(count * block.width));
  return out;
}

std::vector<Value> Elementwise::differentiate(const GradientCall& call) const {
  if (!gradient_) return Op::differentiate(call);
  std::vector<Value> results(call.d_out.begin(), call.d_out.begin() + gradient_->given);
  if (gradient_->op) {
    std::vector<Value> offered = results;
    offered.insert(offered.end(), call.in.begin(), call.in.end());
    offered.insert(offered.end(), call.out.begin(), call.out.end());
    std::vector<Value> read;
    for (const int number : gradient_->reads) read.push_back(offered[number]);
    std::ranges::copy(call.in[0].graph().add(gradient_->op, read), std::back_inserter(results));
  }
  std::vector<Value> d_in;
  for (const int number : gradient_->results) {
    const Type input = call.in[d_in.size()].type();
    d_in.push_back(number == kAbsent ? Value() : summed_like(input, results[number]));
  }
  return d_in;
}

void Elementwise::run(const OpCall& call) const {
  thread_local std::vector<ConstView> inputs;
  thread_local std::vector<View> outputs;
  const auto cut = [](auto view, int count, auto& blocks) {
    const Index width = view.cols / count;
    for (int block = 0; block < count; ++block) {
      blocks.push_back(view.slice_cols(block * width, width));
    }
  };
  inputs.clear();
  outputs.clear();
  for (std::size_t at = 0; at < call.in.size(); ++at) {
    cut(call.in[at].view.broadcast(call.out[0].view.rows), input_blocks[at], inputs);
  }
  for (std::size_t at = 0; at < call.out.size(); ++at) {
    cut(call.out[at].view, output_blocks[at], outputs);
  }
  call.stream.launch(kernels::Elementwise{&function, inputs, outputs});
}

std::shared_ptr<const Elementwise> make_elementwise(
    std::string name, int input_count, const std::function<expr::Expr(const expr::Exprs&)>& body) {
  expr::Trace trace;
  Elementwise::Blocks in;
  while (std::ssize(in) < input_count) in.push_back({trace.input()});
  auto op = std::make_shared<Elementwise>();
  op->define_with_gradient(std::move(name), trace, in, {{body(flattened(in))}});
  return op;
}

}  // namespace troupe::ops
