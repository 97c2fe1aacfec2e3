// A softmax over the next token: a language model, or a decoder that reads a source.

#include <cmath>

#include "core/heads/softmax.h"
#include "core/metrics/sequences.h"

namespace troupe {
namespace {

/// A head that is not the output is only trained and scored by its loss.
class LanguageHead : public Head {
 public:
  explicit LanguageHead(const HeadSite& site) : Head(site.scope.name(), site.field) {
    add_softmax_loss(site, *this);
    form = Form::kSequences;
    is_scored_by_loss = true;
    if (site.is_output) step = extract_step(logits);
  }

  void score(const HeadRun& run, MetricState& state) const override { score_loss(run, state); }

  /// The number of sequences is that of `run.decode`.
  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> /*top_k*/) const override {
    std::vector<Answer> all;
    for (const std::vector<decode::Hypothesis>& hypotheses : generate(run)) {
      std::vector<Choice>& choices = all.emplace_back(1).front();
      for (const decode::Hypothesis& one : hypotheses) {
        choices.push_back({joined_words(words_of(run, one)), one.score});
      }
    }
    return all;
  }

  void allow_top_k(Index top_k, DecodeOptions& decode) const override {
    decode.ask_for_best(top_k);
  }

 protected:
  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    return {{"perplexity", std::exp(mean_loss(state))}};
  }

  /// For each example, the best first. In predicting, what it has of the target is a prompt.
  [[nodiscard]] std::vector<std::vector<decode::Hypothesis>> generate(const HeadRun& run) const {
    const bool has_source = run.batch.fields.size() > 1;
    const data::FieldBatch& target = run.batch.fields[field];
    std::vector<decode::SearchSource> sources;
    for (const Index example : run.batch.examples->example_numbers()) {
      const Index tokens = has_source ? run.dataset.tokens(example) : 0;
      const std::span<const Index> given = target.ids_of(std::ssize(sources));
      sources.push_back({.min_length = run.decode.min_length.for_source(tokens),
                         .max_length = run.decode.max_length.for_source(tokens),
                         .prompt = given.first(run.is_scoring ? 0 : given.size() - 1),
                         .random = run.decode.seed.with(run.first_number + example)});
    }
    return run.decoder->decode(run.executor, sources, run.decode.search);
  }

  [[nodiscard]] Words words_of(const HeadRun& run, const decode::Hypothesis& hypothesis) const {
    const data::Encoding& encoding = run.dataset.encoding();
    return encoding.fields[field].decode(hypothesis.tokens, encoding.vocabulary(field));
  }
};

/// It is scored by its best output: by BLEU, or where a source may have several right outputs, as a
/// word has pronunciations, by the rates of errors.
class DecoderHead final : public LanguageHead {
 public:
  explicit DecoderHead(const HeadSite& site)
      : LanguageHead(site), transcribes_(site.encoding.format->has_alternatives()) {
    is_scored_by_loss = false;
  }

  void score(const HeadRun& run, MetricState& state) const override {
    score_loss(run, state);
    const std::span<const Index> numbers = run.batch.examples->example_numbers();
    for (std::size_t row = 0; const std::vector<decode::Hypothesis>& hypotheses : generate(run)) {
      const std::span<const Words> references = run.dataset.references(numbers[row++]);
      if (references.empty()) continue;
      const Words best = words_of(run, hypotheses.front());
      state.add("sources", 1);
      transcribes_ ? count_transcription(state, best, references)
                   : count_translation(state, best, references.front());
    }
  }

  [[nodiscard]] std::vector<std::string> right_answers(const data::Dataset& dataset,
                                                       Index example) const override {
    std::vector<std::string> lines;
    for (const Words& words : dataset.references(example)) lines.push_back(joined_words(words));
    return lines;
  }

 private:
  [[nodiscard]] double examples(const MetricState& state) const override {
    return state.sum("sources");
  }

  [[nodiscard]] Metrics own_metrics(const MetricState& state) const override {
    const auto perplexity = LanguageHead::own_metrics(state).front();
    if (!transcribes_) return {{"bleu", bleu(state)}, perplexity};
    return {{"wer", sequence_error_rate(state)}, {"per", token_error_rate(state)}, perplexity};
  }

  bool transcribes_;
};

}  // namespace

std::unique_ptr<Head> make_generating_head(const HeadSite& site) {
  if (site.is_output && site.encoding.fields.size() > 1) return std::make_unique<DecoderHead>(site);
  auto head = std::make_unique<LanguageHead>(site);
  // The rows of a sampled softmax may be spread over the ranks.
  if (site.is_output && site.options.has("samples")) head->queries = site.input;
  return head;
}

}  // namespace troupe
