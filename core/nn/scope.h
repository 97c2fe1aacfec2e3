#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/optim/parameter.h"

namespace troupe::nn {

/// What a user may say about one parameter of a layer.
struct ParameterOptions {
  std::string name;  ///< Replaces the whole name. Equal names share one parameter.
  std::optional<Initializer> initializer;
  std::optional<bool> frozen;
  std::optional<double> rate_factor;
  std::optional<Placement> placement;
};

struct ScopeOptions {
  std::string share;  ///< Stands for the layer's name in the names of its parameters.
  bool frozen = false;
  /// By role ("weight_ih"), or by role and suffix ("weight_ih_l0_reverse"), which takes precedence.
  std::map<std::string, ParameterOptions> parameters;
};

/// One layer's access to parameters, which it names "<layer>.<role><suffix>".
class Scope {
 public:
  Scope(ParameterRegistry& registry, std::string name, DType dtype, ScopeOptions options = {});
  /// For building a layer again in another graph. It declares nothing, and hands these values out
  /// in their order, which is that of `declared` the first time.
  Scope(std::span<const Value> given, std::string name) : name_(std::move(name)), given_(given) {}

  [[nodiscard]] const std::string& name() const { return name_; }

  /// For a parameter that is yet to be declared, by its role and suffix. The user's options win.
  void set_defaults(const std::string& key, ParameterOptions options) {
    defaults_[key] = std::move(options);
  }

  /// Starts from Xavier's uniform distribution.
  Value matrix(const std::string& role, Index rows, Index cols, const std::string& suffix = "");
  Value table(const std::string& role, Index rows, Index cols);
  Value keyed_table(const std::string& role, Index cols, Admission admission);
  Value vector(const std::string& role, Index size, double initial, const std::string& suffix = "");

  /// The full names of those declared so far.
  [[nodiscard]] const std::vector<std::string>& declared() const { return declared_; }

  /// For a parameter that the layer has with other data, so that options for it are no mistake.
  void pass_over(const std::string& role) { keys_seen_.insert(role); }

  /// Throws if the options name a parameter that the layer turned out not to have.
  void check_options_used() const;

 private:
  Value declare(const std::string& role, const std::string& suffix, ParameterSpec spec);

  ParameterRegistry* registry_ = nullptr;
  std::string name_;
  std::span<const Value> given_;
  DType dtype_{};
  ScopeOptions options_;
  std::map<std::string, ParameterOptions> defaults_;
  std::set<std::string> keys_seen_;
  std::vector<std::string> declared_;
};

}  // namespace troupe::nn
