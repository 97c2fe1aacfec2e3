# The `lm` benchmark; see classify.yaml.
data:
  train: data/ptb/train.txt.gz
  format: text

model:
  words: {embedding: {field: text, previous: true, dim: 200}}
  states: {lstm: {input: words, hidden: 200, layers: 2}}
  next: {softmax: {input: states, target: text}}

train:
  batch_size: 20
  window: 20
  max_steps: 200
  optimizer: {sgd: {rate: 1}}
