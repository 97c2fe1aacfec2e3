# Recommends the next item with a Transformer, from a log with the columns `user`, `item` and
# `timestamp`. Each user's last event is left for `troupe eval` on the same log, and the one before
# is the dev set. `--set data.join.item.files=items.csv` adds every column of a table of items, and
# items that only that table lists can then be recommended too.
data:
  train: data/amazon-beauty/events.csv.gz
  dev: {last_item: true}
  test_items: 1
  format: events
  skip_unknown_items: true
  fields:
    time_gap: {quantiles: 16}

model:
  id:
    embedding: {field: items, previous: true, dim: 64}
    parameters: {weight: {init: {normal: 0.02}}}
  item:
    columns: {select: "*", add_to: id, numbers: {log: true, standardize: true, impute: true}}
    parameters: {weight: {init: {normal: 0.01}}}
  gap:
    embedding: {field: time_gap, dim: 64}
    parameters: {weight: {init: {normal: 0.002}}}
  event: {add: [item, gap]}
  scaled: {layer_norm: {input: event}}
  noisy: {dropout: {input: scaled, rate: 0.5}}
  states:
    transformer:
      input: noisy
      layers: 2
      heads: 2
      causal: true
      window: 50
      dropout: 0.5
      attention_dropout: 0.2
  # Training scores a sample of the items, so a step pulls few rows. Evaluation ranks them all.
  next: {softmax: {input: states, target: items, item_tower: item, samples: 2048, sampling: uniform}}

train:
  batch_size: 256
  epochs: 60
  optimizer: {adam: {rate: 0.003}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.3
  eval_every_steps: 500
  early_stopping: {metric: ndcg_at_10}

cluster: {tables: sharded}

# Where users take the same item again, turn exclude_seen off.
decode: {batch_size: 256, exclude_seen: true}
