# Part-of-speech tags from CoNLL-U, read from each word and from a BiLSTM over its characters.
data:
  train: data/ud-turkish/train.conllu.gz
  dev: data/ud-turkish/dev.conllu.gz
  format: conllu
  fields:
    word: {column: form, lowercase: true, rare_dropout: 1}
    letters: {column: form, characters: true, dropout: 0.02}

model:
  words: {embedding: {field: word, dim: 64}}
  letters: {embedding: {field: letters, dim: 48}}
  spelling: {lstm: {input: letters, hidden: 96, bidirectional: true}}
  tokens: {concat: [words, spelling.last]}
  noisy: {dropout: {input: tokens, rate: 0.3}}
  states: {lstm: {input: noisy, hidden: 96, bidirectional: true}}
  features: {dropout: {input: states, rate: 0.3}}
  tag: {softmax: {input: features, target: upos}}

train:
  batch_size: 32
  epochs: 15
  optimizer: {adam: {rate: 0.006}}
  schedule: linear
  clip_norm: 5
