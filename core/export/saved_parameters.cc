#include "core/export/saved_parameters.h"

#include "core/base/raw_key.h"

namespace troupe {

std::string LayerSite::name() const {
  return cell == nullptr ? layer.key() : cell->key() + "." + layer.key();
}

std::string LayerSite::key() const {
  return "model." + (cell == nullptr ? "" : cell->key() + ".cell.step.") + layer.key();
}

const ParameterSpec& SavedParameters::find(const LayerSite& site, const std::string& role,
                                           const std::string& suffix) const {
  return parameters_.at_place(fmt::format("{}.{}{}", site.name(), role, suffix));
}

ConstView SavedParameters::values(const ParameterSpec& spec) const {
  return spec.admission ? SavedKeyedTable(spec, file_).values().read_all()
                        : file_.tensor({spec.name, spec.dtype, spec.shape}).read_all();
}

std::vector<std::string> SavedParameters::tokens(const ParameterSpec& spec) const {
  SavedKeyedTable table(spec, file_);
  std::vector<std::string> tokens;
  for (Index row = 0; row < table.rows(); ++row) tokens.push_back(token_of(table.key_of(row)));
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
