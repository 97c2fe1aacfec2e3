# The `classify` benchmark: whole float32 steps on shuffled batches, with no dropout, no clipping,
# no dev set and the full vocabulary. docs/benchmarks.md has the method and the figures.
data:
  train: data/sst2/train.txt.gz
  format: labelled_text

model:
  words: {embedding: {field: text, dim: 128}}
  states: {lstm: {input: words, hidden: 128, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max]}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 64
  epochs: 2
  optimizer: {adam: {rate: 0.001}}
