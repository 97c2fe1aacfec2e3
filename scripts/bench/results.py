"""Trains the shipped configs on two workers, and prints the table of docs/results.md.

The runs stay in runs/results. It exits with 1 if a figure misses its target.
The `cooking` row needs Debian's fasttext, and the `finetune` rows need their encoders in models/.
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from runs import ROOT, output_of, print_header, print_row, troupe


@dataclass(frozen=True)
class Task:
    name: str
    config: str
    train: str  # Names of files, between spaces.
    dev: str | None  # None keeps the config's own, and "" trains without one.
    test: str
    metric: str
    target: float | None
    changes: tuple[str, ...] = ()
    variant: str = ""  # Tells it from another row of the same data and config.

    def misses(self, score: float) -> bool:
        if self.target is None:
            return False
        is_error = self.metric in ("perplexity", "wer", "loss")
        return score > self.target if is_error else score < self.target


BEAUTY = ROOT / "runs/beauty"
# fmt: off
TASKS = [
    Task("trec", "classify_lstm", "train.txt", "", "test.txt", "accuracy", 0.89),
    Task("sst2", "classify_lstm", "train.txt.gz", "dev.txt", "test.txt", "accuracy", 0.80),
    Task("cooking", "classify_bag", "train.txt.gz", "", "dev.txt", "p_at_1", 0.607),
    Task("conll2000", "tag_conll", "train.txt.gz", None, "test.txt.gz", "f1", 0.92),
    Task("conll2000", "tag_crf", "train.txt.gz", None, "test.txt.gz", "f1", 0.942),
    Task("wnut17", "tag_crf", "train.txt.gz", "dev.txt.gz", "test.txt.gz", "f1", None),
    Task("ud-turkish", "tag_conllu", "train.conllu.gz", "dev.conllu.gz", "test.conllu.gz",
         "accuracy", 0.938),
    Task("ud-english-partut", "tag_conllu", "train.conllu.gz", "dev.conllu", "test.conllu",
         "accuracy", None),
    Task("multi30k", "translate_attention", "train.de.gz train.en.gz", "dev.de dev.en",
         "test.de test.en", "bleu", 30),
    Task("cmudict", "g2p_attention", "train.txt.gz", "dev.txt", "test.txt.gz", "wer", 0.28),
    Task("multi30k", "translate_transformer", "train.de.gz train.en.gz", "dev.de dev.en",
         "test.de test.en", "bleu", 40),
    Task("cmudict", "translate_transformer", "train.txt.gz", "dev.txt", "test.txt.gz", "wer", 0.25,
         ("data.format=lexicon",)),
    Task("spoken-digits", "transcribe_ctc", "train.jsonl", "dev.jsonl", "test.jsonl", "wer", 0.05),
    Task("stsb", "finetune_similarity", "train.csv.gz", "", "test.csv.gz", "spearman", 0.8203,
         ("train.max_steps=0",), "-untrained"),
    Task("stsb", "finetune_similarity", "train.csv.gz", "dev.csv.gz", "test.csv.gz", "spearman",
         0.85),
    Task("sst2", "finetune_classify", "train.txt.gz", "dev.txt", "test.txt", "accuracy", 0.89),
    Task("wnut17", "finetune_tag", "train.txt.gz", "dev.txt.gz", "test.txt.gz", "f1", 0.42),
    Task("ptb", "lm_lstm", "train.txt.gz", "dev.txt.gz", "test.txt.gz", "perplexity", 115.9),
    Task("ptb", "lm_layer_norm_lstm", "train.txt.gz", "dev.txt.gz", "test.txt.gz",
         "perplexity", None),
    Task("amazon-beauty", "recommend_gru", "all.txt.gz", None, "all.txt.gz", "hr_at_10", 0.05),
    Task("amazon-beauty", "recommend_transformer", "events.csv.gz", None, "events.csv.gz",
         "hr_at_10", 0.095),
    Task("amazon-beauty", "recommend_transformer", "events.csv.gz", None, "events.csv.gz",
         "hr_at_10", 0.095, (f"data.join.item.files={BEAUTY / 'items.csv'}",), "-attributes"),
    # Five times the chance of being among 100 of the 12,101 items.
    Task("amazon-beauty", "retrieve_towers", "cold_events.csv", None, "cold_events.csv",
         "cold_hr_at_100", 0.0413, (f"data.join.item.files={BEAUTY / 'items.csv'}",)),
    Task("employee-access", "click_cross", "train.csv.gz", None, "test.csv.gz", "loss", 0.155,
         ("data.column_names.label=ACTION",)),
]
# fmt: on
MOST_OF_FASTTEXTS_TIME = 0.5


def run_troupe(task: Task, data: Path, out: Path, seed: int) -> tuple[float, float]:
    """The score on the test files, and the seconds that the whole train command took."""

    def paths(names: str) -> list[str]:
        return [str(data / name) for name in names.split()]

    settings = [f"data.train={json.dumps(paths(task.train))}", f"train.seed={seed}", *task.changes]
    if task.dev is not None:
        settings.append(f"data.dev={json.dumps(paths(task.dev))}")
    config = ROOT / "configs" / f"{task.config}.yaml"
    start = time.perf_counter()
    troupe("train", config, "--out", out, "--overwrite", "--workers", "2", settings=settings)
    seconds = time.perf_counter() - start
    return troupe("eval", out / "model", *paths(task.test))[task.metric], seconds


def run_fasttext(task: Task, data: Path, scratch: Path) -> tuple[float, float]:
    """The same for fastText, set up as at the end of its tutorial: bigrams, rate 1, 25 epochs."""

    def prepared(name: str) -> Path:
        raw = (data / name).read_bytes()
        text = (gzip.decompress(raw) if name.endswith(".gz") else raw).decode()
        path = scratch / f"{name}.prepared"
        path.write_text(re.sub(r"([.!?,'/()])", r" \1 ", text).lower(), encoding="utf-8")
        return path

    train, test, model = prepared(task.train), prepared(task.test), scratch / "fasttext"
    options = ["-lr", "1.0", "-epoch", "25", "-wordNgrams", "2", "-thread", "2"]
    start = time.perf_counter()
    output_of("fasttext", "supervised", "-input", train, "-output", model, *options)
    seconds = time.perf_counter() - start
    scores = output_of("fasttext", "test", f"{model}.bin", test).split()
    return float(scores[scores.index("P@1") + 1]), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="a folder for each set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="data sets or configs")
    arguments = parser.parse_args()

    misses = []
    print_header("Data set", "Config", "Metric", "Score", "Target", "Seconds")
    for task in TASKS:
        if arguments.only and not {task.name, task.config} & set(arguments.only):
            continue
        data = arguments.data / task.name
        out = ROOT / "runs/results" / f"{task.name}-{task.config}{task.variant}"
        if task.name == "spoken-digits":
            clips, data = data / "all.tsv.gz", ROOT / "runs/digits"
            output_of(sys.executable, ROOT / "scripts/digit_strings.py", clips, data)
        if any(str(BEAUTY) in change for change in task.changes):
            output_of(sys.executable, ROOT / "scripts/beauty_items.py", data, BEAUTY)
            data = BEAUTY if task.config == "retrieve_towers" else data
        score, seconds = run_troupe(task, data, out, arguments.seed)
        figures = [f"{score:.4g}", str(task.target or ""), f"{seconds:.0f}"]
        print_row([task.name, task.config + task.variant, task.metric, *figures])
        if task.misses(score):
            misses.append(f"{task.name} {task.metric}")
        if task.config == "classify_bag":
            with tempfile.TemporaryDirectory() as scratch:
                peer_score, peer_seconds = run_fasttext(task, data, Path(scratch))
            print_row(
                [task.name, "fastText", task.metric, f"{peer_score:.3f}", "", f"{peer_seconds:.0f}"]
            )
            if seconds > MOST_OF_FASTTEXTS_TIME * peer_seconds:
                misses.append(f"{task.name} time")
    if misses:
        print(f"missed: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
