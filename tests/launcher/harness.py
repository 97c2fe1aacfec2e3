"""Runs the troupe program as a user would, in a folder of the test's own."""

import importlib
import json
import os
import random
import re
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TROUPE = os.environ.get("TROUPE", str(ROOT / "build/release/bin/troupe"))
MPIRUN = ["mpirun", "--oversubscribe", "--allow-run-as-root", "--mca", "plm_rsh_agent", "false"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
TIMEOUT_S = 120

CONFIG = """\
data:
  train: train.txt
  dev: dev.txt
model:
  words: {embedding: {field: text, dim: 8}}
  states: {lstm: {input: words, hidden: 8, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max], dropout: 0.1}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 16, epochs: 4, optimizer: {adam: {rate: 0.02}}}
"""


def reviews(count, seed):
    """Labelled lines whose label follows from one word."""
    rng = random.Random(seed)
    lines = []
    for _ in range(count):
        label, clue = rng.choice([("pos", "good"), ("neg", "bad")])
        words = [clue] + [f"w{rng.randrange(30)}" for _ in range(rng.randrange(6))]
        rng.shuffle(words)
        lines.append(f"{label} {' '.join(words)}\n")
    return "".join(lines)


def hooked(**variables):
    """The environment of a job under write_hook.cc."""
    hook = os.environ.get("WRITE_HOOK", ROOT / "build/release/tests/libwrite_hook.so")
    variables |= {"LD_PRELOAD": hook, "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}
    return {name: str(value) for name, value in variables.items()}


def skip_unless(is_there, what):
    """Where all must run, as in CI, what is missing is a failure instead."""
    if not is_there and os.environ.get("TROUPE_SKIP_NOTHING"):
        raise RuntimeError(f"{what} is missing")
    return unittest.skipUnless(is_there, f"needs {what}; see docs/architecture.md#checks")


def optional(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        return None


def listings(page, language):
    """The code blocks of a page of the manual."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)


def fields_of(pid):
    """Its state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def parent_of(pid):
    return int(fields_of(pid)[1])


def variable_of(pid, name):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return next(entry for entry in entries if entry.startswith(f"{name}=")).partition("=")[2]


def is_alive(pid):
    try:
        return fields_of(pid)[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def listening_address(port):
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, _, state, *_ = line.split()
        if local.endswith(f":{port:04X}") and state == "0A":
            return socket.inet_ntoa(bytes.fromhex(local[:8])[::-1])
    return None


class TroupeTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.write("c.yaml", CONFIG)
        self.write("train.txt", reviews(200, 1))
        self.write("dev.txt", reviews(40, 2))

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def read_json(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def run_troupe(self, *arguments, status=0, stdin="", ranks=None):
        launch = [*MPIRUN, "-np", str(ranks)] if ranks else []
        result = subprocess.run(
            [*launch, TROUPE, *map(str, arguments)],
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_S,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def run_program(self, *command, status=0, timeout=TIMEOUT_S, **environment):
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout if status == 0 else result.stderr

    def predict_json(self, text, *arguments, model="run/model"):
        lines = self.run_troupe("predict", model, "--json", *arguments, stdin=text).stdout
        return [json.loads(line) for line in lines.splitlines()]

    def start_troupe(self, *arguments, ranks=None, **options):
        launch = [*MPIRUN, "-np", str(ranks)] if ranks else []
        command = [*launch, TROUPE, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=self.folder, **options)
        self.addCleanup(process.__exit__, None, None, None)  # Closes its pipes and waits.
        self.addCleanup(process.kill)
        return process

    def train(self, *arguments, out="run", config="c.yaml", **options):
        return self.run_troupe("train", config, "--out", out, *arguments, **options)

    def status(self):
        return (
            self.read_json("run/status.json") if (self.folder / "run/status.json").exists() else {}
        )

    def start_endless_job(self, *arguments, **options):
        """Returns the launcher and the ranks' process ids, once steps are being taken."""
        endless = settings("train.epochs=1000000", "train.eval_every_steps=1e9")
        words = ["train", "c.yaml", "--out", "run", *endless, *arguments]
        job = self.start_troupe(*words, stderr=subprocess.PIPE, text=True, **options)
        wait_until(lambda: self.status().get("step", 0) > 0)
        return job, [rank["pid"] for rank in self.status()["ranks"]]

    def assert_ends(self, job, processes, status):
        messages = job.communicate(timeout=TIMEOUT_S)[1]
        self.assertEqual(job.returncode, status, messages)
        wait_until(lambda: not any(map(is_alive, processes)))
        return messages

    def weights(self, out):
        return (self.folder / out / "model/weights.safetensors").read_bytes()


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]
