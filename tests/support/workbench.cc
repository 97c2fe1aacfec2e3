#include "tests/support/workbench.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/cpu/cpu_device.h"

namespace troupe::test {

Numbers random_numbers(Index count, std::uint64_t seed) {
  Numbers numbers;
  for (Index at = 0; at < count; ++at) {
    numbers.push_back(2 * RandomKey(seed).with(at).uniform() - 1);
  }
  return numbers;
}

double distance(const Numbers& a, const Numbers& b) {
  if (a.size() != b.size()) throw Error("{} numbers were compared with {}", a.size(), b.size());
  double largest = 0;
  for (std::size_t at = 0; at < a.size(); ++at) {
    const double gap = std::abs(a[at] - b[at]);
    largest = std::isnan(gap) ? HUGE_VAL : std::max(largest, gap);
  }
  return largest;
}

Workbench::Workbench(DType real_type, int threads)
    : Workbench(real_type, make_cpu_device(threads)) {}

Workbench::Workbench(DType real_type, std::shared_ptr<Device> on)
    : dtype(real_type), device(std::move(on)), stream(device->create_stream()) {}

LayoutId Workbench::examples(Index count) {
  layouts_.try_emplace(graph.examples_layout(), Layout::flat(count));
  return graph.examples_layout();
}

LayoutId Workbench::sequences(const std::vector<Index>& lengths, LayoutId parent) {
  if (parent == LayoutId::kNone) parent = examples(std::ssize(lengths));
  std::vector<Index> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  const LayoutId id = graph.nested_layout(fmt::format("level {}", layouts_.size()), parent);
  layouts_[id] = Layout::nested(layouts_.at(parent), std::move(offsets));
  return id;
}

Value Workbench::input(LayoutId layout, Index width, Numbers values) {
  const Value leaf = graph.leaf("input", {.dtype = dtype, .layout = layout, .width = width});
  if (!values.empty()) values_[leaf.id()] = std::move(values);
  return leaf;
}

Value Workbench::table(Index rows, Index cols, Numbers values) {
  return input(graph.table_layout(fmt::format("table {}", graph.value_count()), rows), cols,
               std::move(values));
}

Value Workbench::ids(LayoutId layout, std::vector<Index> ids, Index width) {
  const Value leaf = graph.leaf("ids", {.dtype = DType::kInt64, .layout = layout, .width = width});
  ids_[leaf.id()] = std::move(ids);
  return leaf;
}

nn::Scope Workbench::scope(const std::string& name, nn::ScopeOptions options) {
  return {parameters, name, dtype, std::move(options)};
}

std::vector<Value> Workbench::leaves() {
  std::vector<Value> found;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (!graph.node(graph.producer(id)).op && is_real(graph.type(id).dtype)) {
      found.emplace_back(graph, id);
    }
  }
  return found;
}

Numbers& Workbench::values_of(Value leaf) {
  const auto [entry, is_new] = values_.try_emplace(leaf.id());
  if (is_new) {
    entry->second = random_numbers(rows_of(leaf.type().layout) * leaf.type().width, leaf.id());
  }
  return entry->second;
}

void Workbench::run(Executor& executor, const RunOptions& options) {
  for (const auto& [id, layout] : layouts_) executor.bind_layout(id, layout);
  for (const auto& [id, given] : ids_) executor.bind_ids({graph, id}, given);
  tensors_.clear();
  for (const Value leaf : leaves()) {
    Tensor& tensor =
        tensors_.emplace_back(*device, dtype, rows_of(leaf.type().layout), leaf.type().width);
    write_values(*stream, values_of(leaf), tensor.view());
    executor.bind(leaf, tensor.view());
  }
  executor.run(options);
}

std::vector<Numbers> Workbench::run(const std::vector<Value>& outputs, const RunOptions& options) {
  Executor executor(graph, outputs, *stream);
  run(executor, options);
  std::vector<Numbers> results;
  for (const Value output : outputs) {
    results.push_back(read_values(*stream, executor.result(output)));
  }
  return results;
}

Index Workbench::rows_of(LayoutId layout) const {
  return graph.layout(layout).has_known_rows() ? graph.layout(layout).rows
                                               : layouts_.at(layout)->rows();
}

}  // namespace troupe::test
