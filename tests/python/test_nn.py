import contextlib
import gc
import inspect
import random
import sys

import numpy as np
import troupe
from harness import MPIRUN, ROOT, TROUPE
from support import PackageTest
from troupe import nn

rng = np.random.default_rng(1)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


class Ops(PackageTest):
    def setUp(self):
        super().setUp()
        self.model = nn.Model(dtype="float64")
        self.graph = nn.Graph(self.model)

    def test_they_give_what_numpy_does(self):
        a, b, w = rng.uniform(0.5, 2, (3, 4)), rng.normal(size=(3, 4)), rng.normal(size=(4, 4))
        weights = self.model.matrix("w", 4, 4)
        weights.set(w)
        x, y = self.graph.input(a), self.graph.input(b.tolist())
        pairs = [
            ((x + y) * (1 - y) / x - 2 / x, (a + b) * (1 - b) / a - 2 / a),
            (-abs(y) * np.float32(2) + np.float64(3) * x / 4 - 1, -abs(b) * 2 + 3 * a / 4 - 1),
            (x @ weights, a @ w),
            (weights + x[-1], w + a[-1]),
            (nn.linear(x, weights, y[0]), a @ w.T + b[0]),
            (nn.stack(list(x)[::-1]), a[::-1]),
            (nn.concat([x[1:], y[:2]]), np.hstack([a[1:], b[:2]])),
            (nn.split(x, 2)[1] * nn.split(y, [1, 2, 1])[1], a[:, 2:] * b[:, 1:3]),
            (nn.exp(y) + nn.log(x) + nn.sqrt(x), np.exp(b) + np.log(a) + np.sqrt(a)),
            (nn.minimum(x, y) + nn.maximum(y, 0.5), np.minimum(a, b) + np.maximum(b, 0.5)),
            (nn.formula("p * tanh(q)", p=x, q=y), a * np.tanh(b)),
            (nn.pool(y, "max") + nn.sum([x, y]), [b.max(axis=0) + (a + b).sum(axis=0)]),
            (nn.attend(x, y, x), softmax(a @ b.T) @ a),
            (nn.multi_head_attend(x, y, x), softmax(a @ b.T / 2) @ a),
            (nn.softmax_cross_entropy(y, np.array([3, 3, 3])), -np.log(softmax(b)[:, 3:])),
            (self.graph.lookup(weights, np.int32(2)), w[2:3]),
            (self.graph.sparse_input(3, [2], [5], fill=1), [[1, 1, 5]]),
        ]
        for number, (ours, theirs) in enumerate(pairs):
            np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-12, err_msg=number)
        self.assertEqual(y.argmax(), b.argmax(axis=1).tolist())
        np.testing.assert_allclose(self.graph.gradients(x @ weights)["w"], a.T @ np.ones((3, 4)))

    def test_examples_run_as_one_batch(self):
        cell = nn.Cell(self.model, "cell", 2, 3, kind="gru")
        inputs = [self.graph.input([n, 1]) for n in range(50)]
        states = nn.stack([cell.step(cell.start(self.graph), x).h for x in inputs]).numpy()
        self.assertLess(self.graph.statistics()["batches"], 20)
        alone = nn.Graph(self.model, autobatch=False)
        np.testing.assert_allclose(cell.run([alone.input([7, 1])])[0].numpy(), states[7:8])

    def test_sequence_layers_and_searches(self):
        block = nn.Transformer(self.model, "t", 4, heads=2, causal=True, positions="sinusoidal")
        x = self.graph.input(rng.normal(size=(5, 4)))
        np.testing.assert_allclose(block(x)[:2].numpy(), block(x[:2]).numpy())
        tags = ["O", "B-X", "I-X"]
        steps, scores = (
            self.graph.input(nn.crf_constraints(tags)),
            self.graph.input([[0, 1, 9]] * 2),
        )
        self.assertEqual(nn.crf_decode(scores, steps), [1, 2])
        self.assertEqual(nn.crf_marginals(scores, steps)[0, 2], 0)

        def count_up(states, token):
            wanted = 0 if states["left"].item() == 0 else token + 1
            return self.graph.input(np.eye(5)[wanted] * 9), {"left": states["left"] - 1}

        starts = [{"left": self.graph.input(n)} for n in (3, 1)]
        found = nn.beam_search(count_up, starts, max_length=4)
        self.assertEqual([best[0][0] for best in found], [[1, 2, 3], [1]])

    def test_an_expression_keeps_its_graph_and_its_model(self):
        x = nn.Graph(nn.Model()).input([1, 2])
        gc.collect()
        self.assertEqual((x + x).numpy().tolist(), [[2, 4]])

    def test_an_error_names_the_line(self):
        weights = self.model.matrix("w", 5, 3)
        line = inspect.currentframe().f_lineno + 2
        with self.assertRaisesRegex(troupe.Error, rf"^{__file__}:{line}: linear: .* 3 wide"):
            nn.linear(self.graph.zeros(4), weights)
        with self.assertRaisesRegex(troupe.Error, "did you mean 'mean'"):
            nn.pool(self.graph.zeros(4), "meen")
        with self.assertRaises(TypeError):
            self.graph.lookup(weights, 1.5)
        with self.assertRaisesRegex(troupe.Error, "neither true nor false"):
            bool(self.graph.zeros(1))
        with self.assertRaisesRegex(troupe.Error, "is 3 wide, and the values 2"):
            self.graph.input(np.zeros((2, 3))).set(np.zeros((3, 2)))

    def test_no_call_crashes(self):
        model, other = self.model, nn.Graph(nn.Model())
        table, cell = model.table("t", 3, 2), nn.Cell(model, "c", 2, 2)
        x = self.graph.input([[1, 2], [3, 4]])
        trainer = nn.Trainer(model, nn.Optimizer.sgd(0.1))
        exprs = [x, x[0], x[0:0], other.zeros(2), self.graph.input(np.ones((3, 3))), table]
        exprs += [nn.Graph(trainer).lookup(table, [0, 1]), self.graph.input(1)]
        plain = [
            0,
            1,
            2,
            -1,
            2**31,
            2**62,
            -(2**63),
            0.5,
            float("nan"),
            None,
            "",
            "sum",
            [],
            [0, 1],
        ]
        plain += [
            [2**62, 2**62],
            [x, x[0]],
            [None],
            slice(1, 0),
            model,
            self.graph,
            nn.Expr.__new__(nn.Expr),
        ]
        plain += [cell.start(self.graph), ["O"], np.ones((0, 0))]
        calls = [getattr(nn, name) for name in nn.__all__ if name not in ("run", "Transformer")]
        for owner in (x, table, cell, self.graph, trainer, nn.Model(), model.vocabulary("v")):
            names = [n for n in dir(owner) if n[0] != "_" and n != "save"] + ["__getitem__"]
            calls += [call for name in names if callable(call := getattr(owner, name, None))]
        choice, results = random.Random(1).choice, 0
        for _ in range(60_000):
            arguments = [choice(choice([exprs, plain])) for _ in range(choice([1, 2, 2, 3, 3]))]
            with contextlib.suppress(
                troupe.Error, TypeError, IndexError, MemoryError, RuntimeWarning
            ):
                if isinstance(result := choice(calls)(*arguments), nn.Expr):
                    result.numpy()
                    results += 1
        self.assertGreater(results, 500)


class Programs(PackageTest):
    def test_a_tree_lstm_learns_the_same_on_any_workers(self):
        trees = [f"({n % 5} (2 w{n % 7}) ({n % 5} (1 a) (3 w{n % 5})))\n" for n in range(200)]
        (self.folder / "trees.txt").write_text("".join(trees))
        program = [sys.executable, ROOT / "examples/tree_lstm.py", "trees.txt"]
        launchers = [[], [*MPIRUN, "-np", "2"], [TROUPE, "run", "--workers=2", "--servers=1", "--"]]
        losses = [
            float(self.run_program(*before, *program, f"out{number}", "40").split()[-1])
            for number, before in enumerate(launchers)
        ]
        self.assertLess(losses[0], 1)  # It starts at ln 5.
        np.testing.assert_allclose(losses, losses[0], atol=1e-4)
        loaded = nn.Model(load=self.folder / "out2/model")
        self.assertEqual(loaded.vocabulary("words").token(1), "a")

    def test_a_parser_learns_its_trees(self):
        def sentence(size):
            rows = [("the", "DET", size + 2)] + [("big", "ADJ", size + 2)] * size
            rows += [("cat", "NOUN", size + 3), ("eats", "VERB", 0), ("fish", "NOUN", size + 3)]
            line = "{}\t{}\t_\t{}\t_\t_\t{}\t_\t_\t_\n"
            return "".join(line.format(n, *row) for n, row in enumerate(rows, 1)) + "\n"

        (self.folder / "a.conllu").write_text("".join(sentence(n % 4) for n in range(40)))
        program = [sys.executable, ROOT / "examples/arc_parser.py", "a.conllu", "a.conllu", "60"]
        self.assertEqual(self.run_program(*program), "unlabelled attachment score 1.0000\n")

    def test_an_exception_on_one_rank_ends_the_job(self):
        source = (
            "from troupe import nn\n"
            "def main(worker):\n"
            "    worker.sum(1 / worker.rank)\n"
            "nn.run(main)\n"
        )
        for before in ([*MPIRUN, "-np", "2"], [TROUPE, "run", "--workers=2", "--"]):
            done = self.python(source, *before, check=False)
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, r'program.py", line 3(?s:.*)ZeroDivisionError')
