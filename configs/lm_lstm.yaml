# A word-level language model over running text, a sentence or a paragraph on each line: two LSTM
# layers, with the embedding tied to the output. `predict` continues each line that it is given.
data:
  train: data/ptb/train.txt.gz
  dev: data/ptb/dev.txt.gz
  format: text
  fields:
    # 10,000 classes with <unk> and </s>. Rarer words are <unk>, so the model learns to expect it.
    text: {max_size: 9998}

model:
  words:
    embedding: {field: text, previous: true, dim: 200}
    parameters: {weight: {init: {uniform: 0.1}, rate_factor: 3}}
  # Without the norms and the shortcut past the upper layer, it is much slower to start learning.
  scaled: {layer_norm: {input: words}}
  noisy: {dropout: {input: scaled, rate: 0.25, same_mask: true}}
  lower: {lstm: {input: noisy, hidden: 200}}
  between: {layer_norm: {input: lower}}
  upper: {lstm: {input: between, hidden: 200}}
  both: {add: [lower, upper]}
  normal: {layer_norm: {input: both}}
  features: {dropout: {input: normal, rate: 0.2, same_mask: true}}
  # Training scores 1,500 sampled words rather than all; evaluation and decoding are exact.
  next: {softmax: {input: features, target: text, samples: 1500}, share: words}

train:
  batch_size: 24
  window: 25
  epochs: 7
  optimizer: {adam: {rate: 0.002, beta2: 0.99}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.05
  clip_norm: 1

decode: {method: sample, temperature: 0.8, top_k: 40}
