# The `g2p` benchmark; see classify.yaml. Its tokens are the letters.
data:
  train: data/cmudict/train.txt.gz
  format: lexicon
  fields:
    word: {units: characters}

model:
  letters: {embedding: {field: word, dim: 64}}
  encoder: {lstm: {input: letters, hidden: 128, bidirectional: true}}
  sounds: {embedding: {field: phonemes, previous: true, dim: 64}}
  decoder:
    cell:
      inputs: {sound: sounds}
      states:
        h: {size: 256, next: lstm.h}
        c: {size: 256, next: lstm.c}
        fed: {size: 256, next: mixed}
      step:
        joined: {concat: [sound, fed]}
        lstm: {lstm_cell: {input: joined, h: h, c: c}}
        context: {attention: {query: lstm, memory: encoder}}
        both: {concat: [context, lstm]}
        mixed: {linear: {input: both, size: 256, activation: tanh}}
      outputs: mixed
  next: {softmax: {input: decoder, target: phonemes}}

train:
  batch_size: 64
  max_steps: 300
  optimizer: {adam: {rate: 0.001}}
