// A linear-chain CRF: a tag for each token, chosen together with those of its neighbours.

#include "core/ops/crf.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers_from.h"
#include "core/decode/tagging.h"
#include "core/heads/head_kinds.h"
#include "core/heads/labels.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

class CrfHead final : public LabelHead {
 public:
  explicit CrfHead(const HeadSite& site) : LabelHead(site.scope.name(), site.field) {
    const Index tags = site.classes();
    const Type targets = site.read_target({}).type();
    if (site.target().is_generated || site.target().levels().empty() ||
        targets.layout != site.input.type().layout) {
      throw InputError("a crf needs a sequence as its input, with one '{}' for each row",
                       site.target().name);
    }
    weight = site.scope.matrix("weight", tags, site.input.type().width);
    bias = site.scope.vector("bias", tags, 0);
    logits = ops::linear(site.input, weight, bias);
    transitions = site.scope.matrix("transitions", tags + 1, tags + 1);
    if (site.options.flag("constrained")) {
      scheme_.emplace(labels(site.encoding));
      transitions = ops::rule_out(transitions, scheme_->illegal_cells());
    }
    const auto derive = [this](const data::Batch& batch, const Negatives& /*negatives*/) {
      return Feed{.ids = trained_tags(batch)};
    };
    loss = training_loss = ops::crf_loss(logits, transitions, site.derive(targets, derive, {}));
    read_class_weights(site);
    note_target(site);
  }

  /// The tag of the best path comes first, and then the likeliest others, each with its marginal.
  [[nodiscard]] std::vector<Answer> predict(const HeadRun& run,
                                            std::optional<Index> top_k) const override {
    const Index tags = logits.type().width;
    const Index count = std::min(top_k.value_or(1), tags);
    const std::vector<double> marginals = decode::tag_marginals(scored(run), run.stream);
    std::vector<Index> order = numbers_from(0, tags);
    Answer rows;
    for (const Index best : best_labels(run)) {
      const auto chances = std::span(marginals).subspan(rows.size() * tags, tags);
      std::ranges::partial_sort(order, order.begin() + count, {}, [&](Index tag) {
        return std::tuple(tag != best, -std::fmax(chances[tag], 0), tag);
      });
      std::vector<Choice>& choices = rows.emplace_back();
      for (const Index tag : std::span(order).first(count)) {
        choices.push_back({run.dataset.label(field, tag), chances[tag]});
      }
    }
    return by_example(run.batch, std::move(rows));
  }

  [[nodiscard]] data::Warnings check_training_set(const data::Dataset& dataset) const override {
    data::Warnings warnings;
    if (scheme_) warn_of_illegal_steps(*scheme_, dataset, warnings);
    return warnings;
  }

 private:
  [[nodiscard]] decode::ScoredCrf scored(const HeadRun& run) const {
    return {run.executor.result(logits), run.executor.result(transitions),
            run.batch.fields[field].layout->offsets()};
  }

  [[nodiscard]] std::vector<Index> best_labels(const HeadRun& run) const override {
    return decode::best_tags(scored(run), run.stream);
  }

  [[nodiscard]] std::vector<Index> trained_tags(const data::Batch& batch) const {
    std::vector<Index> tags = batch.fields[field].ids;
    const std::span<const Index> offsets = batch.fields[field].layout->offsets();
    for (std::size_t at = 0; scheme_ && at + 1 < offsets.size(); ++at) {
      scheme_->repair(std::span(tags).subspan(offsets[at], offsets[at + 1] - offsets[at]));
    }
    return tags;
  }

  /// Another scheme shows early, so the first examples of a large set will do.
  void warn_of_illegal_steps(const decode::TagScheme& scheme, const data::Dataset& dataset,
                             data::Warnings& warnings) const {
    constexpr Index kMostExamples = 20'000;
    const std::vector<Index> examples = numbers_from(0, std::min(dataset.size(), kMostExamples));
    const data::Ragged all = dataset.gather(field, examples);
    const Index edge = scheme.edge();
    const auto called = [&](Index tag, std::string_view at_edge) {
      return tag == edge ? std::string(at_edge) : format_message("'{}'", dataset.label(field, tag));
    };
    for (const Index example : examples) {
      const Index end = all.offsets[0][example + 1];
      Index from = edge;
      for (Index at = all.offsets[0][example]; at <= end; ++at) {
        const Index to = at == end ? edge : all.ids[at];
        if (at < end && to >= edge) break;  // min_count has dropped the tag.
        if (!scheme.allows(from, to)) {
          return warnings.push_back(fmt::format(
              "training example {} has {} right after {}, which the crf never predicts; it learns "
              "a stray I tag as a B, and passes over other illegal steps, unless "
              "model.{}.crf.constrained is false",
              example + 1, called(to, "its end"), called(from, "its start"), name));
        }
        from = to;
      }
    }
  }

  std::optional<decode::TagScheme> scheme_;
};

}  // namespace

HeadKind crf_head() { return {"crf", data::Content::kTokens, make_head<CrfHead>}; }

}  // namespace troupe
