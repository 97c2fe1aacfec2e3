"""Pretrained encoders beside `transformers`, and under ONNX Runtime."""

import json
import shutil

from harness import ROOT, optional, settings, skip_unless
from onnx_harness import OnnxTest, softmax
from test_shipped_configs import conll
from tiny_bert import write_tiny_bert

torch = optional("torch")
transformers = optional("transformers")
hub = optional("huggingface_hub")

LINES = ["Good, aler! bad", "", "Ça va? e\u0301 中文 😀 \x01 [MASK] un\u200bbelievable", "a " * 600]


@skip_unless(torch and transformers, "torch and transformers")
class PretrainedElsewhere(OnnxTest):
    def start(self, folder, *changes):
        words = settings(f"model.encoder.pretrained.from={folder}", "data.dev=", *changes)
        words += settings("data.train=train.txt")
        self.train("--overwrite", *words, config=ROOT / "configs/finetune_classify.yaml")

    def rows(self, layer, text):
        lines = self.run_troupe("predict", "run/model", "--output", layer, stdin=text).stdout
        return [json.loads(line) for line in lines.splitlines()]

    def check_outputs(self, folder):
        """Of the model in `run`, against those of the folder."""
        theirs, loading = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
        self.assertFalse(loading["missing_keys"])
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        text = "".join(f"{line}\n" for line in LINES)
        ours = zip(
            LINES, self.predict_json(text, "--inputs"), self.rows("encoder", text), strict=True
        )
        for line, answer, rows in ours:
            limit = theirs.config.max_position_embeddings
            ids = tokenizer(line, truncation=True, max_length=limit)["input_ids"]
            self.assertEqual(answer["inputs"]["text"], ids)
            with torch.no_grad():
                self.assert_close(rows, theirs(torch.tensor([ids])).last_hidden_state[0])

    def export_folder(self):
        shutil.rmtree(self.folder / "tuned", ignore_errors=True)
        self.run_troupe("export", "run/model", "--format", "transformers", "--out", "tuned")
        return self.folder / "tuned"

    def test_minilm_gives_the_outputs_of_transformers(self):
        files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        try:
            paths = [
                hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", n) for n in files
            ]
        except OSError as error:
            self.skipTest(f"Hugging Face's hub cannot be reached: {error}")
        folder = paths[0].removesuffix(files[0])
        self.start(folder, "train.max_steps=0")
        self.check_outputs(folder)

    def test_bert_and_distilbert_are_read_and_after_training_written_back(self):
        bert = write_tiny_bert(self.folder / "bert")
        sizes = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "vocab_size": 99}
        config = transformers.DistilBertConfig(initializer_range=0.3, **sizes)
        torch.manual_seed(1)
        transformers.DistilBertForMaskedLM(config).save_pretrained(self.folder / "distilled")
        self.write("distilled/vocab.txt", (bert / "vocab.txt").read_text())
        for folder in (bert, self.folder / "distilled"):
            self.start(folder, "train.max_steps=0")
            self.check_outputs(folder)
            self.start(folder, "train.max_steps=5", "train.optimizer.adam.rate=0.1")
            self.check_outputs(self.export_folder())

    def test_a_tagger_reads_each_words_first_piece_and_is_written_with_its_head(self):
        write_tiny_bert(self.folder / "bert")
        model = {"encoder": {"pretrained": {"from": "bert", "field": "word"}}}
        self.fit(model | {"tag": softmax("encoder.words", "tag")}, conll(40, 1), format="conll")
        words = ["aler", "good", "xyz,", "bmak"]
        [answer] = self.predict_json("\n".join(words) + "\n")
        folder = self.export_folder()
        theirs = transformers.AutoModelForTokenClassification.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        firsts = [inputs.word_ids().index(word) for word in range(len(words))]
        with torch.no_grad():
            chances, tags = theirs(**inputs).logits[0, firsts].softmax(1).max(1)
        self.assertEqual(answer["labels"], [[theirs.config.id2label[at]] for at in tags.tolist()])
        self.assert_close(answer["scores"], chances[:, None])
        self.check_scores("aler\n\ngood\nbmak\n\n" + "cmak\n" * 30)  # The last is in windows.

    def test_a_pair_through_the_pooler_is_a_sequence_classifier(self):
        write_tiny_bert(self.folder / "bert")
        model = {"encoder": {"pretrained": {"from": "bert", "field": "a", "pair": "b"}}}
        model["label"] = softmax("encoder.pooler", "label")
        self.fit(model, "label,a,b\npos,good,good\nneg,good,bad\n", format="table")
        pairs = [("good", "bad aler"), ("a " * 30, "b " * 12), ("a " * 4, "b " * 30)]
        text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs)
        folder = self.export_folder()
        theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        for pair, logits in zip(pairs, self.rows("label", text), strict=True):
            with torch.no_grad():
                inputs = tokenizer(*pair, truncation=True, return_tensors="pt")
                self.assert_close(logits, theirs(**inputs).logits[0])
        self.check_scores(text)
