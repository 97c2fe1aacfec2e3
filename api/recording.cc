#include "api/recording.h"

#include <chrono>
#include <set>
#include <utility>

#include "api/evaluation.h"
#include "api/recipes.h"
#include "api/trace_excerpt.h"
#include "core/base/numbers_from.h"
#include "core/base/seconds.h"

namespace troupe::api::detail {
namespace {

const RecipePtr& input_recipe() {
  static const RecipePtr recipe = make_recipe(
      "input", {}, Cost::kDear, [](Inputs in, Attributes) { return in[0]; },
      Recipe::Data::kNumbers);
  return recipe;
}

}  // namespace

Recording::Recording(std::shared_ptr<ModelState> model, const GraphOptions& options, RunOptions run)
    : model_(std::move(model)),
      autobatches_(options.autobatch),
      run_(run),
      trace_(model_->spares().trace ? std::move(model_->spares().trace)
                                    : std::make_unique<Trace>(model_->dtype())) {
  draw_as_rank(model_->worker().rank());
}

void Recording::close() {
  if (!trace_) return;
  computed_.reset();
  trace_->clear();
  model_->spares().trace = std::move(trace_);
  model_.reset();
}

void Recording::refuse(const Expr& expr) {
  if (!expr) throw InputError("a null expression was used");
  if (!Access::graph(expr)->trace_) {
    throw InputError("an expression was used after its graph was destroyed");
  }
  throw InputError("an expression of another graph was used");
}

std::span<const Trace::Ref> Recording::refs(std::span<const Expr> exprs) {
  scratch_.clear();
  for (const Expr& expr : exprs) scratch_.push_back(ref(expr));
  return scratch_;
}

Trace::Ref Recording::leaf(const Parameter& parameter, bool is_constant) {
  if (Access::model(parameter) != model_.get()) {
    throw InputError("{} was used", Access::model(parameter) == nullptr
                                        ? "a null parameter"
                                        : "a parameter of another model");
  }
  const int index = Access::index(parameter);
  const int slot = 2 * index + (is_constant ? 1 : 0);
  if (slot >= std::ssize(leaves_)) leaves_.resize(slot + 1);
  if (leaves_[slot].node == kAbsent) {
    const ParameterSpec& spec = model_->spec(index);
    leaves_[slot] = trace_->add_leaf(
        {spec.name + (is_constant ? " (constant)" : ""), spec.rows(), spec.cols(), spec.is_table});
    uses_.push_back({index, !is_constant && !spec.frozen});
  }
  return leaves_[slot];
}

Trace::Ref Recording::zeros(Index width) {
  return input(std::vector<double>(std::max<Index>(width, 0)), width);
}

Trace::Ref Recording::input(std::span<const double> values, Index width) {
  if (width < 1) throw InputError("an input needs a width of at least 1, got {}", width);
  if (std::ssize(values) % width != 0) {
    throw InputError("{} values cannot fill rows of {}", values.size(), width);
  }
  return trace_->add(input_recipe(), {.attributes = {&width, 1}, .numbers = values});
}

void Recording::set_input(Ref input, std::span<const double> values) {
  if (trace_->signature(input.node).recipe != input_recipe() ||
      input.rows != trace_->node(input.node).rows) {
    throw InputError("only an input can be given new values");
  }
  trace_->set_numbers(input.node, values);
  computed_.reset();
}

void Recording::begin_example(Index number) {
  example_ = RandomKey().with(number);
  dropouts_ = 0;
  starts_.push_back({trace_->node_count(), number});
}

Index Recording::example_of(Ref ref) const {
  const auto after = std::ranges::upper_bound(starts_, ref.node, {}, &ExampleStart::first_node);
  if (after != starts_.begin() && trace_->signature(ref.node).only_node == kAbsent) {
    return std::prev(after)->number;
  }
  throw InputError(
      "in reproducible mode each loss belongs to an example: it comes after begin_example, and "
      "does not follow from parameters alone");
}

std::vector<Index> Recording::draw_row_keys(Index rows) {
  const RandomKey site = example_.with(dropouts_++);
  std::vector<Index> keys;
  for (Index row = 0; row < rows; ++row) keys.push_back(static_cast<Index>(site.with(row).bits()));
  return keys;
}

ConstView Recording::value(Ref ref) {
  // Taken out for the while, so that a failure leaves nothing half computed.
  std::unique_ptr<Computed> computed = std::move(computed_);
  if (!computed || computed->generation != model_->generation()) {
    computed = std::make_unique<Computed>(
        Computed{.batcher = {*trace_, autobatches_}, .generation = model_->generation()});
  }
  ConstView found;
  if (const int leaf = trace_->signature(ref.node).leaf; leaf != kAbsent) {
    const std::vector<Index> rows = numbers_from(ref.first_row, ref.first_row + ref.rows);
    found = computed->tensors.emplace_back(model_->read_rows(uses_[leaf].parameter, rows)).view();
  } else {
    if (!computed->batcher.has_rewritten(ref.node)) compute_new_nodes(*computed);
    const auto [block, first_row] = computed->batcher.place_of(ref);
    found = computed->blocks[block].slice_rows(first_row, ref.rows);
  }
  computed_ = std::move(computed);
  return found;
}

void Recording::compute_new_nodes(Computed& computed) {
  Evaluation evaluation(*this, count([&] { return computed.batcher.rewrite_new_nodes(); }));
  const BatchedGraph& batched = evaluation.batched();
  Executor executor(batched.graph, batched.blocks, model_->stream(), Runs::kOnce);
  for (const auto& [block, leaf] : batched.earlier_blocks) {
    executor.bind(leaf, computed.blocks[block]);
  }
  evaluation.bind(executor);
  executor.run(run_);
  for (const Value block : batched.blocks) computed.blocks.push_back(executor.result(block));
  computed.arenas.push_back(std::move(executor).take_arena());
  std::ranges::move(std::move(evaluation).take_tensors(), std::back_inserter(computed.tensors));
}

std::unique_ptr<BatchedGraph> Recording::batch(std::span<const Ref> wanted) {
  return count([&] { return Autobatcher::rewrite(*trace_, autobatches_, wanted); });
}

std::unique_ptr<BatchedGraph> Recording::batch_alone(std::span<const Ref> wanted) {
  std::set<Index> examples;
  for (const Ref& ref : wanted) examples.insert(example_of(ref));
  return count([&] {
    TraceExcerpt excerpt(*trace_, starts_.front().first_node);
    for (std::size_t at = 0; at < starts_.size(); ++at) {
      if (!examples.contains(starts_[at].number)) continue;
      excerpt.add_example(starts_[at].first_node, at + 1 < starts_.size()
                                                      ? starts_[at + 1].first_node
                                                      : trace_->node_count());
    }
    return excerpt.rewrite(autobatches_, wanted);
  });
}

std::unique_ptr<BatchedGraph> Recording::count(
    const std::function<std::unique_ptr<BatchedGraph>()>& rewrite) {
  const auto start = std::chrono::steady_clock::now();
  std::unique_ptr<BatchedGraph> batched = rewrite();
  const Seconds time = std::chrono::steady_clock::now() - start;
  statistics_.batching_seconds += time.count();
  statistics_.batches += batched->batches;
  statistics_.merges += batched->merges;
  statistics_.copied_merges += batched->copied_merges;
  return batched;
}

GraphStatistics Recording::statistics() const {
  GraphStatistics all = statistics_;
  all.nodes = trace_->node_count();
  return all;
}

Expr record_list(const RecipePtr& recipe, std::span<const Expr> operands, Where where) {
  return blame(where, [&] {
    if (operands.empty()) throw InputError("{}: it was given no operands", recipe->name);
    const std::shared_ptr<Recording>& graph = Recording::of(operands.front());
    return Access::expr(graph, graph->trace().add(recipe, {.operands = graph->refs(operands)}));
  });
}

}  // namespace troupe::api::detail
