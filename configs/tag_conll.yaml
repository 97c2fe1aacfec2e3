# Chunks, named entities or any other tags, from CoNLL columns: the word first and the tag last.
# With three columns or more, the second (the part of speech, as a rule) is an input too.
data:
  train: data/conll2000/train.txt.gz
  dev: {held_out: 0.05}
  format: conll
  fields:
    word: {lowercase: true, rare_dropout: 0.5}

model:
  words: {embedding: {field: word, dim: 64}}
  parts: {embedding: {field: pos, dim: 32}}
  tokens: {concat: [words, parts]}
  noisy: {dropout: {input: tokens, rate: 0.3}}
  states: {lstm: {input: noisy, hidden: 128, bidirectional: true, layers: 2, dropout: 0.3}}
  features: {dropout: {input: states, rate: 0.3}}
  tag: {softmax: {input: features, target: tag}}

train:
  batch_size: 32
  epochs: 6
  optimizer: {adam: {rate: 0.004}}
  schedule: linear
  clip_norm: 5
