"""--profile: the trace and the tables."""

import json
import re
import unittest
from collections import Counter

from harness import TroupeTest


class Profile(TroupeTest):
    def test_each_actor_of_each_rank_has_a_track_of_nested_spans(self):
        words = ["train", "c.yaml", "--out", "run", "--workers", "2", "--servers", "1"]
        result = self.run_troupe(*words, "--profile")
        events = json.loads((self.folder / "run/profile.json").read_text())["traceEvents"]
        ranks = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
        tracks = {
            e["tid"]: (ranks[e["pid"]], e["args"]["name"])
            for e in events
            if e["name"] == "thread_name"
        }
        spans = {track: [] for track in tracks.values()}
        for event in events:
            if event["ph"] == "X":
                spans[tracks[event["tid"]]].append(event)

        self.assertIn(("rank 0", "reporter"), spans)
        self.assertNotIn(("rank 2", "compute"), spans)
        steps = json.loads(result.stdout)["steps"]
        for rank in "rank 0", "rank 1":
            names = [span["name"] for span in spans[rank, "compute"]]
            self.assertEqual(names.count("a forward and backward pass"), steps)
            self.assertIn("lstm_gates_gradient", names)
        self.assertIn("wait", {span["cat"] for span in spans["rank 2", "exchange"]})

        # Perfetto drops a span that ends after the one that it started in.
        for track in spans.values():
            ends = []
            for span in track:
                start, end = (round(1000 * t) for t in (span["ts"], span["ts"] + span["dur"]))
                ends = [other for other in ends if other > start]
                self.assertLessEqual(end, min(ends, default=end))
                ends.append(end)

        # Each product has two of its size in the backward pass.
        done = Counter()
        for span in spans["rank 0", "compute"]:
            done[span["name"]] += span.get("args", {}).get("operations", 0)
        self.assertEqual(set(+done), {"linear", "matmul", "weight_gradient"})
        self.assertEqual(done["matmul"], done["weight_gradient"])
        self.assertGreater(done["linear"], done["matmul"])  # It serves the dev set too.
        self.assertRegex(result.stderr, r"\nweight_gradient .*% +\d")

        calls = sum(span["name"] == "lstm_gates" for track in spans.values() for span in track)
        self.assertRegex(result.stderr, re.compile(rf"^lstm_gates +{calls} +\d", re.MULTILINE))
        self.assertRegex(result.stderr, r"waiting for other ranks over(.*\n)+the loss of a step")

    def test_it_changes_no_weight_and_goes_with_its_run(self):
        self.run_troupe("train", "c.yaml", "--out", "run", "--profile")
        weights = self.folder / "run/model/weights.safetensors"
        profiled = weights.read_bytes()
        self.run_troupe("train", "c.yaml", "--out", "run", "--overwrite")
        self.assertEqual(weights.read_bytes(), profiled)
        self.assertFalse((self.folder / "run/profile.json").exists())


if __name__ == "__main__":
    unittest.main()
