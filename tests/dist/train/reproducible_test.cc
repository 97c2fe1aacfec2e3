#include <fmt/ranges.h>

#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

struct Toy {
  std::string name;
  const char* config;
  std::string data;
  Settings settings;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name.
void PrintTo(const Toy& toy, std::ostream* out) { *out << toy.name; }

// Wide enough for whole vectors and their tails, and for threads to split the products.
constexpr const char* kClassifier = R"(
model:
  words: {embedding: {field: text, dim: 37}}
  states: {lstm: {input: words, hidden: 35, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max], dropout: 0.3}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 19, weight_decay: 0.1}
)";

std::vector<Toy> toys() {
  return {{"Classifier", kClassifier, lines_of(histories(41))},
          {"Tagger", kToyTagger, toy_sentences(41, 1)},
          {"LanguageModel", kToyLanguageModel, counting_lines(61, 1), {"train.batch_size=9"}},
          {"Decoder", kToyTranslator, counting_lines(30, 1, true), {"train.batch_tokens=45"}},
          {"Recommender", kToyRecommender, lines_of(histories(40))},
          {"RawKeys", kToyClicks, clicks(60, 1), {"train.batch_size=11"}},
          {"Heads", kToyClicks, clicks(60, 1), more_toy_heads()}};
}

struct Arrangement {
  Cluster cluster;
  int threads = 1;
  Settings settings;
};

class Reproducible : public ::testing::TestWithParam<Toy> {
 protected:
  ToyJob job{GetParam().config, GetParam().data};
  // The clipping makes every weight depend on the last bit of the norm.
  Settings common =
      GetParam().settings + Settings{"train.dtype=float32",     "train.max_steps=5",
                                     "train.clip_norm=0.01",    "train.reproducible=true",
                                     "train.schedule=constant", "checkpoint.at_end=false"};
};

TEST_P(Reproducible, GivesTheSameBytesWithAnyWorkersServersThreadsAndPlacement) {
  const Settings served{"cluster.tables=server", "cluster.dense=server"};
  const std::vector<Arrangement> arrangements{{{1}, 2, {"train.accumulate=3"}},
                                              {{1, 2}, 1, served},
                                              {{2}, 1, {"cluster.tables=replicated"}},
                                              {{2, 1}, 2, {"cluster.tables=server"}},
                                              {{3}, 2, {"cluster.tables=sharded"}},
                                              {{3}, 1, {"cluster.tables=replicated"}},
                                              {{3, 2}, 1, served},
                                              {{4}, 1, {"cluster.tables=sharded"}},
                                              {{4, 1}, 2, served}};
  job.threads = 1;
  const Outputs one = job.train(1, common);
  for (const auto& [cluster, threads, settings] : arrangements) {
    job.threads = threads;
    EXPECT_TRUE(job.train(cluster, common + settings).weights_bytes == one.weights_bytes)
        << fmt::format("{} workers, {} servers, {}", cluster.workers, cluster.servers, settings);
  }

  const Outputs plain = job.train(1, common + Settings{"train.reproducible=false"});
  EXPECT_FALSE(plain.weights_bytes == one.weights_bytes);
  EXPECT_NEAR(plain.summary["loss"], one.summary["loss"], 1e-3);
}

TEST_P(Reproducible, GivesTheSameDevMetricsToTheLastBit) {
  // The recommender's dev set is its histories' last items.
  const Settings dev =
      GetParam().name == "Recommender"
          ? Settings()
          : Settings{"data.dev=" + job.folder().write("dev.txt", GetParam().data).string()};
  for (const char* dtype : {"train.dtype=float32", "train.dtype=float64"}) {
    const Settings settings =
        common + dev +
        Settings{dtype, "train.max_steps=2", "train.pieces=4", "decode.batch_size=3"};
    const Json one = job.train(1, settings).summary["dev"];
    ASSERT_TRUE(one["loss"].is_number());
    EXPECT_EQ(job.train(3, settings + Settings{"cluster.tables=sharded"}).summary["dev"], one);
    EXPECT_EQ(job.train({2, 2}, settings + Settings{"cluster.tables=server"}).summary["dev"], one);
  }
}

TEST_P(Reproducible, ARunMayChangeItsRanksAtEveryRestart) {
  const Outputs whole = job.train(1, common);
  const Path folder = job.train(4, common + Settings{"train.max_steps=2", "checkpoint.at_end=true",
                                                     "cluster.tables=sharded"})
                          .folder;
  job.resume(folder, {3, 2},
             common + Settings{"train.max_steps=4", "checkpoint.every_steps=3",
                               "cluster.tables=server", "cluster.dense=server"});
  const Outputs last = job.resume(folder, {1}, common);
  EXPECT_THAT(last.messages, HasSubstr("resuming after step 3"));
  EXPECT_TRUE(last.weights_bytes == whole.weights_bytes);
  EXPECT_EQ(last.summary["tokens"], whole.summary["tokens"]);
}

INSTANTIATE_TEST_SUITE_P(Models, Reproducible, ::testing::ValuesIn(toys()),
                         ::testing::PrintToStringParamName());

TEST(ReproducibleMode, TakesAnyNumberOfMicroBatchesAndLetsSpareWorkersIdle) {
  ToyJob job(kClassifier, lines_of(histories(41)));
  for (const int pieces : {1, 6, 7}) {
    const Settings settings{"train.max_steps=3", "train.reproducible=true",
                            fmt::format("train.pieces={}", pieces)};
    const Outputs one = job.train(1, settings);
    for (const int workers : {2, 3, 5}) {
      EXPECT_TRUE(job.train(workers, settings).weights_bytes == one.weights_bytes)
          << pieces << " pieces on " << workers;
    }
  }
}

TEST(ReproducibleMode, RefusesStaleness) {
  ToyJob job(kClassifier, lines_of(histories(41)));
  const Settings settings{"train.epochs=1", "train.reproducible=true", "cluster.staleness=1"};
  EXPECT_THAT(error_of<Error>([&] { job.train({1, 1}, settings); }),
              HasSubstr("cannot go with train.reproducible"));
}

}  // namespace
}  // namespace troupe::test
