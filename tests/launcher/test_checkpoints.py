"""When checkpoints are taken, and what happens when they cannot be."""

import os
import resource
import signal

from harness import TIMEOUT_S, TroupeTest, settings, wait_until

EXACT = settings("train.reproducible=true", "train.epochs=", "train.eval_every_steps=1e9")


class Checkpoints(TroupeTest):
    def checkpoints(self):
        return sorted(path.name for path in self.folder.glob("run/checkpoints/*"))

    def test_a_run_that_is_stopped_or_killed_on_4_workers_ends_on_1_with_the_same_bytes(self):
        endless = [*EXACT, *settings("train.max_steps=1e9", "checkpoint.every_steps=5")]
        for sent, status in ((signal.SIGTERM, 75), (signal.SIGINT, 75), (signal.SIGKILL, -9)):
            job, ranks = self.start_endless_job("--workers", 4, *endless)
            wait_until(lambda: self.status()["checkpoint_step"] > 0)
            job.send_signal(sent)
            self.assert_ends(job, ranks, status)
            last = max(int(name[5:]) for name in self.checkpoints() if name[5:].isdigit())
            if status == 75:
                self.assertEqual((self.status()["state"], self.status()["step"]), ("stopped", last))
            end = [*EXACT, *settings(f"train.max_steps={last + 3}")]
            self.assertIn(f"resuming after step {last}", self.train("--resume", *end).stderr)
            self.train(*end, "--overwrite", out="whole")
            self.assertEqual(self.weights("run"), self.weights("whole"))
            (self.folder / "run").rename(self.folder / sent.name)

    def test_ctrl_c_saves_though_it_has_ended_the_reader_of_the_messages(self):
        for workers in (1, 2):
            job, _ = self.start_endless_job("--workers", workers)
            job.stderr.close()
            job.send_signal(signal.SIGINT)
            self.assertEqual(job.wait(TIMEOUT_S), 75)
            self.assertEqual(len(self.checkpoints()), 1)
            (self.folder / "run").rename(self.folder / f"run{workers}")

    def test_sigusr1_takes_one_and_training_goes_on(self):
        job, ranks = self.start_endless_job("--workers", 1, "--servers", 1)
        for pid in (job.pid, ranks[1]):
            before = self.status()["checkpoint_step"]
            os.kill(pid, signal.SIGUSR1)
            wait_until(lambda before=before: self.status()["checkpoint_step"] > before)
        self.assertEqual(len(self.checkpoints()), 2)
        os.kill(ranks[1], signal.SIGTERM)
        self.assert_ends(job, ranks, 75)

    def test_they_are_taken_by_time_and_the_last_few_are_kept(self):
        job, ranks = self.start_endless_job(*settings("checkpoint={every_s: 0.05, keep: 2}"))
        seen = set()
        wait_until(lambda: seen.add(self.status()["checkpoint_step"]) or len(seen) > 3)
        job.terminate()
        self.assert_ends(job, ranks, 75)
        self.assertEqual(len(self.checkpoints()), 2)

    def test_a_stop_does_not_wait_for_the_end_of_an_evaluation(self):
        self.write("dev.txt", "pos good good good\n" * 300000)
        slow = settings("decode.batch_size=1", "train.eval_every_steps=3")
        job, ranks = self.start_endless_job(*slow)
        job.terminate()
        self.assertNotIn("dev:", self.assert_ends(job, ranks, 75))
        self.assertEqual(self.checkpoints(), ["step-000000003"])

    def test_a_full_disk_costs_one_checkpoint_and_not_the_run(self):
        job, ranks = self.start_endless_job("--workers", 2)
        job.send_signal(signal.SIGUSR1)
        wait_until(lambda: self.status()["checkpoint_step"] > 0)
        good = self.status()["checkpoint_step"]
        resource.prlimit(ranks[1], resource.RLIMIT_FSIZE, (1000, 1000))
        job.send_signal(signal.SIGUSR1)
        warning = next(line for line in job.stderr if line.startswith("warning: the checkpoint"))
        self.assertRegex(warning, rf"rank-1.rows: cannot write: .* step {good} is still good")

        step = self.status()["step"]
        wait_until(lambda: self.status()["step"] > step)
        job.terminate()
        self.assertIn("its state was not saved", self.assert_ends(job, ranks, 1))
        self.assertEqual(self.checkpoints(), [f"step-{good:09}"])
        end = settings("train.epochs=", f"train.max_steps={good + 1}")
        self.assertIn(f"resuming after step {good}", self.train("--resume", *end).stderr)

    def test_resume_starts_a_run_but_does_not_replace_a_finished_one(self):
        first = self.train("--resume", *settings("checkpoint.at_end=false"))
        self.assertIn("there is no checkpoint yet", first.stderr)
        self.assertIn("finished run with no checkpoint", self.train("--resume", status=2).stderr)
        self.train("--overwrite")
        self.assertIn("--resume or --overwrite", self.train(status=2).stderr)
        self.train("--overwrite", *settings("train.epochs=1"))
        self.assertEqual(self.checkpoints(), ["step-000000013"])

        own_model = settings("train.init_from=run/model")
        self.assertIn("would replace", self.train("--overwrite", *own_model, status=2).stderr)
        self.write("config.yaml", "# mine")
        self.assertIn("config.yaml is there", self.train("--resume", out=".", status=2).stderr)
