#include "core/config/field_uses.h"

#include <algorithm>

namespace troupe::config {

std::vector<FieldUse> field_uses(const Config& config) {
  using enum data::Content;
  const bool generates = std::ranges::any_of(
      config.model(), [](const Layer& layer) { return layer.embedding().previous(); });
  std::vector<FieldUse> uses;
  for (const Layer& layer : config.model()) {
    const std::string key = "model." + layer.key();
    if (layer.has_embedding()) {
      const Embedding& embedding = layer.embedding();
      uses.push_back({embedding.field(), key + ".embedding.field",
                      field_options(config, embedding.field()).raw() ? kKeys : kTokens,
                      embedding.previous(), embedding.previous()});
    } else if (layer.has_numbers()) {
      uses.push_back({layer.numbers().field(), key + ".numbers.field", kNumbers});
    } else if (layer.has_sparse_input()) {
      const SparseInput& sparse = layer.sparse_input();
      uses.push_back(
          {sparse.ids(), key + ".sparse_input.ids", kIndices, false, false, sparse.size()});
      uses.push_back({sparse.values(), key + ".sparse_input.values", kNumbers});
    }
  }
  std::ranges::stable_sort(uses, {}, &FieldUse::is_generated);
  for (const Layer& layer : config.model()) {
    const std::string key = "model." + layer.key();
    if (layer.has_softmax()) {
      uses.push_back({layer.softmax().target(), key + ".softmax.target", kTokens, true, generates});
    } else if (layer.has_logistic()) {
      uses.push_back({layer.logistic().target(), key + ".logistic.target", kTruths, true});
    }
  }
  return uses;
}

const Field& field_options(const Config& config, const std::string& name) {
  const auto& listed = config.data().fields();
  const auto found = std::ranges::find(listed, name, &Field::key);
  return found == listed.end() ? Field::default_instance() : *found;
}

}  // namespace troupe::config
