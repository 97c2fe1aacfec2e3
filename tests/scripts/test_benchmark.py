"""What the benchmark computes for itself. None of it needs PyTorch."""

import gzip
import io
import math
import random
import sys
import tempfile
import unittest
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/bench"))

from benchmark_file_table import EXPONENT, steps_to_meet
from click_log import draw_ids
from peer import Peer, Setup
from runs import Ratio, loss_gap, report, take_turns
from speed import chart, corpus, training
from speed.operations import count_operations
from speed.scouting import Scout, candidates_for
from workloads import CLICK_BATCH, write_last_items


class Verdicts(unittest.TestCase):
    def test_a_missed_target_gives_status_1(self):
        met = Ratio("met", 3, at_least=3)
        with redirect_stdout(io.StringIO()):
            self.assertEqual(report(met), 0)
            for value, bounds in ((2.9, (3,)), (1.3, (0, 1.2)), (math.nan, (3,))):
                self.assertEqual(report(met, Ratio("missed", value, *bounds)), 1)

    def test_a_ratio_may_have_no_target(self):
        self.assertEqual(str(Ratio("shown", 3)), "3.00 (none)")

    def test_unlike_losses_end_the_run(self):
        self.assertAlmostEqual(loss_gap("both", [1, 2], [1, 2.0001]), 1e-4)
        for theirs in ([1, 2.01], [1, math.nan]):
            with self.assertRaises(SystemExit):
                loss_gap("both", [1, 2], theirs)

    def test_each_workload_has_its_own_targets(self):
        figures = {
            "quotients": {training.ONE_THREAD: [200, 100]},
            "memory": {"troupe_mib": 101, "limit_mib": 100},
        }
        self.assertTrue(training.judge("lm", figures)[training.ONE_THREAD].is_met)
        self.assertFalse(training.judge("tag", figures)[training.ONE_THREAD].is_met)
        self.assertFalse(training.judge("lm", figures)[training.MEMORY].is_met)

    def test_set_ups_take_turns(self):
        clock = iter(range(4)).__next__
        self.assertEqual(take_turns(2, {"a": clock, "b": clock}), {"a": [0, 2], "b": [1, 3]})

    def test_a_peer_that_fails_ends_the_run_with_its_messages(self):
        failing = [sys.executable, "-c", "raise SystemExit('no torch here')"]
        with Peer(place=lambda *_: failing) as peer, self.assertRaises(SystemExit) as caught:
            peer.ask("version")
        self.assertIn("no torch here", str(caught.exception))


class Operations(unittest.TestCase):
    def test_a_matrix_counts_for_each_row_that_it_takes(self):
        parameters = [
            {"name": "letters.weight", "shape": [28, 64], "gradient": "sparse"},
            {"name": "encoder.weight_ih_l0", "shape": [512, 64], "gradient": "dense"},
            {"name": "next.weight", "shape": [41, 256], "gradient": "dense"},
            {"name": "next.bias", "shape": [41], "gradient": "dense"},
        ]
        counted = count_operations("g2p", parameters, {"word": 100, "phonemes": 50})
        self.assertEqual(counted, 6 * 512 * 64 + 3 * 41 * 256)

    def test_sampled_rows_count_and_learned_positions_do_not(self):
        parameters = [
            {"name": "states.positions", "shape": [50, 64], "gradient": "dense"},
            {"name": "states.feed_out_weight_l0", "shape": [64, 256], "gradient": "dense"},
        ]
        counted = count_operations("sasrec", parameters, {"items": 100})
        self.assertEqual(counted, 6 * 64 * 256 + 6 * 257 * 64)


class Scouting(unittest.TestCase):
    def test_a_slow_first_try_does_not_cost_the_fastest_its_win(self):
        steady, cold, hopeless = Setup(), Setup(padded=True), Setup(sparse=False)
        speeds = {steady: iter([100] * 3), cold: iter([70, 110, 110]), hopeless: iter([10])}
        self.assertEqual(Scout(lambda setup: next(speeds[setup])).race(list(speeds)), cold)

    def test_compiling_is_not_timed_and_has_to_help(self):
        for compiled, wins in ((110, True), (90, False)):
            speeds = {False: iter([100] * 3), True: iter([1, *[compiled] * 3])}
            scout = Scout(lambda setup, speeds=speeds: next(speeds[setup.compiled]))
            self.assertEqual(scout.find_fastest("lm", Setup().__eq__), Setup(compiled=wins))

    def test_pytorch_gets_every_combination(self):
        self.assertEqual(len(set(candidates_for("tag"))), 3 * 2 * 2 * 2)

    def test_fbgemm_runs_sparse_on_threads_but_not_under_ddp(self):
        fused = [(one.threads, one.ranks) for one in candidates_for("sparse") if one.fused_by]
        self.assertEqual(fused, [(1, 1), (2, 1)])


class Corpus(unittest.TestCase):
    def test_larger_sets_keep_the_labels_and_the_tokens(self):
        texts = {
            corpus.LABELLED_TEXT: "1  a b c \n0 d\n",
            corpus.TEXT: " a b c \n d \n",
            corpus.CONLL: "a A\nb B\nc C\n\nd D\n\n",
        }
        for form, text in texts.items():
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(scratch, "data.txt")
                file.write_text(text)
                examples = form.read(file)
                more = form.read(form.write(corpus.multiply(examples, 10), file))
                longer = form.read(form.write(corpus.lengthen(examples, 10), file))
            self.assertEqual([len(tokens) for _, tokens in more], [3, 1] * 10)
            self.assertEqual([len(tokens) for _, tokens in longer], [30, 10])
            self.assertEqual([label for label, _ in longer], [label for label, _ in examples])
            for made in (more, longer):
                counts = Counter(token for _, tokens in made for token in tokens)
                self.assertEqual(list(counts.values()), [10] * 4)


class RecommenderData(unittest.TestCase):
    def test_a_history_keeps_its_user_and_its_last_items(self):
        items = [str(item) for item in range(60)]
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "all.txt.gz")
            file.write_bytes(gzip.compress(f"ann {' '.join(items)}\nbob 1 2\n".encode()))
            lines = write_last_items(file, Path(scratch, "last.txt")).read_text().splitlines()
        self.assertEqual(lines, [f"ann {' '.join(items[10:])}", "bob 1 2"])

    def test_ids_follow_zipfs_law(self):
        for exponent in (1, 1.1):
            ids = draw_ids(random.Random(0).random, 100_000, 10_000, exponent)
            decades = Counter(len(str(one + 1)) for one in ids)
            self.assertEqual(sorted(decades), [1, 2, 3, 4])
            self.assertAlmostEqual(decades[2] / decades[4], 100 ** (exponent - 1), delta=0.05)

    def test_the_cache_is_full_when_the_timed_steps_begin(self):
        rng, buckets, cached = random.Random(2), 100_000, 10_000
        ids = draw_ids(rng.random, steps_to_meet(cached, buckets) * CLICK_BATCH, buckets, EXPONENT)
        rows = {rng.randrange(buckets) for _ in set(ids)}
        self.assertAlmostEqual(len(rows) / cached, 1, delta=0.03)


class Chart(unittest.TestCase):
    def test_bars_and_labels_follow_the_speeds(self):
        panels = {"a & b": {"won": [4_000_000, 999_999.9], "lost": [950, 1900]}}
        drawn = ElementTree.fromstring(chart.draw(panels, "PyTorch", "<note>"))
        widths = [float(bar.get("width")) for bar in drawn.findall("{*}rect")[2:]]
        self.assertEqual([width / chart.LONGEST_BAR for width in widths], [1, 0.25, 0.5, 1])
        labels = {text.text.rstrip("\N{MULTIPLICATION SIGN}") for text in drawn.findall("{*}text")}
        self.assertLessEqual({"4.00M", "1.00M", "950", "1.90k", "4.0", "0.5"}, labels)
