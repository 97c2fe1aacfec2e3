# Two towers for retrieval, from a log with the columns `user`, `item` and `timestamp`, and a table
# with the column `item` and any others. An item's vector follows from its id and those columns, so
# one that training never saw has a vector too. Each user's last event is left for `troupe eval`.
data:
  train: data/amazon-beauty/events.csv.gz
  dev: {last_item: true}
  test_items: 1
  format: events
  join:
    item: {files: runs/beauty/items.csv}  # scripts/beauty_items.py writes it.
  skip_unknown_items: true
  fields:
    # Hiding ids at times makes the features carry an item alone.
    items: {dropout: 0.3}

model:
  # The item tower.
  id:
    embedding: {field: items, previous: true, dim: 64}
    parameters: {weight: {init: {normal: 0.02}}}
  item:
    columns: {select: "*", add_to: id, numbers: {log: true, standardize: true, impute: true}}
    parameters: {weight: {init: {normal: 0.02}}}
  # The user tower reads the same vectors of the items so far.
  scaled: {layer_norm: {input: item}}
  noisy: {dropout: {input: scaled, rate: 0.4}}
  states: {gru: {input: noisy, hidden: 64}}
  both: {add: [noisy, states]}
  user: {layer_norm: {input: both}}
  next: {softmax: {input: user, target: items, item_tower: item, samples: 2048, sampling: batch}}

train:
  batch_size: 256
  epochs: 12
  optimizer: {adam: {rate: 0.003}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.1
  early_stopping: {metric: hr_at_100}

cluster: {tables: sharded}

# Where users take the same item again, turn exclude_seen off.
decode: {batch_size: 256, exclude_seen: true, cutoffs: [10, 100]}
