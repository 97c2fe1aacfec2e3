import contextlib
import json
import os
import pty
import re
import shutil
import subprocess

from harness import TroupeTest, settings


class Commands(TroupeTest):
    def test_train_eval_predict(self):
        printed = json.loads(self.train("--workers", 2).stdout)
        summary = self.read_json("run/summary.json")
        self.assertEqual(printed, summary)
        self.assertEqual((summary["steps"], summary["examples"]), (52, 800))
        words = len((self.folder / "train.txt").read_text().split()) - 200
        self.assertEqual(summary["tokens"], 4 * words)
        self.assertAlmostEqual(summary["tokens_per_s"], summary["tokens"] / summary["seconds"])
        self.assertEqual(len(summary["peak_rss_mb"]), 2)
        self.assertGreater(summary["bytes_sent"], 0)

        status = self.read_json("run/status.json")
        self.assertEqual((status["state"], status["step"]), ("done", 52))
        self.assertEqual([rank["rank"] for rank in status["ranks"]], [0, 1])
        lines = (self.folder / "run/metrics.jsonl").read_text().splitlines()
        self.assertEqual(
            [m["step"] for m in map(json.loads, lines) if "dev" in m], [13, 26, 39, 52]
        )

        # The model needs nothing else of the run, nor its data.
        shutil.move(self.folder / "run/model", self.folder / "moved")
        (self.folder / "train.txt").unlink()
        for workers in (1, 3):
            scores = json.loads(
                self.run_troupe("eval", "moved", "dev.txt", "--workers", workers).stdout
            )
            self.assertEqual((scores["examples"], scores["accuracy"]), (40, 1))
            self.assertAlmostEqual(scores["loss"], summary["dev"]["loss"], places=9)

        answers = self.run_troupe("predict", "moved", stdin="good w1\n\nnew bad\n").stdout.split(
            "\n"
        )
        self.assertEqual((len(answers), answers[0], answers[2]), (4, "pos", "neg"))

    def test_a_bare_mpirun_and_the_written_config_repeat_the_run_to_the_bit(self):
        self.train("--workers", 2, *settings("train.seed=7", "data.dev={held_out: 0.1}"))
        self.train(out="again", config="run/config.yaml", ranks=2)
        self.assertEqual(self.weights("again"), self.weights("run"))

    def test_two_jobs_at_once_need_no_setting(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        jobs = [
            self.start_troupe("train", "c.yaml", "--out", out, "--workers", 2, **quiet)
            for out in "ab"
        ]
        self.assertEqual([job.wait() for job in jobs], [0, 0])
        self.assertEqual(self.weights("a"), self.weights("b"))

    def test_predict_answers_each_line_of_a_pipe_before_the_next(self):
        self.train()
        process = self.start_troupe(
            "predict", "run/model", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        for line, label in [(b"good\n", b"pos\n"), (b"bad\n", b"neg\n")]:
            process.stdin.write(line)
            self.assertEqual(process.stdout.readline(), label)
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_a_terminal_gets_a_progress_bar(self):
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        endless = settings("train.epochs=1000000")
        job = self.start_troupe(
            "train",
            "c.yaml",
            "--out",
            "run",
            "--workers",
            2,
            *endless,
            stderr=terminal,
            env={**os.environ, "TERM": "xterm"},
        )
        os.close(terminal)
        shown = b""
        while b" left" not in shown:
            shown += os.read(reader, 4096)
        job.terminate()
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while os.read(reader, 4096):
                pass
        self.assertRegex(
            shown.decode(), r"\r\x1b\[K.*step \d+/13000000 .* loss \d\.\d+ .* tokens/s .* left"
        )

    def test_help_has_an_example_for_each_command(self):
        for command in ("train", "plan", "eval", "predict", "sweep", "export", "doctor"):
            self.assertRegex(self.run_troupe("--help").stdout, f"(?m)^  {command} ")
            self.assertRegex(
                self.run_troupe(command, "--help").stdout, f"Example:\n.*troupe {command}"
            )

    def test_plan_draws_a_configs_model(self):
        text = self.run_troupe("plan", "c.yaml", "--graph", "text").stdout
        self.assertRegex(text, r'%\d+ = "words.weight" : float32 \[\d+, 8\]')
        self.assertEqual(text.count("lstm_gates("), 2)
        drawing = self.run_troupe("plan", "c.yaml", "--graph", "dot").stdout
        self.assertTrue(drawing.startswith("digraph"))
        self.assertEqual(len(re.findall(r"^  n\d+ \[", drawing, re.MULTILINE)), text.count("\n"))
        self.assertEqual(drawing.count("dashed"), 4)
        self.run_troupe("plan", "c.yaml", "--graph", "png", status=2)
