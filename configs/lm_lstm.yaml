# A word-level language model over running text, a sentence or a paragraph on each line.
# `predict` continues each line that it is given.
data:
  train: data/ptb/train.txt.gz
  dev: data/ptb/dev.txt.gz
  format: text
  fields:
    # 10,000 classes with <unk> and </s>. Rarer words are <unk>, which teaches the model to expect it.
    text: {max_size: 9998}

model:
  words:
    embedding: {field: text, previous: true, dim: 200}
    parameters: {weight: {init: {uniform: 0.1}}}
  noisy: {dropout: {input: words, rate: 0.15, same_mask: true}}
  states: {lstm: {input: noisy, hidden: 200, layers: 2, dropout: 0.1}}
  features: {dropout: {input: states, rate: 0.15, same_mask: true}}
  next: {softmax: {input: features, target: text}, share: words}

train:
  batch_size: 32
  window: 30
  epochs: 4
  optimizer: {adam: {rate: 0.006, beta2: 0.99}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.1
  clip_norm: 1

decode: {method: sample, temperature: 0.8, top_k: 40}
