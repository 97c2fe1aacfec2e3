# Predicts a click from a table with the column `label` (0 or 1), by a DCN-v2 over all its other
# columns. A column is an id unless it is floating point in Parquet or is named as a number, as in
# `--set 'data.column_types.I*=number'`. See docs/ranking.md.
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
      numbers: {missing: 0, log: true, standardize: true}
  noisy: {dropout: {input: features, rate: 0.3}}
  crossed: {cross: {input: noisy, layers: 2, rank: 64}}
  deep: {mlp: {input: noisy, sizes: [256, 128], dropout: 0.3}}
  both: {concat: [crossed, deep]}
  click: {logistic: {input: both, target: label}}

train:
  batch_size: 512
  epochs: 4
  optimizer: {adam: {rate: 0.002}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.1
  early_stopping: {metric: loss}

decode: {batch_size: 512}
