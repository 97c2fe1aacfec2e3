#pragma once

#include <ranges>
#include <type_traits>
#include <vector>

namespace troupe::emulator {

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// The most initializers that an aggregate takes.
template <class T, class... Fields>
constexpr int count_fields() {
  if constexpr (requires { T{Fields()..., AnyField()}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

/// Adds the address of every pointer in a value, at any depth of structs and arrays.
template <class T>
void find_pointers(T& value, std::vector<void*>& found) {
  [[maybe_unused]] const auto within = [&](auto&... fields) {
    (find_pointers(fields, found), ...);
  };
  if constexpr (std::is_pointer_v<T>) {
    found.push_back(static_cast<void*>(&value));
  } else if constexpr (std::ranges::range<T>) {
    for (auto& element : value) within(element);
  } else if constexpr (requires { value.jobs; }) {
    within(value.listed, value.jobs);  // Braces would count each element of its array as a field.
  } else if constexpr (std::is_aggregate_v<T>) {
    constexpr int kFields = count_fields<T>();
    static_assert(kFields >= 2 && kFields <= 9, "add a case for this number of fields");
    if constexpr (kFields == 2) {
      auto& [a, b] = value;
      within(a, b);
    } else if constexpr (kFields == 3) {
      auto& [a, b, c] = value;
      within(a, b, c);
    } else if constexpr (kFields == 4) {
      auto& [a, b, c, d] = value;
      within(a, b, c, d);
    } else if constexpr (kFields == 5) {
      auto& [a, b, c, d, e] = value;
      within(a, b, c, d, e);
    } else if constexpr (kFields == 6) {
      auto& [a, b, c, d, e, f] = value;
      within(a, b, c, d, e, f);
    } else if constexpr (kFields == 7) {
      auto& [a, b, c, d, e, f, g] = value;
      within(a, b, c, d, e, f, g);
    } else if constexpr (kFields == 8) {
      auto& [a, b, c, d, e, f, g, h] = value;
      within(a, b, c, d, e, f, g, h);
    } else if constexpr (kFields == 9) {
      auto& [a, b, c, d, e, f, g, h, i] = value;
      within(a, b, c, d, e, f, g, h, i);
    }
  }
}

}  // namespace troupe::emulator
