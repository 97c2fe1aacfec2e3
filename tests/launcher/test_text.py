"""Users' text stays text in what Troupe prints."""

import json
import re

from harness import CONFIG, TroupeTest, settings

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
LABELS = ["a\tb", "c d", "e\x1b[2Jf", "g\x9bh\u2028i", "S\\NP"]


class Text(TroupeTest):
    def write_json_lines(self, name, records):
        self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def assert_is_plain(self, result):
        self.assertIsNone(CONTROLS.search(result.stdout + result.stderr))

    def test_labels_stay_in_their_cells_and_json_keeps_them_exact(self):
        self.write_json_lines("t.jsonl", [{"label": label, "text": "x"} for label in LABELS])
        self.write_json_lines("d.jsonl", [{"label": "new\x07" + "z" * 9999, "text": "x"}])
        trained = self.train(*settings("data.train=t.jsonl", "data.dev=d.jsonl"))
        self.assert_is_plain(trained)
        self.assertRegex(trained.stderr, r"never predicts: new\\u0007z{1,99} \[\.\.\.\] z{1,99}\n")

        result = self.run_troupe("predict", "run/model", "--top-k", 5, "--scores", stdin="x\n")
        self.assert_is_plain(result)
        [line] = result.stdout.splitlines()
        spelt = {r"a\tb", "c d", r"e\u001b[2Jf", r"g\u009bh\u2028i", r"S\NP"}
        self.assertEqual(set(line.split("\t")[::2]), spelt)

        result = self.run_troupe("predict", "run/model", "--top-k", 5, "--json", stdin="x\n")
        self.assert_is_plain(result)
        self.assertEqual(set(json.loads(result.stdout)["labels"]), set(LABELS))

    def test_a_tagger_repeats_its_input_without_control_characters(self):
        self.write("t.conll", "a X\nb Y\n\n" * 5)
        tagger = CONFIG.replace("field: text", "field: word").replace(
            "input: pooled", "input: states"
        )
        tagger = re.sub("  pooled.*\n", "", tagger).replace("target: label", "target: tag")
        self.write("c.yaml", tagger)
        self.train(*settings("data={train: t.conll, format: conll}"))
        result = self.run_troupe("predict", "run/model", stdin="a\n\x1b]0;title\x07\n")
        self.assert_is_plain(result)
        self.assertRegex(result.stdout, r"\n\\u001b]0;title\\u0007 [XY]\n")

    def test_a_space_in_a_tag_is_spelt_out_only_where_spaces_separate_the_cells(self):
        line = "1\tx\t{}\tNUM\t_\t_\t0\troot\t_\t_\n\n"
        self.write("t.conllu", line.format("10 000") * 5)
        self.write_json_lines("t.jsonl", [{"words": ["x"], "tags": ["10 000"]}] * 5)
        model = "model={w: {embedding: {field: %s, dim: 2}}, t: {softmax: {input: w, target: %s}}}"
        self.train(*settings("data={train: t.conllu, format: conllu}", model % ("form", "lemma")))
        said = self.run_troupe("predict", "run/model", stdin=line.format("_")).stdout
        self.assertEqual(said, line.format("10 000"))

        types = "column_types: {words: list, tags: {type: list, aligned_with: words}}"
        table = f"data={{train: t.jsonl, format: table, {types}}}"
        self.train("--overwrite", *settings(table, model % ("words", "tags")))
        said = self.run_troupe("predict", "run/model", stdin='{"words": ["x", "x"]}\n').stdout
        self.assertEqual(said, "10\\u0020000 10\\u0020000\n")

    def test_a_huge_bad_cell_makes_a_short_message_on_any_number_of_ranks(self):
        self.write("t.csv", "label,price\nyes,1\nno,\x1b[31m" + "x" * 20_000_000 + "\n")
        model = "model={p: {numbers: price}, label: {softmax: {input: p, target: label}}}"
        table = settings("data={train: t.csv, format: table}", model)
        for workers in (1, 2):
            result = self.train("--workers", workers, *table, status=2)
            self.assert_is_plain(result)
            self.assertRegex(result.stderr, r"t\.csv:3: .*\\u001b\[31mxx")
            self.assertLess(len(result.stderr), 500)

    def test_names_in_a_config_and_paths_are_spelt_out_too(self):
        self.assert_is_plain(self.train(out="run\x1b[2J"))
        self.assert_is_plain(self.train(*settings("train.\x1b[2J=1"), status=2))
        self.assert_is_plain(self.run_troupe("eval", "gone\x1b[2J", "dev.txt", status=2))
        self.assert_is_plain(self.run_troupe("\x1b[2J", status=2))
