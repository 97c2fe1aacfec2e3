#pragma once

#include <optional>
#include <ostream>
#include <set>
#include <span>
#include <string>

#include "core/data/encode/field_profile.h"
#include "core/model/answer_writer.h"
#include "core/model/candidates.h"
#include "core/model/spans.h"

namespace troupe {

struct PredictOptions {
  /// How many labels, items or sequences to give. The default is 1, or what `decode` says.
  std::optional<int> top_k;
  AnswerStyle style;
  bool keeps_going = false;  ///< A malformed example is answered with its error.
  std::optional<Path> candidates;
  std::set<std::string> users;  ///< If there are any, only these users of a log are answered.
  /// If set, it is given rows in place of answers: those of `style.layer`, or else a recommender's
  /// queries, which are the users' vectors.
  std::function<void(std::span<const data::Example>, std::span<const double>, const Layout&)>
      take_rows;
  std::function<void()> after_batch;  ///< What it throws ends the prediction.

  /// What an Inference is to compute for these options. It is null if the heads answer.
  [[nodiscard]] Value only_value(const Network& network) const;
};

/// Turns one request's input into lines of answers. It is cheap to make.
class Predictor {
 public:
  /// The inference is for `options.only_value`. It and the model must outlive this.
  Predictor(const Model& model, Inference& inference, const PredictOptions& options = {});

  /// Answers unlabelled examples in the model's format. It works in batches, but never holds an
  /// answer back while it waits for more input, so it serves a pipe or a terminal line by line.
  void predict(data::LineReader& input, std::ostream& output);

  /// The same for files that are not read line by line: Parquet, and logs of events. It returns
  /// what it has to say about them.
  data::Warnings predict(std::span<const Path> files, std::ostream& output);
  data::Warnings predict(const data::Frame& frame, std::ostream& output);

  /// Either, as each file needs. "-" is standard input.
  void predict_files(std::span<const Path> files, std::ostream& output,
                     const std::function<void(const data::Warnings&)>& warn);

  /// About all the input so far.
  [[nodiscard]] data::Warnings warnings() const;

 private:
  /// Examples that wait to be answered together.
  struct Waiting {
    std::vector<data::Example> examples;
    data::Dataset dataset;
  };

  data::Warnings predict_parts(std::vector<data::Part> parts, std::ostream& output);
  [[nodiscard]] bool is_wanted(const data::Example& example);
  [[nodiscard]] data::Format::Cursor open(data::LineReader& input) const;
  /// `place` is for the message if it is malformed.
  void take(data::Example example, std::string_view place, Waiting& waiting, std::ostream& output);
  /// Answers with the error, or throws it.
  void refuse(const InputError& error, Waiting& waiting, std::ostream& output,
              bool can_go_on = true);
  /// Answers them, and then writes the text.
  void flush(Waiting& waiting, std::ostream& output, std::string_view then = "");
  std::string answer(std::span<const data::Example> examples, const data::Dataset& dataset);

  const Model& model_;
  DecodeOptions decode_;
  std::optional<Index> top_k_;
  bool keeps_going_;
  std::optional<Candidates> candidates_;
  std::map<std::string, bool> users_;  ///< Those that were asked for, and whether each has come.
  decltype(PredictOptions::take_rows) take_rows_;
  std::function<void()> after_batch_;
  Value layer_;  ///< Null unless it is answered with.
  AnswerWriter writer_;
  std::optional<SpanTagger> spans_;
  Inference& inference_;
  std::vector<data::UnknownTokens> unknown_;  ///< By field.
  std::map<std::string, Index> notes_;        ///< On single examples, and on how many.
  Index answered_ = 0;
  Index refused_ = 0;
  Index skipped_items_ = 0;
};

/// The column of the model's format that its output predicts.
int wanted_column(const Model& model);

}  // namespace troupe
