# A language model whose cell is not built in: an LSTM with layer normalisation (Ba, Kiros and
# Hinton, 2016), composed from basic layers. It trains, carries its states and decodes like any
# other.
data:
  train: data/ptb/train.txt.gz
  dev: data/ptb/dev.txt.gz
  format: text
  fields:
    text: {max_size: 9998}

model:
  words:
    embedding: {field: text, previous: true, dim: 200}
    parameters: {weight: {init: {uniform: 0.1}, rate_factor: 3}}
  noisy: {dropout: {input: words, rate: 0.2, same_mask: true}}
  states:
    cell:
      inputs: {x: noisy}
      states:
        h: {size: 200, next: new_h}
        c: {size: 200, next: new_c}
      step:
        # These two do not depend on a state, so they run once for all time steps.
        from_x: {linear: {input: x, size: 800, bias: false}}
        normal_x: {layer_norm: {input: from_x}}
        from_h: {linear: {input: h, size: 800, bias: false}}
        normal_h: {layer_norm: {input: from_h}}
        sum: {add: [normal_x, normal_h]}
        parts: {split: {input: sum, sizes: [600, 200]}}
        opened: {activation: {input: parts.0, function: sigmoid}}
        gates: {split: {input: opened, sizes: [200, 200, 200]}}
        candidate: {activation: {input: parts.1, function: tanh}}
        written: {multiply: [gates.0, candidate]}
        kept: {multiply: [gates.1, c]}
        new_c: {add: [kept, written]}
        normal_c: {layer_norm: {input: new_c}}
        squashed: {activation: {input: normal_c, function: tanh}}
        new_h: {multiply: [gates.2, squashed]}
      outputs: new_h
  normal: {layer_norm: {input: states}}
  features: {dropout: {input: normal, rate: 0.2, same_mask: true}}
  # Training scores 1,000 sampled words rather than all; evaluation and decoding are exact.
  next: {softmax: {input: features, target: text, samples: 1000}, share: words}

train:
  batch_size: 24
  window: 25
  epochs: 3
  optimizer: {adam: {rate: 0.002, beta2: 0.99}}
  schedule: {decay: linear, warmup_steps: 50}
  weight_decay: 0.05
  clip_norm: 1

decode: {method: sample, temperature: 0.8, top_k: 40}
