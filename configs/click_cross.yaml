# Predicts a click from a table with the column `label` (0 or 1), by a DCN-v2 over all its other
# columns and a weight for each pair of their ids. A column is an id unless it is floating point in
# Parquet or is named as a number, as in `--set 'data.column_types.I[0-9]*=number'`.
# See docs/ranking.md.
data:
  train: data/clicks.csv
  dev: {held_out: 0.1}
  format: table

model:
  features:
    columns:
      select: "*"
      dim: 16
      ids: {rare_dropout: 0.5}
      numbers: {log: true, standardize: true, impute: true}
      crosses: 4000037
    parameters: {cross_weight: {rate_factor: 30}}
  noisy: {dropout: {input: features, rate: 0.3}}
  crossed: {cross: {input: noisy, layers: 2, rank: 64}}
  deep: {mlp: {input: crossed, sizes: [256, 128], dropout: 0.3}}
  score: {linear: {input: deep, size: 1}}
  both: {concat: [features.crosses, score]}
  click:  # It starts as their sum, and turns the crosses down where they only learn noise.
    logistic: {input: both, target: label}
    parameters: {weight: {init: {constant: 1}, rate_factor: 3}}

train:
  batch_size: 512
  epochs: 6
  optimizer: {adam: {rate: 0.002}}
  # With beta, an id that has hardly been seen stays near zero.
  table_optimizer: {ftrl: {rate: 0.01, beta: 0.01}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.1
  early_stopping: {metric: loss}

decode: {batch_size: 512}
