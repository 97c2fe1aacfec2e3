"""CRF and CTC beside PyTorch in float64, and under ONNX Runtime."""

import json

from harness import listings, optional, settings, skip_unless
from onnx_harness import OnnxTest, feeds_of, log_softmax, np
from test_structured import COSINE, CRF, CTC, names, speech

torch = optional("torch")


class Elsewhere(OnnxTest):
    def start(self, config, text, *changes):
        self.write("c.yaml", config)
        self.write("train.txt", text)
        return json.loads(self.train("--overwrite", *settings("data.dev=", *changes)).stdout)

    def check_step(self, config, text, loss_of):
        """One step of SGD on all the data, at a rate of 1, takes the gradient off the weights."""
        self.start(config, text, "train.max_steps=0")
        before = {
            name: torch.tensor(one, requires_grad=True) for name, one in self.tensors().items()
        }
        inputs = [answer["inputs"] for answer in self.predict_json(text, "--inputs")]
        loss = loss_of(before, inputs, self.export()[1])
        loss.backward()
        step = ["train.max_steps=1", "train.batch_size=999", "train.optimizer={sgd: {rate: 1}}"]
        self.assertAlmostEqual(self.start(config, text, *step)["loss"], loss.item(), delta=1e-9)
        for name, after in self.tensors().items():
            theirs = before[name].grad.numpy()
            self.assertGreater(abs(theirs).max(), 1e-3)
            ours = before[name].detach().numpy() - after
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)

    @skip_unless(torch, "torch")
    def test_the_crf_has_pytorchs_loss_and_gradients(self):
        text = names(12, 1)

        def loss_of(weights, inputs, ids):
            steps, total, tokens = weights["tag.transitions"], 0, 0
            for given, lines in zip(inputs, text.strip().split("\n\n"), strict=True):
                tags = [ids[line.split()[1]] for line in lines.splitlines()]
                scores = weights["words.weight"][given["word"]] @ weights["tag.weight"].T
                scores = scores + weights["tag.bias"]
                sums = steps[-1, :-1] + scores[0]
                for row in scores[1:]:
                    sums = (sums[:, None] + steps[:-1, :-1]).logsumexp(0) + row
                right = scores[range(len(tags)), tags].sum() + steps[[-1, *tags], [*tags, -1]].sum()
                total += (sums + steps[:-1, -1]).logsumexp(0) - right
                tokens += len(tags)
            return total / tokens

        self.check_step(
            CRF.replace("target: tag", "target: tag, constrained: false"), text, loss_of
        )

    @skip_unless(torch, "torch")
    def test_ctc_has_pytorchs_loss_and_gradients(self):
        text = speech(12, 1) + "a - b\t\n"

        def loss_of(weights, inputs, ids):
            total = 0
            for given, row in zip(inputs, text.splitlines()[1:], strict=True):
                target = torch.tensor([[ids[c] for c in row.split("\t")[1]]], dtype=torch.long)
                logits = weights["sounds.weight"][given["frames"]] @ weights["text.weight"].T
                chances = (logits + weights["text.bias"]).log_softmax(1)[:, None]
                lengths = [len(chances)], [target.shape[1]]
                total += torch.nn.functional.ctc_loss(
                    chances, target, *lengths, ids["<blank>"], "sum"
                )
            return total / len(inputs)

        self.check_step(CTC, text, loss_of)

    def test_the_manuals_viterbi_finds_the_crfs_tags_in_its_export(self):
        self.start(CRF, names(12, 1), "train.max_steps=1")
        session, ids = self.export()
        [listing] = [text for text in listings("export.md", "python") if "def viterbi" in text]
        manual = {}
        exec(listing, manual)
        answers = self.predict_json("van\nvan\nand\nvan\n\n" + names(9, 2), "--inputs")
        feeds = feeds_of(session, [answer["inputs"] for answer in answers])
        logits, transitions = session.run(["logits", "transitions"], feeds)
        self.assertLess(transitions[ids["O"], ids["I-PER"]], -1e29)
        for answer, scores in zip(answers, logits, strict=True):
            tags = [ids[label] for [label] in answer["labels"]]
            self.assertEqual(manual["viterbi"](scores[: len(tags)], transitions), tags)

    def test_ctc_exports_the_logits_of_its_frames(self):
        text = speech(12, 1)
        self.start(CTC, text, "train.max_steps=2")
        session, ids = self.export()
        self.assertEqual(list(ids)[-1], "<blank>")
        answers = self.predict_json(text, "--inputs", *settings("decode.beam=1"))
        [logits] = session.run(None, feeds_of(session, [answer["inputs"] for answer in answers]))
        for answer, scores in zip(answers, log_softmax(logits), strict=True):
            best = scores[: len(answer["inputs"]["frames"])].max(1).sum()
            self.assert_close(best, answer["scores"][0])

    def test_a_cosine_exports(self):
        pairs = "first,second,score\na b,b c,5\na,c d,0\n,a,1\n"
        self.start(COSINE, pairs)
        session, _ = self.export()
        answers = self.predict_json(pairs, "--inputs")
        [values] = session.run(None, feeds_of(session, [answer["inputs"] for answer in answers]))
        self.assert_close(values, [answer["values"] for answer in answers])
