"""Runs the listings of docs/tutorial.md in order, in a stand-in for the checkout."""

import json
import re
import shutil
import sys
from pathlib import Path

from harness import ROOT, TROUPE, TroupeTest, listings, optional, skip_unless


@skip_unless(Path("/usr/share/wordnet").exists(), "wordnet-base")
class Tutorial(TroupeTest):
    def test_every_listing_works(self):
        for folder in ("configs", "scripts"):
            shutil.copytree(ROOT / folder, self.folder / folder)
        (self.folder / "build/release").mkdir(parents=True)
        (self.folder / "build/release/bin").symlink_to(Path(TROUPE).parent)
        script = "".join(listings("tutorial.md", "sh"))
        printed = self.run_program("bash", "-euo", "pipefail", "-c", script, timeout=280)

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
