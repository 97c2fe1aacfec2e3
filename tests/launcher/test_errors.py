from harness import CONFIG, TroupeTest, reviews, settings


class Errors(TroupeTest):
    def assert_refused(self, message, *arguments):
        """The same one line with any number of ranks, and nothing written."""
        for workers in (1, 3):
            result = self.train("--workers", workers, *arguments, status=2)
            self.assertRegex(result.stderr, rf"\Aerror: {message}.*\n\Z")
            self.assertEqual(result.stdout, "")
            self.assertFalse((self.folder / "run").exists())

    def test_a_wrong_key(self):
        self.write("c.yaml", CONFIG.replace("epochs", "epohcs"))
        self.assert_refused(r"c.yaml:9: train.epohcs: unknown key; did you mean 'epochs'\?")
        self.assertEqual(self.train(status=2, ranks=2).stderr.count("unknown key"), 1)

    def test_a_shape_mismatch(self):
        self.write(
            "c.yaml",
            CONFIG.replace(
                "  pooled: {pool: {input: states",
                "  both: {add: [words, states]}\n  pooled: {pool: {input: both",
            ),
        )
        self.assert_refused(r"c.yaml:7: model.both: add: .*tokens, 8\].*tokens, 16\]")

    def test_a_missing_file(self):
        (self.folder / "dev.txt").unlink()
        self.assert_refused("c.yaml:3: data.dev: dev.txt: cannot open: No such file")

    def test_a_malformed_line(self):
        self.write("dev.txt", reviews(5, 1) + "unlabelled\n")
        self.assert_refused("dev.txt:6: expected a label, a space and the text")

    def test_no_examples(self):
        self.write("train.txt", "\n")
        self.assert_refused("c.yaml:2: data.train: there are no examples")

    def test_wrong_arguments(self):
        self.assert_refused("--device cuda: ", "--device", "cuda")
        self.assert_refused("--threads", "--threads", 0)
        self.assertIn("did you mean 'train'", self.run_troupe("trian", status=2).stderr)
        self.assertEqual(
            self.train("--workers", 3, status=2, ranks=2).stderr.count("mpirun started 2"), 1
        )

    def test_an_earlier_run_is_replaced_only_on_request_and_by_a_valid_one(self):
        self.train()
        before = self.weights("run")
        self.write("run/notes.txt", "mine")
        self.assertIn("--overwrite", self.train("--workers", 2, status=2).stderr)
        self.train("--overwrite", *settings("data.dev=missing.txt"), status=2)
        self.assertEqual(self.weights("run"), before)
        self.train("--overwrite", *settings("train.seed=2"))
        self.assertNotEqual(self.weights("run"), before)
        self.assertEqual((self.folder / "run/notes.txt").read_text(), "mine")

    def test_divergence_is_status_1_and_said_once(self):
        result = self.train(
            "--workers", 2, *settings("train.optimizer.sgd.rate=1e38", "data.dev="), status=1
        )
        self.assertEqual(result.stderr.count("error: training diverged"), 1)

    def test_what_is_not_a_model(self):
        self.train(*settings("train.max_steps=0"))
        self.assertIn("its model is run/model", self.run_troupe("predict", "run", status=2).stderr)
        self.assertIn(
            "no such folder", self.run_troupe("eval", "nowhere", "dev.txt", status=2).stderr
        )
        self.write("run/model/model.json", "{")
        self.assertIn(
            "model.json: the file is damaged",
            self.run_troupe("predict", "run/model", status=2).stderr,
        )
