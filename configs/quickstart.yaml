# The category of a dictionary definition. scripts/quickstart makes the data from WordNet.
data:
  train: runs/quickstart/data/train.txt
  dev: runs/quickstart/data/dev.txt
  format: labelled_text
  fields:
    text: {lowercase: true, split_punctuation: true, min_count: 2}

model:
  words: {embedding: {field: text, dim: 64}}
  states: {gru: {input: words, hidden: 64, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [max, first], dropout: 0.2}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 128
  epochs: 2
  optimizer: {adam: {rate: 0.01}}
  schedule: linear
