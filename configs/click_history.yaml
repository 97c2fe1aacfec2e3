# Predicts whether a user clicks an item, from a CSV or TSV file with a header. The columns are
# `history` (a list of item ids), `item` (the candidate) and `label` (0 or 1); others are ignored.
# The ids are raw keys, so there is no vocabulary. scripts/beauty_clicks.py makes the files below.
# `predict --scores` follows each label with the chance of a click.
data:
  train: runs/clicks/train.csv
  dev: runs/clicks/dev.csv
  format: table
  column_types: {history: list}
  fields:
    history: {raw: true}
    item: {raw: true}

model:
  past:
    embedding: {field: history, dim: 32}
    parameters: {weight: {init: {normal: 0.05}, rate_factor: 5}}
  candidate: {embedding: {field: item, dim: 32}, share: past}
  # The candidate chooses which of the past items count.
  relevant: {attention: {query: candidate, memory: past, kind: general}}
  recent: {pool: {input: past, kinds: last}}
  by_relevant: {multiply: [candidate, relevant]}
  by_recent: {multiply: [candidate, recent]}
  features: {concat: [candidate, by_relevant, by_recent]}
  noisy: {dropout: {input: features, rate: 0.2}}
  hidden: {linear: {input: noisy, size: 64, activation: relu}}
  click: {logistic: {input: hidden, target: label}}

train:
  batch_size: 512
  epochs: 3
  optimizer: {adam: {rate: 0.002}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.1

decode: {batch_size: 512}
