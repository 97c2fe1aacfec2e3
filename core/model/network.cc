#include "core/model/network.h"

#include "core/base/suggest.h"

namespace troupe {

Value Network::layer_output(const std::string& name) const {
  std::vector<std::string> known;
  for (const LayerOutput& one : layer_outputs) {
    if (one.name == name) return one.value;
    known.push_back(one.name);
  }
  throw InputError("the model has no layer '{}'; {}", name, suggest(name, known));
}

Metrics Network::metrics(std::span<const MetricState> states) const {
  Metrics all;
  Metrics of_last;
  for (std::size_t at = 0; at < heads.size(); ++at) {
    of_last = heads[at]->metrics(states[at]);
    for (const auto& [name, value] : of_last) all.emplace_back(heads[at]->name + "." + name, value);
  }
  all.insert(all.begin(), of_last.begin(), of_last.end());
  return all;
}

}  // namespace troupe
