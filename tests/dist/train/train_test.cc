#include <cmath>

#include "core/config/document.h"
#include "core/optim/optimizer.h"
#include "dist/train/dev_errors.h"
#include "dist/train/run_folder.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/norm.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

// Scores are a bias plus a looked-up row, so gradients can be worked out by hand.
constexpr const char* kCounts = R"(
data: {format: conll}
model:
  words: {embedding: {field: word, dim: 2}, parameters: {weight: {init: {constant: 0}}}}
  tag: {softmax: {input: words, target: tag}}
train: {dtype: float64, batch_size: 8, epochs: 1, log_every_steps: 1, optimizer: {sgd: {rate: 1}}}
)";

TEST(Workers, OneTwoAndThreeGiveTheSameWeightsWithDropoutOn) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Outputs one = job.train(1);
  EXPECT_GT(one.distance_to(job.train(1, {"train.max_steps=0"})), 0.1);
  for (const int workers : {2, 3}) {
    const Outputs many = job.train(workers);
    EXPECT_LT(many.distance_to(one), 1e-9) << workers << " workers";
    EXPECT_EQ(many.summary["tokens"], one.summary["tokens"]);
  }
}

TEST(Workers, EveryOptimizerAgreesAcrossWorkersAndAccumulation) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  for (const std::string optimizer : {"sgd", "momentum", "adagrad", "{adagrad: {by_row: true}}"}) {
    const Outputs whole = job.train(1, {"train.max_steps=8", "train.optimizer=" + optimizer});
    const Outputs accumulated =
        job.train(2, {"train.max_steps=8", "train.optimizer=" + optimizer, "train.accumulate=3"});
    EXPECT_LT(accumulated.distance_to(whole), 1e-9) << optimizer;
  }
}

TEST(Workers, ARepeatedRunGivesTheSameBitsAndAnotherSeedDoesNot) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Outputs first = job.train(3, {"train.dtype=float32"});
  EXPECT_EQ(first.distance_to(job.train(3, {"train.dtype=float32"})), 0);
  EXPECT_GT(first.distance_to(job.train(3, {"train.dtype=float32", "train.seed=2"})), 0.1);
}

TEST(Workers, ALastBatchSmallerThanTheirNumberFinishes) {
  ToyJob job(kToyTagger, toy_sentences(9, 1));
  const Outputs many = job.train(4, {"train.epochs=2"});
  EXPECT_EQ(many.summary["steps"], 4);
  EXPECT_EQ(many.summary["examples"], 18);
  EXPECT_LT(many.distance_to(job.train(1, {"train.epochs=2"})), 1e-9);
}

TEST(Rows, ARowsGradientIsTheSumOfItsUsesOnAllRanks) {
  // From equal weights and with equal tags, each use has the same gradient.
  ToyJob job(kCounts, "w0 A\nw1 A\nw1 A\n\nw0 A\nw2 A\n\nw3 B\n");
  for (const std::string tables : {"replicated", "sharded"}) {
    const Numbers rows = job.train(2, {"cluster.tables=" + tables}).weights.at("words.weight");
    const double one_use = rows[std::size_t{3} * 2];  // After <unk>, w0 and w1.
    EXPECT_NE(one_use, 0);
    EXPECT_LT(distance({rows[2], rows[4]}, {2 * one_use, 2 * one_use}), 1e-15);
  }
}

TEST(Rows, TrafficFollowsTheDistinctIdsAndNotTheirUses) {
  const auto bytes = [](const std::string& first_sentence) {
    return ToyJob(kCounts, first_sentence + "\nw0 A\nw2 B\n")
        .train(2, {"cluster.tables=replicated"})
        .summary["bytes_sent"]
        .get<Index>();
  };
  const Index two_rows = bytes("w0 A\nw1 A\n");
  EXPECT_EQ(bytes("w0 A\nw1 A\nw1 A\n"), two_rows);
  EXPECT_EQ(bytes("w0 A\nw1 A\nw3 A\n"), two_rows + sizeof(Index) + 2 * sizeof(double));
}

TEST(Loss, IsTheMeanOverAllTokensHoweverTheyAreSplit) {
  // After one step the bias favours A, so that the lone B costs more than each A.
  ToyJob job(kCounts, "x B\n\nx A\nx A\nx A\n");
  const Settings bias_only{"train.epochs=2", "model.words.frozen=true"};
  const double expected = (3 * std::log1p(std::exp(-0.5)) + std::log1p(std::exp(0.5))) / 4;
  EXPECT_NEAR(job.train(1, bias_only).summary["loss"], expected, 1e-15);
  EXPECT_NEAR(job.train(2, bias_only).summary["loss"], expected, 1e-15);
  EXPECT_NEAR(job.train(1, {bias_only[0], bias_only[1], "train.accumulate=2"}).summary["loss"],
              expected, 1e-15);
  EXPECT_EQ(summarize_gradient(/*loss_sum=*/4, /*terms=*/1 + 3, 0, 0).loss, 1);
}

TEST(Clipping, TakesTheNormOfARowAfterItsUsesAreAdded) {
  const GradientSummary summary = summarize_gradient(0, 1, std::hypot(1.5 + 1.5, 4), 1);
  EXPECT_EQ(summary.norm, 5);
  EXPECT_LT(distance({3 * summary.scale, 4 * summary.scale}, {0.6, 0.8}), 1e-15);

  // Under SGD at rate 1 the weights move by the gradient, and both ranks use the row of x.
  ToyJob job(kCounts, "x A\ny B\n\nx A\n");
  const Outputs start = job.train(1, {"train.max_steps=0"});
  const auto length_of_move = [&](const Outputs& run) {
    double squares = 0;
    for (const auto& [name, values] : run.weights) {
      for (std::size_t at = 0; at < values.size(); ++at) {
        squares += std::pow(values[at] - start.weights.at(name)[at], 2);
      }
    }
    return std::sqrt(squares);
  };
  const Outputs free = job.train(2);
  EXPECT_NEAR(free.metrics[0]["gradient_norm"], length_of_move(free), 1e-14);
  EXPECT_NEAR(length_of_move(job.train(2, {"train.clip_norm=0.01"})), 0.01, 1e-14);
}

TEST(Decay, ARowThatNoStepTouchedIsSavedAndLoadedWithItsTrueValue) {
  ToyJob job(kCounts, "x A\ny B\n");
  const Outputs run =
      job.train(2, {"model.words.parameters.weight.init.constant=1", "train.epochs=3",
                    "train.weight_decay=0.1", "cluster.tables=sharded", "train.eval_every_steps=3",
                    "data.dev=" + job.folder().write("dev.txt", "unknown A\n").string()});
  EXPECT_NEAR(run.weights.at("words.weight")[0], 0.729, 1e-15);
  EXPECT_NEAR(job.evaluate(run, "unknown A\n", 2)["loss"], run.summary["dev"]["loss"], 1e-15);
}

TEST(Frozen, ParametersNeitherLearnNorDecay) {
  ToyJob job(kToyTagger, toy_sentences(20, 1));
  const Outputs start = job.train(1, {"train.max_steps=0"});
  const Outputs end = job.train(2, {"train.max_steps=5", "model.words.frozen=true",
                                    "model.states.parameters.weight_hh.frozen=true"});
  for (const auto& [name, values] : end.weights) {
    const bool is_frozen = name == "words.weight" || name.starts_with("states.weight_hh");
    EXPECT_EQ(values == start.weights.at(name), is_frozen) << name;
  }
}

// Adds zero times a sum of huge numbers, one for each token, which is NaN once that sum overflows.
constexpr const char* kOverflow = R"(
data: {format: conll, fields: {marks: {column: word}}}
model:
  words: {embedding: {field: word, dim: 2}}
  marks: {embedding: {field: marks, dim: 1}, frozen: true, parameters: {weight: {init: {constant: 1e38}}}}
  total: {pool: {input: marks, kinds: sum}}
  off: {linear: {input: total, size: 2}, frozen: true, parameters: {weight: {init: {constant: 0}}}}
  mean: {pool: {input: words, kinds: mean}}
  sum: {add: [mean, off]}
  tag: {softmax: {input: sum, target: tag}}
train: {batch_size: 1, epochs: 1, log_every_steps: 100, weight_decay: 0.1, optimizer: {adam: {rate: 0.1}}}
)";

TEST(NotFinite, SuchAStepChangesNoWeightAndIsReported) {
  // Four marks overflow float32, so the sentence of four tokens, and it alone, has a loss of NaN.
  ToyJob job(kOverflow, "a A\n\nb B\n\na A\na A\na A\na A\n\nb B\n\na A\n");
  const Outputs whole = job.train(2);
  EXPECT_EQ(whole.summary["skipped_steps"], 1);
  const Index step = whole.metrics.front()["step"];
  ASSERT_GT(step, 1);
  EXPECT_EQ(whole.metrics.front()["skipped"], true);
  EXPECT_THAT(whole.messages, HasSubstr(fmt::format("step {} was skipped", step)));

  const auto up_to = [&](Index last) {
    return job.train(2, {fmt::format("train.max_steps={}", last)});
  };
  EXPECT_EQ(up_to(step).distance_to(up_to(step - 1)), 0);
  EXPECT_GT(up_to(step + 1).distance_to(up_to(step)), 0);
}

TEST(NotFinite, TooManyInARowFailTheRunAndSaveNothing) {
  ToyJob job(kOverflow, "a A\na A\na B\na B\n");
  EXPECT_THAT(error_of<comm::SharedError>([&] { job.train(2, {"train.epochs=50"}); }),
              HasSubstr("not finite in steps 1 to 10"));
  EXPECT_FALSE(std::filesystem::exists(job.folder() / "run1/model"));
  EXPECT_THAT(read_file(job.folder() / "run1/status.json"), HasSubstr("failed"));
}

TEST(NotFinite, WeightsThatOverflowedAreNotSaved) {
  ToyJob job(kCounts, "x A\nx A\ny B\n");
  EXPECT_THAT(error_of<Error>(
                  [&] { job.train(1, {"train.dtype=float32", "train.optimizer.sgd.rate=1e300"}); }),
              HasSubstr("has overflowed"));
  EXPECT_FALSE(std::filesystem::exists(job.folder() / "run1/model/weights.safetensors"));
}

TEST(Evaluation, IsExactOnAnyNumberOfWorkers) {
  ToyJob job(kCounts, "x A\n\nx A\n\nx B\n");
  const Outputs always_a = job.train(1);
  for (const int workers : {1, 2, 8}) {
    const Json scores = job.evaluate(always_a, "x B\n\nx B\n\nx A\n\nx B\n\nx unseen\n", workers);
    EXPECT_EQ(scores["examples"], 5);
    EXPECT_EQ(scores["accuracy"], 0.2);
  }
}

TEST(Evaluation, DuringTrainingEqualsThatOfTheSavedModelWhichIsTheBest) {
  ToyJob job(kToyTagger, toy_sentences(60, 1));
  const std::string dev = toy_sentences(21, 2);
  const Outputs run = job.train(3, {"data.dev=" + job.folder().write("dev.txt", dev).string(),
                                    "train.max_steps=2000", "train.early_stopping.patience=3"});
  const auto first_best = std::ranges::find_if(run.metrics, [&](const Json& line) {
    return line.contains("dev") && line["dev"]["f1"] == run.summary["dev"]["f1"];
  });
  EXPECT_EQ(run.summary["steps"], (*first_best)["step"].get<Index>() + Index{3} * 8);
  EXPECT_GT(run.summary["dev"]["f1"], 0.9);
  for (const Json& line : run.metrics) {
    EXPECT_TRUE(!line.contains("dev") || line["dev"]["f1"] <= run.summary["dev"]["f1"]);
  }
  const Json scores = job.evaluate(run, dev, 2);
  EXPECT_EQ(scores["f1"], run.summary["dev"]["f1"]);
  EXPECT_NEAR(scores["loss"], run.summary["dev"]["loss"], 1e-12);
}

TEST(Evaluation, AHeldOutDevSetIsNotTrainedOn) {
  const Outputs run = ToyJob(kCounts, toy_sentences(200, 1)).train(2, {"data.dev.held_out=0.25"});
  EXPECT_NEAR(run.summary["dev"]["examples"], 50, 15);
  EXPECT_EQ(run.summary["examples"].get<int>() + run.summary["dev"]["examples"].get<int>(), 200);
}

TEST(DevErrors, AreNotQuotedFromAFileThatWasEditedSince) {
  ToyJob toy(R"(
model:
  words: {embedding: {field: text, dim: 3}}
  pooled: {pool: {input: words, kinds: sum}}
  label: {softmax: {input: pooled, target: label}}
train: {max_steps: 20, optimizer: {adam: {rate: 0.1}}}
)",
             "up good\ndown bad\n");
  const Path dev = toy.folder().write("dev.txt", "down good\n");
  const RunPaths run{toy.train(1, {"data.dev=" + dev.string()}).folder};
  const Job job(config::load_document(run.config()));
  const std::unique_ptr<Device> host = make_cpu_device(1);
  const auto find = [&] {
    return find_dev_errors(job, weights_file(run.model()), *host, Seconds(1));
  };
  EXPECT_EQ(find().heads.at("label").worst.at(0).input, "good");
  replace_file(dev, "down bad\n");
  EXPECT_THAT(error_of<Error>(find), HasSubstr("the dev data has changed"));
}

}  // namespace
}  // namespace troupe::test
