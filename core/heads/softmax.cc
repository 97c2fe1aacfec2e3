#include "core/heads/softmax.h"

#include "core/heads/head_kinds.h"
#include "core/nn/layers.h"

namespace troupe {
namespace {

nn::SampledIds sampled_ids(const HeadSite& site, Value table, Value targets) {
  if (!site.target().is_generated) {
    throw InputError("only the output of a model that generates can be sampled");
  }
  const Index count = site.options.integer("samples");
  const auto law =
      nn::choice_named<ops::SamplingLaw>(site.options.text("sampling"), {"zipf", "uniform"});
  const Type of_samples = targets.type().with_layout(targets.graph().fixed_layout(count));
  const auto draw = [count, law, classes = site.classes()](const data::Batch&, RandomKey noise) {
    return Feed{.ids = ops::draw_classes(count, classes, noise.with("sampled classes"), law)};
  };
  const auto zeros = [field = site.field](const data::Batch& batch, RandomKey) {
    return Feed{.ids = std::vector<Index>(batch.fields[field].ids.size())};
  };
  return {.targets = targets,
          .samples = site.derive(of_samples, draw, {}),
          .target_rows = site.read_target(table),
          .sample_rows = site.derive(of_samples, draw, table),
          .zeros = site.derive(targets.type(), zeros, {}),
          .law = law};
}

std::unique_ptr<Head> build_softmax(const HeadSite& site) {
  if (!site.target().is_generated) return make_label_head(site);
  return site.target().is_endless && site.is_output ? make_ranking_head(site)
                                                    : make_generating_head(site);
}

}  // namespace

void add_softmax_loss(const HeadSite& site, Head& head) {
  const nn::Options& options = site.options;
  const Index classes = site.classes();
  const bool is_sampled = options.has("samples");
  if (is_sampled && (options.flag("bias") || options.number("label_smoothing") > 0)) {
    throw InputError("a sampled softmax has no bias and no label_smoothing");
  }
  const Index width = site.input.type().width;
  head.weight = is_sampled ? site.scope.table("weight", classes, width)
                           : site.scope.matrix("weight", classes, width);
  if (options.has("bias") ? options.flag("bias") : !is_sampled) {
    head.bias = site.scope.vector("bias", classes, 0);
  }
  const Value targets = site.read_target({});
  const auto [logits, loss] =
      ops::linear_cross_entropy(site.input, head.weight, head.bias, targets,
                                options.number("label_smoothing"), options.integer("block"));
  head.read_class_weights(site);
  head.logits = logits;
  head.loss = loss;
  if (!site.target().is_generated) {
    head.loss_of = [targets](Value other) { return ops::softmax_cross_entropy(other, targets); };
  }
  head.training_loss = is_sampled
                           ? nn::sampled_cross_entropy(site.input, head.weight,
                                                       sampled_ids(site, head.weight, targets))
                           : loss;
  if (site.is_output && site.target().is_generated &&
      targets.type().layout != logits.type().layout) {
    throw InputError(
        "the last softmax must score each token of '{}', whose previous tokens the model reads",
        site.target().name);
  }
}

HeadKind softmax_head() {
  return {"softmax", data::Content::kTokens, build_softmax, {"perplexity", "wer", "per"}};
}

}  // namespace troupe
