"""Times an LSTM composed in a config beside the fused one, and beam search beside greedy decoding.

It decodes with the model that `results.py --only cmudict` leaves, and exits with 1 if a ratio
misses its target.
"""

import argparse
import gzip
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from runs import (
    BINARIES,
    ROOT,
    Ratio,
    compare_losses,
    logged_losses,
    measure,
    output_of,
    report,
    troupe,
)

FUSED = ["classify.yaml", "model.states.lstm.bidirectional=false"]
COMPOSED = ["composed_lstm.yaml"]
CHECKED_STEPS = 10


def train(data: Path, out: Path, config: str, *changes: str) -> float:
    """Tokens a second, on one thread."""
    settings = [f"data.train={data / 'sst2/train.txt.gz'}", "train.log_every_steps=1", *changes]
    arguments = ["--out", str(out), "--overwrite", "--threads", "1"]
    summary = troupe("train", ROOT / "configs/bench" / config, *arguments, settings=settings)
    return float(summary["tokens_per_s"])


def decode(model: Path, words: Path, beam: int) -> float:
    """Words a second, on one thread, over the whole command."""
    settings = ["--set", f"decode.beam={beam}", "--set", "decode.length_penalty=0"]
    start = time.perf_counter()
    answers = output_of(BINARIES / "troupe", "predict", model, words, "--threads", "1", *settings)
    return answers.count("\n") / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="with sst2/ and cmudict/")
    parser.add_argument(
        "--model", type=Path, default=ROOT / "runs/results/cmudict-g2p_attention/model"
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        out, words = Path(scratch) / "run", Path(scratch) / "words.txt"
        losses = []
        for variant in (FUSED, COMPOSED):
            train(arguments.data, out, *variant, f"train.max_steps={CHECKED_STEPS}")
            losses.append(logged_losses(out))
        compare_losses("the fused cell and the composed one", *losses)

        lines = gzip.decompress((arguments.data / "cmudict/test.txt.gz").read_bytes()).decode()
        words.write_text(
            "\n".join(sorted({line.split()[0] for line in lines.splitlines() if line}))
        )
        speeds = measure(
            arguments.rounds,
            {
                "Fused LSTM, tokens": partial(train, arguments.data, out, *FUSED),
                "Composed LSTM, tokens": partial(train, arguments.data, out, *COMPOSED),
                "Greedy decoding, words": partial(decode, arguments.model, words, 1),
                "Beam of 5, words": partial(decode, arguments.model, words, 5),
            },
        )
    fused, composed, greedy, beam = speeds.values()
    return report(
        Ratio("Speed of composed over fused", composed / fused, at_least=0.7),
        Ratio("Time of a beam of 5 over greedy", greedy / beam, at_most=6),
    )


if __name__ == "__main__":
    sys.exit(main())
