# The `click` benchmark; see classify.yaml. The model is a DCN-V2 with two cross layers of rank 64,
# and its data has the shape of Criteo's log. scripts/bench/click_log.py writes it.
data:
  train: runs/click.csv
  format: table

model:
  c0: {embedding: {field: c0, dim: 16}}
  c1: {embedding: {field: c1, dim: 16}}
  c2: {embedding: {field: c2, dim: 16}}
  c3: {embedding: {field: c3, dim: 16}}
  c4: {embedding: {field: c4, dim: 16}}
  c5: {embedding: {field: c5, dim: 16}}
  c6: {embedding: {field: c6, dim: 16}}
  c7: {embedding: {field: c7, dim: 16}}
  c8: {embedding: {field: c8, dim: 16}}
  c9: {embedding: {field: c9, dim: 16}}
  c10: {embedding: {field: c10, dim: 16}}
  c11: {embedding: {field: c11, dim: 16}}
  c12: {embedding: {field: c12, dim: 16}}
  c13: {embedding: {field: c13, dim: 16}}
  c14: {embedding: {field: c14, dim: 16}}
  c15: {embedding: {field: c15, dim: 16}}
  c16: {embedding: {field: c16, dim: 16}}
  c17: {embedding: {field: c17, dim: 16}}
  c18: {embedding: {field: c18, dim: 16}}
  c19: {embedding: {field: c19, dim: 16}}
  c20: {embedding: {field: c20, dim: 16}}
  c21: {embedding: {field: c21, dim: 16}}
  c22: {embedding: {field: c22, dim: 16}}
  c23: {embedding: {field: c23, dim: 16}}
  c24: {embedding: {field: c24, dim: 16}}
  c25: {embedding: {field: c25, dim: 16}}
  n0: {numbers: n0}
  n1: {numbers: n1}
  n2: {numbers: n2}
  n3: {numbers: n3}
  n4: {numbers: n4}
  n5: {numbers: n5}
  n6: {numbers: n6}
  n7: {numbers: n7}
  n8: {numbers: n8}
  n9: {numbers: n9}
  n10: {numbers: n10}
  n11: {numbers: n11}
  n12: {numbers: n12}
  x0:
    concat: [c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12,
             c13, c14, c15, c16, c17, c18, c19, c20, c21, c22, c23, c24, c25,
             n0, n1, n2, n3, n4, n5, n6, n7, n8, n9, n10, n11, n12]
  down1: {linear: {input: x0, size: 64, bias: false}}
  up1: {linear: {input: down1, size: 429}}
  x1: {formula: "x0 * up1 + x0"}
  down2: {linear: {input: x1, size: 64, bias: false}}
  up2: {linear: {input: down2, size: 429}}
  x2: {formula: "x0 * up2 + x1"}
  hidden1: {linear: {input: x2, size: 256, activation: relu}}
  hidden2: {linear: {input: hidden1, size: 128, activation: relu}}
  click: {logistic: {input: hidden2, target: label}}

train:
  batch_size: 1024
  epochs: 1
  optimizer: {adagrad: {rate: 0.01}}
