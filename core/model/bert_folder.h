#pragma once

// An encoder of BERT's family in Hugging Face's layout: config.json, model.safetensors and the
// tokenizer's files.

#include <functional>

#include "core/model/bert_architecture.h"
#include "core/tensor/safetensors.h"

namespace troupe {

class BertFolder {
 public:
  /// Throws InputError, which names the file, unless it has every tensor in its shape.
  explicit BertFolder(const Path& folder);

  [[nodiscard]] const BertArchitecture& architecture() const { return architecture_; }
  [[nodiscard]] const data::WordPiece& tokenizer() const { return tokenizer_; }
  /// Of the weights' file.
  [[nodiscard]] std::uint64_t checksum() const;

  /// The values from number `first` on, counted row after row. Throws InputError if one is not
  /// finite.
  void read(const BertTensor& tensor, Index first, std::span<double> values) const;

 private:
  [[nodiscard]] std::optional<std::string> stored_name(const std::string& name) const;

  Path weights_file_;
  BertArchitecture architecture_;
  data::WordPiece tokenizer_;
  SafetensorsReader weights_;
  std::map<std::string, RawTensor> parts_;  ///< By the names that `tensors_of` gives.
};

/// A linear layer that one of Hugging Face's models puts on the encoder.
struct BertClassifier {
  bool is_by_token = false;  ///< Or else it reads the pooler.
  std::vector<std::string> labels;
  std::vector<float> weight;
  std::vector<float> bias;
};

/// The folder must be new, or hold only what this wrote before. `values_of` gives a tensor row
/// after row. Returns the name of the class in `transformers` that the files are for.
std::string write_bert_folder(const Path& folder, const BertArchitecture& architecture,
                              std::span<const std::string> tokens,
                              const std::function<std::vector<float>(const BertTensor&)>& values_of,
                              const std::optional<BertClassifier>& classifier = std::nullopt);

}  // namespace troupe
