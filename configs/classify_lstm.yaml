# Sentence classification. Each line of the data is a label, a space and the text.
data:
  train: data/sst2/train.txt.gz
  dev: data/sst2/dev.txt
  format: labelled_text
  fields:
    text: {lowercase: true, dropout: 0.1, rare_dropout: 0.5}

model:
  words:
    embedding: {field: text, dim: 128}
    parameters: {weight: {init: {uniform: 0.05}}}
  noisy: {dropout: {input: words, rate: 0.4}}
  states: {lstm: {input: noisy, hidden: 128, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max], dropout: 0.5}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 32
  epochs: 8
  optimizer: {adam: {rate: 0.002}}
  schedule: linear
  clip_norm: 5
