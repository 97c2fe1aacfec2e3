# The `encoder` benchmark; see classify.yaml.
data:
  train: data/sst2/train.txt.gz
  format: labelled_text

model:
  words: {embedding: {field: text, dim: 256}}
  states: {transformer: {input: words, layers: 4, heads: 4, inner: 1024, positions: learned, max_length: 128}}
  pooled: {pool: {input: states, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 64
  max_steps: 100
  optimizer: {adam: {rate: 0.001}}
