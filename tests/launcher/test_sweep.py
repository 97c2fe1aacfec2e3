import json
import shutil
import signal
import subprocess

from harness import ROOT, TIMEOUT_S, TroupeTest, is_alive, settings, wait_until

RATE = "train.optimizer.adam.rate"


class Sweep(TroupeTest):
    def sweep(self, *arguments, **options):
        return self.run_troupe("sweep", "c.yaml", "--out", "grid", *arguments, **options)

    def ranking(self, *arguments, **options):
        printed = self.sweep("--json", *arguments, **options).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def test_a_grid_is_ranked_and_each_run_is_what_train_gives(self):
        grid = ["--vary", f"{RATE}=0,0.02", "--vary", "model.pooled.pool.kinds=[mean,max], sum"]
        header, *rows = (line.split() for line in self.sweep(*grid).stdout.splitlines())
        self.assertEqual(header[:5], ["Rank", RATE, "model.pooled.pool.kinds", "Dev", "accuracy"])
        self.assertEqual(
            [row[:2] for row in rows], [["1", "0.02"], ["2", "0.02"], ["3", "0"], ["4", "0"]]
        )
        self.assertEqual({row[2] for row in rows}, {"[mean,max]", "sum"})

        runs = self.ranking(*grid)
        self.assertEqual([run["folder"] for run in runs], [row[-1] for row in rows])
        order = [(-run["dev"]["accuracy"], run["dev"]["loss"]) for run in runs]
        self.assertEqual(order, sorted(order))
        self.train(*settings(*(f"{key}={value}" for key, value in runs[1]["settings"].items())))
        self.assertEqual(self.weights(runs[1]["folder"]), self.weights("run"))

    def test_without_a_dev_set_the_last_loss_ranks(self):
        runs = self.ranking("--vary", f"{RATE}=0,0.02", "--workers", 2, *settings("data.dev="))
        self.assertEqual([run["settings"][RATE] for run in runs], ["0.02", "0"])
        self.assertEqual(len(runs[0]["peak_rss_mb"]), 2)

    def test_a_larger_grid_keeps_the_runs_that_are_done_unless_the_config_differs(self):
        [first] = self.ranking("--vary", "train.seed=1")
        runs = self.ranking("--vary", "train.seed=2,1")
        self.assertIn(first["seconds"], [run["seconds"] for run in runs])

        shorter = ["--vary", "train.seed=2,1", *settings("train.epochs=1")]
        self.assertRegex(self.sweep(*shorter, status=2).stderr, "train.epochs is 1 now and 4 there")
        self.assertEqual([run["steps"] for run in self.ranking(*shorter, "--overwrite")], [13, 13])

    def test_runs_of_other_data_or_made_by_hand_are_not_ranked_with_new_ones(self):
        self.sweep("--vary", "train.seed=1")
        dev = (self.folder / "dev.txt").read_text()
        self.write("dev.txt", "pos good\n")
        self.assertIn("checksum", self.sweep("--vary", "train.seed=1,2", status=2).stderr)
        self.write("dev.txt", dev)
        no_dev = settings("data.train=[train.txt,dev.txt]", "data.dev=")
        self.assertIn("checksum", self.sweep("--vary", "train.seed=1", *no_dev, status=2).stderr)
        self.train("--overwrite", *settings("train.epochs=1"), out="grid/train.seed=1")
        self.assertIn("train.epochs", self.sweep("--vary", "train.seed=1,2", status=2).stderr)

    def test_a_run_that_fails_does_not_end_the_sweep(self):
        grid = ["--vary", "model.label.softmax.input=nowhere,pooled"]
        runs = self.ranking(*grid, status=1)
        self.assertEqual(
            [(run["rank"], run["state"]) for run in runs], [(1, "done"), (None, "failed")]
        )

    def test_a_grid_of_which_no_run_can_start_is_bad_input(self):
        self.sweep("--vary", "model.label.softmax.input=nowhere,never", status=2)

    def test_a_sweep_that_version_1_stored_keeps_its_runs(self):
        shutil.copytree(ROOT / "tests/fixtures/sweeps/v1", self.folder, dirs_exist_ok=True)
        said = self.sweep("--vary", "train.seed=1,2", "--vary", "model.bag.pool.kinds=[sum,max]")
        self.assertEqual(said.stderr.count("(done already)"), 1)

    def test_a_run_that_version_1_left_unfinished_goes_on_with_its_best_weights(self):
        shutil.copytree(ROOT / "tests/fixtures/sweeps/v1", self.folder, dirs_exist_ok=True)
        (run,) = (self.folder / "grid").iterdir()
        (run / "summary.json").unlink()
        said = self.sweep("--vary", "train.seed=1", "--vary", "model.bag.pool.kinds=[sum,max]")
        self.assertIn("resuming after step 4", said.stderr)
        self.assertNotIn("warning", said.stderr)

    def test_it_goes_on_where_it_was_stopped_or_killed(self):
        words = ["sweep", "c.yaml", "--out", "grid", "--vary", "train.epochs=1,1000000,2"]
        status = self.folder / "grid/train.epochs=1000000/status.json"

        def start():
            """Returns the sweep and its messages, once its endless run has ended an epoch."""
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            job = self.start_troupe(*words, text=True, **pipes)
            messages = ""
            while " dev: " not in messages.partition("run 2 of 3")[2]:
                messages += job.stderr.readline() or self.fail(messages)
            return job, messages

        job, _ = start()
        job.send_signal(signal.SIGINT)
        rows = job.communicate(timeout=TIMEOUT_S)[0].splitlines()[1:]
        self.assertEqual(job.returncode, 75)
        self.assertEqual([row.split()[0] for row in rows], ["1", "unfinished", "unfinished"])
        resumed = f"resuming after step {json.loads(status.read_text())['step']},"

        for _ in range(2):
            job, messages = start()
            self.assertIn("train.epochs=1 (done already)", messages)
            self.assertIn(resumed, messages)
            self.assertIn("another run", self.run_troupe(*words, status=2).stderr)
            rank = json.loads(status.read_text())["ranks"][0]["pid"]
            job.kill()
            job.wait()
            wait_until(lambda rank=rank: not is_alive(rank))

    def test_a_bad_grid_is_refused_before_anything_is_written(self):
        for grid, message in [
            (["train.epoch=1,2"], "epochs"),
            (["train.epochs=1,two"], "two"),
            (["train.epochs"], "KEY=A,B,C"),
            (["train.epochs=1,1"], "twice"),
            (["train.epochs=1", "train.epochs=2"], "twice"),
            (["model.pooled.pool.kinds=[mean,max"], "brackets"),
            (["data.train=train.txt,gone.txt"], "gone.txt"),
        ]:
            with self.subTest(grid):
                words = [word for axis in grid for word in ("--vary", axis)]
                self.assertIn(message, self.sweep(*words, status=2).stderr)
        self.assertIn(
            "without mpirun", self.sweep("--vary", "train.seed=1", ranks=1, status=2).stderr
        )
        self.assertFalse((self.folder / "grid").exists())

    def test_a_value_that_is_a_path_stays_inside_the_folder(self):
        far = "./" * 120 + "train.txt"
        runs = self.ranking("--vary", f"data.train=../{self.folder.name}/train.txt,{far}")
        made = {f"grid/{path.parent.name}" for path in self.folder.glob("grid/*/summary.json")}
        self.assertEqual((len(made), made), (2, {run["folder"] for run in runs}))
