#pragma once

#include <fmt/format.h>

#include <memory>
#include <ranges>
#include <string>
#include <tuple>
#include <typeindex>
#include <utility>
#include <vector>

#include "core/graph/op.h"

namespace troupe {

/// A public member of an op, and its name in a printed graph.
template <class OpType, class T>
struct Attribute {
  constexpr Attribute(std::string_view label, T OpType::* field) : name(label), member(field) {}

  std::string_view name;
  T OpType::* member;
};

/// An attribute's value in a printed graph. An enum needs a `name_of`, and a class a `to_string`.
template <class T>
std::string describe_attribute(const Graph& graph, const T& value) {
  if constexpr (std::is_same_v<T, Type> || std::is_same_v<T, LayoutId>) {
    return graph.describe(value);
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value));
  } else if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else if constexpr (std::ranges::range<T> && !std::is_convertible_v<T, std::string_view>) {
    std::vector<std::string> items;
    for (const auto& item : value) items.push_back(describe_attribute(graph, item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  } else {
    return fmt::format("{}", value);
  }
}

/// The class of every OpKind that is linked into the program. Tests use it to find an op that they
/// leave out.
inline std::vector<std::type_index>& op_kinds() {
  static std::vector<std::type_index> kinds;
  return kinds;
}

/// The base of the library's ops. A kind lists its attributes once, and so can be made, compared
/// and printed:
///
///     struct Normalize final : OpKind<Normalize> {
///       double epsilon = 0;
///       static constexpr std::tuple kAttributes{Attribute("epsilon", &Normalize::epsilon)};
///       ...
///     };
///
/// `apply<Normalize>({x}, 1e-5)` adds a node, and `graph.op_of<Normalize>(y)->epsilon` reads it.
template <class Self, class Base = Op>
class OpKind : public Base {  // NOLINT(bugprone-crtp-constructor-accessibility): kinds nest.
 public:
  using Base::Base;

  static constexpr std::tuple<> kAttributes{};

  [[nodiscard]] bool equals(const Op& other) const override {
    static_cast<void>(kIsListed);  // A template's static member exists only where it is used.
    if (typeid(other) != typeid(*this)) return false;
    const auto same = [&](const auto&... attribute) {
      return ((self().*attribute.member == static_cast<const Self&>(other).*attribute.member) &&
              ...);
    };
    return std::apply(same, Self::kAttributes);
  }

  [[nodiscard]] std::vector<std::string> describe_attributes(const Graph& graph) const override {
    const auto describe = [&](const auto&... attribute) {
      return std::vector<std::string>{std::string(attribute.name) + "=" +
                                      describe_attribute(graph, self().*attribute.member)...};
    };
    return std::apply(describe, Self::kAttributes);
  }

 private:
  [[nodiscard]] const Self& self() const { return static_cast<const Self&>(*this); }

  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): only a lack of memory would.
  static inline const bool kIsListed = (op_kinds().emplace_back(typeid(Self)), true);
};

/// `values` are the arguments of a constructor, or else the attributes in their listed order.
template <class OpType, class... Values>
std::shared_ptr<const OpType> make_op(Values&&... values) {
  if constexpr (std::is_constructible_v<OpType, Values...>) {
    return std::make_shared<OpType>(std::forward<Values>(values)...);
  } else {
    auto op = std::make_shared<OpType>();
    const auto set = [&](const auto&... attribute) {
      (((*op).*attribute.member = std::forward<Values>(values)), ...);
    };
    std::apply(set, OpType::kAttributes);
    return op;
  }
}

/// Adds a node with a new op and returns its first output.
template <class OpType, class... Values>
Value apply(std::initializer_list<Value> inputs, Values&&... values) {
  Graph& graph = inputs.begin()->graph();
  return graph.add(make_op<OpType>(std::forward<Values>(values)...), inputs).front();
}

}  // namespace troupe
