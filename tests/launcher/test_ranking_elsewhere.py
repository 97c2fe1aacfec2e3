"""The layers of ranking models beside PyTorch in float64, and under ONNX Runtime."""

import json

from harness import optional, settings, skip_unless
from onnx_harness import OnnxTest, np
from test_ranking import CROSSES, RANKER, impressions

torch = optional("torch")


def linear(weights, stem, suffix, x):
    return x @ weights[f"{stem}weight{suffix}"].T + weights[f"{stem}bias{suffix}"]


def din(weights, stem, query, memory, layers):
    queries = query.expand_as(memory)
    x = torch.cat([queries, memory, queries - memory, queries * memory], 1)
    for layer in range(layers):
        x = linear(weights, stem, f"_l{layer}", x).sigmoid()
    return x @ weights[f"{stem}scorer"][0]


def scores_of(weights, vocabularies, given, numbers):
    """RANKER for one example, with `device` among the plain ids."""
    sizes = [len(vocabularies[name]) for name in ("device", "tags", "user")]
    devices, tags, users, buckets = weights["features.weight"].split([*sizes, 3])
    pooled = tags[given["tags"]].sum(0) / max(len(given["tags"]), 1)
    bucket = sum(given["size"] >= bound for bound in numbers["size"]["boundaries"])
    ids = [devices[given["device"]], users[given["user"]], buckets[bucket], pooled]
    scaled = [
        (given[n] - numbers[n]["means"][0]) / numbers[n]["deviations"][0] for n in ("n1", "n2")
    ]
    features = torch.cat([*ids, torch.tensor(scaled, dtype=torch.float64)])

    past, candidate = (weights["past.weight"][given[name]] for name in ("history", "item"))
    summed = (din(weights, "summed.", candidate, past, 2) + weights["summed.scorer_bias"]) @ past
    averaged = din(weights, "averaged.", candidate, past, 1).softmax(0) @ past
    vectors = torch.stack([*ids, summed, averaged])
    dots = (vectors @ vectors.T)[tuple(torch.tril_indices(6, 6, -1))]
    factors = [*ids, candidate]
    machine = sum(a * b for at, a in enumerate(factors) for b in factors[:at])

    narrow = features
    for layer in ("_l0", "_l1"):
        down = weights[f"narrow.down{layer}"] @ narrow
        narrow = features * linear(weights, "narrow.", layer, down) + narrow
    deep = narrow * linear(weights, "crossed.", "_l0", narrow) + narrow
    for layer in ("_l0", "_l1"):
        deep = linear(weights, "deep.", layer, deep).tanh()

    joined = torch.cat([dots, machine.sum()[None], machine, deep])
    experts = torch.stack([linear(weights, "mixed.", f"_l0_e{n}", joined).tanh() for n in range(3)])
    return [
        linear(weights, head, "", linear(weights, "mixed.gate_", gate, joined).softmax(0) @ experts)
        for head, gate in (("click.", "_b"), ("buy.", "_a"))
    ]


class Elsewhere(OnnxTest):
    def setUp(self):
        super().setUp()
        self.text = impressions(40, 1)
        self.write("c.yaml", RANKER)
        self.write("train.txt", self.text)

    @skip_unless(torch, "torch")
    def test_the_layers_have_pytorchs_loss_and_gradients(self):
        """One step of SGD on all the data, at a rate of 1, takes the gradient off the weights."""
        plain = settings("data.fields.device={}")
        self.train(*plain)
        manifest = self.read_json("run/model/model.json")
        before = {name: torch.tensor(x, requires_grad=True) for name, x in self.tensors().items()}
        scores = [
            score
            for answer in self.predict_json(self.text, "--inputs")
            for score in scores_of(
                before, manifest["vocabularies"], answer["inputs"], manifest["statistics"]
            )
        ]
        truths = [
            float(cell) for line in self.text.split("\n")[1:-1] for cell in line.split(",")[:2]
        ]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            torch.cat(scores), torch.tensor(truths, dtype=torch.float64)
        )
        loss.backward()

        (self.folder / "run").rename(self.folder / "before")
        step = ["train.max_steps=1", "train.batch_size=999", "train.optimizer={sgd: {rate: 1}}"]
        result = self.train(*plain, *settings(*step, "train.init_from=before/model"))
        self.assertAlmostEqual(json.loads(result.stdout)["loss"], loss.item(), delta=1e-9)
        for name, after in self.tensors().items():
            theirs = before[name].grad.numpy()
            self.assertGreater(abs(theirs).max(), 1e-6, name)
            ours = before[name].detach().numpy() - after
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9, err_msg=name)

    def test_the_layers_export_with_an_input_for_each_column(self):
        raw = "model.features.columns.ids.raw=true"
        for changes in ([], [raw], ["model.click.logistic.negative_rate=0.5"]):
            with self.subTest(changes):
                keys = settings("train.dtype=float32", "data.fields.device={}", *changes)
                self.train("--overwrite", *keys, *CROSSES)
                self.check_chances(impressions(12, 2, users="abz"))
