"""The troupe program on emulated GPUs."""

import gzip
import json
import os
import re
import signal
import subprocess
import unittest
from pathlib import Path
from unittest import mock

import test_daily
from harness import ROOT, TIMEOUT_S, TROUPE, TroupeTest, settings, wait_until
from recommenders import TOWERS, log_of, shop_events, table_of_items
from test_ranking import RANKER, impressions
from test_structured import CRF, CTC, names, speech
from test_transformers import LANGUAGE_MODEL
from tiny_bert import write_tiny_bert

RELEASE = ROOT / "build/release/bin"
HAS_RELEASE_PLUGIN = Path(TROUPE).parent == RELEASE and (RELEASE / "libtroupe_cuda.so").exists()
SHORT = settings("train.max_steps=3", "train.dtype=float64", "data.dev=")


def machine(**variables):
    return mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()})


class Gpus(TroupeTest):
    def loss_of(self, *arguments):
        result = self.train("--overwrite", *SHORT, *arguments)
        return json.loads(result.stdout)["loss"], result.stderr

    @machine(CUDA_VISIBLE_DEVICES="5,2")
    def test_by_default_each_visible_gpu_gets_a_worker(self):
        expected, _ = self.loss_of("--device", "cpu")
        self.assertEqual(len(self.read_json("run/status.json")["ranks"]), 1)
        loss, messages = self.loss_of()
        self.assertRegex(messages, "device: GPU 0 .* gives the CPU's result on a tiny step")
        self.assertRegex(messages, "on 2 workers, GPU 0 (.|\n)* NCCL .* among 2 GPUs")
        self.assertAlmostEqual(loss, expected, places=9)

        for command in (["eval", "run/model", "dev.txt"], ["predict", "run/model", "dev.txt"]):
            on_gpu, on_cpu = (
                self.run_troupe(*command, "--device", d).stdout for d in ("cuda", "cpu")
            )
            self.assertEqual(on_gpu[:32], on_cpu[:32])

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_workers_that_share_a_gpu_and_a_server_go_through_the_host(self):
        expected, _ = self.loss_of("--device", "cpu")
        shape = ["--workers", 2, "--servers", 1, *settings("cluster.tables=server")]
        loss, messages = self.loss_of("--device", "cuda", *shape)
        self.assertIn("host memory, as ranks share this GPU", messages)
        self.assertAlmostEqual(loss, expected, places=9)

    def test_four_workers_match_the_cpu_through_a_kill_a_stop_and_a_resume(self):
        common = settings("train.dtype=float64", "data.dev=", "train.batch_size=4")
        in_host_memory = settings("cluster.gpu_tables_mb=0", "cluster.gpu_cache_mb=0")
        placements = {
            "replicated": settings("cluster.tables=replicated"),
            "sharded": settings("cluster.tables=sharded"),
            "cached": [*settings("cluster.tables=sharded"), *in_host_memory],
            "served": ["--servers", 1, *settings("cluster.tables=server")],
        }
        for name, placement in placements.items():
            with self.subTest(name):
                gpus = ["--device", "cuda", "--workers", 4, *placement, *common]
                job, ranks = self.start_endless_job(*gpus, *settings("checkpoint.every_steps=3"))
                wait_until(lambda: self.status()["checkpoint_step"] > 0)
                os.kill(ranks[2], signal.SIGKILL)
                wait_until(lambda: self.status()["restarts"] == 1)
                job.terminate()
                self.assertIn("resuming after step", self.assert_ends(job, ranks, 75))

                steps = self.status()["step"] + 2
                length = settings("train.epochs=", f"train.max_steps={steps}")
                ours = json.loads(self.train("--resume", *gpus, *length).stdout)
                expected = self.train("--device", "cpu", *common, *length, out=f"{name}-cpu")
                self.assertAlmostEqual(ours["loss"], json.loads(expected.stdout)["loss"], places=9)
                (self.folder / "run").rename(self.folder / name)

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_bfloat16_products_change_the_loss_a_little(self):
        single = settings("train.dtype=float32")
        expected, _ = self.loss_of("--device", "cpu", *single)
        loss, messages = self.loss_of("--bf16", *single)
        self.assertIn("with bfloat16 products", messages)
        self.assertNotIn("note:", messages)
        self.assertTrue(1e-6 < abs(loss - expected) < 1e-2, (loss, expected))
        self.assertIn("excludes", self.train("--bf16", "--tf32", status=2).stderr)

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_EMULATED_MIB=48)
    def test_a_table_too_large_for_the_gpu_stays_in_host_memory(self):
        large = settings("data.fields.text={hash_words: true, buckets: 400000}")
        expected, _ = self.loss_of("--device", "cpu", *large)
        loss, messages = self.loss_of("--tf32", *large)
        self.assertIn("with TF32", messages)
        self.assertIn("words.weight: replicated, in host memory", messages)
        self.assertRegex(messages, r"the cache had [\d.]+% of the rows")
        self.assertIn("device: CPU, as the model", self.run_troupe("predict", "run/model").stderr)
        self.assertAlmostEqual(loss, expected, places=9)

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_EMULATED_MIB=48)
    def test_running_out_of_memory_names_the_size_and_what_to_lower(self):
        wide = settings("model.states.lstm.hidden=500", "train.batch_size=200")
        failure = self.train(*SHORT, *wide, status=1).stderr
        self.assertRegex(
            failure, r"out of memory: [\d.]+ MiB were asked for.*Lower train.batch_size"
        )

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_NVRTC="/nowhere/libnvrtc.so")
    def test_without_nvrtc_the_plain_path_runs_and_the_job_says_so(self):
        loss, messages = self.loss_of("--device", "cuda")
        self.assertEqual(messages.count("NVRTC does not load (/nowhere/libnvrtc.so"), 1)
        self.assertAlmostEqual(loss, self.loss_of("--device", "cpu")[0], places=9)

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_EMULATED_FAULTY_NVRTC=1)
    def test_auto_uses_no_compiled_kernel_that_differs_from_the_plain_path(self):
        expected, _ = self.loss_of("--device", "cpu")
        self.assertNotAlmostEqual(self.loss_of("--device", "cuda")[0], expected, places=6)
        loss, messages = self.loss_of()
        self.assertIn("a compiled kernel does not give the plain path's result", messages)
        self.assertAlmostEqual(loss, expected, places=9)

    def test_compiled_kernels_are_kept_and_damaged_ones_are_made_again(self):
        with machine(TROUPE_EMULATED_GPUS=1, XDG_CACHE_HOME=self.folder / "cache"):
            expected, messages = self.loss_of()
            self.assertNotIn("note:", messages)
            damaged, *whole = (self.folder / "cache/troupe/kernels").glob("*.cubin")
            code, files = damaged.read_bytes(), [file.stat().st_ino for file in whole]
            damaged.write_bytes(code[:1000])
            self.assertEqual(self.loss_of()[0], expected)
        self.assertEqual(damaged.stat().st_size, len(code))
        self.assertEqual([file.stat().st_ino for file in whole], files)

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_EMULATED_COUNTS=1)
    def test_crf_and_ctc_give_the_cpus_results_in_a_few_launches_at_any_length(self):
        def launches(*changes):
            messages = self.loss_of("--device", "cuda", *settings(*changes))[1]
            return int(re.search(r"(\d+) launches", messages)[1])

        def in_a_step(*changes):
            return launches(*changes, "train.max_steps=2") - launches(*changes, "train.max_steps=1")

        without_sequences = {
            CRF: ["model.tag={softmax: {input: words, target: tag}}"],
            CTC: ["model.mean.pool={input: sounds, kinds: mean}", "data.fields="],
        }
        without_sequences[CTC].append("model.text={softmax: {input: mean, target: text}}")
        for config, text in ((CRF, names(32, 1)), (CTC, speech(32, 1))):
            self.write("c.yaml", config)
            self.write("train.txt", text)
            self.assertLessEqual(in_a_step(), in_a_step(*without_sequences[config]) + 2)
            loss = self.loss_of("--device", "cuda")[0]
            self.assertAlmostEqual(loss, self.loss_of("--device", "cpu")[0], places=9)
            on_gpu, on_cpu = (
                self.predict_json(text, "--top-k", 2, "--device", name) for name in ("cuda", "cpu")
            )
            self.assertEqual(on_gpu, on_cpu)

    def test_a_ranking_model_trains_as_on_the_cpu(self):
        self.write("c.yaml", RANKER)
        self.write("train.txt", impressions(48, 1))
        expected, _ = self.loss_of("--device", "cpu")
        sharded = ["--workers", 2, *settings("cluster.tables=sharded")]
        self.assertAlmostEqual(self.loss_of("--device", "cuda", *sharded)[0], expected, places=9)

    @machine(TROUPE_EMULATED_GPUS=2)
    def test_two_towers_train_and_rank_as_on_the_cpu(self):
        self.write("c.yaml", TOWERS)
        self.write("events.csv", log_of(shop_events(24)))
        self.write("items.csv", table_of_items())
        keys = settings("train.dtype=float64", "train.max_steps=2", "train.table_optimizer=ftrl")
        keys += [*settings("cluster.tables=sharded"), "--overwrite", "--workers", 2]
        on_cpu, on_gpus = (
            json.loads(self.train(*keys, "--device", device).stdout)["dev"]
            for device in ("cpu", "cuda")
        )
        for metric in ("loss", "mrr", "ndcg_at_10"):
            self.assertAlmostEqual(on_gpus[metric], on_cpu[metric], places=7)

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_bfloat16_rows_have_the_same_bits_on_the_gpu_beside_it_and_in_a_file(self):
        self.write("c.yaml", test_daily.CLICKS)
        self.write("both.csv", test_daily.HEADER + test_daily.impressions(96, 1))
        keys = [*test_daily.BFLOAT16, *settings("train.weight_decay=6"), "--device", "cuda"]
        self.train(*keys, out="resident")
        cached = settings("cluster.gpu_tables_mb=0", "cluster.gpu_cache_mb=0")
        for place in (cached, cached + settings("cluster.host_tables_mb=0")):
            self.train(*keys, *place, *test_daily.deltas(5, every=2), "--overwrite")
            self.assertEqual(self.weights("run"), self.weights("resident"))

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_a_transformer_trains_and_searches_as_on_the_cpu(self):
        self.write("c.yaml", LANGUAGE_MODEL)
        expected, _ = self.loss_of("--device", "cpu")
        self.assertAlmostEqual(self.loss_of("--device", "cuda")[0], expected, places=9)
        search = settings("decode={beam: 3, min_length: 4}")
        on_gpu, on_cpu = (
            self.predict_json("w1\n\n", "--device", d, *search) for d in ("cuda", "cpu")
        )
        for ours, theirs in zip(on_gpu, on_cpu, strict=True):
            self.assertEqual(ours["outputs"], theirs["outputs"])
            self.assertAlmostEqual(ours["scores"][0], theirs["scores"][0], places=5)

    @machine(TROUPE_EMULATED_GPUS=1, TROUPE_EMULATED_COUNTS=1)
    def test_a_transformer_block_takes_at_most_40_launches_and_products_at_any_length(self):
        def calls(layers, steps):
            stack = f"{{transformer: {{input: words, heads: 2, dropout: 0.1, layers: {layers}}}}}"
            changes = ["model.states=", f"model.states={stack}", f"train.max_steps={steps}"]
            changes.append("train.dtype=float32")
            report = self.loss_of("--device", "cuda", *settings(*changes))[1]
            return sum(map(int, re.findall(r"(\d+) (?:launches|products)", report)))

        for length in (2, 70):
            self.write("train.txt", f"pos {'a ' * length}\nneg b\n")
            one, three = (calls(layers, 2) - calls(layers, 1) for layers in (1, 3))
            self.assertIn((three - one) // 2, range(25, 41))

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_a_pretrained_tagger_trains_in_windows_as_on_the_cpu(self):
        write_tiny_bert(self.folder / "bert")
        self.write("c.yaml", CRF)
        self.write("train.txt", names(32, 1))
        encoder = "model.words={pretrained: {from: bert, field: word, max_length: 9}}"
        changes = settings("model.words=", encoder, "model.tag.crf.input=words.words")
        expected, _ = self.loss_of("--device", "cpu", *changes)
        self.assertAlmostEqual(self.loss_of("--device", "cuda", *changes)[0], expected, places=9)

    @machine(CUDA_VISIBLE_DEVICES="")
    def test_with_no_gpu_visible_cuda_is_refused_and_auto_says_why(self):
        self.assertIn("finds no GPU", self.train("--device", "cuda", status=2).stderr)
        self.assertIn("device: CPU, as the driver finds no GPU", self.loss_of()[1])

    @machine(TROUPE_EMULATED_GPUS=1)
    def test_doctor_checks_each_kernel(self):
        report = self.run_troupe("doctor").stdout
        self.assertRegex(report, "GPU +GPU 0 .*\nNCCL +NCCL \\d")
        self.assertRegex(report, "ok +scatter_add_rows")
        self.assertNotIn("FAILED", report)

    @unittest.skipUnless(HAS_RELEASE_PLUGIN, "the bundle is made from the release build")
    def test_the_bundle_brings_every_library_but_the_runtimes_and_nvidias(self):
        def output_of(*command):
            return subprocess.check_output(command, cwd=self.folder, text=True, timeout=TIMEOUT_S)

        for name in ("sst2", "conll2000", "ptb", "cmudict"):
            (self.folder / name).mkdir()
            (self.folder / name / "train.txt.gz").write_bytes(gzip.compress(b"1 good\n0 bad\n"))
        (self.folder / "sst2/train.trees.gz").write_bytes(gzip.compress(b"(1 (2 a) (0 b))\n" * 4))
        (self.folder / "amazon-beauty").mkdir()
        (self.folder / "amazon-beauty/all.txt.gz").write_bytes(gzip.compress(b"1 2 3\n"))
        write_tiny_bert(self.folder / "all-MiniLM-L6-v2")
        output_of(ROOT / "scripts/bench/gpu-bundle", "bundle.tar.gz", ".", ".")
        output_of("tar", "xf", "bundle.tar.gz")
        programs = self.folder / "troupe-gpu/build/release/bin"
        for program in programs.iterdir():
            for line in output_of("ldd", program).splitlines():
                own = r"troupe-gpu/|linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cublas\w*)\.so"
                self.assertRegex(line.replace("x86_64-linux", "").replace("aarch64-linux", ""), own)
        config = ["troupe-gpu/configs/bench/classify.yaml", "--out", "run", "--device", "cpu"]
        output_of(programs / "troupe", "train", *config, *settings("data.train=sst2/train.txt.gz"))
        self.write("trees.txt", "(1 (2 a) (0 b))\n")
        losses = json.loads(output_of(programs / "bench_tree", "trees.txt", "1", "6", "cpu"))[
            "losses"
        ]
        self.assertLess(losses[-1], losses[0])
