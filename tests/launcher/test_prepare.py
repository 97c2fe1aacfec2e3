"""`troupe prepare`, and training on data that is shuffled by blocks."""

import json
import shutil
from pathlib import Path

from harness import ROOT, TROUPE, TroupeTest, reviews, settings


class Prepare(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("train.txt", reviews(1000, 1) * 600)  # A few parts, and a hundred blocks.
        self.changes = settings(
            "data.cache=cache", "train.shuffle_blocks=8", "train.reproducible=true"
        )

    def prepare(self, *words: str) -> dict[str, dict[str, object]]:
        result = self.run_troupe("prepare", "c.yaml", "--json", *self.changes, *words)
        return dict(json.loads(result.stdout))

    def steps(self, count: int, *words: str, out: str = "run") -> str:
        words = (*self.changes, *settings(f"train.max_steps={count}"), *words)
        return str(self.train(*words, out=out).stderr)

    def test_any_workers_write_the_same_file_which_another_build_then_trains_on(self) -> None:
        alone = self.prepare("--threads", "1")
        self.assertEqual((alone["train"]["examples"], alone["dev"]["examples"]), (600000, 40))
        self.assertIsNone(alone["dev"]["file"])
        file = Path(str(alone["train"]["file"]))
        content = file.read_bytes()
        self.assertLess(len(content), (self.folder / "train.txt").stat().st_size / 2)
        shutil.rmtree(self.folder / "cache")
        self.assertEqual(self.prepare("--workers", "3"), alone)
        self.assertEqual(file.read_bytes(), content)
        self.assertEqual(list(file.parent.glob(f"{file.name}*")), [file])

        other_build = self.folder / "troupe"
        other_build.write_bytes(Path(TROUPE).read_bytes() + b"another build")
        other_build.chmod(0o700)
        words = ["train", "c.yaml", "--out", "run", *self.changes, *settings("train.max_steps=1")]
        with file.open("rb"):  # Or a new file could take its number.
            inode = file.stat().st_ino
            self.run_program(other_build, *words)
            self.assertEqual([one.stat().st_ino for one in file.parent.glob("*-ids")], [inode])

    def test_it_shows_a_bar_on_a_terminal_and_names_a_bad_line(self) -> None:
        with (self.folder / "train.txt").open("a") as file:
            file.write("pos\n")
        words = ["prepare", "c.yaml", *self.changes]
        said = self.run_program(TROUPE, *words, status=2, TROUPE_TERMINAL_COLUMNS="100")
        self.assertRegex(said, r"\[#*\.+\] preparing the data: reading")
        self.assertIn("train.txt:600001: ", said)
        said = self.run_troupe(*words, "--workers", "2", status=2).stderr
        self.assertEqual(said.count("train.txt:600001: "), 1)

    def test_a_run_resumes_on_other_workers_through_damage_to_the_same_weights(self) -> None:
        self.steps(40, out="whole")
        self.steps(15, "--workers", "2")
        file = Path(str(self.prepare()["train"]["file"]))
        content = bytearray(file.read_bytes())
        for at in range(1000, len(content) * 3 // 4, 1000):
            content[at] ^= 1
        file.write_bytes(content)
        said = self.steps(40, "--resume", "--workers", "3")
        self.assertIn("the file is damaged, so the data is prepared again", said)
        self.assertEqual(self.weights("run"), self.weights("whole"))

    def test_a_run_keeps_the_order_that_it_began_with(self) -> None:
        released = settings("data.as_released=true")
        self.steps(20, *released, out="whole")
        self.steps(20, out="by-blocks")
        self.steps(10, *released)
        self.steps(20, "--resume")
        self.assertEqual(self.weights("run"), self.weights("whole"))
        self.assertNotEqual(self.weights("run"), self.weights("by-blocks"))
        for setting in ("data.as_released=true", "train.shuffle=false", "train.shuffle_blocks=9"):
            words = ["--resume", *self.changes, *settings(setting)]
            self.assertIn("cannot be resumed", self.train(*words, out="by-blocks", status=2).stderr)

    def test_a_released_checkpoint_resumes_though_its_data_is_now_read_otherwise(self) -> None:
        shutil.copytree(ROOT / "tests/fixtures/corrected/v1", self.folder, dirs_exist_ok=True)
        expected = self.read_json("expected.json")
        for steps in (9, expected["steps"]):
            resumed = self.train("--resume", f"--set=train.max_steps={steps}", config="config.yaml")
        self.assertAlmostEqual(json.loads(resumed.stdout)["loss"], expected["loss"], places=9)
        self.train("--overwrite", config="config.yaml")
        self.assertIn("\\</s>", self.read_json("run/model/model.json")["vocabularies"]["text"])
