#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dist/train/json.h"
#include "dist/train/plan.h"
#include "dist/train/rank.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {

using Settings = std::vector<std::string>;

inline Settings operator+(Settings first, const Settings& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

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
  target: {embedding: {field: target, previous: true, dim: 4}}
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

/// What a run left.
struct Outputs {
  Path folder;
  Json summary;
  std::vector<Json> metrics;
  std::string messages;
  std::map<std::string, Numbers> weights;

  /// The largest difference in any weight.
  [[nodiscard]] double distance_to(const Outputs& other) const;
};

/// A config and its data in a folder of their own, run with threads as ranks.
class ToyJob {
 public:
  /// `yaml` gets the data's path as data.train.
  ToyJob(const std::string& yaml, const std::string& data);

  /// The last rank alone also gets `odd_settings`.
  Outputs train(Cluster cluster, const Settings& settings = {}, const Settings& odd_settings = {});
  Outputs train(int workers, const Settings& settings = {}) {
    return train(Cluster{workers}, settings);
  }
  [[nodiscard]] std::string predict(const Outputs& run, const std::string& data,
                                    const Settings& settings = {}) const;
  [[nodiscard]] Json evaluate(const Outputs& run, const std::string& data, int workers) const;

  [[nodiscard]] const TempFolder& folder() const { return folder_; }

  /// Each worker's device, if it is not to be the CPU.
  std::function<std::unique_ptr<Device>(int worker)> make_device;

 private:
  /// Returns what rank 0 returned, as JSON.
  Json run_ranks(Cluster cluster, std::ostream& messages,
                 const std::function<std::string(Rank)>& body) const;

  TempFolder folder_;
  int runs_ = 0;
};

/// Seeded CoNLL sentences of words, parts of speech and chunk tags, which a model can learn.
std::string toy_sentences(int count, int seed);

}  // namespace troupe::test
