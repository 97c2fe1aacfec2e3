"""Servers, sharded tables and the planner, on one machine."""

import json
import os
import random
import shutil
import subprocess
import unittest

from harness import MPIRUN, TIMEOUT_S, TROUPE, TroupeTest, settings

BAG = """\
data: {train: wide.txt, fields: {text: {hash_words: true, buckets: 300000}}}
model:
  words: {embedding: {field: text, dim: 128}}
  pooled: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 128, epochs: 1, optimizer: adagrad}
"""


class Cluster(TroupeTest):
    def plan(self, *arguments, config="c.yaml"):
        return json.loads(self.run_troupe("plan", config, "--json", *arguments).stdout)

    def write_bag(self, lines):
        rng = random.Random(1)
        words = (" ".join(str(rng.getrandbits(64)) for _ in range(20)) for _ in range(lines))
        self.write("wide.txt", "".join(f"{at % 2} {text}\n" for at, text in enumerate(words)))
        self.write("bag.yaml", BAG)

    def test_servers_are_the_last_ranks_under_the_launcher_and_under_mpirun(self):
        served = ["--servers", 2, *settings("cluster.tables=server")]
        self.train("--workers", 2, *served, out="launched")
        self.train(*served, ranks=4, out="bare")
        self.assertEqual(self.weights("launched"), self.weights("bare"))
        roles = [rank["role"] for rank in self.read_json("bare/status.json")["ranks"]]
        self.assertEqual(roles, ["worker", "worker", "server", "server"])
        scores = self.run_troupe("eval", "bare/model", "dev.txt", "--workers", 3).stdout
        self.assertEqual(json.loads(scores)["accuracy"], 1)

    def test_ranks_of_different_builds_stop_at_the_start(self):
        other = shutil.copy(TROUPE, self.folder / "other")
        with other.open("ab") as program:
            program.write(b"another build")
        words = ["train", "c.yaml", "--out", "run"]
        command = [*MPIRUN, "-np", "1", TROUPE, *words, ":", "-np", "1", other, *words]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
        )
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "rank 1 on .* differs from rank 0: the hash of the build")

    def test_plan_shows_types_placements_and_ranks_for_thousands_of_workers(self):
        text = self.run_troupe("plan", "c.yaml", "--workers", 4000, "--servers", 8).stdout
        self.assertRegex(text, r"states +float32 \[examples, tokens, 16\]")
        self.assertRegex(text, r"words.weight +\[\d+, 8\] +sparse +\w+ +.* rows on each worker")
        self.assertRegex(text, r"0 to 3999, each +worker")
        self.assertEqual(len(self.plan("--workers", 4000, "--servers", 8)["ranks"]), 4008)
        self.assertFalse((self.folder / "run").exists())

    def test_plan_predicts_the_bytes_of_a_step(self):
        for shape in (
            ["--workers", 3, *settings("cluster.tables=replicated")],
            ["--workers", 3, *settings("cluster.tables=sharded")],
            ["--workers", 2, "--servers", 1, *settings("cluster.staleness=1")],
        ):
            long_run = [*shape, *settings("data.dev=", "train.epochs=10")]
            summary = json.loads(self.train("--overwrite", *long_run).stdout)
            planned = sum(rank["sent_bytes_per_step"] for rank in self.plan(*long_run)["ranks"])
            self.assertAlmostEqual(planned * summary["steps"] / summary["bytes_sent"], 1, delta=0.1)

    @unittest.skipIf(os.environ.get("TROUPE_SANITIZE"), "a sanitizer has memory of its own")
    def test_plan_predicts_the_memory_of_a_large_table_with_its_index_and_moments(self):
        self.write_bag(40000)
        keyed = settings("data.fields.text={raw: true}", "model.words.embedding.dim=32")
        for shape in (["--workers", 2], keyed, ["--workers", 2, *keyed]):
            planned = self.plan(*shape, config="bag.yaml")["ranks"][0]["memory_bytes"] / 2**20
            summary = json.loads(self.train("--overwrite", *shape, config="bag.yaml").stdout)
            for peak in summary["peak_rss_mb"]:
                self.assertAlmostEqual(planned / peak, 1, delta=0.1, msg=f"{shape} {peak}")

    def test_plan_gives_the_fullest_rank_where_a_table_has_fewer_buckets_than_owners(self):
        self.write_bag(200)
        keyed = settings("data.fields.text={raw: true}", "model.words.embedding.capacity=2000")
        alone = self.plan(*keyed, config="bag.yaml")["ranks"][0]["weight_bytes"]
        split = [*keyed, "--workers", 4, *settings("cluster.tables=sharded")]
        self.assertEqual(self.plan(*split, config="bag.yaml")["ranks"][0]["weight_bytes"], alone)

    def test_doctor_reports_the_machine(self):
        report = self.run_troupe("doctor").stdout
        self.assertRegex(report, r"CPU .* vectors of \d+ bits.*\nMPI +Open MPI v\d")
        self.assertRegex(report, "GPU +none: .*(driver|plug-in)")

    def test_hosts_that_do_not_fit_are_refused(self):
        self.write("hosts", "a slots=2  # two\n\nb cores=2\n")
        for arguments, message in (
            (["--hosts", "a:2,b:0"], "--hosts: expected HOST or HOST:RANKS"),
            (["--hosts=-oProxy"], "--hosts: expected HOST"),
            (["--hostfile", "hosts"], "hosts:3: expected a host and perhaps slots=RANKS"),
            (["--hosts", "a,b", "--servers", 2], "room for 2 ranks"),
        ):
            self.assertIn(message, self.train(*arguments, status=2).stderr)

    def test_this_machine_as_the_only_host_needs_no_ssh(self):
        self.train("--hosts", "localhost:2")
        self.assertEqual(len(self.read_json("run/status.json")["ranks"]), 2)
