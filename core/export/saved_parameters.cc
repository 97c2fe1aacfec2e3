#include "core/export/saved_parameters.h"

#include <algorithm>

#include "core/base/raw_key.h"
#include "core/exec/executor.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe {

SavedTensor SavedParameters::tensor(const ParameterSpec& spec) const {
  return spec.admission ? SavedKeyedTable(spec, file_).values()
                        : file_.tensor({spec.name, spec.dtype, spec.shape});
}

void SavedParameters::read(const ParameterSpec& spec,
                           const std::function<void(std::span<const float>)>& take) const {
  constexpr Index kBytesInPiece = 8 << 20;
  SavedTensor saved = tensor(spec);
  const Index piece = std::max<Index>(kBytesInPiece / saved.row_bytes(), 1);
  for (Index first = 0; first < saved.rows(); first += piece) {
    take(to_floats(saved.read(first, std::min(piece, saved.rows() - first))));
    file_.release_pages();
  }
}

std::vector<std::string> SavedParameters::tokens(const ParameterSpec& spec) const {
  SavedKeyedTable table(spec, file_);
  std::vector<std::string> tokens;
  for (Index row = 0; row < table.rows(); ++row) tokens.push_back(token_of(table.key_of(row)));
  return tokens;
}

std::vector<float> SavedParameters::evaluate(Value value) const {
  const Graph& graph = value.graph();
  const std::unique_ptr<Device> host = make_cpu_device();
  const auto stream = host->create_stream();
  Executor executor(graph, {value}, *stream);
  const std::vector<bool> needed = graph.ancestors(std::span(&value, 1));
  for (int index = 0; const Value leaf : parameters_.leaves()) {
    const ParameterSpec& spec = parameters_.spec(index++);
    if (needed[graph.producer(leaf.id())]) executor.bind(leaf, tensor(spec).read_all());
  }
  executor.run();
  return to_floats(executor.result(value));
}

std::vector<float> to_floats(ConstView view) {
  std::vector<float> values;
  values.reserve(view.rows * view.cols);
  with_real_type(view.dtype, [&]<class T>() {
    for (Index row = 0; row < view.rows; ++row) {
      values.insert(values.end(), view.row<T>(row), view.row<T>(row) + view.cols);
    }
  });
  return values;
}

}  // namespace troupe
