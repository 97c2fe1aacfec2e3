import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import troupe
from harness import is_alive, wait_until
from support import CLASSIFIER, PackageTest, events, tickets

LOG = {"data.format": "events", "train.epochs": 1}
ENDLESS = """
import support, troupe
try:
    troupe.train(support.CLASSIFIER, train=support.tickets(300), out="run",
                 set={"train.epochs": 1_000_000}, workers=2)
except KeyboardInterrupt:
    print("interrupted")
"""


class Data(PackageTest):
    def test_every_form_trains_the_same_weights_as_the_command(self):
        frame = tickets(100)
        frame.to_csv(self.folder / "train.csv", index=False)
        (self.folder / "config.yaml").write_text(json.dumps(CLASSIFIER))
        self.run_troupe("train", "config.yaml", "--out", "own", "--set", "data.train=train.csv")
        expected = (self.folder / "own/model/weights.safetensors").read_bytes()
        forms = [
            str(self.folder / "train.csv"),
            [self.folder / "train.csv"],
            [str(self.folder / "train.csv")],
            frame.set_axis(range(100, 0, -1)).assign(other=[1, "x"] * 50),
            frame.astype("category"),
            pl.from_pandas(frame),
            pa.Table.from_pandas(frame).to_reader(7),
            frame.to_dict("records"),
            frame.to_dict("list"),
            (f"{row.label} {row.text}\n" for row in frame.itertuples()),
        ]
        for form in forms:
            with self.subTest(type(form).__name__):
                self.assertEqual(self.weights(self.train(train=form, overwrite=True)), expected)
        self.assertEqual(len(list((self.folder / "run/inputs").iterdir())), 1)

    def test_two_workers_learn_what_one_does(self):
        one, two = (
            self.train(out=f"run{n}", train=tickets(300), dev=tickets(50, 2), workers=n)
            for n in (1, 2)
        )
        self.assertEqual(two.summary, json.loads((two.folder / "summary.json").read_text()))
        self.assertEqual(len(two.summary["peak_rss_mb"]), 2)
        self.assertEqual(two.summary["dev"]["accuracy"], 1)
        self.assertAlmostEqual(one.summary["dev"]["loss"], two.summary["dev"]["loss"], places=4)

    def test_a_shipped_config_loses_only_its_own_dev_file(self):
        short = {"train.epochs": 1, "data.fields.text.buckets": np.int64(100)}
        self.assertIsNone(self.train("classify_bag", train=tickets(60), set=short).summary["dev"])
        extended = {"extends": "classify_bag", "data": {"dev": "missing.txt"}}
        with self.assertRaisesRegex(troupe.Error, r"config: data.dev: .*missing.txt.*; dev=0"):
            self.train(extended, "other", train=tickets(60))
        held = self.train(
            "configs/classify_bag.yaml", "held", train=tickets(60), dev=0.5, set=short
        )
        self.assertAlmostEqual(held.summary["dev"]["examples"], 30, delta=12)

    def test_a_tagger_learns_from_lists_what_it_does_from_lines(self):
        rows = [{"tokens": ["the", f"w{n % 7}"], "tag": ["B-NP", "I-NP"]} for n in range(40)]
        lines = [line for row in rows for line in ("the B-NP", f"{row['tokens'][1]} I-NP", "")]
        short = {"train.epochs": 1}
        named = short | {"data.column_names.word": "tokens"}
        run = self.train("tag_conll", train=rows, set=named)
        of_lines = self.train("tag_conll", "lines", train=lines, set=short)
        self.assertEqual(self.weights(run), self.weights(of_lines))
        self.assertEqual(run.model.evaluate(rows), of_lines.model.evaluate(lines))
        with self.assertRaisesRegex(troupe.Error, r"train\[1\]: 'tag' has 1 entries"):
            self.train("tag_conll", "bad", train=[rows[0], rows[1] | {"tag": ["O"]}], set=named)

    def test_unused_columns_are_neither_read_nor_stored(self):
        frame = tickets(40).assign(secret="4111 1111", handle=object())
        [file] = (self.train(train=frame).folder / "inputs").iterdir()
        self.assertEqual(set(pd.read_parquet(file).secret.dropna()), set())

    def test_a_column_of_dates_and_times_keeps_each(self):
        log = events()
        times = pd.Timestamp("2020-01-01") + pd.to_timedelta(log.timestamp // 100 * 9, "h")
        mixed = [time.to_pydatetime() if time.hour else time.date() for time in times]
        runs = [
            self.train("recommend_gru", name, train=log.assign(timestamp=column), set=LOG)
            for name, column in {"times": times, "mixed": pd.Series(mixed, dtype=object)}.items()
        ]
        self.assertEqual(*map(self.weights, runs))

    def test_a_frame_can_be_a_joined_table(self):
        items = pd.DataFrame({"item": [f"i{n}" for n in range(31)], "kind": list("ab" * 16)[:31]})
        settings = {"data.join.item.files": items, "train.epochs": 1}
        model = self.train("recommend_transformer", train=events(), set=settings).model
        self.train(train=tickets(20), overwrite=True)
        [answer] = model.predict(events(), users=["u3"], candidates=["i30"])
        self.assertEqual((answer["user"], answer["items"]), ("u3", ["i30"]))


class Errors(PackageTest):
    def test_bad_input_is_named_and_leaves_nothing(self):
        frame = tickets(20)
        cases = {
            r"^train\[3\]: 'label' is a target": {
                "train": frame.assign(label=["a"] * 3 + [None] * 17)
            },
            r"^train\[1\]: expected a label": {"train": ["a b", "c"]},
            r"^train\[1\]: expected a dict": {"train": [{"text": "a"}, "b"]},
            r"^train\[1\]: 'text': this list": {"train": {"text": ["a", ["b"]], "label": [1, 2]}},
            r"^train: there is no column 'text'": {"train": frame.rename(columns={"text": "t"})},
            r"^train: there are no examples": {"train": []},
            r"^train should be a path": {"train": 7},
            r"did you mean 'epochs'": {"train": frame, "set": {"train.epoch": 1}},
            r"cannot hold a object": {"train": frame, "set": {"train.epochs": object()}},
            r"did you mean 'classify_lstm'": {"config": "classify_lsmt"},
            r"workers": {"train": frame, "workers": 0},
            r"no pretrained layer": {"train": frame, "pretrained": "x"},
        }
        for message, options in cases.items():
            with self.subTest(message), self.assertRaisesRegex(troupe.Error, message):
                self.train(**options)
            self.assertFalse((self.folder / "run").exists())

    def test_a_refused_run_leaves_the_earlier_one_whole(self):
        run = self.train(train=tickets(20))
        before = sorted(run.folder.glob("**/*"))
        with self.assertRaisesRegex(troupe.Error, "resume=True"):
            self.train(train=tickets(30))
        self.assertEqual(sorted(run.folder.glob("**/*")), before)

    def test_a_quiet_run_warns(self):
        with self.assertWarnsRegex(troupe.DataWarning, "label") as caught:
            self.train(train=tickets(100).assign(label="one"))
        self.assertEqual(caught.filename.rsplit("/")[-1], "support.py")


class Control(PackageTest):
    def test_the_callback_ends_the_run_at_its_evaluation(self):
        for workers in (1, 2):
            seen = []

            def callback(evaluation, seen=seen):
                seen.append(evaluation)
                return evaluation["epoch"] == 2

            options = {"workers": workers, "callback": callback, "overwrite": True}
            run = self.train(train=tickets(300), dev=0.2, **options)
            self.assertEqual(seen, [line for line in run.history if "dev" in line])
            self.assertEqual([len(seen), run.summary["steps"]], [2, seen[1]["step"]])
            self.assertEqual(run.model.predict(["my card"])[0]["labels"], ["billing"])

    def test_a_slow_callback_is_no_stall(self):
        def callback(_):
            status = self.folder / "run/status.json"
            for _ in range(10):  # It is replaced four times a second.
                seen = status.stat().st_mtime_ns
                wait_until(lambda seen=seen: status.stat().st_mtime_ns != seen)
            return True

        options = {"workers": 2, "callback": callback, "set": {"cluster.timeout_s": 1.5}}
        self.assertEqual(self.train(train=tickets(99), dev=0.2, **options).summary["restarts"], 0)

    def test_a_run_whose_callback_fails_resumes_to_the_same_weights(self):
        options = {"train": tickets(300), "dev": 0.2, "set": {"train.epochs": 30}}
        with self.assertRaises(ZeroDivisionError):
            self.train(callback=lambda _: 1 / 0, **options)
        self.assertEqual(self.status()["state"], "stopped")
        resumed = self.train(resume=True, **options)
        self.assertEqual(self.weights(resumed), self.weights(self.train(out="whole", **options)))

    def signal_endless_run(self, number):
        words = [sys.executable, "-c", ENDLESS]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(words, cwd=self.folder, process_group=0, **pipes) as program:
            self.addCleanup(program.kill)
            wait_until(lambda: self.status().get("step", 0) > 0)
            [launcher] = (
                Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
            )
            os.killpg(program.pid, number)  # As a terminal does.
            printed = program.stdout.read()
        wait_until(lambda: not is_alive(launcher))
        self.assertEqual(self.status()["state"], "stopped")
        self.assertEqual(self.status()["checkpoint_step"], self.status()["step"])
        return printed

    def test_ctrl_c_saves_and_is_raised(self):
        self.assertEqual(self.signal_endless_run(signal.SIGINT), b"interrupted\n")

    def test_a_run_saves_if_python_is_killed(self):
        self.signal_endless_run(signal.SIGKILL)

    def test_a_notebook_gets_a_bar_without_escapes(self):
        shown = io.StringIO()
        options = {"train": tickets(300), "dev": 0.2, "set": {"train.epochs": 1_000_000}}
        with (
            mock.patch.dict(sys.modules, ipykernel=types.ModuleType("ipykernel")),
            contextlib.redirect_stderr(shown),
        ):
            self.train(verbose=True, callback=lambda _: "] step " in shown.getvalue(), **options)
        self.assertRegex(shown.getvalue(), r"\[\.+\] step \d+/\d+ .* left\r +\r")
        self.assertIn("stopped early by the callback\n", shown.getvalue())
        self.assertNotIn("\x1b", shown.getvalue())
