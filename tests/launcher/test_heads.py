"""Models with several heads, and each kind of head."""

import json
import math
import random
import statistics

from harness import ROOT, TroupeTest, settings

JOINT = """\
data:
  train: train.txt
  dev: dev.txt
  format: table
  column_types: {words: text, slots: {type: text, aligned_with: words}}
model:
  words: {embedding: {field: words, dim: 8}}
  states: {gru: {input: words, hidden: 8}}
  pooled: {pool: {input: states, kinds: max}}
  intent: {softmax: {input: pooled, target: intent}}
  slots: {softmax: {input: states, target: slots}}
train: {dtype: float64, batch_size: 16, epochs: 5, optimizer: {adam: {rate: 0.05}}}
"""

# With a rate of 0 the weights stay, so the last step's loss is that of the saved model.
ONE_STILL_STEP = ["train.max_steps=1", "train.batch_size=1000", "train.optimizer.adam.rate=0"]


def requests(count, seed):
    """Rows whose intent follows from the first word, and whose slots mark the cities."""
    rng = random.Random(seed)
    rows = ["intent\twords\tslots"]
    for _ in range(count):
        intent, verb = rng.choice([("flight", "fly"), ("flight", "go"), ("fare", "pay")])
        words = [verb, *rng.choices(["to", "rome", "oslo", "now"], k=rng.randint(1, 4))]
        slots = ["B-city" if word in ("rome", "oslo") else "O" for word in words]
        rows.append(f"{intent}\t{' '.join(words)}\t{' '.join(slots)}")
    return "\n".join(rows) + "\n"


class HeadsTest(TroupeTest):
    def summary(self, *changes, arguments=()):
        return json.loads(self.train("--overwrite", *settings(*changes), *arguments).stdout)

    def evaluate(self, file, *arguments):
        return json.loads(self.run_troupe("eval", "run/model", file, *arguments).stdout)

    def predict(self, text, *arguments):
        return self.run_troupe("predict", "run/model", *arguments, stdin=text).stdout


class SeveralHeads(HeadsTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", JOINT)
        self.write("train.txt", requests(100, 1))
        self.write("dev.txt", requests(30, 2))

    def test_all_are_scored_and_answer_and_the_last_keeps_the_plain_names(self):
        dev = self.summary()["dev"]
        self.assertEqual(self.evaluate("dev.txt", "--workers", 3), dev)
        heads = dev.pop("heads")
        self.assertEqual(list(heads), ["intent", "slots"])
        self.assertEqual(heads["slots"], dev)
        self.assertEqual((heads["intent"]["accuracy"], heads["slots"]["f1"]), (1, 1))

        text = "words\npay to rome\n"
        (answer,) = self.predict_json(text)
        self.assertEqual(answer["labels"], [["O"], ["O"], ["B-city"]])
        self.assertEqual(answer["heads"]["slots"]["labels"], answer["labels"])
        self.assertEqual(answer["heads"]["intent"]["labels"], ["fare"])
        self.assertEqual(self.predict(text), "slots\nO O B-city\n")
        both = self.predict(text, *settings("decode.all_heads=true"))
        self.assertEqual(both, "intent\tslots\nfare\tO O B-city\n")

    def test_terms_are_pooled_until_a_head_has_a_weight(self):
        pooled = self.summary(*ONE_STILL_STEP)
        heads = self.evaluate("train.txt")["heads"]
        intent, slots = heads["intent"]["loss"], heads["slots"]["loss"]
        rows, tokens = pooled["examples"], pooled["tokens"]
        self.assertAlmostEqual(
            pooled["loss"], (intent * rows + slots * tokens) / (rows + tokens), 12
        )
        weighted = [*ONE_STILL_STEP, "model.intent.softmax.weight=0.25", "train.accumulate=2"]
        loss = self.summary(*weighted, arguments=["--workers", 3])["loss"]
        self.assertAlmostEqual(loss, 0.25 * intent + slots, 12)

    def test_weighted_heads_give_the_same_bits_on_any_workers(self):
        changes = ["model.slots.softmax.weight=3", "train.reproducible=true", "train.max_steps=5"]
        self.summary(*changes)
        alone = self.weights("run")
        self.summary(*changes, arguments=["--workers", 2, "--servers", 1])
        self.assertEqual(self.weights("run"), alone)

    def test_early_stopping_watches_any_metric_of_any_head(self):
        # The intents of this dev set are swapped, so they get worse as the slots get better.
        swapped = requests(30, 2).replace("flight", "x").replace("fare", "flight")
        self.write("dev.txt", swapped.replace("x\t", "fare\t"))
        self.assertEqual(self.summary("train.early_stopping.metric=intent.loss")["saved_step"], 7)
        self.assertEqual(self.summary("train.early_stopping.metric=slots.loss")["saved_step"], 35)
        said = self.train(*settings("train.early_stopping.metric=intent.f1"), out="x", status=2)
        self.assertIn("no metric 'intent.f1'", said.stderr)

    def test_the_table_by_class_counts_labels_and_types_of_chunk(self):
        self.summary()
        # The model answers flight, flight, fare and fare, and marks each city.
        rows = ["flight\tfly rome\tO B-city", "fare\tgo oslo\tO B-town"]
        rows += ["fare\tpay now\tO O", "taxi\tpay rome\tO B-city"]
        self.write("test.txt", "\n".join(["intent\twords\tslots", *rows]))
        self.assertNotIn("classes", self.evaluate("test.txt")["heads"]["intent"])
        intent, slots = self.evaluate("test.txt", "--by-class", "--workers", 2)["heads"].values()
        self.assertEqual(
            intent["classes"],
            {
                "fare": {"precision": 0.5, "recall": 0.5, "f1": 0.5, "support": 2},
                "flight": {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1},
                "taxi": {"precision": 0, "recall": 0, "f1": 0, "support": 1},
            },
        )
        self.assertAlmostEqual(intent["macro_f1"], (0.5 + 2 / 3) / 3)
        self.assertEqual(intent["confusion"]["fare"], {"fare": 1, "flight": 1})
        self.assertEqual(list(slots["classes"]), ["city", "town"])
        self.assertEqual((slots["f1"], slots["macro_f1"]), (2 / 3, 0.4))

    def test_each_head_of_a_tagger_fills_its_own_column(self):
        self.write("train.txt", "a X B-A\nb Y O\n\n" * 20)
        changes = ["data.format=conll", "data.column_types=", "data.dev=", "decode.all_heads=true"]
        changes += ["model.words.embedding.field=word", "model.slots.softmax.target=tag"]
        changes += ["model.pooled=", "model.intent.softmax={input: states, target: pos}"]
        self.summary(*changes)
        self.assertEqual(self.predict("a _\nb _\n\n"), "a X B-A\nb Y O\n\n")


class Weights(HeadsTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", JOINT)
        self.header, *self.rows = requests(30, 1).splitlines()

    def loss_after_steps(self, lines, *changes, arguments=()):
        self.write("train.txt", "\n".join(lines))
        whole_batches = ["data.dev=", "train.batch_size=1000", "train.epochs=4"]
        start = ["train.init_from=start/model"]
        return self.summary(*whole_batches, *start, *changes, arguments=arguments)["loss"]

    def start_from(self, lines):
        """Runs on other counts of the same tokens then begin with the same weights."""
        self.write("train.txt", "\n".join(lines))
        self.train(*settings("data.dev=", "train.max_steps=0"), out="start")

    def test_an_example_weight_counts_like_copies_of_the_example(self):
        self.start_from([self.header, *self.rows])
        counted = [(row, number % 4) for number, row in enumerate(self.rows)]
        copies = [self.header, *(row for row, count in counted for _ in range(count))]
        weighted = [self.header + "\tcount", *(f"{row}\t{count}" for row, count in counted)]
        changes = [f"model.{head}.softmax.example_weights=count" for head in ("intent", "slots")]
        expected = self.loss_after_steps(copies)
        scored = self.evaluate("train.txt")["loss"]
        self.assertAlmostEqual(
            self.loss_after_steps(weighted, *changes, arguments=["--workers", 3]), expected, 10
        )
        self.assertAlmostEqual(self.evaluate("train.txt")["loss"], scored, 10)
        self.assertEqual(len(self.predict_json("words\nfly now\n")), 1)

        self.write("train.txt", f"{weighted[0]}\n{self.rows[0]}\t-1\n")
        said = self.train(*settings("data.dev=", *changes), out="x", status=2).stderr
        self.assertIn("train.txt:2: 'count' is a weight, so it cannot be negative", said)

    def test_a_class_weight_counts_like_copies_of_its_rows(self):
        rows = [row.replace("fare", "a. fare") for row in self.rows]
        self.start_from([self.header, *rows])
        copies = [self.header, *rows, *(row for row in rows * 2 if "fare" in row)]
        only_intent = "model.slots.softmax.weight=0"
        weights = "model.intent.softmax.class_weights={a. fare: 3}"
        expected = self.loss_after_steps(copies, only_intent)
        loss = self.loss_after_steps(
            [self.header, *rows], only_intent, weights, arguments=["--workers", 2]
        )
        self.assertAlmostEqual(loss, expected, 10)

        misspelt = settings("data.dev=", "model.intent.softmax.class_weights={fligt: 3}")
        self.assertIn("did you mean 'flight'", self.train(*misspelt, out="x", status=2).stderr)


POOLED = """\
data: {train: train.txt, dev: train.txt, format: table, column_types: {words: text}}
model:
  words: {embedding: {field: words, dim: 8}}
  pooled: {pool: {input: words, kinds: sum}}
train: {dtype: float64, batch_size: 16, epochs: 12, optimizer: {adam: {rate: 0.05}}}
"""


def ranks_of(numbers):
    return [sum(other < one for other in numbers) + numbers.count(one) / 2 for one in numbers]


class Regression(HeadsTest):
    HEAD = "model.total.regression={input: pooled, target: total}"

    def setUp(self):
        super().setUp()
        rng = random.Random(1)
        digits = [rng.choices(range(4), k=rng.randint(1, 3)) for _ in range(80)]
        self.totals = [sum(row) - 2 for row in digits]
        rows = (f"{' '.join(map(str, row))},{sum(row) - 2}\n" for row in digits)
        self.table = "words,total\n" + "".join(rows)
        self.write("train.txt", self.table)
        self.write("c.yaml", POOLED)

    def test_each_loss_learns_to_add(self):
        for loss in ("squared", "absolute", "huber"):
            with self.subTest(loss):
                changes = [f"model.total.regression.loss={loss}", "train.schedule=linear"]
                changes += ["train.epochs=80", "train.optimizer.adam.rate=0.1"]
                self.assertLess(self.summary(self.HEAD, *changes)["dev"]["mae"], 0.05)
                answer = self.predict("words\n3 3 1 0\n", "--scores").split()
                self.assertEqual(answer[0], "total")
                self.assertAlmostEqual(*map(float, [*answer[1:], 5]), delta=0.5)

    def test_the_losses_and_metrics_are_the_usual_ones(self):
        losses = {
            "loss: squared": lambda error: error**2,
            "loss: absolute": lambda error: error,
            "loss: huber, delta: 1.5": lambda e: e * e / 2 if e < 1.5 else 1.5 * (e - 0.75),
        }
        for options, loss_of in losses.items():
            head = self.HEAD.replace("}", f", {options}}}")
            dev = self.summary(head, "train.max_steps=2", arguments=["--workers", 2])["dev"]
            given = [answer["values"][0] for answer in self.predict_json(self.table)]
            errors = [abs(one - total) for one, total in zip(given, self.totals, strict=True)]
            self.assertAlmostEqual(dev["loss"], statistics.fmean(map(loss_of, errors)), 5)
        self.assertAlmostEqual(dev["mse"], statistics.fmean(error**2 for error in errors), 5)
        self.assertAlmostEqual(dev["mae"], statistics.fmean(errors), 5)
        self.assertAlmostEqual(dev["pearson"], statistics.correlation(given, self.totals), 5)
        # Sums of the same digits in another order may differ in their last bits, and so not tie.
        spearman = statistics.correlation(ranks_of(given), ranks_of(self.totals))
        self.assertAlmostEqual(dev["spearman"], spearman, 3)


class IndependentLabels(HeadsTest):
    HEAD = ("data.column_types.kinds=list", "model.kinds.sigmoid={input: pooled, target: kinds}")

    def setUp(self):
        super().setUp()
        rng = random.Random(1)
        texts = [
            rng.sample(["cat", "oak", "car", "the", "a"], rng.randint(1, 3)) for _ in range(80)
        ]
        kinds = {"cat": "animal", "oak": "plant", "car": "thing"}
        self.kinds = [{kinds[word] for word in text if word in kinds} for text in texts]
        rows = (f"{' '.join(t)},{' '.join(k)}\n" for t, k in zip(texts, self.kinds, strict=True))
        self.table = "words,kinds\n" + "".join(rows)
        self.write("train.txt", self.table)
        self.write("c.yaml", POOLED)

    def test_it_predicts_any_number_of_labels(self):
        self.assertEqual(self.summary(*self.HEAD, arguments=["--workers", 2])["dev"]["f1"], 1)
        lines = self.predict("words\nthe\na cat\ncar oak\n").splitlines()
        self.assertEqual(
            [sorted(line.split()) for line in lines[1:]], [[], ["animal"], ["plant", "thing"]]
        )
        self.write("test.txt", "words,kinds\ncat,animal;pet\noak,\n")
        scores = self.evaluate("test.txt")
        self.assertEqual([scores[name] for name in ("f1", "macro_f1", "p_at_1")], [0.5, 1 / 3, 0.5])

    def test_a_token_without_a_label_keeps_its_place(self):
        self.write("train.txt", "cat X\noak Y\n\noak Y\n")
        model = {
            "words": {"embedding": {"field": "word", "dim": 2}},
            "tag": {"sigmoid": {"input": "words", "target": "tag", "threshold": 0.999}},
        }
        data = {"train": "train.txt", "format": "conll"}
        self.write("c.yaml", json.dumps({"data": data, "model": model, "train": {"max_steps": 1}}))
        self.train()
        self.assertEqual(self.predict("oak\ncat\n").split(), ["oak", "_", "cat", "_"])

    def test_the_loss_is_the_mean_binary_cross_entropy(self):
        loss = self.summary(*self.HEAD, "train.max_steps=2")["dev"]["loss"]
        terms = [
            -math.log(chance if label in kinds else 1 - chance)
            for answer, kinds in zip(
                self.predict_json(self.table, "--top-k", 9), self.kinds, strict=True
            )
            for label, chance in zip(answer["labels"], answer["scores"], strict=True)
        ]
        self.assertEqual(len(terms), 3 * 80)
        self.assertAlmostEqual(loss, statistics.fmean(terms), 5)


class Layers(HeadsTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", POOLED)
        self.write("train.txt", "x,y,words\n0.5,1,a b\n-2,3,b\n")

    def values(self, *layers):
        """The layer `out` of each row, through a head that passes on the sum of its columns."""
        changes = ["data.column_types=", "model.words=", "model.pooled=", "model.x.numbers=x"]
        changes += ["model.head.regression={input: out, target: y}"]
        changes += ["model.head.parameters.weight.init.constant=1"]
        self.summary(*changes, "train.max_steps=0", *layers)
        return [answer["values"][0] for answer in self.predict_json("x\n0.5\n-2\n")]

    def test_a_formula_computes_what_it_says(self):
        given = self.values("model.out.formula=max(x, 0) / 2 - exp(x) * softplus(1 - x)")
        for one, x in zip(given, [0.5, -2], strict=True):
            self.assertAlmostEqual(
                one, max(x, 0) / 2 - math.exp(x) * math.log1p(math.exp(1 - x)), 5
            )
        said = self.train(
            *settings(
                "model.out.formula=pooled * poled", "model.h.softmax={input: out, target: y}"
            ),
            out="x",
            status=2,
        ).stderr
        self.assertIn("model.out: there is no layer 'poled'; did you mean 'pooled'?", said)

    def test_a_formula_in_a_cell_trains_as_the_layers_that_it_stands_for(self):
        def loss_with(**layers):
            gate = {"linear": {"input": "h", "size": 8, "activation": "sigmoid"}}
            cell = {"inputs": {"x": "words"}, "states": {"h": {"size": 8, "next": "new"}}}
            cell |= {"outputs": "new", "step": {"f": gate, **layers}}
            head = "model.head.regression={input: pooled.last.h, target: y}"
            return self.summary(f"model.pooled={json.dumps({'cell': cell})}", head)["loss"]

        tanh = {"activation": {"input": "x", "function": "tanh"}}
        composed = loss_with(a={"multiply": ["f", "h"]}, b=tanh, new={"add": ["a", "b"]})
        self.assertAlmostEqual(loss_with(new={"formula": "f * h + tanh(x)"}), composed, 10)

    def test_a_row_softmax_weighs_the_columns(self):
        layers = ["model.twice.formula=2 * x", "model.both.concat=[x, twice]"]
        given = self.values(
            *layers, "model.share.row_softmax=both", "model.out.multiply=[share, both]"
        )
        for one, x in zip(given, [0.5, -2], strict=True):
            self.assertAlmostEqual(one, x + x / (1 + math.exp(-x)), 5)


class Answers(HeadsTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", JOINT)
        self.write("train.txt", requests(100, 1))
        self.write("dev.txt", requests(30, 2))

    def test_output_gives_the_rows_of_a_layer(self):
        self.summary("train.dtype=float32")
        text = "words\nfly to rome\npay\n"
        states, pooled, logits = (
            self.predict_json(text, "--output", layer) for layer in ("states", "pooled", "intent")
        )
        self.assertEqual([len(rows) for rows in states], [3, 1])
        self.assertEqual(pooled, [list(map(max, zip(*rows, strict=True))) for rows in states])
        self.assertEqual(
            self.predict_json(text, "--output", "states.last"), [r[-1] for r in states]
        )
        chance = self.predict_json(text)[0]["heads"]["intent"]["scores"][0]
        self.assertAlmostEqual(1 / (1 + math.exp(min(logits[0]) - max(logits[0]))), chance, 5)
        said = self.run_troupe("predict", "run/model", "--output", "poled", status=2).stderr
        self.assertIn("no layer 'poled'; did you mean 'pooled'?", said)

    def test_output_gives_a_users_vector(self):
        stored = ROOT / "tests/fixtures/models/v1-recommender/model"
        one, again, other = self.predict_json(
            "u i1 i2\nv i1 i2\nu i1 i3\n", "--output", "states.last", model=stored
        )
        self.assertEqual(one, again)
        self.assertNotEqual(one, other)

    def test_keep_going_answers_a_bad_line_with_its_error(self):
        self.summary()
        text = "words,id\nrome,1\nto\nn\0w,3\noslo to,4\n"
        self.assertEqual(
            self.run_troupe("predict", "run/model", stdin=text, status=2).stdout, "slots\nB-city\n"
        )
        result = self.run_troupe("predict", "run/model", "--keep-going", stdin=text)
        header, first, short, binary, last = result.stdout.splitlines()
        self.assertEqual([header, first, last], ["slots", "B-city", "B-city O"])
        self.assertRegex(short, "^error: .*:3: the header has 2 columns")
        self.assertRegex(binary, "^error: .*:4: this is not text")
        self.assertIn("2 examples got an error", result.stderr)
        answers = self.predict_json(text, "--keep-going")
        self.assertEqual(
            [next(iter(answer)) for answer in answers], ["tokens", "error", "error", "tokens"]
        )
        self.run_troupe("predict", "run/model", "--keep-going", stdin="text\nrome\n", status=2)

    def test_keep_going_skips_the_rest_of_a_bad_sentence(self):
        stored = ROOT / "tests/fixtures/models/v1-tagger"
        text = (stored / "input.txt").read_text(encoding="utf-8")
        line = next(one for one in text.splitlines() if one[:1] not in "#")
        bad = f"{line}\n{'x ' * 20}\n{line}\n\n"
        printed = self.run_troupe(
            "predict", stored / "model", "--keep-going", stdin=bad + text
        ).stdout
        error, rest = printed.split("\n\n", 1)
        self.assertRegex(error, "^error: .*:2: .*$")
        self.assertEqual(rest, (stored / "answers.txt").read_text(encoding="utf-8"))


class Calibration(HeadsTest):
    def test_each_kind_of_head_gets_the_temperature_that_is_best_on_the_dev_set(self):
        # The clue always holds in training, and in three of four dev examples.
        self.write("c.yaml", POOLED)
        self.write("train.txt", "words,y\n" + "good,1\nbad,0\n" * 16)
        self.write("dev.txt", "words,y\n" + "good,1\nbad,0\n" * 3 + "good,0\nbad,1\n")
        for kind in ("softmax", "logistic", "sigmoid"):
            with self.subTest(kind):
                changes = [f"model.head.{kind}={{input: pooled, target: y}}", "data.dev=dev.txt"]
                changes += ["train.calibrate=true", "train.epochs=4", "train.eval_every_steps=8"]
                dev = self.summary(*changes, arguments=["--workers", 2])["dev"]
                self.assertGreater(dev["temperature"], 1.3)
                raw = self.evaluate("dev.txt", *settings("train.calibrate=false"))
                self.assertEqual(raw["loss"], dev["loss"])
                calibrated = self.evaluate("dev.txt")
                self.assertAlmostEqual(calibrated["temperature"], 1, delta=0.01)
                self.assertAlmostEqual(
                    calibrated["loss"], -0.75 * math.log(0.75) - 0.25 * math.log(0.25), delta=0.02
                )
                self.assertAlmostEqual(
                    self.predict_json("words\ngood\n")[0]["scores"][0], 0.75, delta=0.08
                )
