#pragma once

#include <optional>
#include <ostream>
#include <span>
#include <string>

#include "core/model/answer_writer.h"

namespace troupe {

struct PredictOptions {
  /// How many labels, items or sequences to give. The default is 1, or what `decode` says.
  std::optional<int> top_k;
  AnswerStyle style;
};

/// Turns lines of input into lines of answers with a saved model.
class Predictor {
 public:
  Predictor(Model model, const Path& weights, Device& device, const PredictOptions& options = {});

  /// Answers unlabelled examples in the model's format. It works in batches, but never holds an
  /// answer back while it waits for more input, so it serves a pipe or a terminal line by line.
  void predict(data::LineReader& input, std::ostream& output);

  [[nodiscard]] const UnknownKeys& unknown_keys() const { return inference_.unknown_keys(); }

 private:
  std::string answer(std::span<const data::Example> examples, const data::Dataset& dataset);

  Model model_;
  std::optional<Index> top_k_;
  AnswerWriter writer_;
  Inference inference_;
  Index answered_ = 0;
};

}  // namespace troupe
