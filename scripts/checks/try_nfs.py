"""Tries all that several hosts write or watch against a real NFS server, in an emulated machine.

It needs Debian 12 on x86-64, and takes about three minutes for each version of NFS.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import nfs_guest
from nfs_guest import EXPORT, on_host

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 300
# A table of two stripes, and one of raw keys, whose buckets are dealt to the ranks in turn.
CONFIG = """
data:
  train: train.txt
  dev: train.txt
  cache: cache
  fields: {text: {hash_words: true, buckets: 60001}, keys: {column: text, raw: true}}
model:
  hashed: {embedding: {field: text, dim: 21}}
  keyed: {embedding: {field: keys, dim: 5}}
  first: {pool: {input: hashed, kinds: mean}}
  second: {pool: {input: keyed, kinds: mean}}
  both: {concat: [first, second]}
  label: {softmax: {input: both, target: label}}
train:
  max_steps: 6
  eval_every_steps: 2
  early_stopping: {metric: loss}
  reproducible: true
  pieces: 2
  schedule: constant
  optimizer: {sgd: {rate: 0.5}}
checkpoint: {every_steps: 2}
cluster: {tables: sharded, timeout_s: 300}
"""
ENDLESS = ["train.max_steps=1e9", "train.eval_every_steps=1e9", "checkpoint.every_steps=1e9"]


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"it is not so that {what}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        require(time.monotonic() < deadline, what)
        time.sleep(0.1)


def write_data(name: str, lines: int, seed: int) -> None:
    rng = random.Random(seed)
    rows = [[rng.randrange(500) for _ in range(9)] for _ in range(lines)]
    text = "".join(f"{row[0] % 2} {' '.join(f'{word:0400}' for word in row)}\n" for row in rows)
    (EXPORT / f"{name}.new").write_text(text)
    (EXPORT / f"{name}.new").rename(EXPORT / name)


def weights(out: str) -> bytes:
    return (EXPORT / out / "model/weights.safetensors").read_bytes()


def is_training(out: str) -> bool:
    status = EXPORT / out / "status.json"
    return status.exists() and json.loads(status.read_text())["step"] > 0


class Trial:
    def __init__(self, troupe: Path) -> None:
        self.troupe = str(troupe)

    def start(self, hosts: str, out: str, *words: str) -> subprocess.Popen[str]:
        """With a rank on each host. A word with = in it is a setting."""
        command = [self.troupe, "train", "c.yaml", "--out", out, "--device=cpu", "--threads=1"]
        command += [f"--set={word}" if "=" in word else word for word in words]
        ranks = [word for host in hosts for word in [":", "-n", "1", *on_host(host), *command]]
        return subprocess.Popen(
            ["mpirun", *ranks[1:]] if len(hosts) > 1 else [*on_host(hosts), *command],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @staticmethod
    def finish(job: subprocess.Popen[str], status: int = 0) -> str:
        said = job.communicate(timeout=PATIENCE_S)[1]
        require(job.returncode == status, f"the job ends with {status}:\n{said}")
        return said

    def train(self, hosts: str, out: str, *words: str, status: int = 0) -> str:
        return self.finish(self.start(hosts, out, *words), status)

    def model(self) -> None:
        """It is saved three times, and again where a run has just been moved away."""
        for aside in ("old", "older"):
            said = self.train("ab", "saved")
            require("warning" not in said, f"nothing is amiss:\n{said}")
            require(weights("saved") == weights("alone"), "two hosts save what one does")
            subprocess.run([*on_host("a"), "mv", "saved", aside], check=True)

    def serving(self) -> None:
        """A model is replaced while another host has it mapped, and has read little of it."""
        self.train("a", "served")
        predict = [self.troupe, "predict", "served/model", "--device=cpu"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*on_host("b"), *predict], text=True, **pipes) as server:  # type: ignore[call-overload]
            print("word", file=server.stdin, flush=True)
            server.stdout.readline()
            self.train("a", "served", "--overwrite")
            # The client's own cache would hide the loss.
            Path("/proc/sys/vm/drop_caches").write_text("3")
            answers = server.communicate("".join(f"{word}\n" for word in range(200)))[0]
        require(len(answers.splitlines()) == 200, f"it goes on; it ended with {server.returncode}")

    def checkpoints(self) -> None:
        """Step 4 is set aside and written again, so a host may remember the wrong folder."""
        self.train("ab", "resumed", "train.max_steps=4")
        os.truncate(EXPORT / "resumed/checkpoints/step-000000004/rank-1.rows", 8)
        said = self.train("ab", "resumed", "--resume", "train.max_steps=4")
        require("resuming after step 2" in said, f"it falls back:\n{said}")
        said = self.train("ab", "resumed", "--resume")
        require("resuming after step 4" in said and "warning" not in said, f"it goes on:\n{said}")
        require(weights("resumed") == weights("alone"), "it ends as an undisturbed run does")

    def cache(self) -> None:
        """One host makes the file, and it stays for as long as the other reads it."""
        write_data("large.txt", 300, 2)
        large = ["data.train=large.txt", "data.dev="]
        reader = self.start("a", "reader", *large, *ENDLESS)
        self.train("b", "second", *large)
        wait_until(lambda: is_training("reader"), "the reader trains")
        [entry] = (EXPORT / "cache").glob("*.troupe-ids")
        inode = entry.stat().st_ino
        write_data("large.txt", 300, 3)
        self.train("b", "third", *large)
        require(entry.exists() and entry.stat().st_ino == inode, "a file in use stays")
        reader.terminate()
        require("warning" not in self.finish(reader, 75), "the reader is not disturbed")

    def lock(self) -> None:
        """A suspended job stands for a host that has died, whose lock the server keeps."""
        first = self.start("a", "locked", *ENDLESS)
        wait_until(lambda: is_training("locked"), "the first job trains")
        said = self.train("b", "locked", "--overwrite", status=2)
        require("another run is writing" in said, f"a live run is refused:\n{said}")

        status = EXPORT / "locked/status.json"
        rank = json.loads(status.read_text())["ranks"][0]["pid"]
        os.kill(rank, signal.SIGSTOP)
        self.train("b", "locked", "--resume")
        require(weights("locked") == weights("alone"), "the second job takes over")
        os.kill(rank, signal.SIGCONT)
        require("taken this folder over" in self.finish(first, 1), "the first job gives way")
        require(json.loads(status.read_text())["state"] == "done", "the second's status stays")

    def status(self) -> None:
        """Another host sees it whole and growing, and sees how the job ended."""

        def read() -> dict[str, object]:
            seen = subprocess.run(
                [*on_host("b"), "cat", "watched/status.json"], capture_output=True, check=False
            )
            return dict(json.loads(seen.stdout)) if seen.returncode == 0 else {}

        job = self.start("a", "watched", *ENDLESS, "cluster.max_restarts=0")
        steps = set()

        def has_gone_on() -> bool:
            steps.add(read().get("step"))
            return len(steps) > 5

        wait_until(has_gone_on, "the steps go on")
        rank = json.loads((EXPORT / "watched/status.json").read_text())["ranks"][0]["pid"]
        os.kill(rank, signal.SIGKILL)
        self.finish(job, 1)
        wait_until(lambda: read().get("state") == "failed", "the status says that it failed")


CASES = [Trial.model, Trial.serving, Trial.checkpoints, Trial.cache, Trial.lock, Trial.status]


def try_in_guest(options: argparse.Namespace) -> None:
    os.environ |= {"PATH": "/usr/bin:/usr/sbin", "HOME": "/run/tmp", "TMPDIR": "/run/tmp"}
    nfs_guest.serve(options.tools, options.nfs[0])
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    # Not shared memory, which Open MPI names after the host.
    mpi = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo", "plm_rsh_agent": "false"}
    mpi |= {"mpi_yield_when_idle": "1", "rmaps_base_oversubscribe": "1"}
    os.environ |= {f"OMPI_MCA_{name}": value for name, value in mpi.items()}

    (EXPORT / "c.yaml").write_text(CONFIG)
    write_data("train.txt", 40, 1)
    trial = Trial(options.troupe)
    trial.train("a", "alone")
    for case in CASES:
        if case.__name__ in options.cases:
            case(trial)
            print(f"NFS {options.nfs[0]}, {case.__name__}: passed", flush=True)


def main() -> int:
    names = [case.__name__ for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nfs", nargs="+", default=["3", "4"], choices=["3", "4"])
    parser.add_argument("--cases", nargs="+", default=names, choices=names)
    parser.add_argument("--troupe", type=Path, default=ROOT / "build/release/bin/troupe")
    parser.add_argument("--tools", type=Path, help=argparse.SUPPRESS)  # Given in the guest.
    options = parser.parse_args()
    if options.tools:
        try_in_guest(options)
        return 0

    subprocess.run([ROOT / "scripts/install-packages", "kmod", "qemu-system-x86"], check=True)
    inside = [sys.executable, "-B", str(Path(__file__).resolve()), "--cases", *options.cases]
    inside += [f"--troupe={options.troupe.resolve()}", f"--tools={nfs_guest.KIT}/tools"]
    return max(nfs_guest.boot(*inside, "--nfs", version) for version in options.nfs)


if __name__ == "__main__":
    sys.exit(main())
