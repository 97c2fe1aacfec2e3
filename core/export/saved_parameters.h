#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/optim/saved_keyed_table.h"

namespace troupe {

/// The values of a graph's parameters in a .safetensors file, as float32.
class SavedParameters {
 public:
  SavedParameters(const ParameterRegistry& parameters, const Path& file)
      : parameters_(parameters), file_(file) {}

  [[nodiscard]] SavedTensor tensor(const ParameterSpec& spec) const;
  /// Gives out whole rows, a few at a time, and keeps none in memory.
  void read(const ParameterSpec& spec,
            const std::function<void(std::span<const float>)>& take) const;
  /// Of a table of raw keys: the token of each row.
  [[nodiscard]] std::vector<std::string> tokens(const ParameterSpec& spec) const;

  /// Computes a value that follows from the parameters alone, row after row.
  [[nodiscard]] std::vector<float> evaluate(Value value) const;

 private:
  const ParameterRegistry& parameters_;
  SafetensorsReader file_;
};

/// Row after row.
std::vector<float> to_floats(ConstView view);

}  // namespace troupe
