#include "core/heads/softmax.h"

#include "core/heads/head_kinds.h"
#include "core/nn/layers.h"

namespace troupe {
namespace {

void set_sampling(const HeadSite& site, Head& head) {
  const Index count = site.options.integer("samples");
  const std::string law = site.options.text("sampling");
  head.draws_from_batch = law == "batch";
  head.draw_negatives = [count, law, field = site.field, classes = site.classes()](
                            const data::Dataset& train_set, const data::Batch& whole,
                            RandomKey noise) {
    const RandomKey key = noise.with("sampled classes");
    if (law != "batch") {
      return draw_classes(count, classes, key,
                          law == "zipf" ? SamplingLaw::kZipf : SamplingLaw::kUniform);
    }
    return draw_from_batch(count, whole.fields[field].ids, train_set.encoding().vocabulary(field),
                           train_set.entries(field), key);
  };
}

/// The classes' rows come from the head's `weight`, or else from its `item_vectors`.
Value sampled_loss(const HeadSite& site, Head& head, Value targets) {
  using data::Batch;
  if (!site.target().is_generated) {
    throw InputError("only the output of a model that generates can be sampled");
  }
  set_sampling(site, head);
  Graph& graph = targets.graph();
  const Index count = site.options.integer("samples");
  const Type of_samples = targets.type().with_layout(graph.fixed_layout(count));
  const Type of_corrections =
      site.input.type().with_layout(graph.fixed_layout(1)).with_width(count);
  const auto derive = [&](Type type, Value table, auto ids_of) {
    const auto feed = [ids_of](const Batch& batch, const Negatives& drawn) {
      return Feed{.ids = ids_of(batch, drawn)};
    };
    return site.derive(type, feed, table);
  };
  const auto numbers = [field = site.field](Index first, Index step, bool has_one_for_each_target) {
    return [=](const Batch& batch, const Negatives& drawn) {
      std::vector<Index> ids(has_one_for_each_target ? batch.fields[field].ids.size()
                                                     : drawn.ids.size());
      for (Index next = first; Index & id : ids) id = std::exchange(next, next + step);
      return ids;
    };
  };

  ops::SampledClasses samples{
      .ids = derive(of_samples, {}, [](const Batch&, const Negatives& drawn) { return drawn.ids; }),
      .corrections = site.derive(
          of_corrections,
          [](const Batch&, const Negatives& drawn) { return Feed{.numbers = drawn.corrections}; },
          {})};
  nn::SampledTargets own{.ids = targets, .zeros = derive(targets.type(), {}, numbers(0, 0, true))};
  if (head.item_vectors) {
    own.rows = ops::lookup(head.item_vectors, derive(targets.type(), {}, numbers(count, 1, true)));
    samples.rows = ops::lookup(head.item_vectors, derive(of_samples, {}, numbers(0, 1, false)));
  } else {
    own.rows = ops::lookup(head.weight, site.read_target(head.weight));
    const auto rows = [](const Batch&, const Negatives& drawn) { return drawn.rows(); };
    samples.rows = ops::lookup(head.weight, derive(of_samples, head.weight, rows));
  }
  return nn::sampled_cross_entropy(site.input, own, samples);
}

/// A linear layer with a row of weights for each class. Returns the targets.
Value add_output_layer(const HeadSite& site, Head& head) {
  const nn::Options& options = site.options;
  const bool is_sampled = options.has("samples");
  const Index classes = site.classes();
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
  head.logits = logits;
  head.loss = loss;
  if (!site.target().is_generated) {
    head.loss_of = [targets](Value other) { return ops::softmax_cross_entropy(other, targets); };
  }
  return targets;
}

/// In place of that layer, the classes' rows come from the item tower. Returns the targets.
Value add_item_tower(const HeadSite& site, Head& head) {
  if (!site.options.has("samples")) {
    throw InputError("with an item_tower or raw items, it needs `samples`");
  }
  head.item_vectors = site.build_item_tower();
  head.logits = site.input;
  if (head.item_vectors.type().width == site.input.type().width) return site.read_target({});
  throw InputError("the input is {} wide, and the item_tower {}", site.input.type().width,
                   head.item_vectors.type().width);
}

std::unique_ptr<Head> build_softmax(const HeadSite& site) {
  if (!site.target().is_generated) return make_label_head(site);
  return site.target().is_endless && site.is_output ? make_ranking_head(site)
                                                    : make_generating_head(site);
}

}  // namespace

void add_softmax_loss(const HeadSite& site, Head& head) {
  const nn::Options& options = site.options;
  const bool is_sampled = options.has("samples");
  if (is_sampled && (options.flag("bias") || options.number("label_smoothing") > 0)) {
    throw InputError("a sampled softmax has no bias and no label_smoothing");
  }
  const bool has_tower = site.is_output && site.target().has_catalog;
  if (options.has("item_tower") && !has_tower) {
    throw InputError("only the last head of a model of histories or events can have an item_tower");
  }
  const Value targets = has_tower ? add_item_tower(site, head) : add_output_layer(site, head);
  if (site.is_output && site.target().is_generated &&
      targets.type().layout != head.logits.type().layout) {
    throw InputError(
        "the last softmax must score each token of '{}', whose previous tokens the model reads",
        site.target().name);
  }
  head.read_class_weights(site);
  head.training_loss = is_sampled ? sampled_loss(site, head, targets) : head.loss;
  if (has_tower) head.loss = head.training_loss;
}

HeadKind softmax_head() {
  return {"softmax", data::Content::kTokens, build_softmax, {"perplexity", "wer", "per"}};
}

}  // namespace troupe
