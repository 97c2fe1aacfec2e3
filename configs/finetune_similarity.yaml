# Sentence vectors whose cosine tells how alike two texts are. The data is a table of `first`,
# `second` and a `score` from 0 to 5. This fetches the encoder:
#   hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir models/all-MiniLM-L6-v2
data:
  train: data/stsb/train.csv.gz
  dev: data/stsb/dev.csv.gz
  format: table
  columns: [first, second, score]  # For a file without a header.

model:
  encoder: {pretrained: {from: models/all-MiniLM-L6-v2, field: first, long_texts: cut}}
  pooled: {pool: {input: encoder, kinds: mean}}
  other: {pretrained: {field: second}, share: encoder}
  other_pooled: {pool: {input: other, kinds: mean}}
  cosine: {cosine: [pooled, other_pooled]}
  # The score is 5 times the cosine. For scores on another scale, change that constant.
  score:
    regression: {input: cosine, target: score}
    parameters: {weight: {init: {constant: 5}}}
    frozen: true

train:
  batch_size: 32
  epochs: 2
  optimizer: {adam: {rate: 0.0001}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.01
  clip_norm: 1
  early_stopping: {metric: spearman}
