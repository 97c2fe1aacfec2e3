"""Two other sizes of each model, to show that Troupe's speed does not depend on lucky shapes."""

import statistics
from typing import Any

from peer import Peer
from runs import print_table, take_turns
from speed.contest import Contest, TroupeSetup
from speed.operations import measure_peak, operations_done
from speed.part import Findings, Options
from speed.scouting import candidates_for, is_packed_on_one_thread
from workloads import Workload

RUN_SECONDS = 0.7
# The width of the embeddings, and the hidden size or the table's rows.
SIZES = {
    "classify": [(50, 100), (256, 256)],
    "tag": [(100, 75), (192, 192)],
    "g2p": [(30, 90), (128, 192)],
    "lm": [(128, 128), (300, 330)],
    "sparse": [(52, 1_000_000), (128, 400_000)],  # FBGEMM takes only multiples of 4.
}


def settings_for(name: str, width: int, size: int) -> list[str]:
    if name == "g2p":
        both = 2 * size  # Dot attention needs a decoder as wide as the encoder's two directions.
        return [
            *(f"model.{table}.embedding.dim={width}" for table in ("letters", "sounds")),
            f"model.encoder.lstm.hidden={size}",
            *(f"model.decoder.cell.states.{state}.size={both}" for state in ("h", "c", "fed")),
            f"model.decoder.cell.step.mixed.linear.size={both}",
        ]
    keys = {"tag": "model.states.gru.hidden", "sparse": "data.fields.text.buckets"}
    key = keys.get(name, "model.states.lstm.hidden")
    return [f"model.words.embedding.dim={width}", f"{key}={size}"]


def compete(workload: Workload, peer: Peer, options: Options) -> tuple[dict[str, Any], list[str]]:
    """Its figures, and its cells of the table."""
    operations = operations_done(workload) if workload.name != "sparse" else None
    contest = Contest(workload, peer, RUN_SECONDS, options.length)
    # Without torch.compile, which would take longer than all the rest for no clear gain.
    packed = contest.scout.race([*filter(is_packed_on_one_thread, candidates_for(workload.name))])
    runs = contest.runs([TroupeSetup()], [packed])
    speeds = take_turns(options.rounds, runs | {"The core's peak": measure_peak})
    ours, theirs, peak = map(statistics.median, speeds.values())
    share = f"{ours * operations / peak:.0%}" if operations else ""
    cells = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", share]
    figures = contest.figures() | {"operations_per_token": operations, "speeds": speeds}
    return figures, [*cells, f"{contest.loss_gap:.0e}"]


def run(options: Options) -> Findings:
    findings, rows = Findings(), []
    with Peer(tables_python=options.tables_python) as peer:
        for name in options.workloads:
            for width, size in SIZES[name]:
                shape = f"{size:,} rows" if name == "sparse" else f"hidden {size}"
                title = f"{name}, width {width}, {shape}"
                with options.workload(name, *settings_for(name, width, size)) as workload:
                    findings.figures[title], cells = compete(workload, peer, options)
                rows.append([title, *cells])
    heads = ["Troupe", "PyTorch packed", "Ratio", "Share of the peak", "Losses differ by"]
    print_table(["Tokens a second on 1 thread", *heads], rows)
    return findings
