"""Jobs over four hosts. It runs inside `scripts/cluster 4`."""

import array
import json
import socket
import struct
import subprocess
from pathlib import Path

from harness import TIMEOUT_S, TROUPE, TroupeTest, listening_address, settings, wait_until

HOSTS = "h1,h2,h3,h4"
EVERYTHING_ON = settings(
    "train.dtype=float64", "train.clip_norm=0.1", "train.weight_decay=0.1", "train.accumulate=2"
)


def read_or_nothing(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


class Multinode(TroupeTest):
    def assert_same_weights(self, *outs):
        first, second = (self.weights(out) for out in outs)
        start = 8 + struct.unpack_from("<Q", first)[0]
        headers = [json.loads(one[8:start]) | {"__metadata__": {}} for one in (first, second)]
        self.assertEqual(*headers)
        pairs = zip(array.array("d", first[start:]), array.array("d", second[start:]), strict=True)
        self.assertLess(max(abs(a - b) for a, b in pairs), 1e-9)

    def test_every_placement_gives_the_weights_of_one_worker(self):
        self.train(*EVERYTHING_ON, out="one")
        self.write("hosts", "h1 slots=2\nh2:1\nh3\nh4 # the last\n")
        for out, shape in {
            "replicated": ["--hosts", HOSTS],
            "sharded": ["--hostfile", "hosts"],
            "server": ["--hosts", HOSTS, "--servers", 2, *settings("cluster.dense=server")],
        }.items():
            self.train(*EVERYTHING_ON, *shape, *settings(f"cluster.tables={out}"), out=out)
            self.assert_same_weights("one", out)
        hosts = [rank["host"] for rank in self.read_json("sharded/status.json")["ranks"]]
        self.assertEqual(hosts, ["h1", "h1", "h2", "h3", "h4"])

        scores = self.run_troupe("eval", "sharded/model", "dev.txt", "--hosts", HOSTS).stdout
        expected = self.read_json("one/summary.json")["dev"]["loss"]
        self.assertAlmostEqual(json.loads(scores)["loss"], expected, delta=1e-9)

    def test_mpis_sums_over_hosts_repeat_their_bits(self):
        self.train(*EVERYTHING_ON, out="one")
        for out in ("first", "second"):
            self.train(*EVERYTHING_ON, "--hosts", "h1:2,h2:1,h3:3", out=out)
        self.assert_same_weights("one", "first")
        self.assertEqual(self.weights("first"), self.weights("second"))

    def test_under_a_bare_mpirun_rank_0_coordinates_the_hosts(self):
        self.train(*EVERYTHING_ON, out="one")
        mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", HOSTS, TROUPE]
        job = ["train", "c.yaml", "--out", "bare", "--servers", "1", *EVERYTHING_ON]
        command = [*mpirun, *job, *settings("cluster.tables=server")]
        subprocess.run(command, cwd=self.folder, timeout=TIMEOUT_S, check=True, capture_output=True)
        self.assert_same_weights("one", "bare")

    def test_a_program_gives_the_bytes_of_one_worker(self) -> None:
        program = Path(TROUPE).with_name("test_program")
        self.run_program(program, "one", 7)
        self.run_troupe("run", "--hosts", HOSTS, "--servers", 1, "--", program, "four", 7)
        self.assertEqual(self.weights("four"), self.weights("one"))

    def test_a_folder_that_the_hosts_do_not_share_is_refused(self):
        refusal = self.train("--hosts", HOSTS, out="/dev/shm/run", status=2).stderr
        self.assertIn("h2 does not see the folder that h1 does", refusal)

    def test_the_token_is_in_no_command_line_and_a_stray_connection_is_dropped(self):
        endless = settings("train.epochs=1000000", "train.eval_every_steps=1e9")
        job = self.start_troupe(
            "train", "c.yaml", "--out", "run", "--hosts", HOSTS, *endless, stderr=subprocess.DEVNULL
        )
        wait_until((self.folder / "run/status.json").exists)
        status = self.read_json("run/status.json")
        variables = Path(f"/proc/{status['ranks'][0]['pid']}/environ").read_bytes().split(b"\0")
        token = next(v for v in variables if v.startswith(b"TROUPE_INVITATION=")).split()[1]
        self.assertEqual(len(token), 32)
        # This namespace holds only the test's own processes.
        commands = [read_or_nothing(path) for path in Path("/proc").glob("[0-9]*/cmdline")]
        self.assertTrue(any(b"mpirun" in command for command in commands))
        self.assertFalse(any(token in command for command in commands))

        self.assertEqual(listening_address(status["coordinator_port"]), "0.0.0.0")
        with socket.create_connection(("head", status["coordinator_port"]), TIMEOUT_S) as stray:
            stray.sendall(b"\xff\xff\xff\x7f")
            self.assertNotIn(token, stray.makefile("rb").read())
        step = self.read_json("run/status.json")["step"]
        wait_until(lambda: self.read_json("run/status.json")["step"] > step)
        job.terminate()
        self.assertEqual(job.wait(TIMEOUT_S), 75)

    def test_a_host_that_is_cut_off_is_named_and_left_out(self):
        job, ranks = self.start_endless_job("--hosts", "h1,h2,h3", *settings("cluster.timeout_s=2"))
        self.addCleanup(subprocess.run, ["ip", "link", "set", "h1", "master", "switch"], check=True)
        subprocess.run(["ip", "link", "set", "h1", "nomaster"], check=True)
        wait_until(lambda: self.status()["restarts"] > 0 and self.status()["step"] > 0)
        self.assertEqual([rank["host"] for rank in self.status()["ranks"]], ["h2", "h3"])
        job.terminate()
        messages = self.assert_ends(job, ranks, 75)
        self.assertIn(f"rank 0 (pid {ranks[0]} on h1) has been silent", messages)
        self.assertIn("h1 does not answer, and is left out", messages)

    def test_a_cut_between_two_ranks_that_both_reach_the_coordinator_is_named(self):
        limits = settings("cluster.timeout_s=2", "cluster.max_restarts=0")
        job, ranks = self.start_endless_job("--hosts", "h1,h2", *limits)
        for host in ("h1", "h2"):
            isolate = ["bridge", "link", "set", "dev", host, "isolated"]
            self.addCleanup(subprocess.run, [*isolate, "off"], check=True)
            subprocess.run([*isolate, "on"], check=True)
        messages = self.assert_ends(job, ranks, 1)
        self.assertIn("a link between them may be cut", messages)
        self.assertRegex(messages, r"rank 0 \(pid \d+ on h1\)[^;]*waiting for rank 1")
