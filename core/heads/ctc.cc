// Connectionist temporal classification: a sequence of labels from a longer one of frames, with no
// alignment given between them.

#include "core/ops/ctc.h"

#include <algorithm>
#include <numeric>

#include "core/base/edit_distance.h"
#include "core/decode/transcription.h"
#include "core/heads/head_kinds.h"
#include "core/metrics/sequences.h"
#include "core/ops/convolution.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

class CtcHead final : public Head {
 public:
  explicit CtcHead(const HeadSite& site) : Head(site.scope.name(), site.field) {
    const auto [unstrided, stride] =
        ops::before_strides(site.input.graph(), site.input.type().layout);
    const LayoutInfo frames = site.input.graph().layout(unstrided);
    stride_ = stride;
    if (frames.depth != 1) throw InputError("a ctc needs one sequence of frames for each example");
    if (site.target().is_generated || site.encoding.format->has_sentences() ||
        site.target().levels().empty()) {
      throw InputError(
          "the target '{}' of a ctc should be a table's column of the type text or list; see "
          "data.column_types",
          site.target().name);
    }
    form = Form::kSequences;
    transcribes = true;
    const std::vector<data::Field>& fields = site.encoding.fields;
    const auto source = std::ranges::find(fields, std::vector{frames.name}, &data::Field::levels);
    if (source != fields.end()) frames_field_ = static_cast<int>(source - fields.begin());

    weight = site.scope.matrix("weight", site.classes() + 1, site.input.type().width);
    bias = site.scope.vector("bias", site.classes() + 1, 0);
    logits = ops::linear(site.input, weight, bias);
    // Where no field has the frames' lengths, the data cannot be checked before it is run.
    loss = training_loss =
        ops::ctc_loss(logits, site.read_target({}),
                      frames_field_ ? ops::Unfit::kPassedOver : ops::Unfit::kRefused);
  }

  [[nodiscard]] std::vector<double> counted_rows(const data::Batch& batch) const override {
    const auto is_known = [blank = logits.type().width - 1](Index id) { return id < blank; };
    std::vector<double> counted;
    for (Index row = 0; row < batch.example_count; ++row) {
      const std::span<const Index> target = targets_of(batch, row);
      const bool fits =
          !frames_field_ || ops::frames_needed(target) <=
                                frames_of(batch.fields[*frames_field_].layout->offsets(), row);
      counted.push_back(fits && std::ranges::all_of(target, is_known) ? 1 : 0);
    }
    return counted;
  }

  void score(const HeadRun& run, MetricState& state) const override {
    score_loss(run, state);
    for (Index row = 0; const std::vector<decode::Transcript>& found : search(run)) {
      const Words output = words_of(run.dataset, found.front().labels);
      const Words reference = words_of(run.dataset, targets_of(run.batch, row++));
      count_transcription(state, output, std::span(&reference, 1));
      const std::string given = joined_words(output);
      const std::string right = joined_words(reference);
      const auto characters = data::split_characters(right);
      state.add("character edits",
                static_cast<double>(edit_distance(data::split_characters(given), characters)));
      state.add("reference characters", static_cast<double>(characters.size()));
    }
  }

  /// The number of transcripts is that of `run.decode`.
  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> /*top_k*/) const override {
    std::vector<Answer> all;
    for (const std::vector<decode::Transcript>& found : search(run)) {
      std::vector<Choice>& choices = all.emplace_back(1).front();
      for (const auto& [ids, log_probability] : found) {
        if (std::ssize(choices) == run.decode.search.n_best) break;
        choices.push_back({joined_words(words_of(run.dataset, ids)), log_probability});
      }
    }
    return all;
  }

  void allow_top_k(Index top_k, DecodeOptions& decode) const override {
    decode.ask_for_best(top_k);
  }

  [[nodiscard]] std::vector<std::string> labels(const data::Encoding& encoding) const override {
    std::vector<std::string> all = Head::labels(encoding);
    all.emplace_back("<blank>");
    return all;
  }

  [[nodiscard]] std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                       Index example) const override {
    return {joined_words(words_of(dataset, dataset.ids_of(field, example)))};
  }

  [[nodiscard]] data::Warnings check_training_set(const data::Dataset& dataset) const override {
    return warn_of_unfit_targets(dataset, "the training set");
  }

  [[nodiscard]] data::Warnings check_scored_set(const data::Dataset& dataset,
                                                std::string_view called,
                                                const DecodeOptions& decode) const override {
    data::Warnings warnings = Head::check_scored_set(dataset, called, decode);
    std::ranges::move(warn_of_unfit_targets(dataset, called), std::back_inserter(warnings));
    return warnings;
  }

 private:
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    return {{"wer", token_error_rate(state)},
            {"cer", state.ratio("character edits", "reference characters")},
            {"ser", sequence_error_rate(state)}};
  }

  static Index length_of(std::span<const Index> offsets, Index row) {
    return offsets[row + 1] - offsets[row];
  }

  [[nodiscard]] Index frames_of(std::span<const Index> offsets, Index row) const {
    return ceil_div(length_of(offsets, row), stride_);
  }

  /// Labels that training did not have are spelt too.
  [[nodiscard]] Words words_of(const data::Dataset& dataset, std::span<const Index> ids) const {
    data::Vocabulary own;
    std::vector<Index> own_ids;
    for (const Index id : ids) own_ids.push_back(own.add(dataset.label(field, id)));
    return dataset.encoding().fields[field].decode(own_ids, own);
  }

  /// For each example, the best first.
  [[nodiscard]] std::vector<std::vector<decode::Transcript>> search(const HeadRun& run) const {
    const Index classes = logits.type().width;
    const std::vector<double> all = run.read(logits);
    const LayoutPtr frames = run.executor.layout(logits.type().layout);
    std::vector<std::vector<decode::Transcript>> found;
    for (Index row = 0; row < run.batch.example_count; ++row) {
      const auto own = std::span(all).subspan(frames->offsets()[row] * classes,
                                              length_of(frames->offsets(), row) * classes);
      found.push_back(decode::transcribe(own, classes, run.decode.search.beam));
    }
    return found;
  }

  [[nodiscard]] data::Warnings warn_of_unfit_targets(const data::Dataset& dataset,
                                                     std::string_view called) const {
    constexpr Index kReadTogether = 256;
    Index count = 0;
    std::string first;
    std::vector<Index> examples;
    for (Index next = 0; frames_field_ && next < dataset.size(); next += kReadTogether) {
      examples.resize(std::min(kReadTogether, dataset.size() - next));
      std::iota(examples.begin(), examples.end(), next);
      const data::Ragged targets = dataset.gather(field, examples);
      const std::vector<Index> frames = dataset.gather(*frames_field_, examples).offsets[0];
      for (Index row = 0; row < std::ssize(examples); ++row) {
        const Index needed = ops::frames_needed(
            std::span(targets.ids)
                .subspan(targets.offsets[0][row], length_of(targets.offsets[0], row)));
        if (needed <= frames_of(frames, row) || count++ > 0) continue;
        first = fmt::format("example {} needs {} and has {}", next + row + 1, needed,
                            frames_of(frames, row));
      }
    }
    if (count == 0) return {};
    return {fmt::format(
        "{} of the {} examples in {} {} too few frames for {} target, and so no loss: {}", count,
        dataset.size(), called, count == 1 ? "has" : "have", count == 1 ? "its" : "their", first)};
  }

  std::optional<int> frames_field_;  ///< One that has `stride_` entries for each frame.
  Index stride_ = 1;
};

}  // namespace

HeadKind ctc_head() {
  return {
      "ctc", data::Content::kTokens, make_head<CtcHead>, {"wer", "cer", "ser"}, /*spells=*/true};
}

}  // namespace troupe
