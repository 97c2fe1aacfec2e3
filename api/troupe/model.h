#pragma once

#include <troupe/worker.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-redundant-member-init): `= {}` lets a user omit a field with no warning.

namespace troupe::api {

namespace detail {
class ModelState;
}  // namespace detail

/// Sizes and ids.
using Index = std::int64_t;

/// The caller's line, for errors to point at. Such an argument is always left to its default.
using Where = std::source_location;

/// A parameter's first values. Each follows from the seed, its name, its row and its column.
struct Initializer {
  enum class Kind : std::uint8_t { kXavier, kConstant, kUniform, kNormal };

  static Initializer xavier() { return {}; }
  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  static Initializer uniform(double limit) { return {Kind::kUniform, limit}; }
  static Initializer normal(double deviation) { return {Kind::kNormal, deviation}; }

  Kind kind = Kind::kXavier;
  double value = 0;
};

/// Which ranks hold a parameter. It changes no result beyond rounding.
enum class Placement : std::uint8_t {
  kAuto,        ///< A table is on the servers if there are any, and all else is replicated.
  kReplicated,  ///< Every worker holds all of it.
  kSharded,     ///< Each worker holds some rows.
  kServer,      ///< Each server holds some rows.
};

struct ParameterOptions {
  std::optional<Initializer> init = {};  ///< Zeros for a vector, and otherwise Xavier's.
  bool frozen = false;
  double rate_factor = 1;  ///< Multiplies the learning rate.
  Placement placement = Placement::kAuto;
};

/// Refers to a parameter of a model, which it keeps alive. The default one is null.
class Parameter {
 public:
  Parameter() = default;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] Index rows() const;
  [[nodiscard]] Index width() const;

  /// Row after row.
  [[nodiscard]] std::vector<double> values() const;
  /// Not while the model has a Trainer. All ranks give the same values.
  void set(const std::vector<double>& values, Where where = Where::current()) const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::ModelState> model_;
  int index_ = 0;
};

/// Refers to tokens that are numbered from 0, and saved with their model.
class Vocabulary {
 public:
  /// The token's id, which is a new one if it has none. A token is UTF-8.
  Index add(std::string_view token, Where where = Where::current());

  [[nodiscard]] std::optional<Index> find(std::string_view token) const;
  [[nodiscard]] std::string token(Index id, Where where = Where::current()) const;
  [[nodiscard]] Index size() const;

 private:
  friend class Model;
  explicit Vocabulary(std::shared_ptr<void> tokens) : tokens_(std::move(tokens)) {}

  std::shared_ptr<void> tokens_;
};

enum class Precision : std::uint8_t { kFloat32, kFloat64 };

struct ModelOptions {
  std::uint64_t seed = 1;  ///< Of the first values, dropout and the order of the examples.
  Precision precision = Precision::kFloat32;
  /// A model's folder, from `save` or from `troupe train`. It gives the vocabularies, and the
  /// values of each parameter as that is declared.
  std::filesystem::path load = {};
};

/// A collection of parameters and vocabularies. All ranks declare the same ones in the same order.
class Model {
 public:
  /// In a job of one rank, on one thread of the CPU.
  explicit Model(const ModelOptions& options = {}) : Model(Worker(), options) {}
  explicit Model(const Worker& worker, const ModelOptions& options = {});
  Model(Model&&) = delete;

  // Each declares a parameter, or shares the one that has this name, whose shape must agree.

  Parameter matrix(const std::string& name, Index rows, Index width,
                   const ParameterOptions& options = {}, Where where = Where::current());
  Parameter vector(const std::string& name, Index width, const ParameterOptions& options = {},
                   Where where = Where::current());
  /// A matrix of which a step exchanges and updates only the rows that it uses.
  Parameter table(const std::string& name, Index rows, Index width,
                  const ParameterOptions& options = {}, Where where = Where::current());

  /// One that was declared.
  [[nodiscard]] Parameter parameter(const std::string& name, Where where = Where::current()) const;
  [[nodiscard]] std::vector<Parameter> parameters() const;

  /// It starts empty, unless the model was loaded.
  Vocabulary vocabulary(const std::string& name, Where where = Where::current());

  /// All ranks call this.
  void save(const std::filesystem::path& folder) const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace troupe::api

// NOLINTEND(readability-redundant-member-init)
