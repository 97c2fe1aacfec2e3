# The intent of a request and the slots in its words, from one encoder. The data is a table with the
# columns `intent`, `words` and `slots`, where the slots are a BIO tag for each word.
data:
  train: data/atis/train.tsv.gz
  dev: data/atis/dev.tsv.gz
  format: table
  column_types:
    words: text
    slots: {type: text, aligned_with: words}
  fields:
    words: {lowercase: true, dropout: 0.02, rare_dropout: 1}
    letters: {column: words, lowercase: true, characters: true}

model:
  words: {embedding: {field: words, dim: 128}, parameters: {weight: {init: {normal: 0.1}}}}
  letters: {embedding: {field: letters, dim: 24}, parameters: {weight: {init: {normal: 0.3}}}}
  spelling: {lstm: {input: letters, hidden: 32, bidirectional: true}}
  tokens: {concat: [words, spelling.last]}
  noisy: {dropout: {input: tokens, rate: 0.4}}
  states: {lstm: {input: noisy, hidden: 128, bidirectional: true, layers: 2, dropout: 0.4}}
  features: {dropout: {input: states, rate: 0.4}}
  pooled: {pool: {input: states, kinds: max, dropout: 0.4}}
  intent: {softmax: {input: pooled, target: intent, weight: 0.3, label_smoothing: 0.1}}
  slots: {softmax: {input: features, target: slots, weight: 1, label_smoothing: 0.1}}

train:
  batch_size: 16
  epochs: 25
  optimizer: {adam: {rate: 0.003}}
  schedule: linear
  clip_norm: 1

decode: {all_heads: true}
