"""A recommender's vectors in NumPy, and its user tower under ONNX Runtime."""

from harness import optional, settings, skip_unless
from onnx_harness import feeds_of, np
from recommenders import ShopTest, log_of
from test_retrieval import PLAIN, RAW

onnxruntime = optional("onnxruntime")


@skip_unless(onnxruntime, "onnxruntime")
class Vectors(ShopTest):
    def exported(self, name, *arguments):
        self.run_troupe(
            "export", "run/model", "--format", "npy", "--out", f"{name}.npy", *arguments
        )
        names = (self.folder / f"{name}.ids.txt").read_text().splitlines()
        return dict(zip(names, np.load(self.folder / f"{name}.npy"), strict=True))

    def test_their_products_are_the_models_scores(self):
        self.write("plain.yaml", PLAIN)
        for config in ("c.yaml", "plain.yaml"):
            self.train("--overwrite", config=config)
            items, users = self.exported("items"), self.exported("users", "--users", "events.csv")
            rankings = self.rankings(self.events, *settings("decode.exclude_seen=false"))
            self.assertEqual(list(users), list(rankings))
            for user, scores in rankings.items():
                self.assertEqual(set(scores), set(items))
                gaps = [users[user] @ items[item] - score for item, score in scores.items()]
                self.assertLess(np.ptp(gaps), 1e-4)

    def test_the_user_tower_exports_to_onnx(self):
        short = settings("data.fields.time_gap.log=false")
        self.write(
            "items.csv", (self.folder / "items.csv").read_text().replace("a-rather-long-", "")
        )
        events = [
            (user, item.removeprefix("a-rather-long-"), time) for user, item, time in self.events
        ]
        self.write("events.csv", log_of(events))
        for keys in ([], RAW):
            self.train(*keys, *short, "--overwrite")
            self.run_troupe("export", "run/model", "--format", "onnx", "--out", "m.onnx")
            session = onnxruntime.InferenceSession(self.folder / "m.onnx")
            examples = [one["inputs"] for one in self.predict_json(log_of(events), "--inputs")]
            [found] = session.run(["vectors"], feeds_of(session, examples))
            expected = list(self.exported("users", "--users", "events.csv").values())
            np.testing.assert_allclose(found, expected, atol=1e-4)
