"""What a token costs with ten times the data, and in sequences ten times as long."""

import statistics
from functools import partial
from typing import Any

from runs import Ratio, print_table, speed_after, take_turns
from speed.corpus import CONLL, LABELLED_TEXT, TEXT, lengthen, multiply
from speed.part import Findings, Options
from workloads import ONE_THREAD, Workload, for_steps

TIMES = 10
MOST_COST = 1.2
RUN_SECONDS = 1.2
FEWEST_STEPS = 4
WINDOW = 20  # That of lm.yaml.
# `g2p` is left out, since attention costs more for each token of a longer word.
FORMATS = {"classify": LABELLED_TEXT, "tag": CONLL, "lm": TEXT, "sparse": LABELLED_TEXT}


def time_run(workload: Workload, steps: int, *settings: str) -> dict[str, float]:
    """Long sequences make few steps, so the first quarter, in which memory grows, is left out."""
    steps = max(steps, FEWEST_STEPS)
    start = workload.time_first_step(ONE_THREAD, *for_steps(steps), *settings)
    return {"start_seconds": start, "tokens_per_s": speed_after(steps // 4, workload.out)}


def measure(workload: Workload, options: Options) -> dict[str, Any]:
    form, scratch = FORMATS[workload.name], workload.scratch
    examples = form.read(workload.file)
    once = f"data.train={form.write(multiply(examples, 1), scratch / 'once.txt')}"
    more = f"data.train={form.write(multiply(examples, TIMES), scratch / 'more.txt')}"
    if workload.name == "lm":
        longer = [once, f"train.window={TIMES * WINDOW}"]
    else:
        longer = [f"data.train={form.write(lengthen(examples, TIMES), scratch / 'longer.txt')}"]

    steps = round(RUN_SECONDS * options.length / workload.time_step())
    runs = {
        "once": partial(time_run, workload, steps, once),
        "more": partial(time_run, workload, steps, more),
        "longer": partial(time_run, workload, steps // TIMES, *longer),
    }
    tokens = sum(len(example.tokens) for example in examples)
    return {"tokens_in_data": tokens, "runs": take_turns(options.rounds, runs)}


def judge(name: str, figures: dict[str, Any]) -> tuple[list[Ratio], list[str]]:
    """Its ratios, and its row of the table."""

    def median(variant: str, figure: str) -> float:
        return float(statistics.median(run[figure] for run in figures["runs"][variant]))

    once, more, longer = (median(variant, "tokens_per_s") for variant in figures["runs"])
    start_ns = [
        1e9 * median(variant, "start_seconds") / (times * figures["tokens_in_data"])
        for variant, times in (("once", 1), ("more", TIMES))
    ]
    costs = {
        "a token's cost with 10 times the data": once / more,
        "a token's cost at 10 times the length": once / longer,
        "start-up for each token with 10 times the data": start_ns[1] / start_ns[0],
    }
    ratios = [Ratio(f"{name}: {what}", cost, at_most=MOST_COST) for what, cost in costs.items()]
    starts = " and ".join(f"{ns:,.0f}" for ns in start_ns)
    return ratios, [name, f"{once:,.0f}", *map(str, ratios), starts]


def run(options: Options) -> Findings:
    findings, rows = Findings(), []
    for name in filter(FORMATS.__contains__, options.workloads):
        with options.workload(name) as workload:
            findings.figures[name] = measure(workload, options)
        ratios, row = judge(name, findings.figures[name])
        findings.ratios += ratios
        rows.append(row)
    costs = ["Cost with 10 times the data", "Cost at 10 times the length"]
    starts = ["Start-up with 10 times the data", "Its ns, before and after"]
    print_table(["For each token, on 1 thread", "Tokens a second", *costs, *starts], rows)
    return findings
