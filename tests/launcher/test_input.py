"""Users' own files and configs, from the command line."""

import json

from harness import ROOT, TroupeTest, reviews, settings

TWO_HEADS = """\
data: {train: rows.csv, format: table, fields: {item: {raw: true}}}
model:
  item: {embedding: {field: item, dim: 4}}
  kind: {softmax: {input: item, target: kind}}
  click: {logistic: {input: item, target: click}}
train: {batch_size: 4, epochs: 30, optimizer: {adam: {rate: 0.1}}}
"""


class Files(TroupeTest):
    def test_a_text_a_table_and_json_lines_give_the_same_model(self) -> None:
        pairs = [line.split(" ", 1) for line in reviews(200, 1).splitlines()]
        self.write("t.jsonl", "".join(json.dumps({"text": t, "y": y}) + "\n" for y, t in pairs))
        table = "Reviews\r\nText;Y\r\n" + "\r\n".join(f'"{t}";{y}' for y, t in pairs)
        (self.folder / "t.csv").write_text(table, encoding="utf-16")
        self.train()
        for name in ["t.jsonl", "t.csv"]:
            changes = settings(f"data.train={name}", "data.column_names.label=y")
            said = self.train(*changes, out=f"of-{name}").stderr
            self.assertEqual(self.weights(f"of-{name}"), self.weights("run"))
        self.assertIn("t.csv:2: this is taken as the header", said)
        lines = '{"text": "good w1"}\n\n{"text": "bad"}\n'
        answers = self.run_troupe("predict", "run/model", stdin=lines).stdout
        self.assertEqual(answers, "pos\n\nneg\n")

    def test_predict_never_takes_a_table_for_text_in_silence(self) -> None:
        self.train()
        for table in ["id,text\n1,good\n2,bad\n", '{"text": "good"}\n{"text": "bad"}\n']:
            answers = self.run_troupe("predict", "run/model", stdin=table).stdout
            self.assertTrue(answers.endswith("pos\nneg\n"), answers)
        self.write("one.csv", 'text\n"good\nw1"\n"bad , w2"\n')
        answers = self.run_troupe("predict", "run/model", "one.csv").stdout
        self.assertEqual(answers, "label\npos\nneg\n")
        self.write("other.csv", "id,review\n1,good\n")
        said = self.run_troupe("predict", "run/model", "other.csv", status=2).stderr
        self.assertIn("other.csv:1: the header has no column 'text'", said)
        said = self.run_troupe("predict", "run/model", stdin='{"review": "good"}\n').stderr
        self.assertIn("looks like JSON, but names no column", said)

    def test_a_doubtful_layout_is_read_whole_or_named(self) -> None:
        def train_on(name: str, text: str, *more: str, status: int = 0) -> str:
            self.write(name, text)
            changes = settings(f"data.train={name}", "train.epochs=1", *more)
            return self.train("--overwrite", *changes, status=status).stderr

        stray = 'label\ttext\npos\t" great fun\n\nneg\tawful\n\npos\t5 inch"\n'
        self.assertIn("3 training examples", train_on("a.tsv", stray))
        prose = "neg bad\npos it has a title, label, text, and icon\nneg awful\n"
        self.assertIn("3 training examples", train_on("b.txt", prose))
        joined = "label,text\npos,good\nLabel,Text\nneg,bad\n"
        self.assertIn("2 training examples", train_on("c.csv", joined))
        swapped = joined + "text,label\nbad,neg\n"
        self.assertIn("d.csv:5: the header comes again", train_on("d.csv", swapped, status=2))
        unknown = "Review Text,Star Rating\ngreat fun,5\nawful bore,1\n"
        self.assertIn("has no column 'label'", train_on("e.csv", unknown, status=2))
        self.assertIn("if this is a header", train_on("f.tsv", "mood\treview\npos\tgood\n"))
        kinds = "text\thello\npos\tgood\n"
        self.assertIn("data.plain", train_on("g.txt", kinds, status=2))
        self.assertIn("2 training examples", train_on("g.txt", kinds, "data.plain=true"))

    def test_what_may_be_misread_gets_a_warning(self) -> None:
        pairs = {"x": {"embedding": {"field": "phonemes", "dim": 2, "previous": True}}}
        pairs["out"] = {"softmax": {"input": "x", "target": "phonemes"}}
        items = json.loads(json.dumps(pairs).replace("phonemes", "items"))
        prices = {"x": {"numbers": "price"}, "out": {"logistic": {"input": "x", "target": "sold"}}}
        for form, model, text, warning in [
            ("labelled_text", None, "very good\tfun\nbad\tdull\n", "1: the label is taken to end"),
            ("labelled_text", None, "so good\tfun\n\nbad\tdull\n", "1: the label is taken to end"),
            ("lexicon", pairs, "a\t0.9\tAH\n", "1: there are over two columns"),
            ("lexicon", pairs, "read\t0.9\tR EH D\n", "1: there are over two columns"),
            ("histories", items, "user,items,times\n1,2,3\n", "1: all that follows the user"),
            ("table", prices, "price;sold\n1.234;1\n12.500;0\n", "1: the point in numbers like"),
        ]:
            with self.subTest(form):
                self.write("train.txt", text)
                changes = [f"data.format={form}", "data.dev=", "train.epochs=1"]
                changes += [f"model={json.dumps(model)}"] if model else []
                said = self.train("--overwrite", *settings(*changes)).stderr
                self.assertIn(f"train.txt:{warning}", said)

    def test_a_tab_between_two_sentences_gets_no_warning(self) -> None:
        self.write("train.txt", "pos a man eats\the eats\nneg a man eats\the sleeps\n")
        self.assertNotIn("warning", self.train(*settings("data.dev=")).stderr)

    def test_an_id_is_the_same_in_a_list_however_it_is_spelt(self) -> None:
        self.write("c.yaml", TWO_HEADS)
        self.write("rows.csv", 'item,kind,click\n"[3.0, +4]",x,1\n"3 4",y,0\n')
        bag = "model.kind.softmax.input=bag", "model.click.logistic.input=bag"
        lists = "data.column_types.item=list", "model.bag={pool: {input: item, kinds: sum}}"
        self.train(*settings("data.fields.item=", *lists, *bag))
        tokens = self.read_json("run/model/model.json")["vocabularies"]["item"]
        self.assertEqual(tokens, ["<unk>", "3", "4"])

    def test_a_logistic_head_predicts_without_its_target_in_any_format(self) -> None:
        self.write("train.txt", "1 good\n0 bad\n" * 50)
        changes = ["data.dev=", "model.label={logistic: {input: pooled, target: label}}"]
        self.train(*settings(*changes))
        answers = self.run_troupe("predict", "run/model", stdin="good\nbad\n").stdout
        self.assertEqual(answers, "1\n0\n")

        self.write("train.txt", "good 1\nbad 0\n\nbad 0\ngood 1\n\n" * 50)
        changes = ["data.dev=", "data.format=conll", "model.words.embedding.field=word"]
        changes += ["model.pooled=", "model.label={logistic: {input: states, target: tag}}"]
        self.train(*settings(*changes), out="tags")
        answers = self.run_troupe("predict", "tags/model", stdin="good\nbad\n").stdout
        self.assertEqual(answers, "good 1\nbad 0\n")
        absent = settings(*changes, "model.label.logistic.target=pos")
        self.assertIn("too few columns", self.train(*absent, out="pos", status=2).stderr)

    def test_a_key_without_effect_gets_a_warning(self) -> None:
        self.assertNotIn("no effect", self.train().stderr)
        for setting in [
            "model.states.lstm.dropout=0.5",
            "model.label.softmax.sampling=uniform",
            "data.fields.text.subwords=100",
            "train.schedule.final_factor=0.1",
        ]:
            said = self.train("--overwrite", *settings(setting)).stderr
            self.assertIn(f"{setting.partition('=')[0]}: has no effect", said)

    def test_each_command_warns_of_a_setting_that_this_model_does_not_read(self) -> None:
        idle = ["decode.exclude_seen=true", "decode.beam=5"]  # The second is the default.
        for said in (
            self.train(*settings(*idle)).stderr,
            self.run_troupe("eval", "run/model", "dev.txt", *settings(*idle)).stderr,
            self.run_troupe("predict", "run/model", *settings(*idle)).stderr,
        ):
            self.assertIn("decode.exclude_seen: has no effect on a model that does not rank", said)
            self.assertIn("decode.beam: has no effect on a model that does not generate", said)
        said = self.run_troupe("predict", "run/model", *settings("train.epochs=2")).stderr
        self.assertIn("train.epochs: has no effect in predict", said)
        stored = ROOT / "tests/fixtures/models/v1-translator/model"
        said = self.run_troupe(
            "predict", stored, *settings("decode.top_k=2", "decode.beam=2")
        ).stderr
        self.assertIn("decode.top_k: has no effect unless decode.method is sample", said)
        self.assertNotIn("decode.beam", said)

    def test_set_replaces_one_kind_of_dev_set_and_removes_only_what_is_there(self) -> None:
        self.train(*settings("data.dev.held_out=0.5"))
        self.assertGreater(self.read_json("run/summary.json")["dev"]["examples"], 40)
        said = self.train(*settings("model.poled=", "data.dev.last_item=false"), out="other").stderr
        self.assertIn("model.poled: has no effect as there is no such entry", said)
        self.assertEqual(self.read_json("other/summary.json")["dev"]["examples"], 40)

    def test_a_shared_vocabulary_takes_its_limits_from_one_field(self) -> None:
        again = "data.fields.again={column: text, vocabulary: text, min_count: 2}"
        layers = "model.more={embedding: {field: again, dim: 8}}", "model.both={add: [words, more]}"
        changes = settings(again, *layers, "model.states.lstm.input=both")
        self.assertIn("'text' builds the vocabulary", self.train(*changes, status=2).stderr)
        self.train(*changes, *settings("data.fields.text.min_count=2"))

    def test_sources_and_targets_in_turn_are_refused(self) -> None:
        stored = ROOT / "tests/fixtures/models/v1-translator/model"
        names = [f"{part}.{side}" for part in "abc" for side in ("de", "en")]
        for name in names:
            self.write(name, "a b\n")
        self.assertIn("all the sources", self.run_troupe("eval", stored, *names, status=2).stderr)
        both_ways = "a.de a.en b.de b.en a.en a.de b.en b.de"
        self.run_troupe("eval", stored, *both_ways.split())

    def test_labels_that_look_alike_get_a_warning(self) -> None:
        self.write("train.txt", "pos good\nneg bad\nPos. fine\n")
        self.assertRegex(self.train().stderr, "labels '[Pp]os.?' and '[Pp]os.?' are two classes")

    def test_labels_cut_at_the_wrong_delimiter_get_a_warning(self) -> None:
        self.write("train.txt", "".join(f"{n % 2},w{n} more words\n" for n in range(40)))
        self.assertIn("40 of the 40 labels occur only once", self.train().stderr)

    def test_predict_needs_no_target_of_any_head_and_reports_unknown_keys(self) -> None:
        self.write("c.yaml", TWO_HEADS)
        self.write("rows.csv", "item,kind,click\n" + "a,x,1\nb,y,0\n" * 4)
        self.train()
        known = self.run_troupe("predict", "run/model", stdin="item\nb\na\n")
        self.assertEqual((known.stdout, known.stderr), ("click\n0\n1\n", ""))
        said = self.run_troupe("predict", "run/model", stdin="item\nB\na\n").stderr
        self.assertIn("1 of the 2 keys looked up in item.weight have no row", said)

    def test_a_run_of_an_extended_config_repeats_without_its_base(self) -> None:
        (self.folder / "more").mkdir()
        self.write("more/short.yaml", "extends: ../c.yaml\ntrain: {epochs: 1}\n")
        self.train(config="more/short.yaml")
        self.assertEqual(self.read_json("run/summary.json")["examples"], 200)
        (self.folder / "c.yaml").unlink()
        self.train(config="run/config.yaml", out="again")
        self.assertEqual(self.weights("again"), self.weights("run"))

    def test_missing_stands_for_an_empty_weight_or_number_but_not_for_a_class(self):
        model = {
            "price": {"numbers": "price"},
            "stars": {"regression": {"input": "price", "target": "stars", "example_weights": "w"}},
            "sold": {"logistic": {"input": "price", "target": "sold"}},
        }
        fields = {"stars": {"missing": 3}, "w": {"missing": 5}}
        data = {"train": "train.txt", "format": "table", "fields": fields}
        self.write("c.yaml", json.dumps({"data": data, "model": model, "train": {"max_steps": 1}}))
        start = "price,stars,w,sold\n1,2,1,0\n"
        self.write("train.txt", start + "2,,,1\n")
        self.write("filled.txt", start + "2,3,5,1\n")
        self.write("bad.txt", start + "2,3,5,\n")
        self.train()
        gaps, filled = (
            self.run_troupe("eval", "run/model", name).stdout
            for name in ("train.txt", "filled.txt")
        )
        self.assertEqual(gaps, filled)
        said = self.run_troupe("eval", "run/model", "bad.txt", status=2).stderr
        self.assertIn("bad.txt:3: 'sold' is a target, but has no value", said)
        said = self.train("--set", "data.fields.w.missing=", out="other", status=2).stderr
        self.assertIn("train.txt:3: 'w' has no value; data.fields.w.missing", said)
