# The `finetune` benchmark; see classify.yaml.
data:
  train: data/sst2/train.txt.gz
  format: labelled_text

model:
  encoder: {pretrained: {from: models/all-MiniLM-L6-v2, field: text, long_texts: cut, dropout: 0}}
  pooled: {pool: {input: encoder, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 32
  max_steps: 100
  optimizer: {adam: {rate: 0.0001}}
