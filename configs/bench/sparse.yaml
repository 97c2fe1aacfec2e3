# The `sparse` benchmark; see classify.yaml. Its data is the lines of the Penn Treebank, each after
# the parity of its length as a label, which scripts/bench/workloads.py writes.
data:
  train: runs/parity.txt
  format: labelled_text
  fields:
    text: {hash_words: true, ngrams: 2, buckets: 4000000}

model:
  words: {embedding: {field: text, dim: 64}}
  pooled: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}

train:
  batch_size: 512
  epochs: 2
  optimizer: {adagrad: {rate: 0.1}}
