"""How ranks are started: their arguments, mpirun's failures, and other process managers."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from harness import (
    MPIRUN,
    TIMEOUT_S,
    TROUPE,
    TroupeTest,
    is_alive,
    parent_of,
    settings,
    variable_of,
    wait_until,
)

TRAIN = ["train", "c.yaml", "--out", "run", "--overwrite"]
ODD_NAMES = [":", "ran.sh", "--mca", "x", "y", "-x", "a  b", "'", '"', "\\", "$(touch RAN)"]
ODD_NAMES += ["`touch RAN`", ";touch RAN", "a\nb", "a,b", "%2c", "+", "#", "é", "--app", "-np"]


def srun(tasks, plugin):
    """What Slurm 22.05 tells task 0, for a plug-in whose server is no longer there."""
    step = {"SLURM_JOBID": "7", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}
    step |= {"SLURM_NODELIST": "node[1-2]", "SLURM_JOB_NUM_NODES": "2"}
    step |= {"SLURM_TASKS_PER_NODE": "1(x2)", "SLURM_STEP_NUM_TASKS": str(tasks)}
    step |= {"SLURM_TASK_PID": str(os.getpid())}
    plugins = {
        "none": {},
        "pmi2": {"PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": str(tasks)},
        "pmix": {"PMIX_NAMESPACE": "slurm.pmix.7.0", "PMIX_RANK": "0", "PMIX_GDS_MODULE": "gone"},
    }
    return step | plugins[plugin]


class ArgumentChecks(TroupeTest):
    """For any way of asking for several ranks."""

    def check_odd_names(self, *ranks):
        self.train()
        for name in ODD_NAMES:
            self.write(name, "pos good\n")
        self.write("ran.sh", "pos good; touch RAN\n")
        (self.folder / "ran.sh").chmod(0o755)
        # Far more than one variable or one argument can hold.
        long_list = ["n" * 250] * 600
        self.write(long_list[0], "pos good\n")
        files = ODD_NAMES + long_list
        scores = self.run_troupe("eval", "run/model", *ranks, "--", *files).stdout
        self.assertEqual(json.loads(scores)["examples"], len(files))
        self.assertFalse((self.folder / "RAN").exists())

        empty = ["eval", "run/model", "dev.txt", "", "dev.txt"]
        alone = self.run_troupe(*empty, status=2).stderr
        self.assertEqual(self.run_troupe(*empty, *ranks, status=2).stderr, alone)

    def check_odd_places(self, *ranks):
        place = self.folder / "a b : $(touch RAN) 'c\" ;"
        place.mkdir()
        for name in ("c.yaml", "train.txt", "dev.txt"):
            shutil.copy(self.folder / name, place)
        program = shutil.copy(TROUPE, place / "my troupe")
        self.folder = place
        self.run_program(program, "train", "c.yaml", "--out", ":", *ranks)
        self.assertEqual(len(self.read_json(":/status.json")["ranks"]), 2)
        self.assertFalse((place / "RAN").exists())


class Arguments(ArgumentChecks):
    def test_every_argument_reaches_the_ranks_as_it_is(self):
        self.check_odd_names("--workers", 2)

    def test_the_program_and_the_working_directory_may_have_any_name(self):
        self.check_odd_places("--workers", 2)


class MpirunFailures(TroupeTest):
    def test_mpirun_that_cannot_start_the_ranks_says_why(self):
        wrong = {"OMPI_MCA_rmaps": "nonsense", "PRTE_MCA_rmaps": "nonsense"}
        message = self.run_program(TROUPE, *TRAIN, "--workers", 2, status=1, **wrong)
        self.assertRegex(message, r"^error: mpirun failed with status \d+: .*nonsense")

    def test_mpi_that_cannot_start_in_the_ranks_says_why(self):
        message = self.run_program(
            TROUPE, *TRAIN, "--workers", 2, status=1, OMPI_MCA_pml="nonsense"
        )
        # Open MPI 4 sometimes garbles a rank's message on its way to mpirun, and says that instead.
        self.assertRegex(message, "mpirun said: .*(Component: nonsense|show_help.c)")
        self.assertNotIn("non-zero", message)

    def test_an_ending_that_is_explained_has_none_of_mpiruns_notices(self):
        job, ranks = self.start_endless_job("--workers", 2, *settings("cluster.max_restarts=0"))
        os.kill(ranks[1], signal.SIGKILL)
        messages = self.assert_ends(job, ranks, 1)
        self.assertIn(f"error: rank 1 (pid {ranks[1]} ", messages)
        self.assertNotRegex(messages, "mpirun|prterun|-----")


class ProcessManagers(TroupeTest):
    def check_commands(self, *launch, **environment):
        self.assertIn("troupe ", self.run_program(*launch, TROUPE, "--version", **environment))
        for workers in (2, 1):
            self.run_program(*launch, TROUPE, *TRAIN, "--workers", workers, **environment)
            self.assertEqual(len(self.read_json("run/status.json")["ranks"]), workers)
        self.write("new.txt", "good\n")
        predict = [TROUPE, "predict", "run/model", "new.txt"]
        self.assertEqual(self.run_program(*launch, *predict, **environment), "pos\n")

    def test_commands_in_the_shell_of_a_step_with_one_task_stand_alone(self):
        for plugin in ("pmix", "pmi2"):
            self.check_commands(**srun(1, plugin))

    def test_commands_typed_at_the_terminal_of_a_step_with_many_tasks_stand_alone(self):
        # As an interactive shell does, timeout makes a process group.
        self.check_commands("timeout", TIMEOUT_S, **srun(4, "pmix"), SLURM_PTY_PORT="1")

    def test_a_batch_job_is_no_part_of_the_step_that_submitted_it(self):
        self.write("job.sh", 'SLURM_TASK_PID=$$ "$@"; exit')
        stepd = 'exec -a "slurmstepd: [8.batch]" bash -c \'bash job.sh "$@"; exit\' - "$@"'
        self.check_commands("bash", "-c", stepd, "-", **srun(4, "none"))

    def test_processes_that_mpi_does_not_join_are_refused(self):
        mpich = {"PMI_RANK": "1", "PMI_SIZE": "3", "MPI_LOCALNRANKS": "3"}
        api_program = [Path(TROUPE).with_name("tree_lstm"), "trees.txt", "run"]
        self.write("trees.txt", "(1 (1 a) (2 b))\n" * 20)
        for environment, advice in ((srun(3, "none"), "--mpi=pmix"), (mpich, "Open MPI v")):
            for command, status in (([TROUPE, *TRAIN], 2), (api_program, 1)):
                message = self.run_program(*command, status=status, **environment)
                self.assertRegex(message, f"started 3 processes, but MPI sees only one; .*{advice}")
                self.assertFalse((self.folder / "run").exists())

    def test_ranks_behind_a_wrapper_are_one_job(self):
        for wrapper in ('exec "$@"', '"$@"; exit'):
            self.run_program(*MPIRUN, "-np", 2, "sh", "-c", wrapper, "-", TROUPE, *TRAIN)
            self.assertEqual(len(self.read_json("run/status.json")["ranks"]), 2)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "it needs two cores")
    def test_ranks_share_the_cores_without_being_told_how_many_they_are(self):
        two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        as_under_srun = ["env", "-u", "OMPI_COMM_WORLD_LOCAL_SIZE", "taskset", "-c", two]
        command = [*MPIRUN, "-np", "2", *as_under_srun, TROUPE, *TRAIN]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT_S, check=True
        )
        self.assertIn("1 thread)", result.stderr)


class ScratchFolders(TroupeTest):
    def test_the_next_job_clears_up_after_one_that_was_killed_whole_and_no_other(self):
        job, ranks = self.start_endless_job("--workers", 2)
        scratch = Path(variable_of(ranks[0], "TROUPE_SCRATCH"))
        mpirun = parent_of(ranks[0])
        everything = [job.pid, parent_of(mpirun), mpirun, *ranks]
        for pid in everything:
            os.kill(pid, signal.SIGSTOP)
        self.train("--workers", 2, out="beside")
        self.assertEqual(len(list(scratch.glob("*_segment*"))), 2)

        # The launcher last, or the keeper would be woken and see it go.
        for pid in reversed(everything):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, everything)))
        self.train(out="next")
        self.assertFalse(scratch.exists())

    def test_only_this_users_scratch_folders_are_cleared(self):
        abandoned = self.folder / "troupe-scratch-0123456789ab"
        others = [self.folder / name for name in ("troupe-scratch-of-mine", "linked")]
        if os.geteuid() == 0:
            others.append(self.folder / "troupe-scratch-aaaaaaaaaaaa")
        for folder in (abandoned, *others):
            folder.mkdir()
        if os.geteuid() == 0:
            os.chown(others[-1], 1, 1)
        (self.folder / "troupe-scratch-bbbbbbbbbbbb").symlink_to("linked")
        self.run_program(TROUPE, *TRAIN, TMPDIR=str(self.folder))
        self.assertFalse(abandoned.exists())
        for folder in others:
            self.assertEqual(list(folder.iterdir()), [])
