#include "core/export/onnx_translation.h"

#include <algorithm>
#include <array>

#include "core/export/onnx_layers.h"
#include "core/report/figures.h"

namespace troupe::onnx {
namespace {

// A message of Protocol Buffers ends at 2 GiB, and the vocabularies need room too.
constexpr Index kMostWeightBytes = Index{1900} << 20;

/// It names its layer already, and passes through the layers that asked for that one.
class Refusal : public InputError {
 public:
  using InputError::InputError;
};

std::array<Dimension, 2> state_shape(Index width) { return {"batch", width}; }

}  // namespace

Translation::Translation(const ConfiguredModel& model, const Path& folder, bool has_states)
    : model_(model), saved_(model, folder), has_states_(has_states) {}

ConstView Translation::read(const ParameterSpec& spec) {
  const ConstView values = saved_.values(spec);
  bytes_ += values.rows * values.cols * Index{sizeof(float)};
  if (bytes_ > kMostWeightBytes) {
    throw InputError("with '{}' the weights take {}, and an ONNX file has room for {}", spec.name,
                     format_bytes(static_cast<double>(bytes_)), format_bytes(kMostWeightBytes));
  }
  return values;
}

Name Translation::weights(const ParameterSpec& spec) {
  if (!added_.insert(spec.name).second) return spec.name;
  const ConstView view = read(spec);
  std::vector<float> values = to_floats(view);
  if (!spec.admission) return graph_.add_weights(spec.name, spec.shape, values);
  values.resize(values.size() + view.cols);
  return graph_.add_weights(spec.name, {view.rows + 1, view.cols}, values);
}

Name Translation::start(const LayerSite& site, const std::string& state, const Level& sequences,
                        const Name& given, Index width, float fill) {
  const data::Field& output = model_.encoding.fields[model_.network->output().field];
  if (!has_states_ || &sequences != inputs_.read(output.name).level) {
    return given.empty() ? graph_.filled(sequences.lengths, width, fill) : given;
  }
  if (!given.empty()) {
    throw InputError(
        "its state '{}' starts from another layer, so --states cannot make it an input", state);
  }
  const Name name = site.name() + "." + state;
  added_.insert(name);
  return graph_.add_input(name, FLOAT, state_shape(width));
}

void Translation::end(const LayerSite& site, const std::string& state, const Rows& last) {
  if (!added_.contains(site.name() + "." + state)) return;
  graph_.add_output(site.name() + ".last." + state, last.name, state_shape(last.width));
}

void Layers::enter(const config::Layer& cell, Layers& outside, Outputs names) {
  cell_ = &cell;
  outside_ = &outside;
  names_ = std::move(names);
}

Rows Layers::read(const std::string& reference) {
  const std::size_t dot = std::min(reference.find('.'), reference.size());
  const auto layer = std::ranges::find(layers_, reference.substr(0, dot), &config::Layer::key);
  if (layer == layers_.end()) {
    return names_.contains(reference) ? names_.at(reference) : outside_->read(reference);
  }
  if (!translated_.contains(layer->key())) {
    const LayerSite site{*layer, cell_};
    try {
      translated_.emplace(layer->key(), translate_layer(site, *this));
    } catch (const Refusal&) {
      throw;
    } catch (const InputError& error) {
      throw Refusal("{}", translation_.model().document.locations.message(
                              site.key(), fmt::format("cannot be exported: {}", error.what())));
    }
  }
  return translated_.at(layer->key()).at(reference.substr(dot));
}

}  // namespace troupe::onnx
