"""The manual's listings, the package's types, and its neighbours in a process."""

import inspect
import json
import re
import shutil
import subprocess
import sys

import huggingface_hub
import troupe
import troupe.sklearn
from harness import ROOT, listings, skip_unless
from support import PackageTest, events, tickets

SUBWORDS = """
import troupe
config = {"data": {"fields": {"text": {"units": "subwords", "max_size": 30}}},
          "model": {"words": {"embedding": {"field": "text", "dim": 4}},
                    "bag": {"pool": {"input": "words", "kinds": "mean"}},
                    "label": {"softmax": {"input": "bag", "target": "label"}}},
          "train": {"epochs": 50, "optimizer": {"adam": {"rate": 0.1}}}}
model = troupe.train(config, train=["a good film", "b bad film"] * 9, verbose=False).model
assert model.evaluate(["a good film"])["accuracy"] == 1
"""
NEIGHBOURS = {
    "pyarrow": "from pyarrow import parquet, table; parquet.write_table(table({'a': [1]}), 'a')",
    "sentencepiece": "import io, sentencepiece; sentencepiece.SentencePieceTrainer.train("
    "sentence_iterator=iter(['a b c'] * 9), model_writer=io.BytesIO(), vocab_size=8)",
    "protobuf": "from google.protobuf import struct_pb2; struct_pb2.Value(bool_value=1).ByteSize()",
    "torch": "import torch; assert (torch.ones(9, 9) @ torch.ones(9, 9)).sum() == 729",
}


def is_online():
    try:
        huggingface_hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json")
    except Exception:
        return False
    return True


class Manual(PackageTest):
    def run_listings(self, some):
        tickets(400).to_csv(self.folder / "tickets.csv", index=False)
        events().to_csv(self.folder / "events.csv", index=False)
        return self.python("\n".join(some)).stdout

    def test_every_listing_works(self):
        printed = self.run_listings(x for x in listings("python.md", "python") if "MiniLM" not in x)
        self.assertIn("[{'labels': ['billing', ", printed)
        self.assertIn("examples[1]: it should be a string, as the first example is\n", printed)
        self.assertRegex(printed, r"\[{'items': \['i\d+', 'i\d+', 'i\d+'\], .* 'user': 'new'}\]")
        self.assertLess(float(printed.split()[-1]), 0.01)

    def test_the_listing_of_the_readme_works(self):
        printed = self.run_listings(listings("../README.md", "python"))
        self.assertIn("'labels': ['billing']", printed)

    @skip_unless(is_online(), "Hugging Face's hub")
    def test_an_encoder_comes_from_the_hub(self):
        [listing] = (x for x in listings("python.md", "python") if "MiniLM" in x)
        start = "import pandas, troupe\nframe = pandas.read_csv('tickets.csv')\n"
        end = """
from troupe import nn
from huggingface_hub import snapshot_download
model = nn.Model()
folder = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["vocab.txt"])
own = nn.PretrainedEncoder(model, "encoder", folder)
rows = own(nn.Graph(model), own.tokenize("I cannot log in"))
print([vectors.shape[1], float(abs(nn.pool(rows, "mean").numpy() - vectors[0]).max())])
"""
        width, gap = json.loads(self.run_listings([start, listing, end]))
        self.assertEqual(width, 384)
        self.assertLess(gap, 1e-5)


class Package(PackageTest):
    def test_mypy_takes_the_package_the_examples_and_a_program(self):
        program = self.folder / "program.py"
        program.write_text(
            "import troupe\n"
            "run = troupe.train('a', train=['b'], dev=0.1, callback=print)\n"
            "run.model.outputs(['a'], 'b').shape\n"
            "run.model.predict(['a'], top_k='2')\n"
            "troupe.nn.tanh(1)\n"
        )
        words = [sys.executable, "-m", "mypy", "--config-file", ROOT / "python/mypy.ini"]
        words += ["--cache-dir", ROOT / "build/mypy"]
        run = {"capture_output": True, "text": True, "cwd": self.folder}
        self.assertRegex(subprocess.run([*words, "-p", "troupe"], **run).stdout, "^Success")
        found = subprocess.run([*words, program, *ROOT.glob("examples/*.py")], **run).stdout
        places = re.findall(r"^(\S+): error", found, re.MULTILINE)
        self.assertEqual(places, ["program.py:4", "program.py:5"], found)

    def test_every_public_name_has_a_docstring(self):
        def has_text(doc):  # nanobind's start with their signatures.
            return any(line and "->" not in line for line in (doc or "").splitlines())

        for module in (troupe, troupe.nn, troupe.sklearn):
            for name in module.__all__:
                thing = getattr(module, name)
                self.assertTrue(has_text(thing.__doc__), name)
                for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                    value = getattr(value, "__func__", value)
                    self.assertTrue(member[0] == "_" or has_text(value.__doc__), (name, member))

    def test_importing_it_imports_nothing_large(self):
        loaded = self.python("import sys, troupe; print(*sys.modules)").stdout.split()
        self.assertEqual({"numpy", "pyarrow", "huggingface_hub", "sklearn"} & set(loaded), set())

    def check_beside(self, name, python=sys.executable):
        for source in (NEIGHBOURS[name] + SUBWORDS, SUBWORDS + NEIGHBOURS[name] + SUBWORDS):
            self.assertEqual(self.run_program(python, "-c", source + "print('fine')"), "fine\n")

    def test_it_works_before_and_after_its_neighbours(self):
        for name in ("pyarrow", "sentencepiece", "protobuf"):
            with self.subTest(name):
                self.check_beside(name)

    def test_it_works_before_and_after_torch(self):
        python = shutil.which("python3")
        probe = f"import sys, torch; assert sys.version_info[:2] == {sys.version_info[:2]}"
        has_torch = subprocess.run([python, "-c", probe], stderr=subprocess.DEVNULL).returncode == 0
        skip_unless(has_torch, "torch")(self.check_beside)("torch", python)
