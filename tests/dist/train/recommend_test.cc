#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "core/data/io/text.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

TEST(Recommender, TrainsAndRanksAlikeWhereverItsItemsLive) {
  const std::string data = lines_of(histories(90));
  ToyJob job(kToyRecommender, data);
  const Outputs one = job.train(1);
  EXPECT_GT(one.summary["dev"]["hr_at_10"], 0.45);
  const Json test = job.evaluate(one, data, 1);
  for (const Outputs& run :
       {job.train(3, {"cluster.tables=sharded"}), job.train({2, 2}, {"cluster.tables=server"})}) {
    EXPECT_LT(run.distance_to(one), 1e-9);
    const Json scores = job.evaluate(run, data, 4);
    for (const char* metric : {"examples", "loss", "hr_at_10", "ndcg_at_10"}) {
      EXPECT_NEAR(run.summary["dev"][metric], one.summary["dev"][metric], 1e-9) << metric;
      EXPECT_NEAR(scores[metric], test[metric], 1e-9) << metric;
    }
  }
}

TEST(Recommender, IsScoredOnWhatItPredictsAndNeverTrainsOnHeldOutItems) {
  const auto all = histories(90);
  ToyJob job(kToyRecommender, lines_of(all));
  for (const Settings& softmax : {Settings{}, Settings{"model.next.softmax.samples="}}) {
    const Outputs run =
        job.train(2, softmax + Settings{"train.epochs=1", "cluster.tables=sharded"});
    const std::string trained = lines_of(all, 2);
    EXPECT_EQ(run.summary["tokens"], std::ranges::count(trained, ' '));

    std::istringstream answers(job.predict(run, lines_of(all, 1)));
    double hits = 0;
    double gain = 0;
    for (const std::vector<std::string>& history : all) {
      std::string line;
      std::getline(answers, line);
      const data::Tokens items = data::split_words(line);
      ASSERT_EQ(items.size(), 10);
      EXPECT_EQ(std::ranges::find_first_of(items, std::span(history).first(history.size() - 1)),
                items.end());
      const auto place = std::ranges::find(items, history.back()) - items.begin();
      hits += place < 10 ? 1 : 0;
      gain += place < 10 ? 1 / std::log2(place + 2) : 0;
    }
    const Json scores = job.evaluate(run, lines_of(all), 3);
    EXPECT_NEAR(scores["hr_at_10"], hits / 90, 1e-12);
    EXPECT_NEAR(scores["ndcg_at_10"], gain / 90, 1e-12);
  }
}

TEST(Clicks, AdmissionAndEvictionDoNotDependOnThePlacement) {
  ToyJob job(kToyClicks, clicks(120, 1));
  // One bucket that overflows, and thousands with no limit.
  for (const Settings& size :
       {Settings{}, Settings{"model.past.embedding.capacity=", "model.item.embedding.capacity="}}) {
    const Outputs one = job.train(1, size);
    EXPECT_EQ(one.weights.at("past.weight").size() == std::size_t{25} * 4, size.empty());
    for (const auto& [cluster, tables] : {std::pair{Cluster{3}, "replicated"},
                                          {{3}, "sharded"},
                                          {{2, 2}, "server"},
                                          {{1, 1}, "replicated"}}) {
      const Outputs run =
          job.train(cluster, size + Settings{fmt::format("cluster.tables={}", tables)});
      EXPECT_LT(run.distance_to(one), 1e-9) << tables;
    }
  }
}

TEST(Clicks, TheSavedModelScoresAndPredictsAsTheRunDid) {
  ToyJob job(kToyClicks, clicks(120, 1));
  const std::string dev = clicks(50, 2) + "never seen,1,,,3\n";
  const Outputs run = job.train(
      2, {"data.dev=" + job.folder().write("dev.csv", dev).string(), "cluster.tables=sharded",
          "model.past.embedding.capacity=9000", "model.item.embedding.capacity=9000"});
  EXPECT_GT(run.summary["dev"]["auc"], 0.9);
  const Json scores = job.evaluate(run, dev, 3);
  EXPECT_EQ(scores["auc"], run.summary["dev"]["auc"]);
  EXPECT_NEAR(scores["loss"], run.summary["dev"]["loss"], 1e-12);

  const data::Tokens rows = data::split_at(dev, '\n');
  const data::Tokens answers = data::split_at(job.predict(run, dev, {"decode.scores=true"}), '\n');
  ASSERT_EQ(answers.size(), rows.size());
  EXPECT_EQ(answers.front(), "clicked");
  double loss = 0;
  for (std::size_t row = 1; row <= 51; ++row) {
    const double chance = std::stod(answers[row].substr(2));
    EXPECT_EQ(answers[row].front(), chance > 0.5 ? '1' : '0');
    loss -= std::log(data::split_at(rows[row], ',')[1] == "1" ? chance : 1 - chance) / 51;
  }
  EXPECT_NEAR(scores["loss"], loss, 1e-4);
}

TEST(Clicks, RanksThatKeepTheirOwnScoresFindTheAucOfAll) {
  ToyJob job(kToyClicks, clicks(60, 1));
  const Outputs run = job.train(1, {"train.max_steps=3"});
  // The second file has many ties, and the third leaves some ranks nothing.
  const std::string some = clicks(9, 3);
  const std::string rows = some.substr(some.find('\n') + 1);
  job.ranks_per_host = 2;
  for (const std::string& data : {clicks(700, 2), fmt::format("{0}{1}{1}{1}", some, rows), some}) {
    const Json alone = job.evaluate(run, data, 1)["auc"];
    EXPECT_GT(alone, 0);
    for (const int workers : {2, 5}) EXPECT_EQ(job.evaluate(run, data, workers)["auc"], alone);
  }
}

TEST(Clicks, WhereTheMetricSaysNothingTheLossChoosesTheModel) {
  ToyJob job(kToyClicks, clicks(120, 1));
  const Path one_class = job.folder().write("dev.csv", "item,clicked,past,age,price\n0,0,,,1\n");
  const Outputs run = job.train(1, {"data.dev=" + one_class.string()});
  EXPECT_TRUE(run.summary["dev"]["auc"].is_null());
  EXPECT_EQ(run.summary["saved_step"], run.summary["steps"]);
}

TEST(Recommender, WarnsOfTargetsThatItIsToldToRuleOut) {
  EXPECT_THAT(ToyJob(kToyRecommender, "a 1 2 1 2\nb 1 2 3 4\n").train(1).messages,
              HasSubstr("1 of the 2 last items"));
}

TEST(Libsvm, ASparseInputEqualsAWeightedSumOfRows) {
  // Both are linear in the values, and start from zero.
  constexpr const char* kLinear = R"(
data: {format: libsvm}
model:
  row: {sparse_input: {ids: features, values: values, size: 4}}
  sum: {linear: {input: row, size: 1, bias: false}, parameters: {weight: {init: {constant: 0}}}}
  label: {logistic: {input: sum, target: label}}
train: {dtype: float64, batch_size: 2, epochs: 20, optimizer: {sgd: {rate: 0.5}}}
)";
  ToyJob job(kLinear, "+1 0:1.5 2:-1\n-1 1:2 3:0.25 # a comment\n1 qid:3 3:-4\n0\n");
  const Outputs dense = job.train(2);
  const Outputs pooled =
      job.train(2, {"model.row={embedding: {field: features, dim: 1}, parameters: {weight: {init: "
                    "{constant: 0}}}}",
                    "model.values.numbers=values",
                    "model.sum={pool: {input: row, kinds: sum, weights: values}}"});
  EXPECT_LT(dense.summary["loss"], 0.4);
  EXPECT_NEAR(pooled.summary["loss"], dense.summary["loss"], 1e-12);

  EXPECT_THAT(
      error_of<comm::SharedError>([&] { job.train(1, {"model.row.sparse_input.size=3"}); }),
      HasSubstr("train.txt:2: 'features' should be a whole number from 0 to 2, but is '3'"));
}

}  // namespace
}  // namespace troupe::test
