#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/exec/executor.h"
#include "core/nn/scope.h"
#include "core/tensor/tensor.h"

namespace troupe::test {

using Numbers = std::vector<double>;

/// Seeded, and uniform within 1 of zero.
Numbers random_numbers(Index count, std::uint64_t seed);

/// The largest difference of two lists of one length. It is infinite if a NaN is in either.
double distance(const Numbers& a, const Numbers& b);

/// A graph with values for its leaves, on the CPU unless it is given a device.
class Workbench {
 public:
  explicit Workbench(DType real_type = DType::kFloat64, int threads = 1);
  Workbench(DType real_type, std::shared_ptr<Device> on);

  /// A row for each of `count` examples.
  LayoutId examples(Index count);
  /// Sequences of these lengths, one for each row of `parent`, or for each example.
  LayoutId sequences(const std::vector<Index>& lengths, LayoutId parent = LayoutId::kNone);

  /// Without values, it gets random ones.
  Value input(LayoutId layout, Index width, Numbers values = {});
  Value matrix(Index rows, Index cols) { return input(graph.fixed_layout(rows), cols); }
  Value table(Index rows, Index cols, Numbers values = {});
  Value ids(LayoutId layout, std::vector<Index> ids, Index width = 1);

  /// For a layer's parameters, which get random values.
  nn::Scope scope(const std::string& name, nn::ScopeOptions options = {});
  Value parameter(const std::string& name) {
    return parameters.leaves()[parameters.index_of(name)];
  }

  /// All real leaves, parameters included.
  std::vector<Value> leaves();
  /// They may be changed between runs.
  Numbers& values_of(Value leaf);

  /// Binds every leaf and layout, and runs.
  void run(Executor& executor, const RunOptions& options = {});
  std::vector<Numbers> run(const std::vector<Value>& outputs, const RunOptions& options = {});
  Numbers run(Value output, const RunOptions& options = {}) {
    return run(std::vector{output}, options).front();
  }

  DType dtype;
  std::shared_ptr<Device> device;
  std::unique_ptr<Stream> stream;
  Graph graph;
  ParameterRegistry parameters{graph};

 private:
  [[nodiscard]] Index rows_of(LayoutId layout) const;

  std::map<LayoutId, LayoutPtr> layouts_;
  std::map<ValueId, Numbers> values_;
  std::map<ValueId, std::vector<Index>> ids_;
  std::vector<Tensor> tensors_;
};

}  // namespace troupe::test
