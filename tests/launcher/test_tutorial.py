"""Runs the listings of the tutorials in order, in a stand-in for the checkout."""

import json
import re
import shutil
import sys
from pathlib import Path

from harness import ROOT, TROUPE, TroupeTest, listings, optional, skip_unless


class Tutorials(TroupeTest):
    def run_listings(self, page):
        for folder in ("configs", "scripts"):
            shutil.copytree(ROOT / folder, self.folder / folder)
        (self.folder / "build/release").mkdir(parents=True)
        (self.folder / "build/release/bin").symlink_to(Path(TROUPE).parent)
        script = "".join(listings(page, "sh"))
        return self.run_program("bash", "-euo", "pipefail", "-c", script, timeout=280)

    @skip_unless(optional("faiss"), "faiss")
    def test_every_listing_for_recommenders_works(self):
        lines = self.run_listings("recommender_tutorial.md").splitlines()
        [scores] = (json.loads(line) for line in lines if line.startswith('{"examples"'))
        self.assertAlmostEqual(scores["hr_at_10"], 0.4, delta=0.05)
        known, visitor, new = (line.split("\t")[1].split() for line in lines[-3:])
        self.assertEqual([len(known), len(visitor), len(new)], [10, 10, 3])

        self.folder /= "runs/shop"
        kinds = dict(
            line.split(",")[:2] for line in (self.folder / "items.csv").read_text().split()
        )
        self.assertEqual(kinds[new[0]], kinds[known[0]])
        [listing] = listings("recommender_tutorial.md", "python")
        self.assertEqual(self.run_program(sys.executable, "-c", listing).split(), known)

    @skip_unless(Path("/usr/share/wordnet").exists(), "wordnet-base")
    def test_every_listing_works(self):
        printed = self.run_listings("tutorial.md")
        scores = [
            json.loads(line) for line in printed.splitlines() if line.startswith('{"examples"')
        ]
        first, best = (score["accuracy"] for score in scores)
        self.assertGreater(first, 0.3)  # The commonest label has 0.12.
        self.assertGreater(best, first)
        self.assertEqual(re.findall(r"^(\d) +0\.\d+ +\d+ ", printed, re.MULTILINE), list("1234"))
        self.assertRegex(printed, r"\nnoun\.\w+\n")
        for name in ("first/report.html", "model.onnx", "words.vec"):
            self.assertTrue((self.folder / "runs/tutorial" / name).stat().st_size)

        skip_unless(optional("onnxruntime"), "onnxruntime")(self.check_python)()

    def check_python(self):
        [listing] = listings("tutorial.md", "python")
        words = ["predict", "runs/tutorial/best/model"]
        answer = self.run_troupe(*words, stdin="a small striped bird\n").stdout
        self.assertEqual(self.run_program(sys.executable, "-c", listing), answer)
