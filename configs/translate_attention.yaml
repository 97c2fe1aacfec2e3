# Translation from two files whose lines correspond: the source, then the target.
data:
  train: [data/multi30k/train.de.gz, data/multi30k/train.en.gz]
  dev: [data/multi30k/dev.de, data/multi30k/dev.en]
  format: aligned
  fields:
    source: {units: subwords, subwords: 6000}
    target: {units: subwords, subwords: 4000}

model:
  source_words:
    embedding: {field: source, dim: 192}
    parameters: {weight: {init: {normal: 0.1}}}
  noisy_source: {dropout: {input: source_words, rate: 0.25}}
  encoder: {lstm: {input: noisy_source, hidden: 128, bidirectional: true}}
  target_words:
    embedding: {field: target, previous: true, dim: 192}
    parameters: {weight: {init: {normal: 0.1}}}
  noisy_target: {dropout: {input: target_words, rate: 0.25}}
  decoder:
    cell:
      inputs: {word: noisy_target}
      states:
        h: {start: encoder.h, next: lstm.h}
        c: {start: encoder.c, next: lstm.c}
        fed: {size: 192, next: mixed}
      step:
        joined: {concat: [word, fed]}
        lstm: {lstm_cell: {input: joined, h: h, c: c}}
        context: {attention: {query: lstm, memory: encoder, kind: general}}
        both: {concat: [context, lstm]}
        noisy: {dropout: {input: both, rate: 0.25}}
        mixed: {linear: {input: noisy, size: 192, activation: tanh}}
      outputs: mixed
  next: {softmax: {input: decoder, target: target, label_smoothing: 0.1}, share: target_words}

train:
  batch_tokens: 1000
  epochs: 6
  optimizer: {adam: {rate: 0.005, beta2: 0.99}}
  schedule: {decay: linear, warmup_steps: 100}
  weight_decay: 0.05
  clip_norm: 1

decode: {beam: 5, length_penalty: 1, max_length: 10}
