#include <fmt/ranges.h>

#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

TEST(LanguageModel, IsTheSameAtAnyNumberOfWorkersWithAFullOrASampledSoftmax) {
  ToyJob job(kToyLanguageModel, counting_lines(61, 1));
  const std::string dev =
      "data.dev=" + job.folder().write("dev.txt", counting_lines(1400, 2)).string();
  for (const std::string softmax :
       {"model.next.softmax.bias=true", "model.next.softmax.samples=16"}) {
    const Outputs one = job.train(1, {dev, softmax});
    EXPECT_LT(one.summary["dev"]["perplexity"], 7);  // The words' frequencies alone give 7.7.
    for (const Outputs& many : {job.train(2, {dev, softmax, "train.accumulate=2"}),
                                job.train(5, {dev, softmax, "cluster.tables=sharded"})}) {
      EXPECT_LT(many.distance_to(one), 1e-9) << softmax;
      EXPECT_NEAR(many.summary["dev"]["perplexity"], one.summary["dev"]["perplexity"], 1e-9);
    }
  }
}

TEST(LanguageModel, AnEpochHasEachTokenOnceAndTheStateGoesOnFromWindowToWindow) {
  // With no learning and no dropout, only a lost state could make the windows' length matter.
  const std::string text = counting_lines(20, 1);
  ToyJob job(kToyLanguageModel, text);
  const auto total_loss = [&](int window) {
    const Outputs run =
        job.train(2, {fmt::format("train.window={}", window), "train.max_steps=", "train.epochs=1",
                      "train.optimizer.adam.rate=0", "data.fields.text.dropout=0",
                      "model.noisy.dropout.rate=0", "model.lower.lstm.dropout=0",
                      "data.dev=" + (job.folder() / "train.txt").string()});
    EXPECT_EQ(run.summary["tokens"], std::ssize(text) / 2 + 20);
    EXPECT_EQ(run.summary["dev"]["examples"], 20);
    return run.summary["dev"]["loss"].get<double>();
  };
  EXPECT_NEAR(total_loss(3), total_loss(1000), 1e-13);
}

TEST(LanguageModel, TrainingSeesTheCarriedStateToo) {
  // One stream in two windows of equal length, against the same in one.
  ToyJob job(kToyLanguageModel, "1 2 3 4 5 6 0\n");
  const auto losses = [&](int window) {
    return job
        .train(1, {fmt::format("train.window={}", window), "train.batch_size=1",
                   "train.max_steps=3", "train.optimizer.adam.rate=0", "train.log_every_steps=1",
                   "data.fields.text.dropout=0", "model.noisy.dropout.rate=0",
                   "model.lower.lstm.dropout=0"})
        .metrics;
  };
  const std::vector<Json> halves = losses(4);
  EXPECT_NEAR((halves[0]["loss"].get<double>() + halves[1]["loss"].get<double>()) / 2,
              losses(8)[0]["loss"], 1e-13);
  EXPECT_EQ(halves[2]["loss"], halves[0]["loss"]) << "a new epoch starts afresh";
}

TEST(Translator, TrainsAndScoresAlikeAtAnyNumberOfWorkers) {
  ToyJob job(kToyTranslator, counting_lines(60, 1, true) + "\t3\n");
  const std::string test = counting_lines(11, 2, true) + "\t1 2\nnever seen\t0\n";
  const Settings dev{"data.dev=" + job.folder().write("dev.txt", test).string()};
  const Outputs one = job.train(1, dev);
  const Outputs three = job.train(3, dev);
  EXPECT_LT(three.distance_to(one), 1e-9);
  for (const Outputs& split :
       {job.train(2, dev + Settings{"cluster.tables=sharded"}),
        job.train({2, 2}, dev + Settings{"cluster.tables=server", "cluster.dense=server"})}) {
    EXPECT_LT(split.distance_to(one), 1e-9);
    EXPECT_EQ(split.summary["dev"]["bleu"], one.summary["dev"]["bleu"]);
  }
  EXPECT_GT(one.summary["dev"]["bleu"], 20);
  EXPECT_EQ(three.summary["dev"]["bleu"], one.summary["dev"]["bleu"]);
  const Json scores = job.evaluate(one, test, 4);
  EXPECT_EQ(scores["examples"], 13);
  EXPECT_EQ(scores["bleu"], one.summary["dev"]["bleu"]);
}

}  // namespace
}  // namespace troupe::test
