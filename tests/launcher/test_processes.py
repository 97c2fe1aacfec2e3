"""What happens to a job when one of its processes is killed or stalls."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness import TIMEOUT_S, TroupeTest, listening_address, settings, wait_until


def fields_of(pid):
    """Its state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_alive(pid):
    try:
        return fields_of(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Processes(TroupeTest):
    def start_endless_job(self, *changes):
        """Returns the launcher and the ranks' process ids, once steps are being taken."""
        endless = settings("train.epochs=1000000", "train.eval_every_steps=1e9", *changes)
        job = self.start_troupe(
            "train",
            "c.yaml",
            "--out",
            "run",
            "--workers",
            2,
            *endless,
            stderr=subprocess.PIPE,
            text=True,
        )
        status = self.folder / "run/status.json"
        wait_until(lambda: status.exists() and self.read_json(status)["step"] > 0)
        return job, [rank["pid"] for rank in self.read_json(status)["ranks"]]

    def assert_ends(self, job, ranks, status):
        messages = job.communicate(timeout=TIMEOUT_S)[1]
        self.assertEqual(job.returncode, status, messages)
        wait_until(lambda: not any(map(is_alive, ranks)))
        return messages

    def test_the_coordinator_listens_only_on_this_machine(self):
        job, ranks = self.start_endless_job()
        port = self.read_json("run/status.json")["coordinator_port"]
        self.assertEqual(listening_address(port), "127.0.0.1")
        job.terminate()
        self.assert_ends(job, ranks, 128 + signal.SIGTERM)

    def test_a_killed_rank_fails_the_job(self):
        job, ranks = self.start_endless_job()
        os.kill(ranks[1], signal.SIGKILL)
        self.assertIn("killed by signal 9", self.assert_ends(job, ranks, 1))

    def test_a_stalled_rank_is_named(self):
        job, ranks = self.start_endless_job("cluster.timeout_s=3")
        os.kill(ranks[1], signal.SIGSTOP)
        try:
            self.assertIn("waiting 3 s for rank 1", self.assert_ends(job, ranks, 1))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(ranks[1], signal.SIGCONT)

    def test_the_ranks_end_with_the_launcher(self):
        job, ranks = self.start_endless_job()
        job.kill()
        self.assert_ends(job, ranks, -signal.SIGKILL)

    def test_a_request_to_stop_is_met_even_if_mpirun_is_stuck(self):
        job, ranks = self.start_endless_job()
        mpirun = int(fields_of(ranks[0])[1])
        os.kill(mpirun, signal.SIGSTOP)
        job.terminate()
        self.assert_ends(job, [mpirun, *ranks], 128 + signal.SIGTERM)

    def test_a_folder_in_use_is_not_overwritten(self):
        job, ranks = self.start_endless_job()
        self.assertIn("another run is writing", self.train("--overwrite", status=2).stderr)
        job.terminate()
        self.assert_ends(job, ranks, 128 + signal.SIGTERM)
