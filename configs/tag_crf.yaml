# Chunks, named entities or any other tags, from CoNLL columns: the word first and the tag last.
# With three columns or more, the second (the part of speech, as a rule) is an input too. A BiLSTM
# over each word's characters sees its case, and a CRF chooses the tags of a sentence together.
data:
  train: data/conll2000/train.txt.gz
  dev: {held_out: 0.05}
  format: conll
  fields:
    word: {lowercase: true, dropout: 0.1, rare_dropout: 5}
    pos: {dropout: 0.05}
    letters: {column: word, characters: true, dropout: 0.02}

model:
  words: {embedding: {field: word, dim: 96}}
  parts: {embedding: {field: pos, dim: 48}}
  letters: {embedding: {field: letters, dim: 24}}
  spelling: {lstm: {input: letters, hidden: 32, bidirectional: true}}
  tokens: {concat: [words, parts, spelling.last]}
  noisy: {dropout: {input: tokens, rate: 0.3}}
  states: {lstm: {input: noisy, hidden: 160, bidirectional: true, layers: 2, dropout: 0.4}}
  features: {dropout: {input: states, rate: 0.4}}
  tag: {crf: {input: features, target: tag}}

train:
  batch_size: 32
  epochs: 24
  optimizer: {adam: {rate: 0.003}}
  schedule: linear
  weight_decay: 0.15
  clip_norm: 5
