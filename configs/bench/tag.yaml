# The `tag` benchmark; see classify.yaml.
data:
  train: data/conll2000/train.txt.gz
  format: conll

model:
  words: {embedding: {field: word, dim: 128}}
  states: {gru: {input: words, hidden: 128, layers: 2, bidirectional: true}}
  tag: {softmax: {input: states, target: tag}}

train:
  batch_size: 32
  epochs: 1
  optimizer: {adam: {rate: 0.001}}
