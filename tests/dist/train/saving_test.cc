#include <fmt/ranges.h>

#include "dist/checkpoint/checkpoint.h"
#include "dist/train/run_folder.h"
#include "dist/train/run_status.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

// Rows of 8,008 bytes, which straddle pages, blocks and stripes, in a file of three stripes.
constexpr const char* kWideRows = R"(
data: {fields: {text: {hash_words: true, buckets: 300}, keys: {column: text, raw: true}}}
model:
  hashed: {embedding: {field: text, dim: 1001}}
  keyed: {embedding: {field: keys, dim: 1001}}
  first: {pool: {input: hashed, kinds: sum}}
  second: {pool: {input: keyed, kinds: sum}}
  both: {concat: [first, second]}
  hidden: {linear: {input: both, size: 170}}
  label: {softmax: {input: hidden, target: label}}
train: {dtype: float64, max_steps: 1, batch_size: 8, reproducible: true, pieces: 2, optimizer: sgd}
checkpoint: {at_end: false}
)";

TEST(Saving, AFileOfSeveralStripesIsTheSameFromAnyPlacement) {
  std::string lines;
  for (int word = 0; word < 480; ++word) {
    lines += fmt::format("{} w{}{}", word % 60 == 0 ? std::to_string(word % 120) : "", word,
                         word % 60 == 59 ? "\n" : "");
  }
  ToyJob job(kWideRows, lines);
  const Outputs one = job.train(1);
  ASSERT_GT(one.weights_bytes.size(), 8 << 20);
  EXPECT_TRUE(job.train(2, {"cluster.tables=sharded"}).weights_bytes == one.weights_bytes);
  EXPECT_TRUE(job.train({1, 3}, {"cluster.tables=server", "cluster.dense=server"}).weights_bytes ==
              one.weights_bytes);
}

constexpr const char* kSmallBag = R"(
model:
  words: {embedding: {field: text, dim: 4}}
  pooled: {pool: {input: words, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 2, max_steps: 8, schedule: constant}
)";
constexpr const char* kSmallBagLines = "up good fine\ndown bad\ndown bad poor\nup fine\n";

TEST(Divergence, DisplacesNoGoodCheckpointAndALowerRateGoesOnFromTheLast) {
  ToyJob job(kSmallBag, kSmallBagLines);
  const Outputs whole = job.train(1, {"train.max_steps=30"});
  for (const int keep : {1, 3}) {
    const Settings often{"checkpoint.every_steps=1", fmt::format("checkpoint.keep={}", keep)};
    const RunPaths run{job.train(1, often).folder};
    const std::vector<Index> good = run.checkpoints().steps();
    ASSERT_EQ(good.size(), keep);

    // Step 9 is finite, and ruins the weights.
    const Settings longer = often + Settings{"train.max_steps=30"};
    EXPECT_THAT(error_of<Error>([&] {
                  job.resume(run.folder, {2}, longer + Settings{"train.optimizer.adam.rate=1e30"});
                }),
                AllOf(HasSubstr("steps 10 to 19"), HasSubstr("--resume goes on after step 8")));
    EXPECT_EQ(run.checkpoints().steps(), good);
    const RunStatus status = RunStatus::read(run.status()).value_or(RunStatus());
    EXPECT_EQ(status.checkpoint_step, 8);
    EXPECT_THAT(status.error, HasSubstr("diverged"));
    EXPECT_TRUE(job.resume(run.folder, {1}, longer).weights_bytes == whole.weights_bytes);
  }
}

TEST(Retention, KeepsTheWeightsThatTheKeptCheckpointsCountOnAndNoOthers) {
  ToyJob job(kSmallBag, kSmallBagLines);
  const RunPaths run{
      job.train(1, {"data.dev=" + job.folder().write("dev.txt", kSmallBagLines).string(),
                    "train.eval_every_steps=1", "train.early_stopping.metric=loss",
                    "checkpoint={every_steps: 1, keep: 2}"})
          .folder};
  EXPECT_THAT(run.checkpoints().steps(), ElementsAre(8, 7));
  EXPECT_THAT(run.checkpoints().retired_steps(), ElementsAre(7, 6));
}

TEST(Restart, BeforeTheFirstCheckpointRefusesDataThatHasChanged) {
  ToyJob job(kSmallBag, kSmallBagLines);
  const Settings none{"checkpoint.at_end=false"};
  const RunPaths run{job.train(1, none).folder};
  std::filesystem::remove(run.summary());
  job.folder().write("train.txt", std::string(kSmallBagLines) + "up good\n");
  EXPECT_THAT(error_of<Error>([&] { job.resume(run.folder, {2}, none); }),
              AllOf(HasSubstr("the training data is 5 examples"), HasSubstr("when the run began")));
  job.folder().write("train.txt", kSmallBagLines);
  EXPECT_THAT(job.resume(run.folder, {2}, none).messages, HasSubstr("starts afresh"));
}

}  // namespace
}  // namespace troupe::test
