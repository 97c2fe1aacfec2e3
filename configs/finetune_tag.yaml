# Named entities or any other tags with a pretrained encoder, from CoNLL columns: the word first and
# the tag last. This fetches the encoder:
#   hf download google-bert/bert-base-cased --local-dir models/bert-base-cased
data:
  train: data/wnut17/train.txt.gz
  dev: data/wnut17/dev.txt.gz
  format: conll

model:
  encoder: {pretrained: {from: models/bert-base-cased, field: word}}
  features: {dropout: {input: encoder.words, rate: 0.1}}
  tag:
    softmax: {input: features, target: tag}
    parameters: {weight: {init: {normal: 0.02}}}

train:
  batch_size: 16
  epochs: 3
  optimizer: {adam: {rate: 0.00007}}
  schedule: {decay: linear, warmup_steps: 30}
  weight_decay: 0.01
  clip_norm: 1
