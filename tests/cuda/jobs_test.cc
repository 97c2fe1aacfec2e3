// Whole jobs on emulated GPUs, with ranks as threads.

#include "kernels/cuda/gpus.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

constexpr const char* kClassifier = R"(
model:
  words: {embedding: {field: text, dim: 8}}
  states: {lstm: {input: words, hidden: 6, bidirectional: true, form: basic}}
  pooled: {pool: {input: states, kinds: [mean, max], dropout: 0.2}}
  bag: {pool: {input: words, kinds: mean}}
  both: {concat: [pooled, bag]}
  label: {softmax: {input: both, target: label}}
train: {dtype: float64, batch_size: 6, max_steps: 6, clip_norm: 0.5, weight_decay: 0.1, optimizer: {adam: {rate: 0.05}}}
cluster: {bucket_mb: 0.001}
)";

std::string labelled_lines(int count) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += std::to_string(line % 2);
    for (int word = 0; word <= line % 4; ++word) {
      text += fmt::format(" w{}", RandomKey(line).with(word).below(15));
    }
    text += "\n";
  }
  return text;
}

/// Trains and scores on the CPU and on GPUs, and returns the run on GPUs.
Outputs expect_the_cpus_result(ToyJob& job, Cluster cluster, const Settings& settings,
                               double tolerance = 1e-9) {
  job.make_device = nullptr;
  const Outputs on_cpu = job.train(cluster, settings);
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  const emulator::Counts before = emulator::counts(1);
  Outputs on_gpus = job.train(cluster, settings);
  const emulator::Counts second_gpu = emulator::counts(1) - before;
  EXPECT_GT(cluster.servers == 0 ? second_gpu.nccl_operations : second_gpu.launches, 0);
  EXPECT_THAT(on_gpus.messages, HasSubstr("among 2 GPUs"));
  EXPECT_LT(on_gpus.distance_to(on_cpu), tolerance);
  for (const auto& [name, value] : metrics_in(on_cpu.summary["dev"])) {
    EXPECT_NEAR(metric_named(metrics_in(on_gpus.summary["dev"]), name), value, tolerance * 100)
        << name;
  }
  return on_gpus;
}

TEST(Jobs, AClassifierGivesTheCpusWeightsInEitherPrecision) {
  ToyJob job(kClassifier, labelled_lines(13));
  expect_the_cpus_result(job, {2}, {"cluster.tables=replicated", "train.accumulate=2"});
  expect_the_cpus_result(job, {2}, {"train.dtype=float32", "train.optimizer=momentum"}, 1e-5);
}

TEST(Jobs, ATaggerGivesTheCpusWeights) {
  ToyJob job(kToyTagger, toy_sentences(20, 1));
  expect_the_cpus_result(job, {2}, {"train.max_steps=4", "data.dev.held_out=0.3"});
}

TEST(Jobs, HeadsOfEveryKindGiveTheCpusWeightsAndScores) {
  ToyJob job(kToyClicks, clicks(40, 1));
  expect_the_cpus_result(job, {2}, more_toy_heads() + Settings{"train.max_steps=4"});
}

TEST(Jobs, ADecoderGivesTheCpusWeightsAndOutputs) {
  ToyJob job(kToyTranslator, "a b\tb a\nb c a\ta c b\nc\tc\n\ta\nb b\tb b\n");
  const Outputs run = expect_the_cpus_result(job, {2},
                                             {"train.max_steps=5", "train.eval_every_steps=5",
                                              "data.dev=" + (job.folder() / "train.txt").string()});
  const std::string on_gpu = job.predict(run, "a b\n\nc c\n");
  job.make_device = nullptr;
  EXPECT_EQ(on_gpu, job.predict(run, "a b\n\nc c\n"));
}

TEST(Jobs, ShardedTablesGiveTheCpusWeightsAndRankings) {
  ToyJob job(kToyRecommender, "a 1 2 3 4 5\nb 2 3 4 5 6 7\nc 9 8 1 2\nd 4 5 6 7 8 9\ne 3 4 5\n");
  const Outputs run =
      expect_the_cpus_result(job, {2}, {"cluster.tables=sharded", "train.epochs=3"});
  EXPECT_NEAR(job.evaluate(run, "a 1 2 3 4\nb 2 3 4 5 6\nc 9 8 1\nd 4 5 6 7 8\ne 3 4\n", 2)["loss"],
              run.summary["dev"]["loss"], 1e-9);
  EXPECT_THAT(job.predict(run, "z 1 2\n"), Not(HasSubstr("2")));
}

TEST(Jobs, TablesOfRawKeysAndServersStayOnTheHost) {
  ToyJob job(kClassifier, labelled_lines(13));
  const Outputs keyed = expect_the_cpus_result(job, {2}, {"data.fields.text.raw=true"});
  EXPECT_THAT(keyed.messages, HasSubstr("words.weight: sharded, in host memory"));
  expect_the_cpus_result(job, {2, 1}, {"cluster.tables=server"});
  expect_the_cpus_result(job, {2, 2}, {"cluster.staleness=2"});
}

TEST(Jobs, TheHostWaitsOnceInAStep) {
  ToyJob job(kClassifier, labelled_lines(12));
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  for (const int workers : {1, 2}) {
    const auto waits_in = [&](int steps) {
      const emulator::Counts before = emulator::counts(0);
      job.train(workers, {fmt::format("train.max_steps={}", steps), "cluster.tables=sharded"});
      // Freeing each block at the end waits too, and how many were cached depends on the threads.
      const emulator::Counts run = emulator::counts(0) - before;
      return run.host_waits - run.allocations;
    };
    EXPECT_EQ(waits_in(9) - waits_in(4), 5) << workers << " workers";
  }
}

}  // namespace
}  // namespace troupe::test
