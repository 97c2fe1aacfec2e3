"""Weights go to PyTorch and come from it, by the listings of docs/export.md."""

import contextlib
import json
import os
from pathlib import Path

from harness import TroupeTest, listings, optional, settings, skip_unless

torch = optional("torch")
safetensors = torch and optional("safetensors.torch")

TEXTS = ["good w1 w2 w3", "bad", "w4 new good bad w5"]


@skip_unless(safetensors, "torch and safetensors")
class PyTorch(TroupeTest):
    def setUp(self):
        super().setUp()
        torch.manual_seed(1)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.folder)
        self.write("c.yaml", listings("export.md", "yaml")[0])
        self.manual = {}

    def run_listing(self, word):
        [listing] = [text for text in listings("export.md", "python") if word in text]
        with contextlib.redirect_stdout(None):
            exec(listing, self.manual)

    def assert_same_outputs(self, folder):
        net, vocabularies = self.manual["net"], self.manual["vocabularies"]
        answers = self.predict_json("\n".join(TEXTS), "--top-k", 2, model=folder)
        for text, answer in zip(TEXTS, answers, strict=True):
            known = vocabularies["text"]
            ids = [known.index(word) if word in known else 0 for word in text.split()]
            chances = net(torch.tensor(ids)).softmax(-1).tolist()
            for label, chance in zip(answer["labels"], answer["scores"], strict=True):
                self.assertAlmostEqual(chances[vocabularies["label"].index(label)], chance, 5)

    def test_troupes_weights_give_the_same_outputs_in_pytorch(self):
        self.train("--workers", 2, *settings("cluster.tables=sharded", "train.weight_decay=0.1"))
        self.run_listing("class Net")
        self.run_listing("load_file")
        self.assert_same_outputs("run/model")

    def make_net(self):
        """With its tokens in an order that Troupe would not choose."""
        self.run_listing("class Net")
        words = ["<unk>", "w3", "bad", "w1", "only-here", "good"]
        self.manual["vocabularies"] = {"text": words, "label": ["pos", "neg"]}
        self.manual["net"] = self.manual["Net"](len(words), 2)

    def test_pytorchs_weights_give_the_same_outputs_in_troupe_and_train_on(self):
        self.make_net()
        self.run_listing("save_file")
        self.assert_same_outputs("imported")

        self.train(*settings("train.init_from=imported", "train.optimizer={sgd: {rate: 0}}"))
        stored = safetensors.load_file("run/model/weights.safetensors")
        for name, values in self.manual["net"].state_dict().items():
            self.assertTrue(torch.equal(stored[name][: len(values)], values), name)
        self.assertGreater(len(stored["words.weight"]), 30)
        trained = self.train("--overwrite", *settings("train.init_from=imported")).stdout
        self.assertEqual(json.loads(trained)["dev"]["accuracy"], 1)

    def test_a_bare_file_gives_the_parameters_that_it_has(self):
        self.make_net()
        tensors = self.manual["net"].state_dict() | {"steps": torch.tensor(3)}
        safetensors.save_file(tensors, "bare.safetensors")
        message = self.train(*settings("train.init_from=bare.safetensors"), status=2).stderr
        self.assertIn("'words.weight' is [6, 16] in bare.safetensors and [33, 16] here", message)

        taken = settings("train.init_from={model: bare.safetensors, except: words}")
        message = self.train(*taken, *settings("train.optimizer={sgd: {rate: 0}}")).stderr
        self.assertIn("words start afresh", message)
        self.assertIn("the rows of label are taken to be in this run's order", message)
        stored = safetensors.load_file("run/model/weights.safetensors")
        for name in stored.keys() - {"words.weight"}:
            self.assertTrue(torch.equal(stored[name], tensors[name]), name)

        safetensors.save_file(
            {name: one.half() for name, one in tensors.items()}, "bare.safetensors"
        )
        self.assertRegex(self.train("--overwrite", *taken, status=2).stderr, "is F16 .* needs F32")
