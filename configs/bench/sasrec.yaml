# The `sasrec` benchmark; see classify.yaml. Its data is each user's last 50 items in Amazon Beauty,
# which scripts/bench/workloads.py writes.
data:
  train: runs/histories.txt
  format: histories

model:
  history: {embedding: {field: items, previous: true, dim: 64}}
  states:
    transformer: {input: history, layers: 2, heads: 2, inner: 256, causal: true,
                  positions: learned, max_length: 50}
  next: {softmax: {input: states, target: items, samples: 256}, share: history}

train:
  batch_size: 256
  epochs: 1
  optimizer: {adam: {rate: 0.001}}
