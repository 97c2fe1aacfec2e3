# From spelling to sound. Each line of the data is a word, a tab or spaces, and its phonemes.
data:
  train: data/cmudict/train.txt.gz
  dev: data/cmudict/dev.txt
  format: lexicon
  fields:
    word: {units: characters, lowercase: true}

model:
  letters:
    embedding: {field: word, dim: 64}
    parameters: {weight: {init: {normal: 0.3}}}
  encoder: {lstm: {input: letters, hidden: 128, bidirectional: true, layers: 2, dropout: 0.1}}
  sounds:
    embedding: {field: phonemes, previous: true, dim: 64}
    parameters: {weight: {init: {normal: 0.3}}}
  first_h: {linear: {input: encoder.last, size: 192, activation: tanh}}
  decoder:
    cell:
      inputs: {sound: sounds}
      states:
        h: {start: first_h, next: lstm.h}
        c: {size: 192, next: lstm.c}
        fed: {size: 128, next: mixed}
      step:
        joined: {concat: [sound, fed]}
        lstm: {lstm_cell: {input: joined, h: h, c: c}}
        context: {attention: {query: lstm, memory: encoder, kind: general}}
        both: {concat: [context, lstm]}
        noisy: {dropout: {input: both, rate: 0.15}}
        mixed: {linear: {input: noisy, size: 128, activation: tanh}}
      outputs: mixed
  next: {softmax: {input: decoder, target: phonemes, label_smoothing: 0.1}}

train:
  batch_size: 128
  epochs: 8
  optimizer: {adam: {rate: 0.004, beta2: 0.99}}
  schedule: {decay: linear, warmup_steps: 100}
  weight_decay: 0.05
  clip_norm: 1

decode: {beam: 5, max_length: 10}
