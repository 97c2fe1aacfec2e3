"""Small jobs for faults.py, which between them have every kind of state that a checkpoint holds."""

import random
from pathlib import Path

STEPS = 100
COMMON = f"""
  max_steps: {STEPS}
  eval_every_steps: 15
  log_every_steps: 1
  reproducible: true
  pieces: 4
  clip_norm: 1
  weight_decay: 0.5
  schedule: cosine
  optimizer: {{adam: {{rate: 0.05}}}}
checkpoint: {{every_steps: 7}}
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
}


def write_jobs(folder: Path) -> None:
    rng = random.Random(1)
    for name, count in (("train.txt", 200), ("dev.txt", 30)):
        lines = [[rng.randrange(300) for _ in range(rng.randint(1, 9))] for _ in range(count)]
        text = "".join(f"{line[0] % 2} {' '.join(map(str, line))}\n" for line in lines)
        (folder / name).write_text(text)
    for name, config in JOBS.items():
        (folder / f"{name}.yaml").write_text(config + COMMON)
