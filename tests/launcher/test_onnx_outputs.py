"""The outputs of an exported model: its heads, and the rows of its layers."""

import json

from harness import reviews, settings
from onnx_harness import (
    HISTORIES,
    TEXTS,
    OnnxTest,
    embedding,
    feeds_of,
    histories,
    log_softmax,
    np,
    recurrent,
    softmax,
)
from test_shipped_configs import conll


class Outputs(OnnxTest):
    def test_regressions_and_sigmoids(self):
        rows = [
            f"w{n % 7} w{n % 3},{n % 7},{'a b' if n % 2 else 'c'},{1 + n % 2}" for n in range(20)
        ]
        table = "\n".join(["text,stars,topics,trust", *rows, ""])
        types = {"text": "text", "topics": "list"}
        heads = {
            "stars": {"regression": {"input": "mean", "target": "stars"}},
            "topics": {
                "sigmoid": {"input": "mean", "target": "topics", "example_weights": "trust"}
            },
        }
        model = {"words": embedding("text"), "mean": {"pool": {"input": "words", "kinds": "mean"}}}
        self.fit(model | heads, table, format="table", column_types=types)
        session, ids = self.export()
        self.assertEqual([one.name for one in session.get_inputs()], ["text", "text_lengths"])
        answers = self.predict_json(table, "--inputs", "--top-k", 3)
        feeds = feeds_of(session, [one["inputs"] for one in answers])
        topics, stars = session.run(["logits", "stars.logits"], feeds)
        for answer, logits, number in zip(answers, topics, stars, strict=True):
            chosen = logits[[ids[label] for label in answer["labels"]]]
            self.assertEqual(len(chosen), 3)
            self.assert_close(1 / (1 + np.exp(-chosen)), answer["scores"])
            self.assert_close(number, answer["heads"]["stars"]["values"])

    def test_every_head_has_an_output(self):
        model = {
            "words": embedding("text"),
            "mean": {"pool": {"input": "words", "kinds": "mean"}},
            "most": {"pool": {"input": "words", "kinds": "max"}},
            "side": softmax("mean", "label"),
            "label": softmax("most", "label"),
        }
        self.fit(model, reviews(40, 1))
        self.check_scores(TEXTS)
        session, ids = self.export()
        self.assertEqual([one.name for one in session.get_outputs()], ["logits", "side.logits"])
        self.assertEqual(
            json.loads(session.get_modelmeta().custom_metadata_map["side.labels"]), [*ids]
        )
        [side] = session.run(["side.logits"], feeds_of(session, [{"text": [2, 5, 3]}]))
        weights = self.tensors()
        mean = weights["words.weight"][[2, 5, 3]].mean(0)
        self.assert_close(side[0], weights["side.weight"] @ mean + weights["side.bias"])

    def test_a_layers_rows(self):
        model = {
            "words": embedding("word"),
            "letters": embedding("letters", 3),
            "spelling": {"pool": {"input": "letters", "kinds": "sum"}},
            "tokens": {"concat": ["words", "spelling"]},
            "mean": {"pool": {"input": "words", "kinds": "mean"}},
            "spread": {"expand": {"input": "mean", "like": "words"}},
            "all": {"concat": ["tokens", "spread"]},
            "tag": softmax("all", "tag"),
        }
        fields = {"letters": {"column": "word", "characters": True}}
        self.fit(model, conll(40, 1), format="conll", fields=fields)
        weights = self.tensors()
        example = {"word": [2, 4], "letters": [[1, 2, 3], [3, 2, 2]]}
        words = weights["words.weight"][example["word"]]
        letters = weights["letters.weight"][np.array(example["letters"])]
        for layer, rows in [("mean", words.mean(0)), ("words", words), ("letters", letters)]:
            session, _ = self.export("--output", layer)
            [output] = session.run(["output"], feeds_of(session, [example]))
            self.assertEqual(output.shape, (1, *rows.shape))
            self.assert_close(output[0], rows)
            self.assertEqual(len(session.get_inputs()), 3 if layer == "letters" else 2)

    def test_a_users_vector_is_what_predict_gives(self):
        model = {
            "items": embedding("items", previous=True),
            "states": recurrent("gru", "cudnn", "items"),
            "next": softmax("states", "items"),
        }
        self.fit(model, histories(), format="histories")
        session, _ = self.export("--output", "states.last")
        examples = [one["inputs"] for one in self.predict_json(HISTORIES, "--inputs")]
        [vectors] = session.run(None, feeds_of(session, examples))
        printed = self.run_troupe(
            "predict", "run/model", "--output", "states.last", stdin=HISTORIES
        )
        self.assert_close(vectors, [json.loads(line) for line in printed.stdout.splitlines()])

    def test_the_logits_are_calibrated(self):
        self.train(*settings("train.calibrate=true"))
        temperature = self.read_json("run/model/model.json")["temperatures"]["label"]
        self.assertGreater(abs(temperature - 1), 0.05)
        self.check_scores("w1 w2\nw3\n")

    def test_a_head_with_inputs_of_its_own(self):
        model = {
            "words": embedding("text"),
            "keys": embedding("keys"),
            "mean": {"pool": {"input": "words", "kinds": "mean"}},
            "most": {"pool": {"input": "keys", "kinds": "max"}},
            "side": softmax("most", "label"),
            "label": softmax("mean", "label"),
        }
        self.fit(model, reviews(40, 1), fields={"keys": {"column": "text", "raw": True}})
        self.check_scores(TEXTS)
        session, ids = self.export("--all-heads")
        answers = self.predict_json(TEXTS, "--inputs")
        [side] = session.run(["side.logits"], feeds_of(session, [one["inputs"] for one in answers]))
        for answer, chances in zip(answers, np.exp(log_softmax(side)), strict=True):
            own = answer["heads"]["side"]
            self.assert_close(chances[ids[own["labels"][0]]], own["scores"][0])
