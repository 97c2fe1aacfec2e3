import copy
import datetime
import decimal
import json
import multiprocessing
import os
import pickle
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import troupe
from harness import TIMEOUT_S, wait_until
from support import CLASSIFIER, PackageTest, classifier, events, quick_model, tickets

CLICKS = pd.DataFrame(
    {"site": list("abcd") * 50, "price": np.arange(200.0), "label": [0, 1, 0, 1] * 50}
)
SHORT = {"train.epochs": 1}
BUSY_AT_EXIT = """
import threading, troupe
model, started = troupe.load("model"), threading.Semaphore(0)
def serve(*_):
    while True:
        model.predict(["late box"] * 20)
        started.release()
threading.Thread(target=serve, daemon=True).start()
threading.Thread(target=troupe.nn.run, args=[serve], daemon=True).start()
for _ in range(200):
    started.acquire()
"""


def click_model():
    return quick_model("click_cross", CLICKS, set=SHORT | {"model.features.columns.crosses": 101})


class Answers(PackageTest):
    def printed(self, model, command, *words):
        if not (self.folder / "model").exists():
            model.save(self.folder / "model")
        lines = self.run_troupe(command, "model", *words).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def test_they_are_those_of_the_command(self):
        model, frame = classifier(), tickets(150, 2)
        frame.to_csv(self.folder / "test.csv", index=False)
        expected = self.printed(model, "predict", "test.csv", "--json", "--top-k", "2")
        forms = [frame, pl.from_pandas(frame), frame.to_dict("records"), self.folder / "test.csv"]
        forms += [list(frame.text), frame.text, frame.text.to_numpy(), pl.Series(frame.text)]
        forms += [iter(frame.text), pa.array(frame.text), [text.split() for text in frame.text]]
        for form in forms:
            with self.subTest(type(form).__name__):
                self.assertEqual(model.predict(form, top_k=2), expected)
        [scores] = self.printed(model, "eval", "test.csv", "--by-class")
        self.assertEqual(model.evaluate(frame, by_class=True), scores)

        pooled = model.outputs(frame, "pooled")
        self.assertEqual((pooled.shape, pooled.dtype), ((150, 32), np.float32))
        rows = self.printed(model, "predict", "test.csv", "--output", "pooled")
        np.testing.assert_array_equal(pooled, np.float32(rows))
        rows = self.printed(model, "predict", "test.csv", "--output", "states")
        np.testing.assert_array_equal(model.outputs(frame, "states"), np.float32(rows))

    def test_every_layer_has_outputs(self):
        model = quick_model("classify_lstm", tickets(40), set=SHORT)
        for layer in model.layers:
            self.assertEqual(len(model.outputs(["my card", ""], layer)), 2, layer)
        [pieces] = model.outputs(["a card"], "pieces")
        self.assertEqual([word.shape[1] for word in pieces], [64, 64])
        self.assertEqual(model.outputs([], "pooled").shape, (0, 256))

    def test_each_string_is_one_example_whatever_it_holds(self):
        odd = ["label,text", '{"text": "late"}', "", "late\nbox", "late box"]
        answers = classifier().predict(odd)
        self.assertEqual(len(answers), 5)
        self.assertEqual(answers[3], answers[4])
        self.assertEqual(classifier().predict([]), [])

    def test_a_layer_needs_only_its_own_columns(self):
        config = {"data": {"format": "table", "column_types": {"a": "text", "b": "text"}}}
        config["model"] = {
            name: layer
            for side in "ab"
            for name, layer in {
                f"{side}_words": {"embedding": {"field": side, "dim": 4}},
                f"{side}_bag": {"pool": {"input": f"{side}_words", "kinds": "mean"}},
            }.items()
        } | {
            "cosine": {"cosine": ["a_bag", "b_bag"]},
            "score": {"regression": {"input": "cosine", "target": "score"}},
        }
        rows = [{"a": "x y", "b": "y z", "score": n} for n in range(9)]
        model = quick_model(config, rows, set=SHORT)
        np.testing.assert_array_equal(
            model.outputs(["y z"], "b_bag"), model.outputs(rows[:1], "b_bag")
        )
        with self.assertRaisesRegex(troupe.Error, r"reads \['a', 'b'\]"):
            model.predict(["y z"])

    def test_a_tagger_takes_words_and_gives_spans(self):
        rows = [{"word": ["né", f"w{n % 5}"], "tag": ["B-X", "O"]} for n in range(200)]
        model = quick_model("tag_conll", rows, set={"data.encoding": "latin1"})
        [answer] = model.predict([["né", "w1"]])
        self.assertEqual((answer["tokens"], answer["labels"]), (["né", "w1"], [["B-X"], ["O"]]))
        empty, found = model.predict(["", "\n né w1"], spans=True)
        self.assertEqual(empty, {"spans": []})
        self.assertEqual([(s["start"], s["text"]) for s in found["spans"]], [(2, "né")])

    def test_a_log_gives_each_user_a_list(self):
        log = events()
        model = quick_model("recommend_transformer", log, set={"train.epochs": 2})
        log.to_csv(self.folder / "log.csv", index=False)
        answers = model.predict(log, top_k=10)
        self.assertEqual(answers, self.printed(model, "predict", "log.csv", "--json"))
        self.assertEqual([rows.shape for rows in model.outputs(log, "states")], [(9, 64)] * 120)
        self.assertEqual(model.evaluate(log), self.printed(model, "eval", "log.csv")[0])
        self.assertEqual(model.predict(log, users=[]), [])

    def test_a_decoder_with_subwords_searches_as_it_is_set_to(self):
        pairs = [{"source": text, "target": text} for text in tickets(100).text]
        settings = SHORT | {f"data.fields.{side}.max_size": 60 for side in ("source", "target")}
        run = self.train("translate_attention", train=pairs, set=settings)
        model = troupe.load(run.folder / "model", set={"decode.beam": 3})
        self.assertEqual(len(model.predict(["late box"], top_k=3)[0]["outputs"]), 3)
        self.assertEqual(len(model.predict(["late box"])[0]["outputs"]), 1)


class BadInput(PackageTest):
    def test_an_error_names_the_example_and_the_model_goes_on(self):
        model, good = click_model(), {"site": "a", "price": 1.5}
        before = model.predict([good])
        cases = {
            r"^examples\[600\]: .*'cheap'": [good] * 600 + [good | {"price": "cheap"}],
            r"^examples\[1\]: there is no key 'price'": [good, {"site": "a"}],
            r"^examples\[1\]: expected a dict": [good, None],
            r"^examples\[0\]: a string holds a NUL": [good | {"site": "\0"}],
            r"^examples: there is no column 'price'": CLICKS[["site"]],
            r"put a single example in a list": good,
            r"one row of a frame": CLICKS.iloc[0],
            r"no file 'a film'; put a single example in a list": "a film",
        }
        for message, examples in cases.items():
            with self.subTest(message), self.assertRaisesRegex(troupe.Error, message):
                model.predict(examples)
        self.assertEqual(model.predict([good | {"unread": object()}]), before)
        with self.assertRaisesRegex(troupe.Error, r"^examples\[1\]: .*surrogate"):
            classifier().predict(["a", "\ud800"])
        with self.assertRaisesRegex(troupe.Error, r"^examples\[2\]: 'text': .*not of the kind"):
            classifier().predict([["a"], ["b"], 7, ["c"]])
        with self.assertRaisesRegex(troupe.Error, "did you mean 'pooled'"):
            classifier().outputs(["a"], "poled")
        with self.assertRaisesRegex(troupe.Error, "nowhere"):
            troupe.load("nowhere")

    def test_any_value_gives_an_answer_or_an_error(self):
        atoms = [None, True, -1, 2**70, 1e400, float("nan"), "", "a b", "\0", "\ud800", b"\xff"]
        atoms += [object(), 1j, decimal.Decimal("1.5"), datetime.date.min, np.float16(1), pd.NaT]
        rng = random.Random(1)

        def value(depth):
            parts = [value(depth - 1) for _ in range(rng.randrange(3))] if depth else []
            keyed = dict(zip(rng.sample(["text", "site", "price", 0], 4), parts, strict=False))
            whole = {"text": parts, "site": rng.choice(atoms), "price": rng.choice(atoms)}
            return rng.choice([rng.choice(atoms), parts, tuple(parts), keyed, whole])

        outcomes = set()
        for model in (classifier(), click_model()):
            calls = [model.predict, model.evaluate, lambda x, m=model: m.outputs(x, m.layers[0])]
            calls += [
                lambda x, m=model: m.predict(["a"], top_k=x),
                lambda x, m=model: m.outputs([], x),
            ]
            calls += [lambda x, m=model: m.predict(x, spans=True, users=x, candidates=x)]
            for _ in range(1500):
                given = rng.choice([value(2), [value(2)], [value(1), value(1)]])
                try:
                    with warnings.catch_warnings(action="ignore"):
                        rng.choice(calls)(given)
                    outcomes.add("answer")
                except troupe.Error:
                    outcomes.add("error")
        self.assertEqual(outcomes, {"answer", "error"})


class Sharing(PackageTest):
    def test_threads_get_the_answers_that_one_does(self):
        model, texts = classifier(), list(tickets(400, 3).text)

        def ask(text):
            return model.predict([text]), model.outputs([text], "pooled").tolist()

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(ask, texts)), list(map(ask, texts)))

    def test_other_threads_run_during_a_request(self):
        os.mkfifo(pipe := self.folder / "pipe")
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(classifier().predict, pipe)
            with pipe.open("w") as lines:  # It opens once the request has.
                expected = classifier().predict(["late box"])
                lines.write("late box\n")
            self.assertEqual(waiting.result(TIMEOUT_S), expected)

    def test_it_outlasts_its_folder_and_can_be_pickled(self):
        frame = tickets(50)
        run = self.train(train=frame)
        model = troupe.load(run.folder / "model")
        expected = model.predict(frame), model.evaluate(frame)
        (run.folder / "model/weights.safetensors").write_bytes(b"")  # As `cp` begins.
        self.train(train=tickets(99, 5), set={"model.states.lstm.hidden": 3}, overwrite=True)
        with self.assertRaisesRegex(troupe.Error, "replaced by another"):
            run.model.predict(frame)
        for same in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
            self.assertEqual((same.predict(frame), same.evaluate(frame)), expected)
            self.assertEqual(same.outputs(frame, "pooled").shape, (50, 32))

    def test_python_exits_while_daemon_threads_use_it(self):
        classifier().save(self.folder / "model")
        self.python(BUSY_AT_EXIT)

    def test_it_works_in_a_child_that_was_forked_while_it_was_busy(self):
        wide = {"model.states.lstm.hidden": 128, "train.epochs": 1}
        run = self.train(CLASSIFIER, train=tickets(50), set=wide)
        models = [troupe.load(run.folder / "model", threads=2)]
        frame = tickets(300)
        expected = models[0].predict(frame), models[0].evaluate(frame)
        served, done = [], threading.Event()

        def serve():
            while not done.is_set():
                served.append(len(models[0].predict(frame)))

        def check():
            assert (models[0].predict(frame), models[0].evaluate(frame)) == expected
            models.clear()

        busy = threading.Thread(target=serve)
        busy.start()
        self.addCleanup(busy.join)
        self.addCleanup(done.set)
        wait_until(lambda: served)
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
            with warnings.catch_warnings(action="ignore"):
                child.start()
            child.join(TIMEOUT_S)
            self.assertEqual(child.exitcode, 0)
