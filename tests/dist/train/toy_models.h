#pragma once

#include <string>
#include <vector>

namespace troupe::test {

/// Dropout of every kind, nested sequences, two tables and both cells.
inline constexpr const char* kToyTagger = R"(
data:
  format: conll
  fields:
    word: {dropout: 0.1, rare_dropout: 1}
    letters: {column: word, characters: true}
model:
  words: {embedding: {field: word, dim: 6}}
  letters: {embedding: {field: letters, dim: 3}}
  spelling: {gru: {input: letters, hidden: 3}}
  spelt: {pool: {input: spelling, kinds: [mean, last], dropout: 0.2}}
  tokens: {concat: [words, spelt]}
  noisy: {dropout: {input: tokens, rate: 0.2}}
  states: {lstm: {input: noisy, hidden: 5, layers: 2, bidirectional: true, dropout: 0.2}}
  normal: {layer_norm: {input: states}}
  tag: {softmax: {input: normal, target: tag}}
train:
  dtype: float64
  batch_size: 8
  max_steps: 50
  optimizer: {adam: {rate: 0.02}}
  schedule: {decay: cosine, warmup_steps: 3}
  weight_decay: 0.1
  clip_norm: 0.5
cluster: {bucket_mb: 0.002}
)";

/// An encoder and a decoder with attention, for aligned lines.
inline constexpr const char* kToyTranslator = R"(
data: {format: aligned}
model:
  source: {embedding: {field: source, dim: 6}}
  encoder: {gru: {input: source, hidden: 4, bidirectional: true}}
  target: {embedding: {field: target, previous: true, dim: 32}}
  decoder: {lstm: {input: target, hidden: 8, initial_h: encoder.h}}
  context: {attention: {query: decoder, memory: encoder, kind: additive}}
  summary: {expand: {input: encoder.last, like: target}}
  all: {concat: [decoder, context, summary]}
  noisy: {dropout: {input: all, rate: 0.1}}
  next: {softmax: {input: noisy, target: target, label_smoothing: 0.1, block: 3}}
train: {dtype: float64, batch_tokens: 25, max_steps: 80, optimizer: {adam: {rate: 0.03}}}
decode: {batch_size: 3, max_length: 3}
)";

/// For histories, with a sampled softmax that is tied to the items.
inline constexpr const char* kToyRecommender = R"(
data: {format: histories, test_items: 1, dev: {last_item: true}}
model:
  history: {embedding: {field: items, previous: true, dim: 8}}
  states: {gru: {input: history, hidden: 8}}
  noisy: {dropout: {input: states, rate: 0.1}}
  next: {softmax: {input: noisy, target: items, samples: 12, sampling: uniform}, share: history}
train: {dtype: float64, batch_size: 16, epochs: 6, weight_decay: 0.1, optimizer: {adam: {rate: 0.05}}}
decode: {batch_size: 7, exclude_seen: true}
)";

/// A built-in layer and a user's cell, both of which carry their states.
inline constexpr const char* kToyLanguageModel = R"(
data: {format: text, fields: {text: {dropout: 0.1}}}
model:
  words: {embedding: {field: text, previous: true, dim: 5}}
  noisy: {dropout: {input: words, rate: 0.2, same_mask: true}}
  lower: {lstm: {input: noisy, hidden: 4, layers: 2, dropout: 0.2}}
  upper:
    cell:
      inputs: {x: lower}
      states: {h: {size: 5, fill: 0.5, next: gru}}
      step: {gru: {gru_cell: {input: x, h: h}}}
      outputs: gru
  next: {softmax: {input: upper, target: text}, share: words}
train: {dtype: float64, batch_size: 5, window: 4, max_steps: 120, eval_every_steps: 70, optimizer: {adam: {rate: 0.04}}, weight_decay: 0.1}
)";

/// Raw keys that are admitted and evicted, and numbers.
inline constexpr const char* kToyClicks = R"(
data:
  format: table
  column_types: {past: list, age: {type: list, aligned_with: past}}
  fields: {past: {raw: true}, item: {raw: true}, price: {log: true, missing: 0}}
model:
  past: {embedding: {field: past, dim: 4, admit_after: 2, capacity: 25}}
  item: {embedding: {field: item, dim: 4, admit_after: 2, capacity: 25}, share: past}
  age: {numbers: age}
  weighted: {pool: {input: past, kinds: sum, weights: age}}
  relevant: {attention: {query: item, memory: past}}
  price: {numbers: price}
  all: {concat: [item, weighted, relevant, price]}
  click: {logistic: {input: all, target: clicked}}
train: {dtype: float64, batch_size: 8, epochs: 3, weight_decay: 0.1, clip_norm: 1, optimizer: {adam: {rate: 0.1}}}
)";

/// Settings that give that model a head of each kind, with every kind of weight.
inline std::vector<std::string> more_toy_heads() {
  return {"data.fields.amount.column=clicked",
          "data.fields.kind.column=clicked",
          "model.share.row_softmax=all",
          "model.mixed.formula=gelu(all) * share - price / 2",
          "model.click.logistic.class_weights={1: 2.5}",
          "model.amount.regression={input: mixed, target: amount, loss: huber, weight: 0.3}",
          "model.kinds.sigmoid={input: mixed, target: kind, example_weights: price}",
          "train.calibrate=true",
          "data.dev.held_out=0.3"};
}

/// Seeded CoNLL sentences of words, parts of speech and chunk tags, which a model can learn.
std::string toy_sentences(int count, int seed);

/// Lines that count upwards from a seeded start; with `twice`, each is its own translation.
std::string counting_lines(int count, int seed, bool twice = false);

/// Users who mostly go on to the next of 61 items.
std::vector<std::vector<std::string>> histories(int count);
std::string lines_of(const std::vector<std::vector<std::string>>& all, std::size_t dropped = 0);

std::string clicks(int count, int seed);

}  // namespace troupe::test
