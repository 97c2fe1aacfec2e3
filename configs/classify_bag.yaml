# A bag of words and word pairs, for text with any number of labels in fastText's format.
data:
  train: data/cooking/train.txt.gz
  dev: data/cooking/dev.txt
  format: fasttext
  fields:
    text: {lowercase: true, split_punctuation: true, ngrams: 2, buckets: 200000}

model:
  words: {embedding: {field: text, dim: 128}}
  bag: {pool: {input: words, kinds: sum, dropout: 0.5}}
  label: {softmax: {input: bag, target: label}}

train:
  batch_size: 128
  epochs: 15
  optimizer: {adam: {rate: 0.003}}
  schedule: linear
