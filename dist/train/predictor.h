#pragma once

#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "core/optim/weights.h"
#include "dist/train/model.h"
#include "dist/train/runner.h"

namespace troupe {

/// A saved model with its weights, at work in one process.
class Predictor {
 public:
  /// `settings` change the stored config, as KEY=VALUE.
  Predictor(const Path& folder, std::span<const std::string> settings, Device& device);

  [[nodiscard]] const Model& model() const { return model_; }

  /// The tally of one worker's share of a data set.
  nn::Tally score(const data::Dataset& dataset, int worker, int workers);

  /// Answers unlabelled examples in the model's format. It works in batches, but never holds an
  /// answer back while it waits for more input, so it serves a pipe or a terminal line by line.
  void predict(data::LineReader& input, std::ostream& output);

 private:
  [[nodiscard]] Runner make_runner(Runner::Purpose purpose) const;
  std::string answer(std::span<const data::Example> examples, Runner& runner);
  [[nodiscard]] std::string write_labels(std::span<const data::Example> examples,
                                         const data::Dataset& dataset,
                                         std::span<const Index> classes) const;

  Model model_;
  std::unique_ptr<Stream> stream_;
  std::vector<Weights> weights_;
  Index answered_ = 0;
};

}  // namespace troupe
