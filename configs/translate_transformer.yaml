# A Transformer that translates, from two files whose lines correspond: the source, then the target.
# With `--set data.format=lexicon`, it learns to pronounce words instead.
data:
  train: [data/multi30k/train.de.gz, data/multi30k/train.en.gz]
  dev: [data/multi30k/dev.de, data/multi30k/dev.en]
  format: aligned
  fields:
    source: {units: subwords, subwords: 6000, rare_dropout: 2}
    target: {units: subwords, subwords: 4000, rare_dropout: 2}

model:
  source_words:
    embedding: {field: source, dim: 192}
    parameters: {weight: {init: {normal: 0.07}}}
  # The tables suit a softmax that shares one, so their rows are scaled by the root of their width.
  scaled_source: {formula: "14 * source_words"}
  encoder:
    transformer: {input: scaled_source, layers: 3, heads: 4, inner: 256, gated: true,
                  activation: silu, dropout: 0.1}
  target_words:
    embedding: {field: target, previous: true, dim: 192}
    parameters: {weight: {init: {normal: 0.07}}}
  scaled_target: {formula: "14 * target_words"}
  decoder:
    transformer: {input: scaled_target, memory: encoder, causal: true, layers: 2, heads: 4,
                  inner: 256, gated: true, activation: silu, dropout: 0.1}
  next: {softmax: {input: decoder, target: target, label_smoothing: 0.1}, share: target_words}

train:
  batch_tokens: 1200
  epochs: 18
  optimizer: {adam: {rate: 0.002, beta2: 0.98}}
  schedule: {decay: linear, warmup_steps: 300}
  weight_decay: 0.15
  clip_norm: 1

decode: {beam: 5, length_penalty: 1, max_length: 10}
