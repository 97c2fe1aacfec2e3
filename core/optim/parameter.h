#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/graph/graph.h"

namespace troupe {

struct Initializer {
  enum class Kind : std::uint8_t {
    kXavier,    ///< Uniform within sqrt(6 / (rows + columns)).
    kConstant,  ///< `value` everywhere.
    kUniform,   ///< Uniform within `value` of zero.
    kNormal,    ///< Normal with deviation `value`.
  };
  Kind kind = Kind::kXavier;
  double value = 0;

  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  bool operator==(const Initializer&) const = default;
};

/// Which ranks hold a parameter.
enum class Placement : std::uint8_t {
  kAuto,        ///< The planner chooses one of the others.
  kReplicated,  ///< Every worker holds all of it.
  kSharded,     ///< Each worker holds some rows.
  kServer,      ///< Each server holds some rows.
};

/// Which keys get rows, in a table of raw keys.
struct Admission {
  Index after_steps = 1;  ///< Those that came in this many steps.
  Index capacity = 0;     ///< Past this many, the longest unused lose theirs. 0 is no limit.

  bool operator==(const Admission&) const = default;
};

/// What a parameter is, apart from its values.
struct ParameterSpec {
  std::string name;
  std::vector<Index> shape;  ///< [columns] or [rows, columns]
  DType dtype = DType::kFloat32;
  bool is_table = false;  ///< Its rows are looked up by id.
  Initializer initializer;
  bool frozen = false;
  double rate_factor = 1;              ///< Multiplies the learning rate.
  std::optional<Placement> placement;  ///< Where the user put it.
  std::optional<Admission> admission;  ///< Set for a table of raw keys, whose shape has 0 rows.

  [[nodiscard]] Index rows() const { return shape.size() == 1 ? 1 : shape.front(); }
  [[nodiscard]] Index cols() const { return shape.back(); }
  [[nodiscard]] Index size() const { return rows() * cols(); }
};

/// A parameter's first values, each a function of (seed, name, row, column) alone.
class FirstValues {
 public:
  FirstValues(const ParameterSpec& spec, RandomKey seed);

  void append_row(std::uint64_t row, std::vector<double>& values) const;

 private:
  Initializer initializer_;
  Index cols_;
  RandomKey key_;
};

/// The parameters of a graph, in the order of their first use.
class ParameterRegistry {
 public:
  explicit ParameterRegistry(Graph& graph) : graph_(graph) {}

  /// Adds a leaf, or shares the one that has this name, whose shape must agree. The first
  /// declaration of a parameter decides its initializer and how it is trained.
  Value declare(ParameterSpec spec);

  /// Throws for a name that was never declared.
  [[nodiscard]] int index_of(const std::string& name) const;

  [[nodiscard]] int index_of(Value leaf) const { return index_of(graph_.leaf_name(leaf.id())); }

  /// A place is the name that a layer's parameter would have if it were neither shared nor renamed.
  void note_place(std::string place, int index) { places_.emplace(std::move(place), index); }
  [[nodiscard]] const ParameterSpec& at_place(const std::string& place) const {
    return specs_[places_.at(place)];
  }

  /// Whether it was declared more than once.
  [[nodiscard]] bool is_shared(const std::string& name) const { return shared_.contains(name); }

  [[nodiscard]] int size() const { return static_cast<int>(specs_.size()); }
  [[nodiscard]] const ParameterSpec& spec(int index) const { return specs_[index]; }
  [[nodiscard]] const std::vector<Value>& leaves() const { return leaves_; }
  [[nodiscard]] Graph& graph() const { return graph_; }

 private:
  Graph& graph_;
  std::vector<ParameterSpec> specs_;
  std::vector<Value> leaves_;
  std::set<std::string> shared_;
  std::map<std::string, int> places_;
};

}  // namespace troupe
