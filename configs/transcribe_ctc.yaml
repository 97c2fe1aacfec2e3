# Speech to text with CTC. The data is a table of `frames`, a list of vectors such as MFCCs, and
# `text`. scripts/digit_strings.py makes one from clips of spoken digits.
data:
  train: runs/digits/train.jsonl
  dev: runs/digits/dev.jsonl
  format: table
  column_types: {frames: vectors, text: text}
  fields:
    frames: {standardize: true}
    # The labels are whole words. For an open vocabulary, add `text: {units: characters}`.

model:
  frames: {numbers: frames}
  sounds: {convolution: {input: frames, size: 128, kernel_size: 3, activation: relu}}
  noisy: {dropout: {input: sounds, rate: 0.2}}
  states: {lstm: {input: noisy, hidden: 96, bidirectional: true, layers: 2, dropout: 0.2}}
  features: {dropout: {input: states, rate: 0.2}}
  text: {ctc: {input: features, target: text}}

train:
  batch_size: 16
  epochs: 8
  optimizer: {adam: {rate: 0.005}}
  schedule: {decay: linear, warmup_steps: 20}
  weight_decay: 0.05
  clip_norm: 5
