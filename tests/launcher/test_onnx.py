"""ONNX Runtime gives what Troupe gives, on padded batches that hold empty sequences too."""

import contextlib
import json
import random

from harness import ROOT, TroupeTest, listings, optional, reviews, settings, skip_unless
from test_shipped_configs import conll, conllu, fasttext

np = optional("numpy")
onnx = optional("onnx")
onnxruntime = optional("onnxruntime")
safetensors = optional("safetensors.numpy")

TOLERANCE = 1e-4
CELLS = [(kind, form) for kind in ("lstm", "gru") for form in ("cudnn", "basic")]
TEXTS = "good w1 w2 w3 w4 w5\n\nbad\nnew w7 good\n"
HISTORIES = "u i1 i2 i3 i4\nu\nu i7 new\n"
# Large enough that a wrong gate or a lost bias shows.
RANDOM = {"init": {"uniform": 0.6}}


def histories():
    return "".join(f"u {' '.join(f'i{(n + at) % 20}' for at in range(5))}\n" for n in range(40))


def sources():
    rng = random.Random(1)
    return "".join(" ".join(rng.choices("abcdef", k=rng.randint(3, 6))) + "\n" for _ in range(40))


def recurrent(kind, form, source, **options):
    roles = ["bias_ih", "bias_hh"]
    if form == "basic":
        roles = ["bias"] if kind == "lstm" else ["gate_bias", "candidate_bias"]
    layer = {"input": source, "hidden": 5, "form": form, **options}
    return {kind: layer, "parameters": dict.fromkeys(roles, RANDOM)}


def embedding(field, dim=6, **options):
    return {"embedding": {"field": field, "dim": dim, **options}, "parameters": {"weight": RANDOM}}


def softmax(source, target, **options):
    return {"softmax": {"input": source, "target": target, **options}}


def pad(lists, depth, filler):
    """Returns the padded array, and the lengths of each level."""
    sizes, items = [len(lists)], lists
    for _ in range(depth):
        sizes.append(max([1, *map(len, items)]))
        items = [item for inner in items for item in inner]
    values = np.full(sizes, filler, dtype=object)
    lengths = [np.zeros(sizes[: level + 1], dtype=np.int64) for level in range(depth)]

    def place(item, at):
        if len(at) > depth:
            values[at] = item
            return
        lengths[len(at) - 1][at] = len(item)
        for index, inner in enumerate(item):
            place(inner, (*at, index))

    for index, item in enumerate(lists):
        place(item, (index,))
    return values, lengths


def feeds_of(session, examples):
    # Padding that is not zero shows where it leaks.
    kinds = {"int64": (np.int64, 1), "float": (np.float32, 3), "string": (object, "1")}
    feeds = {}
    for given in session.get_inputs():
        if given.name in examples[0]:
            dtype, filler = kinds[given.type[len("tensor(") : -1]]
            lists = [example[given.name] for example in examples]
            values, lengths = pad(lists, len(given.shape) - 1, filler)
            feeds[given.name] = values.astype(dtype)
            for dimension, array in zip(given.shape[1:], lengths, strict=True):
                feeds[dimension + "s"] = array
    return feeds


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@skip_unless(onnx and onnxruntime and safetensors, "onnx, onnxruntime and safetensors")
class Onnx(TroupeTest):
    def fit(self, model, text, train=(), data_files="train.txt", **data):
        self.write("train.txt", text)
        config = {"data": {"train": data_files, **data}, "model": model}
        config["train"] = {"max_steps": 3, "optimizer": {"adam": {"rate": 0.05}}, **dict(train)}
        self.write("c.yaml", json.dumps(config))
        self.train("--overwrite")

    def export(self, *arguments):
        self.run_troupe("export", "run/model", "--format", "onnx", "--out", "m.onnx", *arguments)
        path = str(self.folder / "m.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
        return session, {label: index for index, label in enumerate(labels)}

    def tensors(self):
        return safetensors.load(self.weights("run"))

    def node_types(self, path="m.onnx"):
        """Of the outermost graph."""
        return [node.op_type for node in onnx.load(self.folder / path).graph.node]

    def assert_close(self, ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE)

    def check_scores(self, text, *arguments):
        """Compares the log-probabilities of all labels or items."""
        session, ids = self.export(*arguments)
        answers = self.predict_json(text, "--inputs", "--top-k", 999)
        [logits] = session.run(["logits"], feeds_of(session, [one["inputs"] for one in answers]))
        for answer, scores in zip(answers, log_softmax(logits), strict=True):
            if "items" in answer:
                self.assert_close(scores[[ids[i] for i in answer["items"]]], answer["scores"])
                continue
            rows = [(scores, answer["labels"], answer["scores"])]
            if "tokens" in answer:
                rows = zip(scores, answer["labels"], answer["scores"], strict=False)
            for row, labels, chances in rows:
                self.assertCountEqual(labels, ids)
                self.assert_close(row[[ids[label] for label in labels]], np.log(chances))

    def check_chances(self, text):
        session, ids = self.export()
        answers = self.predict_json(text, "--inputs")
        [logits] = session.run(None, feeds_of(session, [one["inputs"] for one in answers]))
        chances = np.exp(log_softmax(logits))[:, ids["1"]]
        self.assert_close(chances, [answer["scores"][0] for answer in answers])
        self.assertGreater(np.ptp(chances), 10 * TOLERANCE)

    def check_language_model(self):
        """Compares the scores of some continuations, whole and then token by token."""
        session, ids = self.export()
        search = settings("decode={beam: 3, min_length: 2, max_length: 4}")
        texts, starts, expected = [], [], []
        for answer in self.predict_json(TEXTS, "--inputs", "--top-k", 3, *search):
            for output, score in zip(answer["outputs"], answer["scores"], strict=True):
                texts.append(answer["inputs"]["text"] + [ids[word] for word in output.split()])
                starts.append(len(answer["inputs"]["text"]) - 1)
                expected.append(score)
        feeds = feeds_of(session, [{"text": text} for text in texts])
        [logits] = session.run(None, feeds)
        totals = [
            scores[range(start, len(text)), [*text[start + 1 :], ids["</s>"]]].sum()
            for scores, text, start in zip(log_softmax(logits), texts, starts, strict=True)
        ]
        self.assert_close(totals, expected)

        stepper, _ = self.export("--states")
        given = [one for one in stepper.get_inputs() if "." in one.name]
        states = {one.name: np.zeros((1, one.shape[1]), np.float32) for one in given}
        names = [one.name.replace(".last.", ".") for one in stepper.get_outputs()]
        self.assertEqual(sorted(names), sorted(["logits", *states]))
        for at, token in enumerate(texts[0]):
            results = stepper.run(None, feeds_of(stepper, [{"text": [token]}]) | states)
            states = dict(zip(names, results, strict=True))
            self.assert_close(states.pop("logits")[0, 0], logits[0, at])

        self.check_search([""], "--steps")

    def check_search(self, lines, *arguments):
        """Runs the manual's search, and compares it with `predict`."""
        start, _ = self.export(*arguments)
        onnx.checker.check_model(str(self.folder / "m.step.onnx"), full_check=True)
        [listing] = [text for text in listings("export.md", "python") if "def search" in text]
        manual = {}
        with contextlib.chdir(self.folder):
            exec(listing, manual)
        takes_count = [given.name for given in start.get_inputs()] == ["batch_size"]
        found = []
        # A strong penalty makes an untrained model go on past its first token.
        for beam, penalty in [(1, 0), (3, 1), (4, 2)]:
            decode = f"beam: {beam}, length_penalty: {penalty}, max_length: 6, max_length_ratio: 0"
            text = "".join(f"{line}\n" for line in lines)
            for answer in self.predict_json(text, "--inputs", *settings(f"decode={{{decode}}}")):
                inputs = feeds_of(start, [answer["inputs"]])
                inputs = {"batch_size": np.array(1)} if takes_count else inputs
                score, tokens = manual["search"](inputs, beam, penalty, 6)
                self.assertEqual(tokens, answer["outputs"][0].split())
                self.assert_close(score, answer["scores"][0])
                found.append(tokens)
        self.assertGreater(max(map(len, found)), 2)
        return start, manual["step"]

    def for_each_cell(self, check):
        for kind, form in CELLS:
            with self.subTest(kind=kind, form=form):
                check(lambda *words, cell=(kind, form), **more: recurrent(*cell, *words, **more))

    def test_classifiers(self):
        def check(cell):
            model = {
                "words": embedding("text"),
                "states": cell("words", layers=2, bidirectional=True),
                "pooled": {
                    "pool": {"input": "states", "kinds": ["sum", "mean", "max", "first", "last"]}
                },
                "all": {"concat": ["pooled", "states.last", "states.h"]},
                "label": softmax("all", "label"),
            }
            self.fit(model, reviews(40, 1))
            self.check_scores(TEXTS)
            nodes = self.node_types()
            self.assertEqual(nodes.count("LSTM" if "lstm" in model["states"] else "GRU"), 4)
            self.assertNotIn("Scan", nodes)

        self.for_each_cell(check)

    def test_taggers_that_read_characters(self):
        def check(cell):
            model = {
                "words": embedding("word"),
                "letters": embedding("letters"),
                "spelling": cell("letters", reverse=True),
                "tokens": {"concat": ["words", "spelling.last"]},
                "states": cell("tokens", bidirectional=True),
                "tag": softmax("states", "tag"),
            }
            fields = {"letters": {"column": "word", "characters": True}}
            self.fit(model, conll(40, 1), format="conll", fields=fields)
            self.check_scores("a\nnewish\nbmak\n\ncça\n")

        self.for_each_cell(check)

    def test_language_models(self):
        def check(cell):
            model = {
                "words": embedding("text", 5, previous=True),
                "states": cell("words", layers=2),
                "next": softmax("states", "text") | {"share": "words"},
            }
            self.fit(model, reviews(40, 1), {"window": 5, "batch_size": 4}, format="text")
            self.check_language_model()

        self.for_each_cell(check)

    def test_recommenders(self):
        def check(cell):
            model = {
                "user": embedding("user", 5),
                "items": embedding("items", previous=True),
                "states": cell("items", initial_h="user"),
                "next": softmax("states", "items", samples=8),
            }
            self.fit(model, histories(), format="histories")
            self.check_scores(HISTORIES)

        self.for_each_cell(check)
        words = ["export", "run/model", "--format", "onnx", "--out", "m.onnx", "--states"]
        self.assertIn("model.states: cannot be", self.run_troupe(*words, status=2).stderr)

    def test_only_the_last_softmax_of_a_recommender_is_taken_at_the_last_item(self):
        model = {
            "items": embedding("items", previous=True),
            "side": softmax("items", "items"),
            "next": softmax("side", "items"),
        }
        self.fit(model, histories(), format="histories")
        self.check_scores(HISTORIES)

    def test_cells_with_other_activations_and_first_states(self):
        choices = [
            ("hard_sigmoid", "elu"),
            ("tanh", "identity"),
            ("relu", "hard_sigmoid"),
            ("elu", "relu"),
            ("identity", "sigmoid"),
        ]
        model = {"words": embedding("text"), "start": embedding("text", 10)}
        model["first"] = {"pool": {"input": "start", "kinds": "mean"}}
        model["one"] = {"linear": {"input": "first", "size": 10}, "parameters": {"bias": RANDOM}}
        lasts = []
        for kind, form in CELLS:
            for gate, cell in choices:
                name = f"{kind}_{form}_{gate}"
                options = {"gate_activation": gate, "cell_activation": cell, "initial_h": "one"}
                if kind == "lstm":
                    options |= {"initial_c": "first"} | (
                        {"forget_bias": 0.3} if form == "basic" else {}
                    )
                model[name] = recurrent(kind, form, "words", bidirectional=True, **options)
                lasts += [f"{name}.h", *([f"{name}.c"] if kind == "lstm" else [])]
        model["all"] = {"concat": lasts}
        model["tame"] = {"activation": {"input": "all", "function": "tanh"}}
        model["label"] = softmax("tame", "label")
        self.fit(model, reviews(40, 1), {"dtype": "float64", "max_steps": 1})
        self.check_scores("good w1 w2\n\nbad\n")

    def test_a_cell_of_the_users_own(self):
        def check(kind, form, reverse):
            step = {"input": "seen", "h": "h", "form": form} | (
                {"c": "c"} if kind == "lstm" else {}
            )
            cell = {
                "inputs": {"x": "words"},
                "states": {
                    "h": {"start": "mean", "next": "new.h"},
                    "c": {"size": 6, "fill": 0.5, "next": "new.c" if kind == "lstm" else "sum"},
                },
                "step": {
                    "glance": {"attention": {"query": "h", "memory": "words", "kind": "additive"}},
                    "sum": {"add": ["x", "c", "mean"]},
                    "seen": {"concat": ["sum", "glance"]},
                    "new": {f"{kind}_cell": step},
                },
                "outputs": ["new", "glance"],
                "reverse": reverse,
            }
            model = {
                "words": embedding("text"),
                "mean": {"pool": {"input": "words", "kinds": "mean"}},
                "own": {"cell": cell},
                "twin": {"cell": cell | {"reverse": not reverse}, "share": "own"},
                "both": {"multiply": ["own", "twin.glance"]},
                "pooled": {"pool": {"input": "both", "kinds": ["first", "sum"]}},
                "all": {"concat": ["pooled", "own.last.h", "twin.last.c"]},
                "label": softmax("all", "label"),
            }
            self.fit(model, reviews(40, 1))
            self.check_scores(TEXTS)
            self.assertIn("Scan", self.node_types())

        for index, (kind, form) in enumerate(CELLS):
            with self.subTest(kind=kind, form=form):
                check(kind, form, reverse=index % 2 == 1)

    def test_the_other_layers(self):
        model = {
            "words": embedding("text") | {"parameters": {"weight": {"name": "table", **RANDOM}}},
            "normal": {"layer_norm": {"input": "words", "epsilon": 0.1}},
            "halves": {"split": {"input": "normal", "sizes": [1, 5]}},
            "weighed": {"pool": {"input": "halves.1", "kinds": "mean", "weights": "halves.0"}},
            "spread": {"expand": {"input": "weighed", "like": "words"}},
            "dot": {"attention": {"query": "words", "memory": "normal"}},
            "general": {"attention": {"query": "spread", "memory": "dot", "kind": "general"}},
            "additive": {"attention": {"query": "general", "memory": "words", "kind": "additive"}},
            "noisy": {"dropout": {"input": "additive", "rate": 0.5}},
            "elu": {"linear": {"input": "noisy", "size": 4, "activation": "elu", "bias": False}},
            "hard": {"linear": {"input": "general", "size": 4, "activation": "hard_sigmoid"}},
            "both": {"concat": ["elu", "hard"]},
            "one": {"attention": {"query": "weighed", "memory": "both", "kind": "general"}},
            "side": softmax("weighed", "label"),
            "all": {"concat": ["one", "side"]},
            "label": softmax("all", "label", bias=False),
        }
        self.fit(model, reviews(40, 1))
        self.check_scores(TEXTS)

    def test_a_cell_whose_loop_is_a_built_in_one_or_only_a_delay(self):
        cell = {
            "inputs": {"x": "words"},
            "states": {
                "h": {"size": 4, "next": "new.h"},
                "c": {"size": 4, "next": "new.c"},
                "before": {"size": 6, "fill": 2, "next": "x"},
            },
            "step": {"new": {"lstm_cell": {"input": "before", "h": "h", "c": "c"}}},
            "outputs": ["new", "new.c", "h"],
        }
        model = {
            "words": embedding("text"),
            "own": {"cell": cell},
            "joined": {"concat": ["own", "own.new.c", "own.h"]},
            "pooled": {"pool": {"input": "joined", "kinds": ["sum", "last"]}},
            "all": {"concat": ["pooled", "own.last.c", "own.last.before"]},
            "label": softmax("all", "label"),
        }
        self.fit(model, reviews(40, 1))
        self.check_scores(TEXTS)

    def test_formulas(self):
        formulas = {
            "gated": "(1 - gate) * words + gate * gelu(silu(words))",
            "bent": "softplus(words) - abs(words) / sqrt(1 + exp(words)) + min(words, gate)^2",
            "column": "gate",
            # The padding's length is 0, and so its rows are not finite.
            "unsafe": "log(size) * words / size",
        }
        cell = {
            "inputs": {"x": "unsafe", "f": "gate"},
            "states": {"h": {"size": 6, "next": "new"}},
            "step": {"new": {"formula": "(1 - f) * h + f * tanh(x + h)"}},
            "outputs": "new",
        }
        model = {
            "words": embedding("word"),
            "letters": embedding("letters", 1),
            "ones": {"formula": "0 * letters + 1"},
            "size": {"pool": {"input": "ones", "kinds": "sum"}},
            "gate": {"linear": {"input": "words", "size": 1, "activation": "sigmoid"}},
            **{name: {"formula": text} for name, text in formulas.items()},
            "shares": {"row_softmax": "bent"},
            "own": {"cell": cell},
            "states": recurrent("lstm", "cudnn", "unsafe", bidirectional=True),
            "seen": {"attention": {"query": "words", "memory": "unsafe"}},
            "pooled": {"pool": {"input": "unsafe", "kinds": ["mean", "max", "last"]}},
            "spread": {"expand": {"input": "pooled", "like": "words"}},
            "all": {"concat": [*formulas, "shares", "own", "states", "seen", "spread"]},
            "tag": softmax("all", "tag"),
        }
        fields = {"letters": {"column": "word", "characters": True}}
        self.fit(model, conll(40, 1), format="conll", fields=fields)
        self.check_scores("a\nnewish\nbmak\n\ncça\n")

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

    def test_decoders(self):
        def check(kind, form, scoring):
            states = {"h": {"start": "encoder.h", "next": "new.h"}}
            states["fed"] = {"size": 4, "fill": 0.5, "next": "mixed"}
            step = {"input": "joined", "h": "h", "form": form}
            if kind == "lstm":
                states["c"] = {"size": 10, "next": "new.c"}
                step["c"] = "c"
            cell = {
                "inputs": {"word": "lower"},
                "states": states,
                "step": {
                    "joined": {"concat": ["word", "fed", "mean"]},
                    "new": {f"{kind}_cell": step},
                    "seen": {"attention": {"query": "new", "memory": "encoder", "kind": scoring}},
                    "both": {"concat": ["seen", "new"]},
                    "mixed": {"linear": {"input": "both", "size": 4, "activation": "tanh"}},
                },
                "outputs": "mixed",
            }
            model = {
                "words": embedding("source"),
                "mean": {"pool": {"input": "words", "kinds": "mean"}},
                "encoder": recurrent(kind, form, "words", bidirectional=True),
                "before": embedding("target", previous=True),
                "lower": recurrent(kind, form, "before", layers=2),
                "decoder": {"cell": cell},
                "next": softmax("decoder", "target"),
            }
            self.write("target.txt", sources().upper())
            self.fit(model, sources(), data_files=["train.txt", "target.txt"], format="aligned")
            start, step = self.check_search(["a b c", "", "d new"])

            # In a padded batch, each source and each hypothesis keeps to itself.
            def two_steps(sources, tokens, parents):
                names = [given.name for given in step.get_inputs()]
                inputs = feeds_of(start, [{"source": source} for source in sources])
                feeds = dict(zip(names, start.run(names, inputs), strict=True))
                for last, chosen in [(tokens, np.zeros_like(tokens)), (tokens, parents)]:
                    feeds |= {"tokens": np.array(last), "parents": np.array(chosen)}
                    logits, *after = step.run(None, feeds)
                    feeds |= {f"state_{number}": state for number, state in enumerate(after)}
                return logits

            batch = [[[2, 3, 4], [5]], [[2, 3], [4, 2]], [[1, 0], [1, 1]]]
            for at, logits in enumerate(two_steps(*batch)):
                self.assert_close(logits, two_steps(*([part[at]] for part in batch))[0])

        for (kind, form), scoring in zip(CELLS, ["dot", "general", "additive", "dot"], strict=True):
            with self.subTest(kind=kind, form=form):
                check(kind, form, scoring)

    def test_a_decoders_start_gives_a_head_that_reads_only_the_source(self):
        model = {
            "words": embedding("source"),
            "mean": {"pool": {"input": "words", "kinds": "mean"}},
            "before": embedding("target", previous=True),
            "decoder": recurrent("gru", "cudnn", "before", hidden=6, initial_h="mean"),
            "bag": softmax("mean", "target"),
            "early": softmax("before", "target"),
            "next": softmax("decoder", "target"),
        }
        self.write("target.txt", sources().upper())
        files = ["train.txt", "target.txt"]
        self.fit(model, sources(), {"max_steps": 20}, data_files=files, format="aligned")
        start, _ = self.check_search(["a b c", "", "d new"])
        heads = [one.name for one in start.get_outputs() if "logits" in one.name]
        self.assertEqual(heads, ["bag.logits"])
        [bag] = start.run(heads, feeds_of(start, [{"source": [2, 5, 3]}, {"source": [4]}]))
        weights = self.tensors()
        means = [weights["words.weight"][ids].mean(0) for ids in ([2, 5, 3], [4])]
        self.assert_close(bag, means @ weights["bag.weight"].T + weights["bag.bias"])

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

    def test_a_language_model_without_states_has_steps_too(self):
        model = {"words": embedding("text", previous=True), "next": softmax("words", "text")}
        self.fit(model, reviews(40, 1), format="text")
        self.check_search([""], "--steps")

    def test_external_data(self):
        model = {
            "words": embedding("text"),
            "states": recurrent("lstm", "cudnn", "words"),
            "label": softmax("states.last", "label"),
        }
        self.fit(model, reviews(40, 1))
        self.check_scores(TEXTS, "--external-data")
        stored = onnx.load(self.folder / "m.onnx", load_external_data=False).graph.initializer
        self.assertEqual({one.external_data[0].value for one in stored}, {"m.onnx.data"})

    def test_numbers_sparse_inputs_and_raw_keys(self):
        rng = random.Random(1)
        table = "label,price,places,values,user\n"
        for n in range(20):
            places = " ".join(map(str, range(n % 4)))
            table += f"{n % 2},{rng.random()},{places},{'-1.5 ' * (n % 4)},key-{'x' * n}\n"
        model = {
            "price": {"numbers": "price"},
            "sparse": {"sparse_input": {"ids": "places", "values": "values", "size": 3, "fill": 2}},
            "user": embedding("user"),
            "all": {"concat": ["price", "sparse", "user"]},
            "click": {"logistic": {"input": "all", "target": "label"}},
        }
        types = {"places": "list", "values": {"type": "list", "aligned_with": "places"}}
        fields = {"user": {"raw": True}, "price": {"log": True}}
        self.fit(model, table, format="table", column_types=types, fields=fields)
        self.check_chances(table + "0,7,2 0,1 2,stranger\n")

    def test_the_shipped_configs(self):
        clicks = "label,history,item\n1,a b c,a\n0,,b\n1,c 7,7\n"
        for name, text, check in [
            ("classify_lstm", reviews(40, 1), lambda: self.check_scores(TEXTS)),
            ("classify_bag", fasttext(40, 1), lambda: self.check_scores(TEXTS)),
            ("tag_conll", conll(40, 1), lambda: self.check_scores(conll(5, 2))),
            ("tag_conllu", conllu(40, 1), lambda: self.check_scores(conllu(5, 2))),
            ("lm_lstm", reviews(40, 1), self.check_language_model),
            ("lm_layer_norm_lstm", reviews(40, 1), self.check_language_model),
            ("recommend_gru", histories(), lambda: self.check_scores(HISTORIES)),
            ("click_history", clicks, lambda: self.check_chances(clicks + "0,new a,new\n")),
        ]:
            with self.subTest(name):
                self.write("train.txt", text)
                changes = ["data.train=train.txt", "data.dev=", "train.max_steps=2"]
                changes += ["data.fields.text.buckets=999"] if name == "classify_bag" else []
                changes += ["data.fields.pieces.buckets=999"] if name == "classify_lstm" else []
                self.train("--overwrite", *settings(*changes), config=ROOT / f"configs/{name}.yaml")
                check()

    @skip_unless(optional("xxhash"), "xxhash")
    def test_the_manual_gives_the_hashes(self):
        [listing] = [text for text in listings("export.md", "python") if "xxhash" in text]
        manual = {}
        exec(listing, manual)
        fields = {
            "text": {"ngrams": 2, "buckets": 999},
            "pieces": {"column": "text", "hash_words": True, "character_ngrams": [3, 3]},
            "keys": {"column": "text", "raw": True},
        }
        model = {name: embedding(name, 1) for name in fields}
        model["words"] = {"pool": {"input": "pieces", "kinds": "sum"}}
        for name in ("text", "words", "keys"):
            model[f"{name}_bag"] = {"pool": {"input": name, "kinds": "sum"}}
        model["all"] = {"concat": ["text_bag", "words_bag", "keys_bag"]}
        model["label"] = softmax("all", "label")
        self.fit(model, "pos a\nneg b\n", fields=fields)
        long = "sixteen-bytes-up"
        [answer] = self.predict_json(f"çé {long}\n", "--inputs")
        hashed = manual["hashed"]
        self.assertEqual(answer["inputs"]["text"], [0, 0, 3 + hashed(0, "çé", long) % 999])
        pieces = [hashed(0, "çé"), hashed(1, "<çé"), hashed(1, "çé>")]
        self.assertEqual(answer["inputs"]["pieces"][0], [piece % 200000 for piece in pieces])
        self.assertEqual(
            answer["inputs"]["keys"], [manual["raw_key"](word) for word in ("çé", long)]
        )
