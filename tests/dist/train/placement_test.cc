#include <fmt/ranges.h>

#include <cmath>

#include "core/config/document.h"
#include "core/model/runner.h"
#include "dist/plan/job.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

// One table and one bias, so that every byte can be accounted for.
constexpr const char* kBag = R"(
data: {fields: {text: {hash_words: true, buckets: 4091}}}
model:
  words: {embedding: {field: text, dim: 16}}
  pooled: {pool: {input: words, kinds: sum}}
  label: {softmax: {input: pooled, target: label}}
train: {dtype: float64, batch_size: 32, epochs: 2, weight_decay: 0.1, optimizer: adagrad}
)";

std::string bag_lines(int count, int words_each, int vocabulary) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += std::to_string(line % 3);
    for (int word = 0; word < words_each; ++word) {
      text += fmt::format(" w{}", RandomKey(line).with(word).below(vocabulary));
    }
    text += "\n";
  }
  return text;
}

class EveryPlacement : public ::testing::TestWithParam<int> {};

TEST_P(EveryPlacement, GivesTheWeightsAndScoresOfOneWorker) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"train.max_steps=7", "train.accumulate=2",
                        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
  const Outputs one = job.train(1, {common[0], common[2]});
  const Settings mixed{"model.words.parameters.weight.placement=sharded",
                       "model.letters.parameters.weight.placement=server",
                       "model.states.parameters.weight_hh.placement=server"};
  const std::vector<std::pair<int, Settings>> cases{
      {0, {"cluster.tables=replicated"}},
      {0, {"cluster.tables=sharded"}},
      {0, {"cluster.tables=sharded", "cluster.dense=sharded"}},
      {1, {"cluster.tables=server"}},
      {1, {"cluster.tables=replicated", "cluster.dense=server"}},
      {1, {"cluster.tables=sharded"}},
      {2, {"cluster.tables=server", "cluster.dense=server"}},
      {2, {"cluster.tables=auto"}},
      {2, mixed}};
  for (const auto& [servers, settings] : cases) {
    job.ranks_per_host = job.ranks_per_host % 3 + 1;
    const Outputs run = job.train({GetParam(), servers}, common + settings);
    EXPECT_LT(run.distance_to(one), 1e-9) << fmt::format("{} servers, {}", servers, settings);
    EXPECT_NEAR(run.summary["dev"]["loss"], one.summary["dev"]["loss"], 1e-9);
    EXPECT_EQ(run.summary["peak_rss_mb"].size(), GetParam() + servers);
  }
}

INSTANTIATE_TEST_SUITE_P(Workers, EveryPlacement, ::testing::Range(1, 5),
                         ::testing::PrintToStringParamName());

TEST(EarlyRows, ChangeNoBit) {
  ToyJob job(kBag, bag_lines(200, 5, 300));
  // The decay is so strong that its lazy scale is folded into the rows on the way.
  const Settings common{"train.dtype=float32", "train.weight_decay=5", "train.epochs=8",
                        "train.optimizer.adagrad.rate=0.1", "data.dev.held_out=0.1"};
  for (const auto& [cluster, tables] : {std::pair{Cluster{3}, "cluster.tables=sharded"},
                                        std::pair{Cluster{2, 2}, "cluster.tables=server"},
                                        std::pair{Cluster{1, 1}, "cluster.tables=server"}}) {
    job.ranks_per_host = 4;
    const Outputs late = job.train(cluster, common + Settings{tables});
    job.ranks_per_host = 1;
    const Outputs early = job.train(cluster, common + Settings{tables});
    EXPECT_TRUE(early.weights_bytes == late.weights_bytes) << tables;
    EXPECT_GT(early.summary["bytes_sent"], late.summary["bytes_sent"]);  // By their marks.
  }
}

TEST(Bfloat16, HalvesTheTrafficAndLearnsNearlyTheSame) {
  ToyJob job(kBag, bag_lines(200, 20, 1000));
  job.ranks_per_host = 2;
  const Settings common{"train.dtype=float32", "model.words.embedding.dim=64", "train.epochs=20",
                        "train.optimizer={sgd: {rate: 0.01}}", "data.fields.text.buckets=301"};
  for (const auto& [servers, settings] : std::vector<std::pair<int, Settings>>{
           {0, {"cluster.tables=replicated"}},
           {0, {"cluster.tables=sharded", "cluster.dense=sharded"}},
           {1, {"cluster.tables=server", "cluster.dense=server"}}}) {
    const Outputs wide = job.train({3, servers}, common + settings);
    const Outputs narrow =
        job.train({3, servers}, common + settings + Settings{"cluster.send_as=bfloat16"});
    const auto bytes = [](const Outputs& run) { return run.summary["bytes_sent"].get<double>(); };
    EXPECT_NEAR(bytes(narrow) / bytes(wide), 0.53, 0.04) << settings.front();
    EXPECT_GT(narrow.distance_to(wide), 0);
    EXPECT_LT(narrow.distance_to(wide), 2e-3);
  }
}

TEST(Bfloat16, ARunResumesToTheSameBits) {
  ToyJob job(kBag, bag_lines(200, 5, 300));
  job.ranks_per_host = 1;
  const Settings narrow{"train.dtype=float32", "cluster.tables=sharded",
                        "cluster.send_as=bfloat16"};
  const Path folder = job.train(2, narrow + Settings{"train.max_steps=3"}).folder;
  EXPECT_EQ(job.resume(folder, {2}, narrow).distance_to(job.train(2, narrow)), 0);
}

TEST(Sharded, DenseMomentsResumeInAnyOtherPlacement) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings exact{"train.reproducible=true", "train.schedule=constant"};
  const Outputs whole = job.train(1, exact + Settings{"train.max_steps=6"});
  const Path folder =
      job.train(3, exact + Settings{"train.max_steps=2", "cluster.dense=sharded"}).folder;
  job.resume(folder, {2}, exact + Settings{"train.max_steps=4"});
  const Outputs last =
      job.resume(folder, {4}, exact + Settings{"train.max_steps=6", "cluster.dense=sharded"});
  EXPECT_EQ(last.distance_to(whole), 0);
}

TEST(Sharded, FourMicroBatchesOfEightEqualOneBatchUnderAdagrad) {
  ToyJob job(kBag, bag_lines(64, 5, 30));
  const Outputs whole = job.train(1);
  EXPECT_LT(job.train(1, {"cluster.tables=sharded", "train.accumulate=4"}).distance_to(whole),
            1e-12);
  EXPECT_LT(job.train(2, {"cluster.tables=sharded", "train.accumulate=2"}).distance_to(whole),
            1e-12);
}

TEST(Sharded, RowsNeedNotDivideEvenlyNorReachEveryRank) {
  ToyJob job(kBag, bag_lines(64, 100, 10000));
  EXPECT_LT(job.train(2, {"cluster.tables=sharded"}).distance_to(job.train(1)), 1e-12);

  const Settings three{"data.fields.text.buckets=3"};
  EXPECT_LT(
      job.train(4, three + Settings{"cluster.tables=sharded"}).distance_to(job.train(1, three)),
      1e-9);

  const Settings one_parameter{"data.fields.text.buckets=3", "model.label.softmax.bias=false",
                               "model.label.share=words"};
  const Outputs served = job.train({1, 4}, one_parameter + Settings{"cluster.dense=server"});
  EXPECT_EQ(served.weights.size(), 1);
  EXPECT_LT(served.distance_to(job.train(1, one_parameter)), 1e-9);
}

TEST(Sharded, TheSavedFileDoesNotDependOnThePlacement) {
  // Several rounds of stripes, the last of them short.
  ToyJob job(kBag, bag_lines(4, 5, 30));
  const auto file_of = [&](Cluster cluster, const std::string& tables) {
    const Settings settings{"data.fields.text.buckets=120001", "train.max_steps=0",
                            "cluster.tables=" + tables};
    return hash_text(read_file(job.train(cluster, settings).folder / "model/weights.safetensors"));
  };
  const std::uint64_t whole = file_of({1}, "replicated");
  EXPECT_EQ(file_of({3}, "sharded"), whole);
  EXPECT_EQ(file_of({1, 2}, "server"), whole);
}

TEST(Sharded, AFrozenTableIsPulledAndNeverChanged) {
  ToyJob job(kBag, bag_lines(64, 5, 30));
  const Settings frozen{"model.words.frozen=true", "model.label.parameters.bias.frozen=true"};
  const Outputs one = job.train(1, frozen);
  EXPECT_LT(job.train(3, frozen + Settings{"cluster.tables=sharded"}).distance_to(one), 1e-12);
  EXPECT_LT(job.train({2, 1}, frozen + Settings{"cluster.tables=server", "cluster.dense=server"})
                .distance_to(one),
            1e-12);
}

TEST(Sharded, ASaveThatFailsOnOneRankFailsOnAllAndLeavesNoFile) {
  ToyJob job(kBag, "0 w1\n1 w2\n");
  const Settings overflow{"train.dtype=float32",     "train.optimizer.sgd.rate=1e300",
                          "train.weight_decay=0",    "train.max_steps=1",
                          "model.label.frozen=true", "cluster.tables=server"};
  EXPECT_THAT(error_of<comm::SharedError>([&] { job.train({1, 2}, overflow); }),
              HasSubstr("has overflowed"));
  EXPECT_TRUE(std::filesystem::is_empty(job.folder() / "run1/model"));
}

/// What one more step sends.
Index bytes_of_step(ToyJob& job, int workers, const Settings& settings) {
  const auto after = [&](int steps) {
    const Settings limit{fmt::format("train.max_steps={}", steps),
                         "train.epochs=", "model.label.frozen=true"};
    return job.train(workers, settings + limit).summary["bytes_sent"].get<Index>();
  };
  return after(2) - after(1);
}

TEST(Traffic, FollowsTheDistinctRowsAndNotTheTable) {
  ToyJob job(kBag, bag_lines(32, 5, 8));
  for (const std::string tables : {"cluster.tables=replicated", "cluster.tables=sharded"}) {
    EXPECT_LT(bytes_of_step(job, 2, {tables, "data.fields.text.buckets=40000"}),
              2 * 8 * (8 + 2 * 128) + 200);
  }
}

TEST(Traffic, AReplicatedTableThatAllWorkersTouchAllOverIsSummedDensely) {
  constexpr Index kRows = 20;
  ToyJob job(kBag, bag_lines(32, 200, 1000));
  const Settings settings{"cluster.tables=replicated",
                          fmt::format("data.fields.text.buckets={}", kRows)};
  // Each of 12 pairs: a count, the ids and the totals. Gathering would add 12 tables, and an
  // allreduce 6.
  EXPECT_EQ(bytes_of_step(job, 4, settings), 12 * (8 + 8 * kRows + 64) + 6 * kRows * 128);
  EXPECT_LT(job.train(4, settings).distance_to(job.train(1, settings)), 1e-9);
}

TEST(Buckets, TheFirstAreReadyWhileTheBackwardPassStillRuns) {
  const Workbench bench;
  const TempFolder folder;
  const Settings data{"data.train=" + folder.write("train.txt", toy_sentences(8, 1)).string()};
  const Job job(config::parse_document(kToyTagger, "tagger", data));
  const Network& network = job.network();
  Runner runner(job.model(), Runner::Purpose::kTrain, *bench.stream);
  std::vector<Tensor> weights;
  for (int parameter = 0; parameter < network.parameters.size(); ++parameter) {
    const ParameterSpec& spec = network.parameters.spec(parameter);
    weights.push_back(Tensor::zeros(*bench.stream, spec.dtype, spec.rows(), spec.cols()));
    runner.bind(parameter, weights.back().view());
  }
  std::vector<int> ready;
  runner.run(
      make_micro_batches(network, {data::make_batch(job.train_set(), std::array<Index, 1>{0})})
          .front(),
      {.training = true},
      [&](int parameter, ConstView /*gradient*/) { ready.push_back(parameter); });

  const auto place_of = [&](int parameter) {
    return std::ranges::find(ready, parameter) - ready.begin();
  };
  const Plan plan{{2}, std::vector(weights.size(), Placement::kReplicated)};
  std::vector<Index> completions;
  for (const std::vector<int>& bucket : plan.buckets(job.inventory(), 3000)) {
    completions.push_back(place_of(std::ranges::max(bucket, {}, place_of)));
  }
  ASSERT_GT(completions.size(), 2);
  EXPECT_LT(completions.front(), std::ssize(ready) / 2);
  EXPECT_LT(completions[1], completions.back());
}

TEST(TwoThreads, TakeADirectionEachWhereThereAreTwo) {
  constexpr const char* kRecurrent = R"(
model:
  words: {embedding: {field: text, dim: 4}}
  states: {gru: {input: words, hidden: 4}}
  label: {softmax: {input: states.last, target: label}}
train: {epochs: 1}
)";
  const auto loops_by_side = [](const std::string& setting) {
    const TempFolder folder;
    const Settings data{"data.train=" + folder.write("train.txt", bag_lines(4, 5, 30)).string(),
                        setting};
    const Job job(config::parse_document(kRecurrent, "classifier", data));
    const Program program = lower(job.network().graph, job.network().gradients, Order::kSideBySide);
    std::map<int, int> loops;
    for (const Program::Block& block : program.blocks) {
      if (block.loop) ++loops[block.side];
    }
    return loops;
  };
  EXPECT_EQ(loops_by_side("model.states.gru.bidirectional=true"),
            (std::map<int, int>{{0, 2}, {1, 2}}));
  EXPECT_EQ(loops_by_side("model.states.gru.layers=2"), (std::map<int, int>{{kAbsent, 4}}));
}

TEST(Staleness, AStepSeesTheWeightsOfExactlySoManyStepsBefore) {
  // Only the bias learns, from one example, so the steps can be followed by hand.
  ToyJob job(kBag, "0 w\n0 w\n1 w\n");
  const Settings settings{"train.optimizer={sgd: {rate: 1}}",
                          "train.weight_decay=0",
                          "train.epochs=9",
                          "train.eval_every_steps=100",
                          "model.label.parameters.weight={frozen: true, init: {constant: 0}}",
                          "cluster.staleness=2"};
  std::vector<double> bias{0};  // Of the first class, after each step. The other's is its negative.
  for (int step = 1; step <= 9; ++step) {
    const double seen = bias[std::max(step - 1 - 2, 0)];
    bias.push_back(bias.back() - (1 / (1 + std::exp(-2 * seen)) - 2.0 / 3));
  }
  for (const Cluster cluster : {Cluster{1, 1}, Cluster{3, 2}}) {
    const Outputs run = job.train(cluster, settings);
    EXPECT_NEAR(run.weights.at("label.bias")[0], bias.back(), 1e-12);
    EXPECT_EQ(run.summary["max_staleness"], 2);
  }
}

TEST(Staleness, GivesOneModelAtAnyNumberOfRanks) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings stale{"train.max_steps=15", "cluster.staleness=3", "data.dev.held_out=0.2"};
  const Outputs one = job.train({1, 1}, stale);
  EXPECT_LT(job.train({3, 2}, stale).distance_to(one), 1e-9);
  EXPECT_GT(job.train(1, {stale[0], stale[2]}).distance_to(one), 1e-3);
}

TEST(Staleness, ARunEndsInOrderWithStepsStillOpen) {
  ToyJob job(kBag, bag_lines(64, 5, 30));
  const Settings stale{"cluster.staleness=3", "train.epochs=100", "train.eval_every_steps=50"};
  const Settings overflow{"model.words.parameters.weight.init.constant=1e308"};
  EXPECT_THAT(error_of<comm::SharedError>([&] { job.train({2, 1}, stale + overflow); }),
              HasSubstr("not finite in steps 1 to 10"));
  const Settings stuck{"train.optimizer.adagrad.rate=0", "data.dev.held_out=0.2",
                       "train.early_stopping.patience=1"};
  EXPECT_EQ(job.train({2, 1}, stale + stuck).summary["steps"], 100);
}

TEST(Planner, RefusesWhatCannotBeMet) {
  ToyJob job(kBag, bag_lines(4, 5, 30));
  const auto refusal = [&](Cluster cluster, const Settings& settings) {
    return error_of<comm::SharedError>([&] { job.train(cluster, settings); });
  };
  EXPECT_THAT(refusal({2}, {"cluster.tables=server"}),
              HasSubstr("cluster.tables: it is `server`, but there are no servers"));
  EXPECT_THAT(refusal({2}, {"cluster.staleness=1"}), HasSubstr("needs the parameters on servers"));
  EXPECT_THAT(refusal({2, 1}, {"cluster.staleness=1", "cluster.tables=sharded"}),
              HasSubstr("every parameter on servers"));
  EXPECT_THAT(refusal({2}, {"cluster.send_as=bfloat16"}), HasSubstr("train.dtype to be float32"));
  EXPECT_THAT(refusal({0, 2}, {}), HasSubstr("leaves none of the 2 ranks to work"));
}

TEST(Planner, ChoosesByTheSizeAndByTheRowsThatBatchesLookUp) {
  const auto choice = [](int vocabulary, Cluster cluster, const std::string& setting) {
    return ToyJob(kBag, bag_lines(32, 50, vocabulary))
        .train(cluster, {"train.max_steps=0", setting})
        .messages;
  };
  EXPECT_THAT(choice(5, {2}, "cluster.tables=auto"),
              HasSubstr("words.weight: replicated (5 of a step's 5 rows"));
  EXPECT_THAT(choice(10000, {4}, "cluster.tables=auto"), HasSubstr("words.weight: sharded"));
  EXPECT_THAT(choice(5, {2}, "cluster.replicate_mb=0.5"),
              HasSubstr("sharded (with its moments it takes 0.999 MiB"));
  EXPECT_THAT(choice(5, {2, 1}, "cluster.replicate_mb=0.5"), HasSubstr("words.weight: server"));
}

TEST(Ranks, ThatHoldDifferentConfigsOrDataStopAndSayWhatDiffers) {
  ToyJob job(kBag, bag_lines(8, 5, 30));
  const auto refusal = [&](const std::string& setting) {
    return error_of<comm::SharedError>([&] { job.train({3}, {}, {setting}); });
  };
  EXPECT_THAT(refusal("train.seed=2"),
              AllOf(HasSubstr("rank 2 on "), HasSubstr("train.seed is 2 there and 1 on rank 0")));
  EXPECT_THAT(
      refusal("data.train=" + job.folder().write("other.txt", bag_lines(8, 5, 31)).string()),
      HasSubstr("the training data is 8 examples with the hash"));
  EXPECT_FALSE(std::filesystem::exists(job.folder() / "run1"));
  job.train({3}, {},
            {"data.train=" + job.folder().write("same.txt", bag_lines(8, 5, 30)).string()});
}

}  // namespace
}  // namespace troupe::test
