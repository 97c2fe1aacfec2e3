"""Small jobs for faults.py, which between them have every kind of state that a checkpoint holds.

In each, the dev set chooses the model. Its loss breaks ties, so its last bit matters.
"""

import random
from pathlib import Path

STEPS = 100
EVAL_PERIOD = 15
COMMON = f"""
  max_steps: {STEPS}
  eval_every_steps: {EVAL_PERIOD}
  log_every_steps: 1
  reproducible: true
  pieces: 4
  clip_norm: 1
  weight_decay: 0.5
  schedule: cosine
  optimizer: {{adam: {{rate: 0.05}}}}
checkpoint: {{every_steps: 7}}
decode: {{batch_size: 1}}
cluster: {{timeout_s: 1.5, max_restarts: 10}}
"""
JOBS = {
    "classifier": """
data: {train: train.txt, dev: dev.txt}
model:
  words: {embedding: {field: text, dim: 8}}
  states: {lstm: {input: words, hidden: 8, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max], dropout: 0.2}}
  label: {softmax: {input: pooled, target: label}}
train:
  batch_size: 12""",
    "language-model": """
data: {train: train.txt, dev: dev.txt, format: text}
model:
  words: {embedding: {field: text, previous: true, dim: 8}}
  states: {gru: {input: words, hidden: 8}}
  next: {softmax: {input: states, target: text, samples: 16}}
train:
  batch_size: 6
  window: 5""",
    "raw-keys": """
data: {train: train.txt, dev: dev.txt, fields: {text: {raw: true}}}
model:
  words: {embedding: {field: text, dim: 64, admit_after: 2, capacity: 150}}
  pooled: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train:
  batch_size: 12""",
    "recommender": """
data: {train: train.txt, dev: {last_item: true}, format: histories}
model:
  items: {embedding: {field: items, previous: true, dim: 8}}
  states: {gru: {input: items, hidden: 8}}
  next: {softmax: {input: states, target: items, samples: 16, sampling: uniform}, share: items}
train:
  batch_size: 12""",
}
# Its checkpoints are chains of deltas, and its tables lie in files.
JOBS["deltas"] = """
data:
  train: train.txt
  dev: dev.txt
  fields: {text: {raw: true}, pairs: {column: text, hash_words: true, ngrams: 2, buckets: 20000}}
model:
  words: {embedding: {field: text, dim: 8, admit_after: 2, capacity: 150}}
  pairs: {embedding: {field: pairs, dim: 8}}
  pooled: {pool: {input: words, kinds: mean}}
  paired: {pool: {input: pairs, kinds: mean}}
  both: {add: [pooled, paired]}
  label: {softmax: {input: both, target: label}}
train:
  table_dtype: bfloat16
  batch_size: 12"""
# Its dev set is what it learns by heart, so its last step is its best. Three ranks write its model.
SAVES_AT_THE_END = "large-table"
LARGE_TABLE = """
data: {train: train.txt, dev: train.txt, fields: {text: {hash_words: true, buckets: 150001}}}
model:
  words: {embedding: {field: text, dim: 16}}
  pooled: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train:
  early_stopping: {metric: loss}
  batch_size: 12"""


def write_jobs(folder: Path) -> None:
    rng = random.Random(1)
    for name, count in (("train.txt", 200), ("dev.txt", 200)):
        lines = [[rng.randrange(300) for _ in range(rng.randint(1, 9))] for _ in range(count)]
        text = "".join(f"{line[0] % 2} {' '.join(map(str, line))}\n" for line in lines)
        (folder / name).write_text(text)
    for name, config in JOBS.items():
        (folder / f"{name}.yaml").write_text(config + COMMON)
    common = COMMON.replace("checkpoint: {", "checkpoint: {deltas: 4, ")
    common = common.replace("cluster: {", "cluster: {host_tables_mb: 0, host_cache_mb: 0.01, ")
    (folder / "deltas.yaml").write_text(JOBS["deltas"] + common)
    common = COMMON.replace("every_steps: 7", "every_steps: 49").replace("decay: 0.5", "decay: 0")
    (folder / f"{SAVES_AT_THE_END}.yaml").write_text(LARGE_TABLE + common)
