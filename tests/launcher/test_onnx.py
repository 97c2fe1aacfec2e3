"""ONNX Runtime gives what Troupe gives, on padded batches that hold empty sequences too."""

import random

from harness import ROOT, listings, optional, reviews, settings, skip_unless
from onnx_harness import (
    CELLS,
    HISTORIES,
    RANDOM,
    TEXTS,
    OnnxTest,
    embedding,
    histories,
    onnx,
    recurrent,
    softmax,
)
from test_shipped_configs import conll, conllu, fasttext


class Layers(OnnxTest):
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

    def test_statistics_vectors_and_lists_of_lists(self) -> None:
        table = "label\ttime\tprice\tsame\tphoto\tframes\tvisits\n"
        for n in range(20):
            cells = [
                n % 2,
                2**30 + 128 * n * n,
                n / 10,
                1,
                f"{n} 9",
                f"1,{n} " * (n % 3),
                "a,b c" * (n % 2),
            ]
            table += "\t".join(map(str, cells)) + "\n"
        model = {
            **{name: {"numbers": name} for name in ("time", "photo", "frames")},
            **{name: embedding(name) for name in ("price", "same", "visits")},
            "sound": {"pool": {"input": "frames", "kinds": "max"}},
            "visit": {"pool": {"input": "visits", "kinds": "mean"}},
            "seen": {"pool": {"input": "visit", "kinds": "sum"}},
            "all": {"concat": ["time", "price", "same", "photo", "sound", "seen"]},
            "click": {"logistic": {"input": "all", "target": "label"}},
        }
        types = {"photo": "vector", "frames": "vectors", "visits": "lists"}
        fields = {
            name: {"standardize": True, "impute": True} for name in ("time", "photo", "frames")
        }
        fields |= {name: {"quantiles": 7, "log": True} for name in ("price", "same")}
        self.fit(model, table, format="table", column_types=types, fields=fields)
        self.check_chances(table + f"0\t{2**30}\t-5\t2\t1 1\t3,3\tnew\n")

    def test_the_features_of_events(self) -> None:
        log = "user,item,timestamp,tags\n"
        log += "".join(f"u{n % 7 % 4},i{n % 11},{n * n},{'a b c'[: n % 6]}\n" for n in range(20))
        model = {
            "history": embedding("items", previous=True),
            "gap": {"numbers": "time_gap"},
            "tag": embedding("tags"),
            "tags": {"pool": {"input": "tag", "kinds": "sum"}},
            "event": {"concat": ["history", "gap", "tags"]},
            "states": recurrent("gru", "cudnn", "event"),
            "next": softmax("states", "items"),
        }
        fields = {"time_gap": {"standardize": True}}
        self.fit(model, log, format="events", column_types={"tags": "list"}, fields=fields)
        self.check_scores(log)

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
