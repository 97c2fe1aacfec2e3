"""`troupe run`, which starts and supervises a program of the C++ API."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

from harness import TIMEOUT_S, TROUPE, TroupeTest, parent_of, wait_until

PROGRAM = Path(TROUPE).with_name("test_program")


def children_of(parent: int) -> set[int]:
    children = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if parent_of(entry.name) == parent:
                children.add(int(entry.name))
    return children


def lines_of_launcher(messages: str) -> list[str]:
    return re.findall(r"^(?:error|warning): .*", messages, re.MULTILINE)


class Run(TroupeTest):
    def undisturbed(self, steps: int) -> bytes:
        self.run_program(PROGRAM, "alone", steps)
        return self.weights("alone")

    def start(self, *flags: object, steps: int = 30) -> tuple[Popen[str], list[int]]:
        """Returns the launcher and its two workers' process ids, after step 12."""
        words = ["run", "--workers", 2, *flags, "--", PROGRAM, "run", steps]
        job = self.start_troupe(*words, stdout=PIPE, stderr=PIPE, text=True)
        files = [self.folder / f"run.pid.{rank}" for rank in range(2)]
        wait_until(lambda: all(file.exists() for file in files))
        return job, [int(file.read_text()) for file in files]

    def newest_checkpoint(self) -> int:
        steps = [path.name[5:] for path in self.folder.glob("run/checkpoints/step-*")]
        return max((int(step) for step in steps if step.isdigit()), default=0)

    def test_any_workers_and_servers_give_the_same_bytes(self) -> None:
        expected = self.undisturbed(10)
        for workers, servers in ((1, 0), (2, 0), (3, 0), (2, 1)):
            out = f"run-{workers}-{servers}"
            flags = ["--workers", workers, "--servers", servers]
            result = self.run_troupe("run", *flags, "--", PROGRAM, out, 10)
            self.assertEqual((result.stdout, result.stderr), ("after step 0\n", ""))
            self.assertEqual(self.weights(out), expected, out)
            self.assertEqual((self.folder / f"{out}.served").exists(), servers > 0)

    def test_the_program_gets_its_arguments_and_gives_its_output_and_status(self) -> None:
        words = [":", "--mca", "[a,b]", "--", "", "two words", "$HOME", "--help"]
        self.write("fail", "")
        for workers in (1, 2):
            flags = ["--workers", workers]
            result = self.run_troupe("run", *flags, "--", PROGRAM, "run", 1, *words, status=7)
            self.assertEqual(re.findall("<(.*)>", result.stdout), words)

    def test_a_killed_worker_or_server_is_restarted_and_changes_no_byte(self) -> None:
        expected = self.undisturbed(30)
        for victim in (1, 2):
            self.write("hold", "")
            job, ranks = self.start("--servers", 1)
            ranks += children_of(parent_of(ranks[0])) - set(ranks)
            os.kill(ranks[victim], signal.SIGKILL)
            self.assertIn(f"warning: rank {victim} (pid {ranks[victim]} on ", job.stderr.readline())
            (self.folder / "hold").unlink()
            self.assertEqual(job.stdout.read(), "after step 0\nafter step 10\n")
            self.assert_ends(job, ranks, 0)
            self.assertEqual(self.weights("run"), expected)
            for path in list(self.folder.glob("run*")):
                path.rename(self.folder / f"{victim}-{path.name}")

    def test_a_rank_that_stalls_in_its_own_code_is_named_and_ended(self) -> None:
        self.write("stall", "")
        job, ranks = self.start("--timeout", 2, "--max-restarts", 1)
        messages = self.assert_ends(job, ranks, 1)
        stalled = (
            rf"rank 1 \(pid {ranks[1]} .* after step 12 it was busy with the program's own code"
        )
        self.assertRegex(messages, rf"warning: no rank has got any further .* {stalled}")
        self.assertRegex(messages, "error: .* --max-restarts allows no more restarts")
        self.assertNotIn("rank 0 (pid", messages)

    def test_a_stopped_process_is_named_and_ended(self) -> None:
        job, ranks = self.start("--timeout", 2, "--max-restarts", 0, steps=10**9)
        os.kill(ranks[0], signal.SIGSTOP)
        self.assertRegex(self.assert_ends(job, ranks, 1), r"error: rank 0 \(pid .* been silent")

    def test_a_signal_saves_and_stops_and_the_same_command_goes_on(self) -> None:
        job, ranks = self.start("--servers", 1, steps=10**9)
        job.terminate()
        said = set(self.assert_ends(job, ranks, 75).splitlines())
        self.assertEqual(said, {"the program says: the job was stopped, and its state is saved"})
        self.assertFalse((self.folder / "run/model").exists())
        newest = self.newest_checkpoint()
        self.assertGreater(newest, 12)
        later = self.run_troupe("run", "--", PROGRAM, "run", newest + 3).stdout
        self.assertEqual(later, f"after step {newest}\n")
        self.assertEqual(self.weights("run"), self.undisturbed(newest + 3))

    def test_a_stop_is_a_stop_whatever_the_program_does_with_the_exception(self) -> None:
        self.write("wrap", "")
        self.write("careless", "")
        job, ranks = self.start(steps=10**9)
        job.terminate()
        said = self.assert_ends(job, ranks, 75)
        self.assertIn("in training: the job was stopped", said)
        self.assertEqual(lines_of_launcher(said), [])

    def test_a_signal_ends_a_program_whose_model_is_not_given_the_worker(self) -> None:
        self.write("apart", "")
        job = self.start_troupe("run", "--", PROGRAM, "run", 10**9, stdout=PIPE, stderr=PIPE)
        wait_until(lambda: self.newest_checkpoint() > 1000)  # The launcher has heard of some steps.
        job.terminate()
        self.assert_ends(job, [], 75)

    def test_an_exception_reaches_the_program_and_the_launcher_and_is_not_retried(self) -> None:
        self.write("throw", "")
        for workers, who in ((1, ""), (2, "rank 1: ")):
            words = ["run", "--workers", workers, "--", PROGRAM, f"run-{workers}", 30]
            self.assertEqual(
                self.run_troupe(*words, status=1).stderr,
                "the program says: the program has had enough\n"
                f"error: {who}the program has had enough\n",
            )

    def test_an_exception_that_nobody_catches_changes_neither_message_nor_restarts(self) -> None:
        self.write("careless", "")
        gone = "rank 1: the device is gone"
        no_more = "--max-restarts allows no more restarts; the same command goes on"
        for fault, expected in (
            ("throw", ["error: rank 1: the program has had enough"]),
            ("odd", ["error: rank 1: the program threw something that is not a std::exception"]),
            (
                "break",
                [
                    f"warning: {gone}. Restart 1 of 1",
                    f"error: {gone}. {no_more} from the last checkpoint",
                ],
            ),
        ):
            self.write(fault, "")
            words = ["run", "--workers", 2, "--max-restarts", 1, "--", PROGRAM, f"run-{fault}", 30]
            self.assertEqual(lines_of_launcher(self.run_troupe(*words, status=1).stderr), expected)
            (self.folder / fault).unlink()

    def test_a_killed_launcher_leaves_no_rank(self) -> None:
        job, ranks = self.start(steps=10**9)
        job.kill()
        job.wait(TIMEOUT_S)
        self.assert_ends(job, ranks, -signal.SIGKILL)

    def test_what_is_no_job_gets_a_clear_message(self) -> None:
        for words, status, message in (
            ([], 2, "go after --"),
            ([PROGRAM], 2, "go after --"),
            (["--workers", 2, "--", "./missing"], 2, "cannot run './missing'"),
            (["--", PROGRAM], 1, "ended with status 3 before it called troupe::run"),
            (["--", "false"], 1, "restarted only after it has made a Trainer"),
            (["--", TROUPE, "--version"], 0, "never called troupe::run"),
        ):
            self.assertEqual(self.run_troupe("run", *words, status=status).stderr.count(message), 1)
        said = self.run_troupe("run", "--", PROGRAM, status=2, ranks=2).stderr
        self.assertIn("start the program itself", said)
