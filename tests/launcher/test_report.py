"""report.html, as a parser of HTML sees it."""

import json
import math
from html.parser import HTMLParser

from harness import ROOT, TroupeTest, reviews, settings
from test_heads import JOINT, requests

MARKUP = '<script>alert(1)</script> <img src=x onerror=alert(1)> &amp; "quoted" </td>'
TAGS = """html head meta style title body main h1 h2 h3 p pre dl div dt dd table tr th td figure
    figcaption span svg g line text polyline circle"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.tables, self.lines = set(), set(), [], [], []
        self.in_cell = False
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        self.in_cell = tag in ("th", "td")
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag == "polyline":
            corners = dict(attributes)["points"].split()
            self.lines.append([tuple(map(float, corner.split(","))) for corner in corners])
        elif self.in_cell:
            self.tables[-1][-1].append("")

    def errors(self, number=0):
        return [table for table in self.tables if table[0][0] == "Loss"][number]

    def handle_endtag(self, tag):
        self.in_cell = False

    def handle_data(self, data):
        self.texts.append(data)
        if self.in_cell:
            self.tables[-1][-1][-1] += data


class Report(TroupeTest):
    def page(self, out="run"):
        return Page(self.folder / out / "report.html")

    def test_it_has_the_curves_the_placement_and_the_worst_errors(self):
        self.write("dev.txt", "neg good good good\n" + reviews(20, 2) + "pos w1 bad\n")
        self.train("--workers", 2, *settings("cluster.tables=sharded"))
        page = self.page()
        confusion, errors, classes, ranks, parameters = page.tables
        self.assertLess(page.texts.index("macro_f1"), page.texts.index("Confusion matrix"))
        neg = sum(line.startswith("neg") for line in reviews(20, 2).splitlines())
        self.assertEqual(
            confusion, [["", "neg", "pos"], ["neg", str(neg), "1"], ["pos", "1", str(20 - neg)]]
        )
        self.assertIn(["neg", *[f"{neg / (neg + 1):.4f}"] * 3, str(neg + 1)], classes)
        self.assertEqual([row[:2] for row in ranks[1:]], [["0", "worker"], ["1", "worker"]])
        self.assertIn(["words.weight", "[33, 8]", "sharded"], [row[:3] for row in parameters])

        training, dev = page.lines[:2]
        self.assertEqual((len(training), len(dev)), (6, 4))
        self.assertLess(training[0][1], training[-1][1])  # The loss falls down the page.
        self.assertIn("Tokens a second", page.texts)

        self.assertIn("gets 2 of the 22 dev examples wrong", "".join(page.texts))
        self.assertCountEqual(
            [row[1:] for row in errors[1:]],
            [["good good good", "neg", "pos"], ["w1 bad", "pos", "neg"]],
        )
        [answer] = self.predict_json(errors[1][1], "--top-k", 2)
        self.assertAlmostEqual(float(errors[1][0]), -math.log(answer["scores"][1]), delta=0.006)

    def test_users_text_stays_text_and_nothing_is_fetched(self):
        self.write("train.txt", reviews(200, 1).replace("pos", "<b>pos"))
        self.write("dev.txt", f"neg good {MARKUP} \x1b[31m\nneg {'good é ' * 300}\n")
        self.write("c.yaml", (self.folder / "c.yaml").read_text().replace("words", "<i>words"))
        self.train(out="<u>run")
        page = self.page("<u>run")
        self.assertLessEqual(page.tags, set(TAGS.split()))
        self.assertFalse(page.attributes & {"src", "href", "onerror"})
        rows = [row[1:] for row in page.errors()]
        self.assertIn([f"good {MARKUP} ␛[31m", "neg", "<b>pos"], rows)
        self.assertLess(max(len(row[0]) for row in rows), 700)
        self.assertIn("Troupe run <u>run", page.texts)

    def test_each_task_shows_its_own_kind_of_error(self):
        for name in ("v1-bag", "v1-clicks", "v1-recommender", "v1-tagger", "v1-translator"):
            with self.subTest(name):
                stored = ROOT / "tests/fixtures/models" / name
                data = stored / "test.txt"
                changes = [f"data.train={data}", f"data.dev={data}", "train.max_steps=1"]
                changes += ["train.optimizer={sgd: {rate: 0}}", "data.test_items=0"]
                if name == "v1-recommender":
                    changes[0] = "data.train=many.txt"
                    self.write(
                        "many.txt",
                        "user " + " ".join(f"x{n}" for n in range(99)) + "\n" + data.read_text(),
                    )
                self.train(*settings(*changes), config=stored / "model/config.yaml", out=name)
                header, *rows = self.page(name).errors()
                self.assertEqual(header, ["Loss", "Input", "Right", "Predicted"])
                losses = [float(row[0]) for row in rows]
                self.assertEqual(losses, sorted(losses, reverse=True))
                for _, text, right, predicted in rows:
                    self.assertIn(text.split()[-1], data.read_text(encoding="utf-8"))
                    self.assertNotEqual(right, predicted)
                    self.assertIn(
                        right.split("/")[0].split()[0].rstrip(",").lower(),
                        data.read_text(encoding="utf-8").lower(),
                    )

    def test_each_head_has_its_results_and_its_errors(self):
        self.write("c.yaml", JOINT)
        self.write("train.txt", requests(100, 1))
        self.write("dev.txt", requests(9, 2) + "fare\tfly to\tO O\nfare\tpay rome\tO O\n")
        self.train()
        page = self.page()
        order = [
            "intent",
            "accuracy",
            "slots",
            "f1",
            "Errors of intent",
            "Errors of slots",
            "Curves",
        ]
        self.assertEqual(sorted(order, key=page.texts.index), order)
        self.assertEqual([row[1:] for row in page.errors(0)[1:]], [["fly to", "fare", "flight"]])
        self.assertEqual(
            [row[1:] for row in page.errors(1)[1:]], [["pay rome", "rome/O", "rome/B-city"]]
        )

    def test_a_language_model_shows_the_token_that_it_expected_least(self):
        self.write("train.txt", "a b c d\n" * 200)
        self.write("dev.txt", "a b c d\na b c a\n")
        model = {
            "words": {"embedding": {"field": "text", "previous": True, "dim": 8}},
            "next": {"softmax": {"input": "words", "target": "text"}},
        }
        data = {"train": "train.txt", "dev": "dev.txt", "format": "text"}
        train = {"epochs": 9, "optimizer": {"adam": {"rate": 0.1}}}
        self.write("c.yaml", json.dumps({"data": data, "model": model, "train": train}))
        self.train()
        worst = self.page().errors()[1]
        self.assertEqual(worst[1], "a b c a")
        self.assertIn(worst[2], ("a", "</s>"))

    def test_a_run_that_stops_or_fails_has_one_too(self):
        job, ranks = self.start_endless_job(*settings("train.log_every_steps=1"))
        job.terminate()
        self.assert_ends(job, ranks, 75)
        self.assertIn("stopped", self.page().texts)
        self.assertEqual(len(self.page().lines[0]), min(self.status()["step"], 300))

        self.train("--overwrite", *settings("train.optimizer={sgd: {rate: 1e38}}"), status=1)
        self.assertIn("failed", self.page().texts)
