"""Models that a release stored open in every later one. Never regenerate these fixtures."""

import json
import shutil

from harness import ROOT, TroupeTest

FIXTURES = ROOT / "tests/fixtures/models"


class StoredModels(TroupeTest):
    def test_each_gives_the_scores_and_answers_that_it_gave_when_it_was_stored(self):
        folders = sorted(FIXTURES.iterdir())
        self.assertTrue(folders)
        for folder in folders:
            with self.subTest(folder.name):
                expected = json.loads((folder / "scores.json").read_text())
                scores = json.loads(
                    self.run_troupe("eval", folder / "model", folder / "test.txt").stdout
                )
                self.assertLessEqual(expected.keys(), scores.keys())
                for name, value in expected.items():
                    self.assertAlmostEqual(scores[name], value, places=5)
                answers = self.run_troupe("predict", folder / "model", folder / "input.txt").stdout
                self.assertEqual(answers, (folder / "answers.txt").read_text(encoding="utf-8"))

    def test_a_later_version_is_refused(self):
        shutil.copytree(FIXTURES / "v1-bag/model", self.folder / "model")
        self.write(
            "model/model.json", json.dumps({**self.read_json("model/model.json"), "version": 99})
        )
        self.assertIn("format version 99", self.run_troupe("predict", "model", status=2).stderr)

    def test_each_stored_checkpoint_goes_on_as_it_did_when_it_was_stored(self):
        folders = sorted((FIXTURES.parent / "checkpoints").iterdir())
        self.assertTrue(folders)
        for folder in folders:
            with self.subTest(folder.name):
                shutil.rmtree(self.folder)
                shutil.copytree(folder, self.folder)
                result = self.train("--resume", config="config.yaml")
                self.assertIn("resuming after step 7", result.stderr)
                summary = json.loads(result.stdout)
                for name, value in self.read_json("expected.json").items():
                    self.assertAlmostEqual(summary[name], value, places=9, msg=name)

    def test_stored_checksums_are_still_checked(self):
        shutil.copytree(FIXTURES / "v1-checksums", self.folder / "stored")
        weights = self.folder / "stored/model/weights.safetensors"
        weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
        said = self.run_troupe("eval", "stored/model", "stored/test.txt", status=2).stderr
        self.assertIn("'words.weight' is damaged: a checksum is wrong, within its rows 4096", said)

    def test_a_stored_start_still_tells_its_data_from_other_data(self):
        shutil.copytree(FIXTURES.parent / "starts/v1", self.folder, dirs_exist_ok=True)
        other = ["--set", "data.train=dev.txt"]
        said = self.train("--resume", *other, config="config.yaml", status=2).stderr
        self.assertIn("when the run began", said)
        self.assertIn("starts afresh", self.train("--resume", config="config.yaml").stderr)
