# The `click` benchmark; see classify.yaml. The model is a DCN-V2 with two cross layers of rank 64,
# and its data has the shape of Criteo's log. scripts/bench/click_log.py writes it.
data:
  train: runs/click.csv
  format: table
  column_types: {"n*": number}

model:
  features: {columns: {select: "*", dim: 16}}
  crossed: {cross: {input: features, layers: 2, rank: 64}}
  deep: {mlp: {input: crossed, sizes: [256, 128]}}
  click: {logistic: {input: deep, target: label}}

train:
  batch_size: 1024
  epochs: 1
  optimizer: {adagrad: {rate: 0.01}}
