// Whole jobs on emulated GPUs, with ranks as threads.

#include <cmath>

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

TEST(Jobs, FourWorkersGiveTheCpusWeightsInEveryPlacementAndAfterAResume) {
  ToyJob job(kClassifier, labelled_lines(13));
  const Outputs expected = job.train(1);
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  for (const auto& [servers, placement] : std::vector<std::pair<int, Settings>>{
           {0, {"cluster.tables=replicated"}},
           {0, {"cluster.tables=sharded"}},
           {0, {"cluster.tables=sharded", "cluster.gpu_tables_mb=0", "cluster.gpu_cache_mb=0"}},
           {1, {"cluster.tables=server"}},
           {1, {"cluster.tables=server", "cluster.dense=server"}}}) {
    SCOPED_TRACE(placement.back());
    const Outputs first = job.train(
        {4, servers}, placement + Settings{"train.max_steps=3", "checkpoint.at_end=true"});
    EXPECT_LT(job.resume(first.folder, {4, servers}, placement).distance_to(expected), 1e-9);
  }
}

TEST(Jobs, ReproducibleModeGivesTheSameBitsOnAnyGpus) {
  ToyJob job(kClassifier, labelled_lines(13));
  const Settings reproducible{"train.reproducible=true", "train.pieces=4", "train.dtype=float32"};
  const Outputs on_cpu = job.train(1, reproducible);
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  const Outputs alone = job.train(1, reproducible);
  EXPECT_LT(alone.distance_to(on_cpu), 1e-4);
  EXPECT_EQ(job.train(4, reproducible + Settings{"cluster.tables=sharded"}).distance_to(alone), 0);
  // Workers that share a GPU decide on the host.
  job.make_device = [](int /*worker*/) { return make_cuda_device(0); };
  EXPECT_EQ(job.train(2, reproducible).distance_to(alone), 0);
}

/// Running text in which a rare word makes the step, and the states that it leaves, not finite.
constexpr const char* kFragileModel = R"(
data: {format: text}
model:
  words: {embedding: {field: text, previous: true, dim: 4}}
  rare:
    embedding: {field: text, previous: true, dim: 1}
    parameters: {weight: {init: {uniform: 1}}}
    frozen: true
  spoilt: {formula: "words + sqrt(rare + 0.7) / 100"}
  states: {lstm: {input: spoilt, hidden: 5}}
  next: {softmax: {input: states, target: text}}
train:
  {dtype: float64, batch_size: 2, window: 2, max_steps: 24, clip_norm: 0.5, weight_decay: 2,
   max_skipped_steps: 20, optimizer: {adam: {rate: 0.05}}}
)";

TEST(Jobs, StepsThatTheDeviceSkipsLeaveWeightsDecayAndStatesAsOnTheCpu) {
  ToyJob job(kFragileModel, labelled_lines(40));
  for (const Settings& tables : {Settings{"cluster.tables=sharded"},
                                 {"cluster.gpu_tables_mb=0", "cluster.gpu_cache_mb=0"}}) {
    const Outputs run = expect_the_cpus_result(job, {2}, tables);
    EXPECT_GT(run.summary["skipped_steps"], 2);
    EXPECT_LT(run.summary["skipped_steps"], 12);
  }
}

/// Lines of words whose ranks follow Zipf's law.
std::string zipf_lines(int count) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += std::to_string(line % 2);
    for (int word = 0; word < 6; ++word) {
      text += fmt::format(" w{:.0f}", std::pow(3000, RandomKey(line).with(word).uniform()));
    }
    text += "\n";
  }
  return text;
}

constexpr const char* kBag = R"(
model:
  words: {embedding: {field: text, dim: 6}}
  bag: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: bag, target: label}}
train: {batch_size: 10, max_steps: 60, weight_decay: 0.5, optimizer: {adam: {rate: 0.1}}}
)";

TEST(Jobs, ACacheOfAnySizeGivesTheBitsOfATableOnTheGpu) {
  ToyJob job(kBag, zipf_lines(600));
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  const Settings busy{"data.dev.held_out=0.05", "train.eval_every_steps=60",
                      "checkpoint.every_steps=25"};
  for (const char* rule :
       {"train.optimizer.adam.rate=0.1", "train.optimizer={adagrad: {rate: 0.1, by_row: true}}"}) {
    const Settings common = busy + Settings{rule};
    const Outputs resident = job.train(1, common);
    EXPECT_FALSE(resident.summary.contains("cache_hit_rate"));
    double rate = 0;
    for (const char* size : {"cluster.gpu_cache_mb=0", "cluster.gpu_cache_mb=1"}) {
      const Settings cached = common + Settings{"cluster.gpu_tables_mb=0", size};
      const Outputs run = job.train(1, cached);
      EXPECT_EQ(run.distance_to(resident), 0) << rule << size;
      EXPECT_GT(run.summary["cache_hit_rate"], std::exchange(rate, run.summary["cache_hit_rate"]));
      EXPECT_EQ(job.resume(run.folder, {1}, cached).distance_to(resident), 0);
    }
  }
}

TEST(Jobs, ATableOfRawKeysEvictsKeysUnderItsCache) {
  ToyJob job(kBag, zipf_lines(200));
  expect_the_cpus_result(job, {2},
                         {"train.dtype=float64", "train.max_steps=20", "data.fields.text.raw=true",
                          "model.words.embedding.capacity=150", "cluster.gpu_cache_mb=0"});
}

/// What some steps in the middle of a run ask of the first GPU.
emulator::Counts counts_in(int steps, ToyJob& job, int workers, const Settings& settings) {
  job.make_device = [](int worker) { return make_cuda_device(worker); };
  const auto counts_of = [&](int length) {
    const emulator::Counts before = emulator::counts(0);
    job.train(workers, settings + Settings{fmt::format("train.max_steps={}", length),
                                           "train.eval_every_steps=100"});
    emulator::Counts run = emulator::counts(0) - before;
    // Freeing each block at the end waits too, and how many were cached depends on the threads.
    run.host_waits -= run.allocations;
    return run;
  };
  return counts_of(2 * steps) - counts_of(steps);
}

TEST(Jobs, TheHostWaitsForAStepOnlyOnceTheNextIsQueued) {
  ToyJob job(kClassifier, labelled_lines(12));
  for (const auto& [workers, mode] : {std::pair(1, "false"), {2, "false"}, {2, "true"}}) {
    SCOPED_TRACE(fmt::format("{} workers, reproducible: {}", workers, mode));
    const emulator::Counts counts = counts_in(
        5, job, workers, {"cluster.tables=sharded", fmt::format("train.reproducible={}", mode)});
    EXPECT_EQ(counts.host_waits, 0);
    EXPECT_EQ(counts.waits_behind_work, 5);
    EXPECT_GT(counts.work_behind_waits, (counts.launches + counts.products) / 2);
    // The loss and the norm, and so no row and no gradient.
    EXPECT_EQ(counts.bytes_downloaded, 5 * 16);
  }
}

TEST(Jobs, DenseGradientsAreSummedBesideTheBackwardPass) {
  ToyJob job(kClassifier, labelled_lines(12));
  EXPECT_GE(counts_in(5, job, 2, {"cluster.tables=sharded"}).overlapped_operations, 2 * 5);
}

TEST(Jobs, AStepOfAClassifierIsAFewDozenLaunches) {
  ToyJob job(kClassifier, labelled_lines(12));
  const emulator::Counts counts = counts_in(2, job, 1, {"train.dtype=float32"});
  EXPECT_LE(counts.launches + counts.products, 2 * 60);
}

TEST(Jobs, LaunchesDoNotGrowWithTheTables) {
  const auto launches_with = [](int tables) {
    std::string yaml = "train: {batch_size: 6, optimizer: {adagrad: {by_row: true}}}\nmodel:\n";
    std::string parts;
    for (int table = 0; table < tables; ++table) {
      yaml += fmt::format(
          "  words{0}: {{embedding: {{field: text, dim: 4}}}}\n"
          "  bag{0}: {{pool: {{input: words{0}, kinds: mean}}}}\n",
          table);
      parts += fmt::format("bag{}, ", table);
    }
    ToyJob job(yaml + "  all: {concat: [" + parts +
                   "]}\n  label: {softmax: {input: all, target: label}}\n",
               labelled_lines(12));
    const Outputs on_cpu = job.train(1, {"train.max_steps=4"});
    const emulator::Counts counts = counts_in(5, job, 1, {});
    EXPECT_LT(job.train(1, {"train.max_steps=4"}).distance_to(on_cpu), 1e-5);
    return std::pair(counts.launches, counts.products);
  };
  EXPECT_EQ(launches_with(40), launches_with(2));
}

TEST(Jobs, LaunchesDoNotGrowWithTheSequencesUnlessAStepIsAProductAndAKernel) {
  const auto work_with = [](int length, bool compiles) {
    std::string line = "1";
    for (int word = 0; word < length; ++word) line += fmt::format(" w{}", word % 3);
    ToyJob job(kClassifier, line + "\n0" + line.substr(1) + "\n");
    const Settings settings{"train.dtype=float32", "train.batch_size=2",
                            fmt::format("model.states.lstm.hidden={}", compiles ? 6 : 400)};
    const emulator::Counts counts = counts_in(1, job, 1, settings);
    return std::pair(counts.launches, counts.products);
  };
  EXPECT_EQ(work_with(9, true), work_with(3, true));
  // Forward and backward, a product for each direction and one kernel for both.
  const auto [launches, products] = work_with(3, false);
  const auto [longer_launches, longer_products] = work_with(5, false);
  EXPECT_LE(longer_launches, launches + 2L * 2);
  EXPECT_EQ(longer_products, products + 2L * 4);
}

}  // namespace
}  // namespace troupe::test
