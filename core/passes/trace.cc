#include "core/passes/trace.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>
#include <utility>

#include "core/graph/op.h"

namespace troupe {
namespace {

using Role = Recipe::Role;
using Data = Recipe::Data;

[[noreturn]] void refuse_size() {
  throw InputError("a graph holds under 2^31 nodes, operands, rows and input values");
}

std::int32_t narrow(Index count) {
  if (count >= std::numeric_limits<std::int32_t>::max()) refuse_size();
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
  widths_.clear();
  successors_.clear();
  latest_ = 0;
  keys_.clear();
  key_offsets_.assign(1, 0);
  slots_.assign(256, kAbsent);
}

Trace::Ref Trace::add_leaf(Leaf leaf) {
  const std::int32_t rows = narrow(leaf.rows);
  const int number = static_cast<int>(leaves_.size());
  const int signature = intern({.only_node = node_count(), .leaf = number}, {&leaf.width, 1},
                               std::array<Index, 2>{0, number});
  leaves_.push_back(std::move(leaf));
  return append({.signature = signature, .rows = rows, .port = signatures_.back().port}, {});
}

Trace::Ref Trace::add(const RecipePtr& recipe, const Call& call) {
  const Survey found = survey(*recipe, call);
  const std::span<const Index> key = make_key(*recipe, call, found);
  Node node{.signature = find(key), .rows = narrow(found.rows)};
  if (node.signature == kAbsent) {
    node.signature = infer(recipe, call, found, key);
  } else if (found.is_fixed()) {
    return {.node = signatures_[node.signature].only_node, .rows = node.rows};
  }
  successors_[std::exchange(latest_, node.signature)] = node.signature;
  const Signature& signature = signatures_[node.signature];
  node.port = signature.port;
  if (!found.is_fixed()) {
    node.origin =
        recipe->is_cheap && signature.outputs == 1 ? narrow(found.origin) : signature.port;
  }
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
  return !survey.is_fixed() && operand.rows == 1 && is_fixed(operand);
}

inline Trace::Survey Trace::survey(const Recipe& recipe, const Call& call) const {
  const bool has_data = recipe.data != Data::kNone;
  Survey found{.origin = has_data ? 0 : kAbsent};
  if (has_data) {
    found.rows = recipe.data == Data::kNumbers ? std::ssize(call.numbers) / call.attributes.front()
                                               : std::ssize(call.ids);
  }
  std::optional<Index> length;
  NodeId newest = kAbsent;
  for (std::size_t index = 0; const Ref& operand : call.operands) {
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
      found.origin = nodes_[newest].origin + operand.output;
    }
  }
  return found;
}

void Trace::refuse(const Recipe& recipe, Index rows, Ref operand) const {
  throw InputError("{}: {} [{}, {}] does not go with {} row{}", recipe.name, name_of(dtype_),
                   operand.rows, width(operand), rows, rows == 1 ? "" : "s");
}

inline std::span<const Index> Trace::make_key(const Recipe& recipe, const Call& call,
                                              const Survey& survey) {
  const std::size_t most = 2 + call.attributes.size() + 2 * call.operands.size();
  if (room_for_key_.size() < most) room_for_key_.resize(most);
  Index* end = room_for_key_.data();
  // The recipe's address is its own for as long as a signature holds it. Widths are positive and a
  // node is written as a negative number, so no two calls that differ have the same key.
  *end++ = std::bit_cast<Index>(&recipe);
  *end++ = (recipe.is_cheap ? survey.origin << 32 : 0) + std::ssize(call.attributes);
  for (const Index attribute : call.attributes) *end++ = attribute;
  for (std::size_t index = 0; const Ref& operand : call.operands) {
    const Role role = recipe.role(index++);
    if (survey.is_fixed() || is_shared(role, operand, survey)) {
      *end++ = ~(Index{operand.node} << 32 | operand.output);
      *end++ = Index{operand.first_row} << 32 | operand.rows;
    } else if (role != Role::kStacked || index == 1 || width(operand) != end[-1]) {
      *end++ = width(operand);  // Stacks of any height merge.
    }
  }
  return {room_for_key_.data(), end};
}

inline int Trace::find(std::span<const Index> key) const {
  // Code repeats itself, so the signature that came next the last time spares most of the hashing.
  if (!successors_.empty() && has_key(successors_[latest_], key)) return successors_[latest_];
  return slots_[slot_of(key)];
}

std::size_t Trace::slot_of(std::span<const Index> key) const {
  std::uint64_t hash = 0;
  for (const Index word : key) hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15;
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = hash >> std::countl_zero(mask);
  while (slots_[slot] != kAbsent && !has_key(slots_[slot], key)) slot = (slot + 1) & mask;
  return slot;
}

inline bool Trace::has_key(int signature, std::span<const Index> key) const {
  // With a predicate, as a call of memcmp costs more than these few words.
  return std::ranges::equal(key, key_of(signature), [](Index a, Index b) { return a == b; });
}

inline std::span<const Index> Trace::key_of(int signature) const {
  return {keys_.data() + key_offsets_[signature], keys_.data() + key_offsets_[signature + 1]};
}

int Trace::infer(const RecipePtr& recipe, const Call& call, const Survey& survey,
                 std::span<const Index> key) {
  Signature signature{.recipe = recipe,
                      .attributes = {call.attributes.begin(), call.attributes.end()},
                      .only_node = survey.is_fixed() ? node_count() : kAbsent};
  Graph graph;
  const auto leaf = [&](DType dtype, LayoutId layout, Index width) {
    return graph.leaf("", {.dtype = dtype, .layout = layout, .width = width});
  };
  const LayoutId sequence = graph.nested_layout("rows", graph.fixed_layout(1));
  const LayoutId rows = recipe->has_sequences() ? sequence : graph.fixed_layout(survey.rows);

  std::vector<Value> in;
  for (std::size_t index = 0; const Ref& operand : call.operands) {
    const Role role = recipe->role(index++);
    if (role == Role::kShared && operand.rows == 0) {
      throw InputError("{}: its weights have no rows", recipe->name);
    }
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
  std::vector<Index> widths;
  for (const Value output : recipe->build(in, call.attributes)) {
    widths.push_back(output.type().width);
  }
  return intern(std::move(signature), widths, key);
}

int Trace::intern(Signature signature, std::span<const Index> widths, std::span<const Index> key) {
  signature.outputs = static_cast<int>(widths.size());
  signature.port = narrow(std::ssize(widths_));
  widths_.insert(widths_.end(), widths.begin(), widths.end());
  const int number = signature_count();
  signatures_.push_back(std::move(signature));
  successors_.push_back(number);
  keys_.insert(keys_.end(), key.begin(), key.end());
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
  for (const Ref& operand : operands) operands_.push_back(operand);
  nodes_.back() = node;
  nodes_.emplace_back().first_operand = end;
  return {.node = id, .rows = node.rows};
}

}  // namespace troupe
