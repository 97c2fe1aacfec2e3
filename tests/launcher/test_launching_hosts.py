"""How ranks are started on other hosts and in containers. It runs inside `scripts/cluster 2`."""

import os
import signal
import subprocess
import unittest
from pathlib import Path

from harness import MPIRUN, TROUPE, is_alive, parent_of, settings, variable_of, wait_until
from test_launching import TRAIN, ArgumentChecks

HOSTS = ["--hosts", "h1,h2"]


def in_container(setup):
    """What runs a command with mounts and process ids of its own, after that shell command."""
    isolate = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    return [*isolate, "sh", "-c", f'{setup} && "$@"', "-"]


def small(folder):
    return f"mount -t tmpfs -o size=1m tmpfs {folder}"


class Hosts(ArgumentChecks):
    def test_every_argument_reaches_the_ranks_as_it_is(self):
        self.check_odd_names(*HOSTS)

    def test_the_program_and_the_working_directory_may_have_any_name(self):
        self.check_odd_places(*HOSTS)

    def test_a_failure_of_ssh_is_shown(self):
        # Open MPI prints the first line now and then, after a race with its own child.
        self.write(
            "refuse",
            "#!/bin/sh\n"
            "echo '[head:1] plm:rsh: Warning: setpgid(2,2) failed in parent' >&2\n"
            "echo 'Permission denied (publickey).' >&2; exit 255\n",
        )
        agent = self.folder / "refuse"
        agent.chmod(0o755)
        agents = dict.fromkeys(["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"], str(agent))
        message = self.run_program(TROUPE, *TRAIN, *HOSTS, status=1, **agents)
        self.assertRegex(message, r"error: mpirun failed with status \d+: Permission denied")

    def test_another_hosts_shared_memory_is_cleared_by_the_next_job_there(self):
        job, ranks = self.start_endless_job("--hosts", "h1:2")
        self.assertEqual(len(list(Path("/run/shm/h1").rglob("*_segment*"))), 2)
        everything = [parent_of(ranks[0]), *ranks]
        for pid in (job.pid, *everything):
            os.kill(pid, signal.SIGSTOP)
        for pid in reversed(everything):
            os.kill(pid, signal.SIGKILL)
        job.kill()
        wait_until(lambda: not any(map(is_alive, everything)))
        self.assertEqual(len(list(Path("/run/shm/h1").rglob("*_segment*"))), 2)
        self.train("--hosts", "h1:2", out="next")
        self.assertEqual(list(Path("/run/shm/h1").iterdir()), [])

    def test_a_job_in_another_pid_namespace_leaves_a_live_jobs_folder_alone(self):
        job, ranks = self.start_endless_job("--workers", 2)
        scratch = Path(variable_of(ranks[0], "TROUPE_SCRATCH"))
        job.send_signal(signal.SIGTSTP)
        self.run_program(*in_container("true"), TROUPE, "train", "c.yaml", "--out", "beside")
        self.assertEqual(len(list(scratch.glob("*_segment*"))), 2)

    def test_a_small_dev_shm_is_done_without(self):
        container = in_container(small("/dev/shm"))
        self.run_program(*container, TROUPE, *TRAIN, "--workers", 2)
        self.run_program(*container, *MPIRUN, "-np", 2, TROUPE, *TRAIN)
        subprocess.run(small("/run/shm/h2").split(), check=True)
        self.addCleanup(subprocess.run, ["umount", "/run/shm/h2"], check=True)
        self.train("--overwrite", "--hosts", "h2:2")

    def test_shared_memory_is_named_if_there_is_no_room_elsewhere_either(self):
        container = in_container(small("/dev/shm"))
        train = [*container, TROUPE, *TRAIN, "--workers", 2]
        message = self.run_program(*train, status=1, TMPDIR="/dev/shm")
        self.assertRegex(
            message, "too little shared memory: .* /dev/shm has 1 MiB free.*--shm-size"
        )

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "it needs two cores")
    def test_the_default_threads_stay_within_a_cgroups_quota(self):
        self.write("cgroup", "0::/job/task\n")
        self.write("mountinfo", f"30 22 0:26 / {self.folder} rw - cgroup2 cgroup2 rw\n")
        (self.folder / "job/task").mkdir(parents=True)
        fake = 'for name in cgroup mountinfo; do mount --bind $name /proc/$$/$name; done; exec "$@"'
        doctor = ["unshare", "--mount", "sh", "-ec", fake, "-", TROUPE, "doctor"]
        self.assertNotIn("1 thread)", self.run_program(*doctor))
        self.write("job/cpu.max", "100000 100000\n")
        self.assertIn("1 thread)", self.run_program(*doctor))

    def test_a_daemon_that_is_lost_in_mid_run_is_named_as_the_cause(self):
        job, ranks = self.start_endless_job(*HOSTS, *settings("cluster.max_restarts=0"))
        os.kill(parent_of(ranks[1]), signal.SIGKILL)
        messages = self.assert_ends(job, ranks, 1)
        self.assertRegex(messages, r"(?s)daemon.*Remote (daemon|host):[^\n]* h2")
