# Recommends the next item from a user's history: a user, then their items, oldest first. Each
# user's last item is left for `troupe eval` on the same file, and the one before is the dev set.
# `predict` gives ten items for each line.
data:
  train: data/amazon-beauty/all.txt.gz
  dev: {last_item: true}
  test_items: 1
  format: histories

model:
  history:
    embedding: {field: items, previous: true, dim: 64}
    parameters: {weight: {init: {normal: 0.02}}}
  scaled: {layer_norm: {input: history}}
  noisy: {dropout: {input: scaled, rate: 0.5}}
  states: {gru: {input: noisy, hidden: 64}}
  # The last item says the most, so it has a way past the recurrent layer.
  damped: {dropout: {input: states, rate: 0.2}}
  both: {add: [noisy, damped]}
  features: {layer_norm: {input: both}}
  # Training scores a sample of the items, so a step pulls few rows. Evaluation ranks them all.
  next: {softmax: {input: features, target: items, samples: 2048, sampling: uniform}, share: history}

train:
  batch_size: 256
  epochs: 15
  optimizer: {adam: {rate: 0.003}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.1
  early_stopping: {metric: ndcg_at_10}

cluster: {tables: sharded}

# Where users take the same item again, turn exclude_seen off.
decode: {batch_size: 256, exclude_seen: true}
