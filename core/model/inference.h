#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/runner.h"
#include "core/model/unknown_keys.h"
#include "core/optim/saved_keyed_table.h"

namespace troupe {

/// A label with its probability, an item with its log-probability, or a sequence with its score. A
/// logistic model's label has the chance of a 1.
struct Choice {
  std::string text;
  double score = 0;
};

/// The best choices, in order: for an example as a whole, or for each of its tokens.
using Answer = std::vector<std::vector<Choice>>;

/// A model's saved weights at work in one process. They are mapped, so it starts at once, and of a
/// table it reads and checks only the rows that it needs.
class Inference {
 public:
  /// The model must outlive it.
  Inference(const Model& model, const Path& weights, Runner::Purpose purpose, Device& device);

  /// The data set must stay as it is until the next run.
  void run(const data::Dataset& dataset, std::span<const Index> examples);

  [[nodiscard]] const UnknownKeys& unknown_keys() const { return unknown_keys_; }

  // The rest are about the last run.

  [[nodiscard]] const data::Batch& batch() const { return micro_batch_.batch; }

  /// For each example, with at most `count` labels or items. The number of sequences is the
  /// config's, and samples depend on `first_number` plus the example's own number.
  std::vector<Answer> answers(Index count, Index first_number = 0);

  /// In scoring: for each example, the loss of each of its targets that counts.
  [[nodiscard]] std::vector<std::vector<double>> losses() const;

 private:
  /// A table whose rows are fetched for each batch.
  struct Table {
    std::optional<SavedKeyedTable> keyed;
    SavedTensor values;
    Tensor rows;
  };

  void bind(int parameter);
  [[nodiscard]] bool needs_all_rows(int table) const;
  void fetch_rows();
  std::vector<Answer> sequences(Index first_number);
  [[nodiscard]] Answer items(Index count) const;
  [[nodiscard]] Answer labels(Index count) const;
  [[nodiscard]] Answer truths() const;
  /// Deals the rows of the output to their examples.
  template <class Row>
  [[nodiscard]] std::vector<std::vector<Row>> by_example(std::vector<Row> rows) const;

  const config::Network& network_;
  SafetensorsReader saved_;
  std::unique_ptr<Stream> stream_;
  Runner runner_;
  std::map<int, Table> tables_;  ///< By parameter.
  std::vector<Tensor> copies_;   ///< Of the others, on a device that cannot read the file.
  UnknownKeys unknown_keys_;
  const data::Dataset* dataset_ = nullptr;
  MicroBatch micro_batch_;
};

/// Whether the output has a row for each token of an example, rather than one.
bool answers_each_token(const config::Network& network);

/// The tokens that a tagger's rows belong to: the first column that is aligned with the tags.
const data::Tokens& tagged_words(const data::Example& example, const Model& model);

}  // namespace troupe
