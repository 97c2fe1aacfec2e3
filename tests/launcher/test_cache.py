"""The cache of prepared data, as jobs meet it."""

import os
import resource
import subprocess

from harness import TIMEOUT_S, TroupeTest, reviews, settings


class Cache(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("train.txt", reviews(1000, 1) * 70)  # Large enough to be cached.
        self.changes = settings("data.cache=cache", "train.max_steps=3", "train.reproducible=true")

    def start(self, out: str, *words: str, **options: object) -> subprocess.Popen[str]:
        words = ("train", "c.yaml", "--out", out, *self.changes, *words)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return self.start_troupe(*words, text=True, **pipes, **options)

    def test_jobs_and_ranks_that_start_together_share_one_file(self) -> None:
        for job in [self.start("a", "--workers", "2"), self.start("b"), self.start("c")]:
            self.assertNotIn("warning", self.assert_ends(job, [], 0))
        (entry,) = (self.folder / "cache").glob("*.troupe-ids")
        inode = entry.stat().st_ino
        with entry.open("rb"):  # Or a new file could take its number.
            self.train(*self.changes)
            self.assertEqual(entry.stat().st_ino, inode)
        self.assertEqual({self.weights(out) for out in "abc"}, {self.weights("run")})
        self.assertNotIn(" cache:", (self.folder / "run/model/config.yaml").read_text())

    def test_a_run_goes_on_where_no_file_can_hold_its_data(self) -> None:
        def limit_files() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        self.write("train.txt", reviews(1000, 1) * 200)
        job = self.start("full", preexec_fn=limit_files)
        said = job.communicate(timeout=TIMEOUT_S)[1]
        self.assertEqual(job.returncode, 0, said)
        self.assertIn("warning: the prepared data is in memory", said)
        left = {file.suffix for file in (self.folder / "cache").iterdir()}
        self.assertEqual(left - {".hashes"}, {".lock"})  # A hash is kept once a file is not new.
        self.train(*self.changes)
        self.assertEqual(self.weights("full"), self.weights("run"))

    def test_ranks_fall_back_to_the_users_temporary_folder(self) -> None:
        self.write("cache", "a file, where the folder should be")
        environment = os.environ | {"TMPDIR": str(self.folder / "gone")}
        said = self.assert_ends(self.start("run", "--workers", "2", env=environment), [], 0)
        self.assertIn("warning: the prepared data is in memory", said)
