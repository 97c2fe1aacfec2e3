#include <troupe/model.h>

#include <cmath>

#include "api/access.h"
#include "api/model_state.h"
#include "core/model/model_manifest.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::blame;
using detail::ModelState;

static_assert(static_cast<int>(Initializer::Kind::kNormal) ==
              static_cast<int>(troupe::Initializer::Kind::kNormal));
static_assert(static_cast<int>(Placement::kServer) == static_cast<int>(troupe::Placement::kServer));

Parameter declare(const std::shared_ptr<ModelState>& model, ParameterSpec spec,
                  const ParameterOptions& options) {
  if (spec.name.empty()) throw InputError("a parameter needs a name");
  check_storable(spec.name, "a name");
  if (spec.name == "__metadata__") {
    throw InputError("safetensors keeps the name '{}' for itself", spec.name);
  }
  if (spec.rows() < 1 || spec.cols() < 1) {
    throw InputError("'{}' needs sizes of at least 1, got [{}, {}]", spec.name, spec.rows(),
                     spec.cols());
  }
  if (!(options.rate_factor > 0)) {
    throw InputError("'{}' needs a rate factor above 0, got {}", spec.name, options.rate_factor);
  }
  if (options.init) {
    const auto [kind, value] = *options.init;
    if (!std::isfinite(value) || (value < 0 && kind != Initializer::Kind::kConstant)) {
      throw InputError("'{}' cannot take its first values from the number {}", spec.name, value);
    }
    spec.initializer = {static_cast<troupe::Initializer::Kind>(kind), value};
  }
  spec.dtype = model->dtype();
  spec.frozen = options.frozen;
  spec.rate_factor = options.rate_factor;
  if (options.placement != Placement::kAuto) {
    spec.placement = static_cast<troupe::Placement>(options.placement);
  }
  model->declare([&](ParameterRegistry& registry) { registry.declare(spec); });

  const int index = model->registry().index_of(spec.name);
  const ParameterSpec& first = model->registry().spec(index);
  if (spec.is_table != first.is_table || (options.init && spec.initializer != first.initializer) ||
      (spec.frozen && !first.frozen) || (spec.placement && spec.placement != first.placement) ||
      (spec.rate_factor != 1 && spec.rate_factor != first.rate_factor)) {
    throw InputError("'{}' is shared, and takes its kind and options from its first declaration",
                     spec.name);
  }
  return Access::parameter(model, index);
}

// The public header cannot name the type without giving every program a `troupe::data`.
data::Vocabulary& tokens_in(const std::shared_ptr<void>& tokens) {
  return *static_cast<data::Vocabulary*>(tokens.get());
}

ModelState& model_of(const Parameter& parameter) {
  if (Access::model(parameter) == nullptr) throw InputError("a null parameter was used");
  return *Access::model(parameter);
}

const ParameterSpec& spec_of(const Parameter& parameter) {
  return model_of(parameter).spec(Access::index(parameter));
}

}  // namespace

std::string Parameter::name() const { return spec_of(*this).name; }

Index Parameter::rows() const { return spec_of(*this).rows(); }

Index Parameter::width() const { return spec_of(*this).cols(); }

std::vector<double> Parameter::values() const { return model_of(*this).values(index_); }

void Parameter::set(const std::vector<double>& values, Where where) const {
  blame(where, [&] { model_of(*this).set_values(index_, values); });
}

Index Vocabulary::add(std::string_view token, Where where) {
  if (!find(token)) blame(where, [&] { check_storable(token, "a token"); });
  return tokens_in(tokens_).add(token);
}

std::optional<Index> Vocabulary::find(std::string_view token) const {
  return tokens_in(tokens_).find(token);
}

std::string Vocabulary::token(Index id, Where where) const {
  if (id < 0 || id >= size()) {
    throw detail::at_line(
        where, fmt::format("id {} is out of range for a vocabulary of {} tokens", id, size()));
  }
  return tokens_in(tokens_).tokens()[id];
}

Index Vocabulary::size() const { return tokens_in(tokens_).size(); }

Model::Model(const Worker& worker, const ModelOptions& options)
    : state_(std::make_shared<ModelState>(Access::state(worker), options)) {}

Parameter Model::matrix(const std::string& name, Index rows, Index width,
                        const ParameterOptions& options, Where where) {
  return blame(where, [&] { return declare(state_, {name, {rows, width}}, options); });
}

Parameter Model::vector(const std::string& name, Index width, const ParameterOptions& options,
                        Where where) {
  const ParameterSpec spec{name, {width}, {}, false, troupe::Initializer::constant(0)};
  return blame(where, [&] { return declare(state_, spec, options); });
}

Parameter Model::table(const std::string& name, Index rows, Index width,
                       const ParameterOptions& options, Where where) {
  const ParameterSpec spec{.name = name, .shape = {rows, width}, .is_table = true};
  return blame(where, [&] { return declare(state_, spec, options); });
}

Parameter Model::parameter(const std::string& name, Where where) const {
  return blame(where, [&] { return Access::parameter(state_, state_->registry().index_of(name)); });
}

std::vector<Parameter> Model::parameters() const {
  std::vector<Parameter> all;
  for (int index = 0; index < state_->size(); ++index) {
    all.push_back(Access::parameter(state_, index));
  }
  return all;
}

Vocabulary Model::vocabulary(const std::string& name, Where where) {
  return blame(where, [&] { return Vocabulary({state_, &state_->vocabulary(name)}); });
}

void Model::save(const std::filesystem::path& folder) const { state_->save(folder); }

}  // namespace troupe::api
