# classify.yaml with one direction, and its LSTM composed from basic layers. The parameters have the
# built-in layer's names, so they start from the same values and the two compute the same losses.
data:
  train: data/sst2/train.txt.gz
  format: labelled_text

model:
  words: {embedding: {field: text, dim: 128}}
  states:
    cell:
      inputs: {x: words}
      states:
        h: {size: 128, next: new_h}
        c: {size: 128, next: new_c}
      step:
        from_x:
          linear: {input: x, size: 512}
          parameters: {weight: {name: states.weight_ih_l0}, bias: {name: states.bias_ih_l0}}
        from_h:
          linear: {input: h, size: 512}
          parameters: {weight: {name: states.weight_hh_l0}, bias: {name: states.bias_hh_l0}}
        sum: {add: [from_x, from_h]}
        gates: {split: {input: sum, sizes: [128, 128, 128, 128]}}
        i: {activation: {input: gates.0, function: sigmoid}}
        f: {activation: {input: gates.1, function: sigmoid}}
        g: {activation: {input: gates.2, function: tanh}}
        o: {activation: {input: gates.3, function: sigmoid}}
        kept: {multiply: [f, c]}
        written: {multiply: [i, g]}
        new_c: {add: [kept, written]}
        squashed: {activation: {input: new_c, function: tanh}}
        new_h: {multiply: [o, squashed]}
      outputs: new_h
  pooled: {pool: {input: states, kinds: [mean, max]}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 64
  epochs: 2
  optimizer: {adam: {rate: 0.001}}
