# Sentence classification with a pretrained encoder. Each line of the data is a label, a space and
# the text. This fetches the encoder:
#   hf download sentence-transformers/all-MiniLM-L6-v2 --local-dir models/all-MiniLM-L6-v2
data:
  train: data/sst2/train.txt.gz
  dev: data/sst2/dev.txt
  format: labelled_text

model:
  encoder: {pretrained: {from: models/all-MiniLM-L6-v2, field: text, long_texts: cut}}
  pooled: {pool: {input: encoder, kinds: mean}}
  label:
    softmax: {input: pooled, target: label}
    parameters: {weight: {init: {normal: 0.02}}}

train:
  batch_size: 32
  epochs: 2
  optimizer: {adam: {rate: 0.0001}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.01
  clip_norm: 1
