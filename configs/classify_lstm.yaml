# Sentence classification. Each line of the data is a label, a space and the text.
# A word is read from its own embedding and from those of its character n-grams, which keep its
# case and also serve for words that training never saw.
data:
  train: data/sst2/train.txt.gz
  dev: data/sst2/dev.txt
  format: labelled_text
  fields:
    text: {lowercase: true, dropout: 0.2, rare_dropout: 1}
    pieces: {column: text, hash_words: true, character_ngrams: [2, 4], buckets: 100000}

model:
  words:
    embedding: {field: text, dim: 96}
    parameters: {weight: {init: {uniform: 0.05}}}
  pieces: {embedding: {field: pieces, dim: 64}}
  spelling: {pool: {input: pieces, kinds: max}}
  tokens: {concat: [words, spelling]}
  noisy: {dropout: {input: tokens, rate: 0.6}}
  states: {lstm: {input: noisy, hidden: 128, bidirectional: true}}
  pooled: {pool: {input: states, kinds: max, dropout: 0.5}}
  label: {softmax: {input: pooled, target: label, label_smoothing: 0.1}}

train:
  batch_size: 32
  epochs: 10
  optimizer: {adam: {rate: 0.006}}
  schedule: linear
  weight_decay: 0.1
  clip_norm: 5
