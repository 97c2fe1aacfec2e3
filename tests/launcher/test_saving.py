"""A saved model is whole, whoever wrote it, and a damaged one is refused."""

import json
import math
import os
import shutil
import signal
import struct
from collections import defaultdict
from subprocess import DEVNULL, PIPE

from harness import ROOT, TROUPE, TroupeTest, hooked, settings, wait_until

LARGEST_PAGE = 64 << 10
LARGE_TABLE = settings("data.fields.text={hash_words: true, buckets: 400001}")
EACH_STEP_IS_BEST = settings(
    "train={max_steps: 3, eval_every_steps: 1, early_stopping: {metric: loss}, optimizer: sgd}",
    "data.dev=train.txt",
    "train.batch_size=200",
    "checkpoint.at_end=false",
)


class Saving(TroupeTest):
    def overwrite(self, model, tensor, offset, new):
        path = self.folder / model / "weights.safetensors"
        with path.open("r+b") as file:
            length = int.from_bytes(file.read(8), "little")
            begin, end = json.loads(file.read(length))[tensor]["data_offsets"]
            file.seek(8 + length + begin + offset % (end - begin))
            file.write(new)

    def test_no_page_has_two_writers_and_no_draft_has_an_earlier_ones_name(self):
        """On NFS, either would fill a model with zeros."""
        log = self.folder / "writes"
        for placement in ("sharded", "server"):
            shape = ["--workers", 2, "--servers", 2, *settings(f"cluster.tables={placement}")]
            words = ["train", "c.yaml", "--out", placement, *shape, *LARGE_TABLE]
            self.run_program(TROUPE, *words, *EACH_STEP_IS_BEST, **hooked(TROUPE_TEST_WRITES=log))
        writers = defaultdict(set)
        for pid, draft, *numbers in map(str.split, log.read_text().splitlines()):
            offset, count, size = map(int, numbers)
            self.assertLessEqual(offset + count, size)
            for page in range(offset // LARGEST_PAGE, math.ceil((offset + count) / LARGEST_PAGE)):
                writers[draft, page].add(pid)
        self.assertEqual({len(pids) for pids in writers.values()}, {1})
        self.assertEqual(len(set.union(*writers.values())), 8)
        self.assertEqual(len({draft for draft, _ in writers}), 6)

    def test_weights_that_do_not_read_back_replace_nothing(self):
        words = ["train", "c.yaml", "--out", "run", "--workers", 2, *EACH_STEP_IS_BEST]
        said = self.run_program(TROUPE, *words, status=1, **hooked(TROUPE_TEST_FAULT="lose"))
        self.assertIn("do not read back as they were written", said)
        self.train("--workers", 2, *EACH_STEP_IS_BEST, *settings("train.max_steps=1"), out="first")
        self.assertEqual(self.weights("run"), self.weights("first"))
        self.assertEqual(list(self.folder.glob("run/model/*.part")), [])

    def test_every_command_refuses_a_damaged_tensor_by_name(self):
        self.train()
        self.overwrite("run/model", "label.bias", 0, b"\1\2\3")
        for words in (
            ["eval", "run/model", "dev.txt", "--workers", 2],
            ["predict", "run/model"],
            ["export", "run/model", "--format", "onnx", "--out", "run.onnx"],
            ["train", "c.yaml", "--out", "next", *settings("train.init_from=run/model")],
        ):
            said = self.run_troupe(*words, status=2).stderr
            self.assertIn("weights.safetensors: tensor 'label.bias' is damaged", said)

    def test_a_value_that_is_not_finite_is_refused_also_without_checksums(self):
        shutil.copytree(ROOT / "tests/fixtures/models/v1-bag", self.folder / "old")
        self.overwrite("old/model", "label.bias", 0, struct.pack("f", math.nan))
        said = self.run_troupe("eval", "old/model", "old/test.txt", status=2).stderr
        self.assertIn("tensor 'label.bias' has a value that is not finite", said)

    def test_predict_checks_the_rows_that_it_reads_and_no_others(self):
        self.train(*LARGE_TABLE, *EACH_STEP_IS_BEST)
        rows = [line["inputs"]["text"][0] for line in self.predict_json("good\nbad", "--inputs")]
        self.overwrite("run/model", "words.weight", rows[1] * 8 * 4, b"\1\2\3")
        self.run_troupe("predict", "run/model", stdin="good\n")
        said = self.run_troupe("predict", "run/model", stdin="bad\n", status=2).stderr
        self.assertIn("tensor 'words.weight' is damaged", said)

    def disturb_after_the_best_step(self, disturb, status):
        """No step changes a weight, so the first evaluation stays the best."""
        steps = 2000 if os.environ.get("TROUPE_SANITIZE") else 20000
        still = settings(f"train={{max_steps: {steps}, eval_every_steps: 100, batch_size: 1}}")
        still += settings("train.optimizer={sgd: {rate: 0}}")
        words = ["train", "c.yaml", "--out", "run", *still]
        job = self.start_troupe(*words, stdout=DEVNULL, stderr=PIPE, text=True)
        wait_until((self.folder / "run/model/model.json").exists)
        rank = self.status()["ranks"][0]["pid"]
        os.kill(rank, signal.SIGSTOP)
        self.assertEqual(self.status()["state"], "running")
        best = self.weights("run")
        disturb()
        os.kill(rank, signal.SIGCONT)
        return best, self.assert_ends(job, [rank], status)

    def test_a_model_that_is_moved_or_removed_in_mid_run_is_there_at_the_end(self):
        run = self.folder / "run"
        for disturb in (
            lambda: (run / "model").rename(self.folder / "snapshot"),
            lambda: shutil.rmtree(run / "model"),
            lambda: run.rename(self.folder / "moved"),
        ):
            best, _ = self.disturb_after_the_best_step(disturb, 0)
            self.assertEqual(self.weights("run"), best)
            self.run_troupe("eval", "run/model", "dev.txt")
            shutil.rmtree(run)

    def test_a_model_that_is_damaged_in_mid_run_fails_it(self):
        _, said = self.disturb_after_the_best_step(
            lambda: self.overwrite("run/model", "label.bias", 0, b"\1\2\3"), 1
        )
        self.assertIn("the model of step 100 is no longer in run/model", said)
        self.assertEqual(self.status()["state"], "failed")
