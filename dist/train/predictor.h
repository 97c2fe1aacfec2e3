#pragma once

#include <map>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "core/optim/keyed_table.h"
#include "dist/train/model.h"
#include "dist/train/runner.h"
#include "dist/train/unknown_keys.h"

namespace troupe {

/// A saved model at work in one process. Its weights are mapped, so it starts at once, and of a
/// table it reads only the rows that it needs.
class Predictor {
 public:
  /// `settings` change the stored config, as KEY=VALUE.
  Predictor(const Path& folder, std::span<const std::string> settings, Device& device);

  /// Answers unlabelled examples in the model's format. It works in batches, but never holds an
  /// answer back while it waits for more input, so it serves a pipe or a terminal line by line.
  void predict(data::LineReader& input, std::ostream& output);

  [[nodiscard]] const UnknownKeys& unknown_keys() const { return unknown_keys_; }

 private:
  /// A table whose rows are fetched for each batch.
  struct Table {
    std::optional<SavedKeyedTable> keyed;
    ConstView values;
    Tensor rows;
  };

  void bind(int parameter);
  void fetch_rows(Piece& piece);
  std::string answer(std::span<const data::Example> examples, const data::Dataset& dataset);
  std::string write_sequences(const Piece& piece, const data::Dataset& dataset);
  [[nodiscard]] std::string write_items(const Piece& piece, const data::Dataset& dataset) const;
  [[nodiscard]] std::string write_labels(std::span<const data::Example> examples,
                                         const data::Dataset& dataset) const;
  [[nodiscard]] std::vector<std::string> best_labels(const data::Dataset& dataset) const;

  Model model_;
  const config::Network& network_;
  SafetensorsReader saved_;
  std::unique_ptr<Stream> stream_;
  Runner runner_;
  std::map<int, Table> tables_;  ///< By parameter.
  std::vector<Tensor> copies_;   ///< Of the others, on a device that cannot read the file.
  UnknownKeys unknown_keys_;
  Index answered_ = 0;
};

}  // namespace troupe
