#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/model_manifest.h"
#include "core/optim/keyed_table.h"

namespace troupe {

namespace config {
class InitFrom;
}

/// The model that `train.init_from` names. A new run takes its parameters by name, and keeps the
/// vocabularies that number their rows. A bare safetensors file has only the parameters.
class WarmStart {
 public:
  explicit WarmStart(const config::InitFrom& options);

  /// That of its weights.
  [[nodiscard]] Path file() const { return model_.network ? weights_file(folder_) : folder_; }

  /// Gives the encoding the subwords of those vocabularies, and returns them.
  std::map<std::string, data::Vocabulary> lend_vocabularies(data::Encoding& encoding) const;
  /// To the fields of the same names that are scaled alike, since the weights expect that scale.
  void lend_statistics(data::Encoding& encoding) const;

  /// Throws InputError unless every parameter that `target` would take fits it, and there is one.
  void match(const Model& target);
  /// After `match`: what is taken and what starts afresh.
  [[nodiscard]] const std::string& description() const { return description_; }

  /// Overwrites a share's first values, if its parameter is taken, and returns whether it is. New
  /// tokens get those of `append_fresh_row`.
  bool initialize(Weights& share,
                  const std::function<void(Index, std::vector<double>&)>& append_fresh_row,
                  Stream& stream) const;
  void initialize(KeyedTable& share, Stream& stream) const;

 private:
  /// The rows, or in a bias the columns, that longer vocabularies put in, each before any hashed
  /// ones of its own.
  struct Growth {
    struct Insertion {
      Index first = 0;  ///< Among the new places, and rising.
      Index count = 0;
    };

    /// -1 for a new one.
    [[nodiscard]] Index old_place(Index place) const;

    std::vector<Insertion> insertions;
  };

  [[nodiscard]] std::map<Index, int> old_fields_of(const std::string& parameter) const;
  [[nodiscard]] Growth growth_of(const Model& target, int parameter) const;
  void check_fits(const ParameterSpec& spec, const Growth& growth) const;

  Path folder_;
  Model model_;  ///< Without a network, for a bare file.
  SafetensorsReader weights_;
  std::map<std::string, ParameterSpec>
      offered_;  ///< Its parameters by name, but for the exceptions.
  std::map<std::string, Growth> taken_;
  std::string description_;
};

}  // namespace troupe
