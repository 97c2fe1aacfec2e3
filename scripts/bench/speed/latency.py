"""How soon Troupe takes its first step and gives its first answer, and how fast it searches."""

import gzip
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from peer import Peer
from runs import Ratio, output_of, print_speeds, print_table, take_turns, troupe_command
from speed.part import Findings, Options
from workloads import ONE_THREAD, for_steps

STARTS_IN_A_ROUND = 3
FIRST_STEP, FIRST_ANSWER = "`train` to the end of its first step", "`predict` to its first answer"
TARGETS_MS = {FIRST_STEP: 300, FIRST_ANSWER: 50}

BEAM = 5
TRAINING_STEPS = 300
WORDS = 4000
PYTORCH_BATCHES = (64, 128, 256, 512)
LEAST_AGREEMENT = 0.99  # Rounding may turn a near tie.


def time_first_answer(model: Path) -> float:
    """Its input is a pipe that stays open until it has answered."""
    command = troupe_command("predict", model, "--device", "cpu")
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b"a quiet , moving film that stays with you\n")
        process.stdin.flush()
        answer = process.stdout.readline()
        seconds = time.perf_counter() - start
    if not answer.strip() or process.returncode != 0:
        sys.exit("troupe predict gave no answer")
    return seconds


def time_starts(options: Options, findings: Findings) -> None:
    with options.workload("classify", *for_steps(2)) as workload:
        milliseconds = take_turns(
            STARTS_IN_A_ROUND * options.rounds,
            {
                FIRST_STEP: lambda: 1e3 * workload.time_first_step("--device cpu --workers 1"),
                FIRST_ANSWER: lambda: 1e3 * time_first_answer(workload.out / "model"),
            },
        )
    rows = []
    for name, times in milliseconds.items():
        ratio = Ratio(f"ms from {name}", statistics.median(times), at_most=TARGETS_MS[name])
        findings.ratios.append(ratio)
        rows.append([name, str(ratio), f"{min(times):.0f} to {max(times):.0f}"])
    findings.figures["milliseconds"] = milliseconds
    print_table(["On `classify`, from the start of", "Milliseconds", "Range"], rows)


def spread_of_words(lexicon: Path, count: int) -> list[str]:
    with gzip.open(lexicon, "rt") as lines:
        words = sorted({line.split()[0] for line in lines if line.strip()})
    return words[:: max(len(words) // count, 1)][:count]


def search_in_troupe(model: Path, words: Path) -> tuple[list[str], float]:
    """The answers, and words a second over the whole command."""
    settings = [f"decode.beam={BEAM}", "decode.length_penalty=0"]
    command = troupe_command("predict", model, words, *ONE_THREAD.split(), settings=settings)
    start = time.perf_counter()
    answers = output_of(*command).splitlines()
    return answers, len(answers) / (time.perf_counter() - start)


def time_searches(options: Options, findings: Findings) -> None:
    words = spread_of_words(
        options.data / "cmudict/test.txt.gz", max(round(WORDS * options.length), 200)
    )
    with options.workload("g2p") as workload, Peer() as peer:
        workload.run("--device cpu", *for_steps(max(round(TRAINING_STEPS * options.length), 30)))
        model, file = workload.out / "model", workload.scratch / "words.txt"
        file.write_text("\n".join(words))
        search = partial(peer.ask, "pronounce", model=str(model), beam=BEAM)

        checked = {batch: search(words=words, batch=batch) for batch in PYTORCH_BATCHES}
        batch = max(checked, key=lambda batch: checked[batch]["words_per_s"])
        pairs = zip(search_in_troupe(model, file)[0], checked[batch]["answers"], strict=True)
        same = sum(ours == theirs for ours, theirs in pairs)
        print(f"Words a second, with a beam of {BEAM} on 1 thread.", end=" ")
        print(f"The two searches agree on {same:,} of {len(words):,} words.\n")
        if same < LEAST_AGREEMENT * len(words):
            sys.exit("the two do not make the same search")

        speeds = take_turns(
            options.rounds,
            {
                "Troupe": lambda: search_in_troupe(model, file)[1],
                f"PyTorch, sorted batches of {batch}": lambda: float(
                    search(words=words, batch=batch)["words_per_s"]
                ),
            },
        )
    ours, theirs = print_speeds(speeds).values()
    findings.ratios.append(Ratio("Beam search over PyTorch's", ours / theirs, at_least=2.4))
    findings.figures["search"] = {"words": len(words), "same_answers": same, "speeds": speeds}
    print(f"Troupe over PyTorch: {findings.ratios[-1]}.\n")


def run(options: Options) -> Findings:
    findings = Findings()
    if "classify" in options.workloads:
        time_starts(options, findings)
    if "g2p" in options.workloads:
        time_searches(options, findings)
    return findings
