"""Large tables and daily training: storage, continued runs, and chains of deltas."""

import json
import os
import random
import shutil
import signal
import struct
from pathlib import Path

from harness import ROOT, TroupeTest, settings, wait_until
from recommenders import tensors_in

CLICKS = """\
data:
  train: both.csv
  format: table
  fields:
    user: {raw: true}
    ad: {hash_words: true, buckets: 5000}
model:
  user: {embedding: {field: user, dim: 5, admit_after: 2, capacity: 64}}
  ad: {embedding: {field: ad, dim: 6}}
  price: {numbers: price}
  all: {concat: [user, ad, price]}
  deep: {mlp: {input: all, sizes: 4, dropout: 0.2}}
  click: {logistic: {input: deep, target: label}}
train:
  epochs: 1
  batch_size: 16
  shuffle: false
  reproducible: true
  pieces: 4
  optimizer: {adam: {rate: 0.05}}
  weight_decay: 1.5  # The tables' scale is folded into their rows every 18 steps.
"""
STOPPED = 75
HEADER = "label,user,ad,price\n"
IN_FILES = settings("cluster.host_tables_mb=0", "cluster.host_cache_mb=0", "cluster.table_folder=.")
BFLOAT16 = settings("train.table_dtype=bfloat16")
FTRL = settings("train.table_optimizer={ftrl: {rate: 0.2, l1: 0.001, l2: 0.01}}")
SHAPES = {"replicated": [2], "sharded": [3], "server": [2, "--servers", 2]}


def impressions(count, seed):
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        user, ad = int(300 ** rng.random()), rng.randrange(200)
        rows.append(f"{(user + ad) % 2},u{user},a{ad},{rng.randrange(10) / 10}\n")
    return "".join(rows)


def placed(tables):
    return [*settings(f"cluster.tables={tables}"), "--workers", *SHAPES[tables]]


def deltas(most, every=4):
    return settings(f"checkpoint.deltas={most}", f"checkpoint.every_steps={every}")


class DailyTest(TroupeTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", CLICKS)
        days = [impressions(16 * 14, day) for day in range(3)]
        for day, rows in enumerate(days):
            self.write(f"day{day}.csv", HEADER + rows)
        self.write("both.csv", HEADER + "".join(days))

    def train_day(self, day, *arguments, **options):
        keys = [f"data.train=day{day}.csv"] + [f"train.continue_from=day{day - 1}"] * (day > 0)
        return self.train(*settings(*keys), *arguments, out=f"day{day}", **options)

    def tensors(self, out):
        return tensors_in(self.folder / out / "model/weights.safetensors")

    def chain(self, out="run"):
        """By step, whether each checkpoint is a delta."""
        manifests = sorted((self.folder / out / "checkpoints").glob("step-*[0-9]/manifest.txt"))
        return {int(path.parent.name[5:]): "\nbase {" in path.read_text() for path in manifests}


class Storage(DailyTest):
    def test_a_table_has_the_same_bits_in_a_file_and_in_every_placement(self):
        for name, keys in {"float32": [], "bfloat16": BFLOAT16, "ftrl": FTRL + BFLOAT16}.items():
            self.train(*keys, out=name)
            for tables in SHAPES:
                for place in ([], IN_FILES):
                    with self.subTest(name=name, tables=tables, in_files=bool(place)):
                        self.train(*keys, *place, *placed(tables), "--overwrite")
                        self.assertEqual(self.weights("run"), self.weights(name))
        self.assertNotEqual(self.weights("float32"), self.weights("bfloat16"))

    def test_a_table_in_a_file_is_scored_and_resumed_as_one_in_memory(self):
        dev = settings("data.dev=day0.csv", "train.eval_every_steps=10")
        whole = json.loads(self.train(*dev, out="whole").stdout)
        self.train(*dev, *IN_FILES, *settings("train.max_steps=20"))
        result = self.train(*dev, *IN_FILES, "--resume", *placed("sharded"))
        self.assertIn("ad.weight: sharded, in a file", result.stderr)
        self.assertEqual(json.loads(result.stdout)["dev"], whole["dev"])
        self.assertLess(json.loads(result.stdout)["cache_hit_rate"], 0.9)
        scores = [
            self.run_troupe("eval", f"{out}/model", "day1.csv").stdout for out in ("run", "whole")
        ]
        self.assertEqual(*scores)

    def test_bfloat16_rows_follow_float32_ones_and_take_half_the_room(self):
        plain = settings("train.weight_decay=0", "train.optimizer=sgd", "train.epochs=2")
        self.train(*plain, out="wide")
        self.train(*plain, *BFLOAT16)
        narrow, wide = (self.tensors(out)["ad.weight"] for out in ("run", "wide"))
        self.assertEqual({struct.pack("<f", value)[:2] for value in narrow}, {bytes(2)})
        self.assertLess(max(abs(a - b) for a, b in zip(narrow, wide, strict=True)), 0.005)
        sizes = [
            next((self.folder / out).glob("checkpoints/*/rank-0.rows")).stat().st_size
            for out in ("run", "wide")
        ]
        self.assertAlmostEqual(sizes[1] - sizes[0], 5000 * 6 * 2, delta=1000)

    def test_tables_have_an_optimizer_and_a_rate_of_their_own(self):
        still = settings("train.weight_decay=0", "train.table_optimizer={sgd: {rate: 0}}")
        self.train(*settings("train.max_steps=0"), out="start")
        self.train(*still)
        start, end = self.tensors("start"), self.tensors("run")
        self.assertEqual(end["ad.weight"], start["ad.weight"])
        self.assertNotEqual(end["click.weight"], start["click.weight"])
        self.train(*settings("train.table_optimizer={ftrl: {l1: 1000}}"), "--overwrite")
        self.assertGreater(self.tensors("run")["ad.weight"].count(0), 100 * 6)

    def test_ftrl_keeps_its_zeros_as_the_rate_falls_and_starts_from_the_weights_it_is_given(self):
        sparse = "train.table_optimizer={ftrl: {rate: 0.2, l1: 0.02}}"
        zeros = []
        for decay in ("constant", "linear"):
            self.train(*settings(sparse, "train.epochs=5", f"train.schedule={decay}"), out=decay)
            zeros.append(self.tensors(decay)["ad.weight"].count(0))
        self.assertGreater(min(zeros), 100)

        slow = "train.table_optimizer={ftrl: {rate: 1e-6, beta: 1}}"
        self.train(*settings(slow, "train.init_from=linear/model"))
        before, after = (self.tensors(out)["ad.weight"] for out in ("linear", "run"))
        self.assertLess(max(abs(a - b) for a, b in zip(before, after, strict=True)), 1e-4)

    def test_a_cache_takes_memory_only_for_the_rows_that_it_holds_and_plan_names_the_file(self):
        endless = settings("model.user.embedding.capacity=", "cluster.host_tables_mb=100")
        summary = json.loads(self.train(*endless, *settings("cluster.table_folder=.")).stdout)
        usual = json.loads(self.train("--overwrite").stdout)
        self.assertLess(summary["peak_rss_mb"][0], usual["peak_rss_mb"][0] + 200)
        elsewhere = settings("cluster.table_folder=/on/other/hosts")
        plan = self.run_troupe("plan", "c.yaml", *endless, *elsewhere).stdout
        self.assertRegex(plan, "user.weight .*replicated, in a file")

    def test_ranks_keep_their_files_in_the_users_temporary_folder_or_on_disk(self):
        others = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
        for given, folder in ({}, Path("/var/tmp")), ({"TMPDIR": str(self.folder)}, self.folder):
            shutil.rmtree(self.folder / "run", ignore_errors=True)
            keys = settings("cluster.host_tables_mb=0", "train.max_steps=")
            job, ranks = self.start_endless_job("--workers", "2", *keys, env=others | given)
            files = [link.resolve() for link in Path(f"/proc/{ranks[1]}/fd").iterdir()]
            nameless = [file.parent for file in files if file.name.endswith("(deleted)")]
            self.assertIn(folder.resolve(), nameless)
            job.kill()
            self.assert_ends(job, ranks, -signal.SIGKILL)

    def test_mistakes_are_named(self):
        for keys, message in (
            (BFLOAT16 + settings("train.dtype=float64"), "bfloat16 needs train.dtype to be"),
            (IN_FILES + settings("cluster.table_folder=nowhere"), "nowhere is no folder"),
        ):
            self.assertIn(message, self.train(*keys, status=2).stderr)
        self.train()
        for keys in (BFLOAT16, FTRL):
            self.assertIn("cannot be resumed", self.train(*keys, "--resume", status=2).stderr)


class Continuing(DailyTest):
    def test_days_in_turn_equal_one_run_over_all_of_them(self):
        for keys in ([], FTRL + BFLOAT16 + IN_FILES + deltas(9)):
            with self.subTest(keys):
                self.train(*keys, "--overwrite")
                for day, tables in enumerate(SHAPES):
                    self.train_day(day, *keys, *placed(tables), "--overwrite")
                self.assertEqual(self.weights("day2"), self.weights("run"))

    def test_the_plan_counts_the_keys_so_far_and_changes_of_rate_and_scale_are_taken(self):
        self.train_day(0)
        self.write("day1.csv", HEADER + impressions(2, 1))
        keys = settings("data.train=day1.csv", "train.continue_from=day0")
        plan = json.loads(self.run_troupe("plan", "c.yaml", "--json", *keys).stdout)
        kept = len(self.tensors("day0")["user.weight"]) // 5
        self.assertIn(plan["parameters"][0]["shape"][0], range(kept, kept + 3))
        changes = settings(
            "train.table_optimizer={adam: {rate: 0.1}}", "data.fields.price.log=true"
        )
        self.assertIn("'price' is scaled differently", self.train_day(1, *changes).stderr)

    def test_a_continued_run_can_be_resumed(self):
        self.train_day(0)
        self.train_day(1)
        whole = self.weights("day1")
        self.train_day(1, *settings("train.max_steps=5"), "--overwrite")
        self.train_day(1, "--resume", "--workers", 2)
        self.assertEqual(self.weights("day1"), whole)

    def test_new_tokens_and_labels_leave_the_old_ones_their_weights_and_moments(self):
        self.write(
            "c.yaml",
            "data: {train: day0.csv, format: table}\n"
            "model:\n"
            "  ids: {columns: {select: [ad, user], dim: 3}}\n"
            "  out: {softmax: {input: ids, target: label}}\n"
            "train: {epochs: 1, weight_decay: 0.1, optimizer: {momentum: {rate: 0.5}}}\n",
        )
        self.train_day(0, *deltas(5, 2))
        self.write("day1.csv", HEADER + "2,newcomer,novelty,1\n")
        self.train_day(1, *settings("train.max_steps=0"), *placed("server"))
        old = self.run_troupe("predict", "day0/model", "day0.csv", "--output", "ids").stdout
        new = self.run_troupe("predict", "day1/model", "day0.csv", "--output", "ids").stdout
        self.assertEqual(new, old)
        self.assertEqual(self.tensors("day1")["out.bias"], (*self.tensors("day0")["out.bias"], 0))

        # With its momentum, the first step differs from that of a run that has only the weights.
        self.train_day(1, "--overwrite")
        self.train(*settings("data.train=day1.csv", "train.init_from=day0/model"))
        kept, lost = (self.tensors(out)["out.bias"] for out in ("day1", "run"))
        self.assertAlmostEqual(kept[2], lost[2], 6)
        self.assertGreater(abs(kept[0] - lost[0]), 1e-4)

    def test_what_cannot_be_continued_is_named(self):
        self.assertIn("there is no such folder", self.train_day(1, status=2).stderr)
        self.train_day(0, *settings("checkpoint.at_end=false"))
        self.assertIn("no checkpoint of its last step, 14", self.train_day(1, status=2).stderr)
        self.train_day(0, "--overwrite")
        for setting, message in (
            ("train.optimizer=adagrad", "train.optimizer is"),
            ("model.deep.frozen=true", "'deep.weight_l0' is frozen in only one of the two runs"),
            ("train.continue_from=day0/model", "this is a model"),
            ("train.init_from=day0/model", "cannot go with train.init_from"),
            ("model.ad.embedding.dim=7", "a layer with a new name starts afresh"),
        ):
            self.assertIn(message, self.train_day(1, *settings(setting), status=2).stderr)
        itself = [*settings("train.continue_from=day0"), "--overwrite"]
        self.assertIn("own folder", self.train_day(0, *itself, status=2).stderr)
        flip_byte(next((self.folder / "day0/checkpoints").glob("*/rank-0.rows")))
        self.assertIn("its checksum is wrong", self.train_day(1, status=2).stderr)


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


class DeltaCheckpoints(DailyTest):
    def test_a_run_resumes_from_any_link_of_a_chain_on_another_cluster(self):
        self.train(out="whole")
        keys = deltas(20) + settings("checkpoint.keep=20")
        self.train(*keys, *placed("replicated"), out="chain")
        self.assertEqual(
            [step for step, is_delta in self.chain("chain").items() if is_delta][:4],
            [8, 12, 16, 20],
        )
        for step, tables in ((12, "sharded"), (20, "server"), (36, "replicated")):
            with self.subTest(step):
                shutil.rmtree(self.folder / "run", ignore_errors=True)
                shutil.copytree(self.folder / "chain", self.folder / "run")
                for later in (one for one in self.chain() if one > step):
                    shutil.rmtree(self.folder / f"run/checkpoints/step-{later:09}")
                result = self.train(*keys, *placed(tables), "--resume")
                self.assertIn(f"resuming after step {step},", result.stderr)
                self.assertEqual(self.weights("run"), self.weights("whole"))

    def test_a_delta_is_as_large_with_a_table_of_any_size(self):
        sizes = []
        for buckets in (20_000, 400_000):
            keys = settings(f"data.fields.ad.buckets={buckets}", "train.max_steps=8")
            self.train(*keys, *deltas(3), "--overwrite")
            sizes.append(
                (self.folder / "run/checkpoints/step-000000008/rank-0.rows").stat().st_size
            )
        self.assertAlmostEqual(*sizes, delta=200)
        self.assertLess(sizes[0], 10_000)

    def test_a_whole_one_compacts_the_chain_and_a_second_one_is_kept(self):
        self.train(*deltas(3), *settings("train.weight_decay=0", "checkpoint.keep=2"))
        self.assertEqual(self.chain(), {20: False, 36: False, 40: True, 42: True})

    def test_damage_anywhere_in_a_chain_falls_back_to_what_is_sound(self):
        keys = deltas(3) + settings("train.weight_decay=0", "checkpoint.keep=2")
        self.train(*keys, out="whole")
        for damaged, sound in ((42, 40), (40, 36), (36, 20)):
            with self.subTest(damaged):
                shutil.rmtree(self.folder / "run", ignore_errors=True)
                shutil.copytree(self.folder / "whole", self.folder / "run")
                flip_byte(self.folder / f"run/checkpoints/step-{damaged:09}/rank-0.rows")
                result = self.train(*keys, "--resume")
                self.assertIn(f"resuming after step {sound},", result.stderr)
                self.assertEqual(self.weights("run"), self.weights("whole"))

    def test_a_chain_that_loses_a_file_of_its_start_is_begun_again(self):
        keys = deltas(900, every=50) + settings("train.weight_decay=0", "checkpoint.keep=900")
        keys += settings("data.fields.ad.buckets=400000")
        for file in ("manifest.txt", "rank-1.rows"):
            shutil.rmtree(self.folder / "run", ignore_errors=True)
            job, ranks = self.start_endless_job(*keys, "--workers", 2)
            wait_until(lambda: any(self.chain().values()))
            (self.folder / "run/checkpoints/step-000000050" / file).unlink()
            wait_until(lambda: not all(kind for step, kind in self.chain().items() if step > 50))
            job.terminate()
            self.assertIn(f"step-000000050/{file}", self.assert_ends(job, ranks, STOPPED))
            last = max(self.chain())
            end = settings(f"train.max_steps={last}", "train.epochs=")
            self.assertIn(
                f"resuming after step {last},", self.train(*keys, *end, "--resume").stderr
            )

    def test_the_stored_chain_resumes(self):
        shutil.copytree(ROOT / "tests/fixtures/deltas", self.folder, dirs_exist_ok=True)
        keys = settings("data.train=day1.csv", "train.continue_from=day0")
        self.train(*keys, out="whole")
        self.assertIn("after step 8,", self.train(*keys, "--resume", out="day1").stderr)
        for name, values in self.tensors("whole").items():
            gap = max(abs(a - b) for a, b in zip(values, self.tensors("day1")[name], strict=True))
            self.assertLess(gap, 0.02, name)  # bfloat16 magnifies another processor's last bit.


class DeltaExports(DailyTest):
    def setUp(self):
        super().setUp()
        for day in range(3):
            self.train_day(day, *settings("train.weight_decay=0"))
        for day in (1, 2):
            since = ["--format", "delta", "--since", f"day{day - 1}/model"]
            self.run_troupe("export", f"day{day}/model", *since, "--out", f"{day}.delta")

    def compact(self, *chain, **options):
        return self.run_troupe("compact", "day0/model", *chain, "--out", "served", **options)

    def test_a_chain_gives_the_last_models_very_files(self):
        self.compact("1.delta", "2.delta")
        for path in (self.folder / "day2/model").iterdir():
            self.assertEqual((self.folder / "served" / path.name).read_bytes(), path.read_bytes())
        changes = tensors_in(self.folder / "2.delta/changes.safetensors")
        ads = {line.split(",")[2] for line in (self.folder / "day2.csv").read_text().splitlines()}
        self.assertIn(len(changes["ad.weight:rows"]), range(len(ads) // 2, len(ads)))
        self.assertTrue(changes["user.weight:removed_keys"])

    def test_a_broken_chain_is_refused_and_leaves_nothing(self):
        self.assertIn(
            "2.delta does not follow day0/model", self.compact("2.delta", status=2).stderr
        )
        refusal = self.run_troupe("predict", "1.delta", status=2)
        self.assertIn("`troupe compact` makes a model", refusal.stderr)
        shutil.copytree(self.folder / "1.delta", self.folder / "edited")
        (self.folder / "edited/files").mkdir(exist_ok=True)
        self.write("edited/files/config.yaml", CLICKS)
        self.assertIn("was altered", self.compact("edited", status=2).stderr)
        flip_byte(self.folder / "1.delta/changes.safetensors")
        self.assertIn("is damaged", self.compact("1.delta", status=2).stderr)
        self.assertEqual(list(self.folder.glob("served*")), [])
        (self.folder / "empty").mkdir()
        (self.folder / "served").symlink_to("empty")
        self.assertIn("give a new folder", self.compact("2.delta", status=2).stderr)

    def test_the_stored_delta_applies(self):
        stored = ROOT / "tests/fixtures/deltas"
        self.run_troupe("compact", stored / "day0/model", stored / "day1.delta", "--out", "served")
        self.assertEqual(
            (self.folder / "served/weights.safetensors").read_bytes(),
            (stored / "day1/model/weights.safetensors").read_bytes(),
        )
