"""A run's event file, as TensorBoard's own readers see it."""

import json
import shutil

from harness import TroupeTest, optional, settings, skip_unless

accumulators = optional("tensorboard.backend.event_processing.event_accumulator")
served = optional("tensorboard.backend.event_processing.plugin_event_accumulator")


@skip_unless(accumulators, "tensorboard")
class TensorBoard(TroupeTest):
    def train(self, *arguments):
        often = settings("train.log_every_steps=1", "checkpoint.every_steps=13")
        return super().train(*often, *arguments)

    def logged(self):
        curves = {}
        for text in (self.folder / "run/metrics.jsonl").read_text().splitlines():
            line = json.loads(text)
            if "dev" in line:
                names = ("loss", "accuracy", "macro_f1")
                values = {f"dev/{name}": line["dev"][name] for name in names}
            else:
                names = ("loss", "rate", "gradient_norm", "tokens_per_s")
                values = {f"train/{name}": line[name] for name in names}
            for tag, value in values.items():
                curves.setdefault(tag, []).append((line["step"], value))
        return curves

    def assert_shows_the_log(self):
        reader = accumulators.EventAccumulator(str(self.folder / "run")).Reload()
        logged = self.logged()
        self.assertCountEqual(reader.Tags()["scalars"], logged)
        for tag, points in logged.items():
            for event, (step, value) in zip(reader.Scalars(tag), points, strict=True):
                self.assertEqual(event.step, step)
                self.assertAlmostEqual(event.value, value, delta=abs(value) * 1e-6)
        return reader

    def test_the_events_are_the_metrics(self):
        self.train("--workers", 2)
        reader = self.assert_shows_the_log()
        self.assertEqual([event.step for event in reader.Scalars("dev/loss")], [13, 26, 39, 52])
        written = (self.folder / "run/summary.json").stat().st_mtime
        self.assertAlmostEqual(reader.Scalars("dev/loss")[-1].wall_time, written, delta=100)

        self.train("--overwrite", *settings("train.epochs=1"))
        self.assertEqual(len(self.assert_shows_the_log().Scalars("train/loss")), 13)

    def test_a_resumed_run_shows_each_step_once_also_to_a_reader_that_was_following(self):
        self.train()
        first_time = self.assert_shows_the_log().Scalars("train/loss")[0].wall_time
        following = served.EventAccumulator(
            str(self.folder / "run"), tensor_size_guidance={"scalars": 0}
        )
        following.Reload()
        # As if it had been killed long after its last checkpoint, in the middle of a write.
        for step in (39, 52):
            shutil.rmtree(self.folder / f"run/checkpoints/step-{step:09}")
        [events] = self.folder.glob("run/events.out.tfevents.*")
        events.write_bytes(events.read_bytes()[:-5])

        resumed = self.train(
            "--resume", *settings("train.optimizer.adam.rate=0.01", "train.epochs=3")
        )
        self.assertIn("resuming after step 26", resumed.stderr)
        reader = self.assert_shows_the_log()
        self.assertEqual([event.step for event in reader.Scalars("dev/loss")], [13, 26, 39])
        self.assertEqual(reader.Scalars("train/loss")[0].wall_time, first_time)
        steps = [event.step for event in following.Reload().Tensors("train/loss")]
        self.assertEqual(steps, list(range(1, 40)))
