#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/model_manifest.h"
#include "core/optim/keyed_table.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe {

namespace config {
class Train;
}

/// The model that `train.init_from` names. A new run takes its parameters by name, and keeps the
/// vocabularies that number their rows. A bare safetensors file has only the parameters.
///
/// For `train.continue_from` it is that run's model, but the rows and their moments come from the
/// run's last checkpoint.
class WarmStart {
 public:
  using AppendRow = std::function<void(Index row, std::vector<double>& values)>;

  explicit WarmStart(const config::Train& train);

  /// Null unless it continues a run. Its parts are yet to be verified.
  [[nodiscard]] const checkpoint::Checkpoint* checkpoint() const { return checkpoint_.get(); }
  [[nodiscard]] RunOffset offset() const;

  /// One that differs whenever the weights do.
  [[nodiscard]] Path file() const;

  /// Gives the encoding the subwords of those vocabularies, and returns them.
  std::map<std::string, data::Vocabulary> lend_vocabularies(data::Encoding& encoding) const;
  /// To the fields of the same names that are scaled alike, since the weights expect that scale.
  void lend_statistics(data::Encoding& encoding) const;

  /// Throws InputError unless every parameter that `target` would take fits it, and there is one.
  void match(const Model& target);
  /// After `match`: what is taken and what starts afresh.
  [[nodiscard]] const std::string& description() const { return description_; }

  /// After `match`: those that the model has of a parameter, or 0 if it is not taken.
  [[nodiscard]] Index rows_of(const std::string& parameter) const;

  /// Gives a share its first values, if its parameter is taken, and returns whether it is. New
  /// tokens get those of `append_fresh_row`.
  bool initialize(Weights& share, const AppendRow& append_fresh_row, Stream& stream) const;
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
    [[nodiscard]] Index new_place(Index old) const;

    std::vector<Insertion> insertions;
  };

  [[nodiscard]] std::map<Index, int> old_fields_of(const std::string& parameter) const;
  [[nodiscard]] Growth growth_of(const Model& target, int parameter) const;
  [[nodiscard]] std::string how_to_leave_out(const std::string& parameter) const;
  void check_continues(const Model& target, int parameter) const;
  void check_fits(const ParameterSpec& spec, const Growth& growth) const;

  void restore(Weights& share, const AppendRow& append_fresh_row, Stream& stream) const;

  Path folder_;
  std::unique_ptr<checkpoint::Checkpoint> checkpoint_;
  bool packs_rows_;
  Model model_;  ///< Without a network, for a bare file.
  SafetensorsReader weights_;
  std::map<std::string, ParameterSpec>
      offered_;  ///< Its parameters by name, but for the exceptions.
  std::map<std::string, Growth> taken_;
  std::string description_;
};

}  // namespace troupe
