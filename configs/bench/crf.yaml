# The `crf` benchmark; see classify.yaml.
data:
  train: data/conll2000/train.txt.gz
  format: conll

model:
  words: {embedding: {field: word, dim: 128}}
  states: {lstm: {input: words, hidden: 128, bidirectional: true}}
  tag: {crf: {input: states, target: tag, constrained: false}}

train:
  batch_size: 32
  epochs: 1
  optimizer: {adam: {rate: 0.001}}
