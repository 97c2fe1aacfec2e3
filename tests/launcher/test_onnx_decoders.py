"""A model that generates, as a start graph and a step graph."""

from harness import reviews
from onnx_harness import CELLS, OnnxTest, embedding, feeds_of, np, recurrent, softmax, sources


class Decoders(OnnxTest):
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

    def test_a_language_model_without_states_has_steps_too(self):
        model = {"words": embedding("text", previous=True), "next": softmax("words", "text")}
        self.fit(model, reviews(40, 1), format="text")
        self.check_search([""], "--steps")
