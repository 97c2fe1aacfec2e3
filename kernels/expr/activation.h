#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace troupe {

/// The functions that a layer or a cell takes as a setting. Formulas have these and more.
enum class Activation : std::uint8_t { kIdentity, kSigmoid, kTanh, kRelu, kElu, kHardSigmoid };

/// Its name in a formula.
constexpr std::string_view name_of(Activation activation) {
  constexpr std::array kNames{"identity", "sigmoid", "tanh", "relu", "elu", "hard_sigmoid"};
  return kNames.at(static_cast<std::size_t>(activation));
}

}  // namespace troupe
