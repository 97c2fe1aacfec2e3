#include "core/passes/trace.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "core/graph/op.h"

namespace troupe {
namespace {

using Role = Recipe::Role;
using Data = Recipe::Data;

std::int32_t narrow(Index count) {
  if (count >= std::numeric_limits<std::int32_t>::max()) {
    throw InputError("a graph holds under 2^31 nodes, operands, rows and input values");
  }
  return static_cast<std::int32_t>(count);
}

}  // namespace

RecipePtr recipe_of(std::shared_ptr<const Op> op, std::vector<Role> roles) {
  Recipe recipe{.name = std::string(op->name()),
                .is_cheap = std::ranges::count(roles, Role::kShared) == 0};
  recipe.roles = std::move(roles);
  recipe.build = [op = std::move(op)](std::span<const Value> in, auto /*attributes*/) {
    return in.front().graph().add(op, in);
  };
  return std::make_shared<const Recipe>(std::move(recipe));
}

void Trace::clear() {
  nodes_.assign(1, {});
  operands_.clear();
  ids_.clear();
  numbers_.clear();
  leaves_.clear();
  signatures_.clear();
  origin_count_ = 0;
  keys_.clear();
  key_offsets_.assign(1, 0);
  slots_.assign(256, kAbsent);
}

Trace::Ref Trace::add_leaf(Leaf leaf) {
  const std::int32_t rows = narrow(leaf.rows);
  const int number = static_cast<int>(leaves_.size());
  key_ = {0, number};
  const int signature = intern({.widths = {leaf.width}, .only_node = node_count(), .leaf = number});
  leaves_.push_back(std::move(leaf));
  return append({.signature = signature, .rows = rows, .origin = signatures_.back().origin}, {});
}

Trace::Ref Trace::add(const RecipePtr& recipe, const Call& call) {
  const Survey found = survey(*recipe, call);
  Node node{.rows = narrow(found.rows)};
  write_key(*recipe, call, found);
  node.signature = slots_[slot_of(key_)];
  if (node.signature == kAbsent) {
    node.signature = intern(infer(recipe, call, found));
  } else if (found.is_fixed) {
    return {.node = signatures_[node.signature].only_node, .rows = node.rows};
  }
  const Signature& signature = signatures_[node.signature];
  node.origin = recipe->is_cheap && signature.widths.size() == 1 ? found.origin : signature.origin;
  if (recipe->data == Data::kNumbers) {
    node.first_data = narrow(std::ssize(numbers_));
    numbers_.insert(numbers_.end(), call.numbers.begin(), call.numbers.end());
  } else if (recipe->data != Data::kNone) {
    node.first_data = narrow(std::ssize(ids_));
    ids_.insert(ids_.end(), call.ids.begin(), call.ids.end());
  }
  return append(node, call.operands);
}

std::span<const double> Trace::numbers(NodeId id) const {
  return std::span(numbers_).subspan(nodes_[id].first_data,
                                     nodes_[id].rows * signature(id).attributes.front());
}

void Trace::set_numbers(NodeId id, std::span<const double> numbers) {
  if (const std::size_t count = this->numbers(id).size(); numbers.size() != count) {
    throw InputError("the input has {} values, but {} were given", count, numbers.size());
  }
  std::ranges::copy(numbers, numbers_.begin() + nodes_[id].first_data);
}

inline bool Trace::is_shared(Role role, Ref operand, const Survey& survey) const {
  if (role != Role::kAddend) return role == Role::kShared;
  return !survey.is_fixed && operand.rows == 1 && is_fixed(operand);
}

inline Trace::Survey Trace::survey(const Recipe& recipe, const Call& call) const {
  const bool has_data = recipe.data != Data::kNone;
  Survey found{.is_fixed = !has_data};
  if (has_data) {
    found.rows = recipe.data == Data::kNumbers ? std::ssize(call.numbers) / call.attributes.front()
                                               : std::ssize(call.ids);
  }
  std::optional<Index> length;
  NodeId newest = kAbsent;
  for (std::size_t index = 0; const Ref operand : call.operands) {
    const Role role = recipe.role(index++);
    if (role == Role::kStacked) {
      found.rows = (index == 1 ? 0 : found.rows) + operand.rows;
    } else if (role == Role::kSequence) {
      if (length && length != operand.rows) refuse(recipe, *length, operand);
      length = operand.rows;
    } else if (role != Role::kShared && operand.rows != 1 && operand.rows != found.rows) {
      if (has_data || found.rows != 1) refuse(recipe, found.rows, operand);
      found.rows = operand.rows;
    }
    if (operand.node > newest && !is_fixed(operand)) {
      newest = operand.node;
      found.is_fixed = false;
      found.origin = nodes_[newest].origin + operand.output;
    }
  }
  return found;
}

void Trace::refuse(const Recipe& recipe, Index rows, Ref operand) const {
  throw InputError("{}: {} [{}, {}] does not go with {} row{}", recipe.name, name_of(dtype_),
                   operand.rows, width(operand), rows, rows == 1 ? "" : "s");
}

inline void Trace::write_key(const Recipe& recipe, const Call& call, const Survey& survey) {
  // Widths are positive and a node is written as a negative number, so no two calls that differ
  // have the same key. The recipe's address is its own for as long as a signature holds it.
  key_.clear();
  key_.push_back(std::bit_cast<Index>(&recipe));
  key_.push_back((recipe.is_cheap ? Index{survey.origin} << 32 : 0) + std::ssize(call.attributes));
  for (const Index attribute : call.attributes) key_.push_back(attribute);
  for (std::size_t index = 0; const Ref operand : call.operands) {
    const Role role = recipe.role(index++);
    if (survey.is_fixed || is_shared(role, operand, survey)) {
      key_.push_back(~(Index{operand.node} << 32 | operand.output));
      key_.push_back(Index{operand.first_row} << 32 | operand.rows);
    } else if (role != Role::kStacked || width(operand) != key_.back() || index == 1) {
      key_.push_back(width(operand));  // Stacks of any height merge.
    }
  }
}

inline std::size_t Trace::slot_of(std::span<const Index> key) const {
  std::uint64_t hash = 0;
  for (const Index word : key) hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15;
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = hash >> std::countl_zero(mask);
  // With a predicate, as a call of memcmp costs more than these few words.
  while (slots_[slot] != kAbsent &&
         !std::ranges::equal(key, key_of(slots_[slot]), std::equal_to<Index>())) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

inline std::span<const Index> Trace::key_of(int signature) const {
  return {keys_.data() + key_offsets_[signature], keys_.data() + key_offsets_[signature + 1]};
}

Trace::Signature Trace::infer(const RecipePtr& recipe, const Call& call,
                              const Survey& survey) const {
  Signature signature{.recipe = recipe,
                      .attributes = {call.attributes.begin(), call.attributes.end()},
                      .only_node = survey.is_fixed ? node_count() : kAbsent};
  Graph graph;
  const auto leaf = [&](DType dtype, LayoutId layout, Index width) {
    return graph.leaf("", {.dtype = dtype, .layout = layout, .width = width});
  };
  const LayoutId sequence = graph.nested_layout("rows", graph.fixed_layout(1));
  const bool has_sequences = std::ranges::count(recipe->roles, Role::kSequence) > 0;
  const LayoutId rows = has_sequences ? sequence : graph.fixed_layout(survey.rows);

  std::vector<Value> in;
  for (std::size_t index = 0; const Ref operand : call.operands) {
    const Role role = recipe->role(index++);
    if (role == Role::kStacked && !in.empty()) {
      if (width(operand) == in.back().type().width) continue;
      throw InputError("{}: rows of {} cannot go below rows of {}", recipe->name, width(operand),
                       in.back().type().width);
    }
    signature.is_shared.push_back(is_shared(role, operand, survey));
    const LayoutId layout = signature.is_shared.back() ? graph.fixed_layout(operand.rows) : rows;
    in.push_back(leaf(dtype_, layout, width(operand)));
  }
  if (recipe->data == Data::kNumbers) {
    in.push_back(leaf(dtype_, rows, call.attributes.front()));
  } else if (recipe->data != Data::kNone) {
    in.push_back(leaf(DType::kInt64, rows, 1));
  }
  for (const Value output : recipe->build(in, call.attributes)) {
    signature.widths.push_back(output.type().width);
  }
  return signature;
}

int Trace::intern(Signature signature) {
  signature.origin = origin_count_;
  origin_count_ += static_cast<std::int32_t>(signature.widths.size());
  const int number = signature_count();
  signatures_.push_back(std::move(signature));
  keys_.insert(keys_.end(), key_.begin(), key_.end());
  key_offsets_.push_back(keys_.size());

  const bool grows = 2 * signatures_.size() > slots_.size();
  if (grows) slots_.assign(2 * slots_.size(), kAbsent);
  for (int each = grows ? 0 : number; each <= number; ++each) slots_[slot_of(key_of(each))] = each;
  return number;
}

inline Trace::Ref Trace::append(Node node, std::span<const Ref> operands) {
  const NodeId id = narrow(node_count());
  node.first_operand = nodes_.back().first_operand;
  const std::int32_t end = narrow(node.first_operand + std::ssize(operands));
  for (const Ref operand : operands) operands_.push_back(operand);
  nodes_.back() = node;
  nodes_.push_back({.first_operand = end});
  return {.node = id, .rows = node.rows};
}

}  // namespace troupe
