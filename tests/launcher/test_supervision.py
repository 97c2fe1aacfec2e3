"""What happens to a job when one of its processes is killed or stalls."""

import os
import re
import resource
import signal
from pathlib import Path
from subprocess import PIPE

from harness import (
    CONFIG,
    TROUPE,
    TroupeTest,
    fields_of,
    hooked,
    listening_address,
    parent_of,
    reviews,
    settings,
    variable_of,
    wait_until,
)

NO_RESTARTS = settings("cluster.max_restarts=0")
SHORT_TIMEOUT = settings("cluster.timeout_s=2")


class Supervision(TroupeTest):
    def test_the_coordinator_listens_only_on_this_machine(self):
        job, ranks = self.start_endless_job("--workers", 2)
        self.assertEqual(listening_address(self.status()["coordinator_port"]), "127.0.0.1")
        job.terminate()
        self.assert_ends(job, ranks, 75)

    def test_a_killed_rank_is_named_and_restarted_as_often_as_is_allowed(self):
        for workers in (1, 2):
            self.write("c.yaml", CONFIG)
            limits = settings("cluster.max_restarts=1", "checkpoint.every_steps=20")
            job, ranks = self.start_endless_job("--workers", workers, *limits)
            wait_until(lambda: self.status()["checkpoint_step"] > 0)
            self.write("c.yaml", "A restart does not read this again.")
            os.kill(ranks[-1], signal.SIGKILL)
            wait_until(lambda: self.status()["restarts"] == 1)
            again = [rank["pid"] for rank in self.status()["ranks"]]
            os.kill(again[0], signal.SIGKILL)
            messages = self.assert_ends(job, ranks + again, 1)
            self.assertIn(f"warning: rank {workers - 1} (pid {ranks[-1]} on ", messages)
            self.assertIn("resuming after step", messages)
            self.assertRegex(messages, rf"error: rank 0 \(pid {again[0]} .* no more restarts")
            (self.folder / "run").rename(self.folder / f"run{workers}")

    def test_a_stopped_rank_is_named_with_what_it_was_doing_within_the_timeout(self):
        job, ranks = self.start_endless_job("--workers", 2, *SHORT_TIMEOUT, *NO_RESTARTS)
        os.kill(ranks[1], signal.SIGSTOP)
        pattern = r"rank 1 \(pid .* silent for (.*) s, .* after step \d+ it was (busy|waiting|betw)"
        self.assertLess(float(re.search(pattern, self.assert_ends(job, ranks, 1))[1]), 2)

    def test_a_start_that_misses_its_deadline_names_its_phase_and_is_not_retried(self):
        os.mkfifo(self.folder / "never")
        stuck = settings("data.fields.text={units: subwords, subword_model: never}")
        messages = self.train("--workers", 2, *SHORT_TIMEOUT, *stuck, status=1).stderr
        self.assertIn("start-up missed its deadline", messages)
        self.assertIn("busy with the reading of the config and the data", messages)
        self.assertNotIn("Restart", messages)

    def test_a_long_evaluation_of_one_rank_is_no_stall(self):
        # One example, so that one rank scores while the other waits.
        length = 2000 if os.environ.get("TROUPE_SANITIZE") else 15000
        self.write("long.txt", "pos" + " good" * length + "\n")
        self.write("train.txt", reviews(2, 1))
        slow = settings("data.dev=long.txt", "model.states.lstm.hidden=512", "train.epochs=1")
        limits = settings("checkpoint.at_end=false")
        self.train("--workers", 2, *slow, *limits, *SHORT_TIMEOUT, *NO_RESTARTS)
        self.assertEqual(self.read_json("run/summary.json")["dev"]["examples"], 1)

    def test_a_rank_that_spins_is_a_stall(self):
        words = ["train", "c.yaml", "--out", "run", "--workers", 2, *SHORT_TIMEOUT, *NO_RESTARTS]
        said = self.run_program(TROUPE, *words, status=1, **hooked(TROUPE_TEST_FAULT="spin"))
        self.assertRegex(said, r"any further .* rank 0 .* the saving of the model.* endless loop")
        self.assertNotIn("rank 1 (pid", said)

    def assert_is_recorded(self, state, error):
        self.assertEqual(self.status()["state"], state)
        self.assertIn(error, self.status().get("error", ""))
        report = (self.folder / "run/report.html").read_text()
        self.assertIn(f"<dd>{state}</dd>", report)
        self.assertIn(error, report)

    def test_the_status_and_the_report_say_that_the_launcher_gave_up(self):
        for workers in (1, 2):
            job, ranks = self.start_endless_job("--workers", workers, *NO_RESTARTS)
            os.kill(ranks[0], signal.SIGKILL)
            self.assert_ends(job, ranks, 1)
            self.assert_is_recorded("failed", "allows no more restarts")
            self.assertIn("hidden: 8", (self.folder / "run/report.html").read_text())
            (self.folder / "run").rename(self.folder / f"run{workers}")

    def test_a_start_that_fails_is_recorded_and_is_in_the_way_of_no_other(self):
        os.mkfifo(self.folder / "never")
        stuck = settings("data.fields.text={units: subwords, subword_model: never}")
        self.train(*SHORT_TIMEOUT, *stuck, status=1)
        self.assert_is_recorded("failed", "start-up missed its deadline")
        self.train()
        self.train("--overwrite", *SHORT_TIMEOUT, *stuck, status=1)
        self.assert_is_recorded("done", "")

    def test_a_restart_before_the_first_checkpoint_refuses_changed_data(self):
        job, ranks = self.start_endless_job()
        self.write("train.txt", reviews(200, 3))
        os.kill(ranks[0], signal.SIGKILL)
        self.assertIn("Restart 1", self.assert_ends(job, ranks, 2))
        self.assert_is_recorded("failed", "the training data is 200 examples with the hash")

    def test_a_job_larger_than_memory_is_refused_before_it_writes_anything(self):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        # With Adam's moments, each replica takes 0.6 of it.
        buckets = memory // 5 // (4 * 4096)
        huge = settings(f"data.fields.text={{hash_words: true, buckets: {buckets}}}")
        huge += settings("model.words.embedding.dim=4096", "cluster.tables=replicated")
        said = self.train("--workers", 2, *huge, status=2).stderr
        self.assertRegex(said, "would take .* of memory on .* 2 ranks.*cluster.check_memory=false")
        self.assertFalse((self.folder / "run").exists())

        def limit_addresses():
            resource.setrlimit(resource.RLIMIT_AS, (memory // 8, memory // 8))

        if os.environ.get("TROUPE_SANITIZE"):
            return  # The sanitizers reserve far more addresses.
        words = ["train", "c.yaml", "--out", "run", *huge, *settings("cluster.check_memory=false")]
        words += settings("model.words.embedding.dim=16384")
        job = self.start_troupe(*words, preexec_fn=limit_addresses, stderr=PIPE, text=True)
        self.assertNotIn("would take", self.assert_ends(job, [], 1))

    def test_divergence_is_not_retried(self):
        wild = settings("train.optimizer.sgd.rate=1e38", "train.epochs=9")
        messages = self.train("--workers", 2, *wild, status=1).stderr
        self.assertIn("diverged", messages)
        self.assertNotIn("Restart", messages)

    def test_a_killed_launcher_leaves_no_process_and_no_shared_memory(self):
        job, ranks = self.start_endless_job("--workers", 3)
        mpirun = parent_of(ranks[0])
        started = [*ranks, mpirun, parent_of(mpirun)]
        scratch = Path(variable_of(ranks[0], "TROUPE_SCRATCH"))
        self.assertTrue(list(scratch.glob("*_segment*")))
        for pid in (ranks[1], mpirun):
            os.kill(pid, signal.SIGSTOP)
        job.kill()
        self.assert_ends(job, started, -signal.SIGKILL)
        self.assertFalse(scratch.exists())

    def test_a_job_that_is_suspended_as_a_whole_goes_on(self):
        job, ranks = self.start_endless_job("--workers", 2, *NO_RESTARTS)
        job.send_signal(signal.SIGTSTP)
        wait_until(lambda: all(fields_of(pid)[0] == "T" for pid in [job.pid, *ranks]))
        step = self.status()["step"]
        job.send_signal(signal.SIGCONT)
        wait_until(lambda: self.status()["step"] > step)
        job.terminate()
        self.assert_ends(job, ranks, 75)

    def test_under_a_bare_mpirun_a_stopped_rank_ends_the_job_and_resume_carries_on(self):
        for victim, message in ((1, "rank 1 (pid"), (0, "coordinator has been silent")):
            often = settings("checkpoint.every_steps=20")
            job, ranks = self.start_endless_job(*SHORT_TIMEOUT, *often, ranks=2)
            wait_until(lambda: self.status()["checkpoint_step"] > 0)
            os.kill(ranks[victim], signal.SIGSTOP)
            self.assertIn(message, self.assert_ends(job, ranks, 1))
            newest = max(int(path.name[5:]) for path in self.folder.glob("run/checkpoints/step-*0"))
            end = settings("train.epochs=", f"train.max_steps={newest + 1}")
            self.assertIn(f"after step {newest}", self.train("--resume", *end, ranks=3).stderr)
            (self.folder / "run").rename(self.folder / f"run{victim}")

    def test_a_job_whose_folder_was_taken_over_ends_and_leaves_the_new_run_alone(self):
        job, ranks = self.start_endless_job()
        os.kill(ranks[0], signal.SIGSTOP)
        (self.folder / "run").rename(self.folder / "moved")
        self.train()
        finished = self.status()
        os.kill(ranks[0], signal.SIGCONT)
        self.assertIn("it is not restarted", self.assert_ends(job, ranks, 1))
        self.assertEqual(self.status(), finished)

    def test_a_folder_in_use_is_not_overwritten(self):
        job, ranks = self.start_endless_job()
        self.assertIn("another run is writing", self.train("--overwrite", status=2).stderr)
        job.terminate()
        self.assert_ends(job, ranks, 75)
