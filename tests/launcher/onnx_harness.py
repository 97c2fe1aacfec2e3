"""What the tests under ONNX Runtime share: models, padded batches and comparisons."""

import contextlib
import json
import random

from harness import TroupeTest, listings, optional, settings, skip_unless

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
                if isinstance(dimension, str):  # And not the width of a vector.
                    feeds[dimension + "s"] = array
    return feeds


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@skip_unless(onnx and onnxruntime and safetensors, "onnx, onnxruntime and safetensors")
class OnnxTest(TroupeTest):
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
        [logits] = session.run(["logits"], feeds_of(session, [one["inputs"] for one in answers]))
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
