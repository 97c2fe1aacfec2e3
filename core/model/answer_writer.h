#pragma once

#include <span>
#include <string>

#include "core/base/json.h"
#include "core/model/inference.h"

namespace troupe {

struct AnswerStyle {
  bool has_scores = false;  ///< As `decode.scores` asks too. JSON always has them.
  bool is_json = false;
  bool has_inputs = false;  ///< In JSON, the ids as an exported model takes them.
  std::string layer;        ///< If given, its rows are the answers, as JSON.
  bool has_spans = false;   ///< The input is raw lines, and the answers are stretches of them.
};

/// More digits than float32 has would only be noise.
double rounded_score(double score);
std::string json_line(const Json& value);

/// The lines that `predict` prints. docs/running.md describes them.
class AnswerWriter {
 public:
  struct HeadAnswers {
    const Head* head = nullptr;
    std::vector<Answer> by_example;
  };

  AnswerWriter(const Model& model, const AnswerStyle& style);

  /// The output's answers come last.
  [[nodiscard]] std::string write(std::span<const data::Example> examples, const data::Batch& batch,
                                  std::span<const HeadAnswers> answers) const;

  /// The same with the rows of a value.
  [[nodiscard]] static std::string write(std::span<const data::Example> examples,
                                         const HeadRun& run, Value value);

  /// In place of the answer to a malformed example.
  [[nodiscard]] std::string error(const std::string& message) const;
  /// For a row of empty cells that the model cannot read.
  [[nodiscard]] std::string no_answer() const { return style_.is_json ? "null\n" : "\n"; }
  /// For a line that is no example, such as a header.
  [[nodiscard]] std::string reply(const std::string& text) const;

 private:
  struct Separators {
    char before_score;
    std::string_view between;  ///< Two choices.
    bool spaces_separate;      ///< Anything in the line, so that a choice may not hold one.
  };
  static constexpr Separators kTabs{'\t', "\t", false};
  static constexpr Separators kWords{'\t', " ", true};

  [[nodiscard]] std::string as_text(const data::Example& example,
                                    std::span<const HeadAnswers> answers, std::size_t at) const;
  [[nodiscard]] std::string as_text(const data::Example& example, const Head& head,
                                    const Answer& answer, bool is_one_cell) const;
  [[nodiscard]] std::string join(const Head& head, std::span<const Choice> choices,
                                 Separators separators) const;

  const Model& model_;
  AnswerStyle style_;
};

}  // namespace troupe
