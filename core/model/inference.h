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

/// A model's saved weights at work in one process. They are mapped, so it starts at once, and of a
/// table it reads and checks only the rows that it needs.
class Inference {
 public:
  /// The model must outlive it. See Runner for `only`.
  Inference(const Model& model, std::shared_ptr<const SafetensorsReader> weights,
            Runner::Purpose purpose, Device& device, Value only = {});
  Inference(const Model& model, const Path& weights, Runner::Purpose purpose, Device& device,
            Value only = {})
      : Inference(model, std::make_shared<SafetensorsReader>(weights), purpose, device, only) {}

  /// The data set must stay as it is until the next run.
  void run(const data::Dataset& dataset, std::span<const Index> examples);

  [[nodiscard]] UnknownKeys& unknown_keys() { return unknown_keys_; }

  /// Of the last run, for a head to answer from. See HeadRun for `first_number`.
  [[nodiscard]] HeadRun results(const DecodeOptions& decode, Index first_number = 0) const {
    HeadRun run = runner_.results(micro_batch_, *dataset_, decode, first_number);
    run.item_vectors = item_vectors();
    return run;
  }

  /// The item tower's output for the whole catalog. It is empty without a tower, and with `only`.
  [[nodiscard]] ConstView item_vectors() const { return item_vectors_.view(); }

 private:
  /// A table whose rows are fetched for each batch.
  struct Table {
    std::optional<SavedKeyedTable> keyed;
    SavedTensor values;
    Tensor rows;
  };

  void bind(int parameter, Runner* tower);
  void encode_items(const data::Encoding& encoding, Runner& tower);
  [[nodiscard]] bool needs_all_rows(int table) const;
  void fetch_rows(MicroBatch& micro_batch, Runner& runner);

  const Network& network_;
  std::shared_ptr<const SafetensorsReader> saved_;
  std::unique_ptr<Stream> stream_;
  Runner runner_;
  std::map<int, Table> tables_;  ///< By parameter.
  std::vector<Tensor> copies_;   ///< Of the others, on a device that cannot read the file.
  Tensor item_vectors_;
  UnknownKeys unknown_keys_;
  const data::Dataset* dataset_ = nullptr;
  MicroBatch micro_batch_;
};

/// What a tagger's rows belong to: the first column that is aligned with the tags.
const data::Field& tagged_field(const data::Encoding& encoding, const Head& head);
/// Its tokens, as they were given.
const data::Tokens& tagged_words(const data::Example& example, const data::Encoding& encoding,
                                 const Head& head);

}  // namespace troupe
