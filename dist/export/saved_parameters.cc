#include "dist/export/saved_parameters.h"

#include "core/base/key_token.h"

namespace troupe {

std::string LayerSite::name() const {
  return cell == nullptr ? layer.key() : cell->key() + "." + layer.key();
}

std::string LayerSite::key() const {
  return "model." + (cell == nullptr ? "" : cell->key() + ".cell.step.") + layer.key();
}

const ParameterSpec& SavedParameters::find(const LayerSite& site, const std::string& role,
                                           const std::string& suffix) const {
  const auto& [layer, cell] = site;
  std::string owner = site.name();
  if (cell != nullptr && cell->has_share()) owner = cell->share() + "." + layer.key();
  if (!layer.share().empty()) owner = layer.share();
  std::string name = fmt::format("{}.{}{}", owner, role, suffix);
  for (const std::string& key : {role, role + suffix}) {
    for (const config::Parameter& options : layer.parameters()) {
      if (options.key() != key || options.name().empty()) continue;
      name = options.name() + (key == role ? suffix : "");
    }
  }
  return parameters_.spec(parameters_.index_of(name));
}

ConstView SavedParameters::values(const ParameterSpec& spec) const {
  return spec.admission ? SavedKeyedTable(spec, file_).values()
                        : file_.view({spec.name, spec.dtype, spec.shape});
}

std::vector<std::string> SavedParameters::tokens(const ParameterSpec& spec) const {
  const SavedKeyedTable table(spec, file_);
  std::vector<std::string> tokens;
  for (const RawKey key : table.keys()) tokens.push_back(token_of(key));
  return tokens;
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
