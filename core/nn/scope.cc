#include "core/nn/scope.h"

#include <utility>

#include "core/base/suggest.h"

namespace troupe::nn {
namespace {

void apply_options(const ParameterOptions& chosen, ParameterSpec& spec) {
  spec.initializer = chosen.initializer.value_or(spec.initializer);
  spec.frozen = chosen.frozen.value_or(spec.frozen);
  spec.rate_factor = chosen.rate_factor.value_or(spec.rate_factor);
  if (chosen.placement) spec.placement = chosen.placement;
}

}  // namespace

Scope::Scope(ParameterRegistry& registry, std::string name, DType dtype, ScopeOptions options)
    : registry_(&registry), name_(std::move(name)), dtype_(dtype), options_(std::move(options)) {}

Value Scope::matrix(const std::string& role, Index rows, Index cols, const std::string& suffix) {
  return declare(role, suffix, {.shape = {rows, cols}});
}

Value Scope::table(const std::string& role, Index rows, Index cols) {
  return declare(role, "", {.shape = {rows, cols}, .is_table = true});
}

Value Scope::keyed_table(const std::string& role, Index cols, Admission admission) {
  return declare(role, "", {.shape = {0, cols}, .is_table = true, .admission = admission});
}

Value Scope::vector(const std::string& role, Index size, double initial,
                    const std::string& suffix) {
  return declare(role, suffix, {.shape = {size}, .initializer = Initializer::constant(initial)});
}

void Scope::check_options_used() const {
  for (const auto& [key, unused] : options_.parameters) {
    if (keys_seen_.contains(key)) continue;
    const std::vector<std::string> known(keys_seen_.begin(), keys_seen_.end());
    throw InputError("the layer has no parameter '{}'; {}", key, suggest(key, known));
  }
}

Value Scope::declare(const std::string& role, const std::string& suffix, ParameterSpec spec) {
  if (registry_ == nullptr) return std::exchange(given_, given_.subspan(1)).front();
  spec.name = (options_.share.empty() ? name_ : options_.share) + "." + role + suffix;
  spec.dtype = dtype_;
  const ParameterSpec plain = spec;
  spec.frozen = options_.frozen;
  if (const auto found = defaults_.find(role + suffix); found != defaults_.end()) {
    apply_options(found->second, spec);
  }
  for (const std::string& key : {role, role + suffix}) {
    keys_seen_.insert(key);
    const auto found = options_.parameters.find(key);
    if (found == options_.parameters.end()) continue;
    const ParameterOptions& chosen = found->second;
    // A name given for a role covers several parameters, which keep their suffixes.
    if (!chosen.name.empty()) spec.name = chosen.name + (key == role ? suffix : "");
    apply_options(chosen, spec);
  }
  if (spec.admission && spec.frozen) {
    throw InputError("a table of raw keys gets its rows by training, so it cannot be frozen");
  }
  const Value leaf = registry_->declare(spec);
  const int index = registry_->index_of(spec.name);
  registry_->note_place(name_ + "." + role + suffix, index);
  const ParameterSpec& first = registry_->spec(index);
  const auto is_lost = [&](auto option) {
    return spec.*option != plain.*option && spec.*option != first.*option;
  };
  if (is_lost(&ParameterSpec::initializer) || is_lost(&ParameterSpec::frozen) ||
      is_lost(&ParameterSpec::rate_factor)) {
    throw InputError(
        "'{}' is shared, and takes its init, frozen and rate_factor from the layer that is built "
        "first; set them there",
        spec.name);
  }
  declared_.push_back(spec.name);
  return leaf;
}

}  // namespace troupe::nn
