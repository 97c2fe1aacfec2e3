#include <fmt/ranges.h>

#include "dist/checkpoint/checkpoint.h"
#include "dist/train/run_folder.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;

Settings steps(int count) {
  return {fmt::format("train.max_steps={}", count), "train.schedule=constant"};
}

checkpoint::Store store_of(const Outputs& run) { return RunPaths{run.folder}.checkpoints(); }

/// Every row, moment, scale and count of a checkpoint, by name and id.
std::map<std::string, std::string> contents_of(const Path& folder,
                                               const std::vector<std::string>& names) {
  const checkpoint::Checkpoint saved(folder);
  std::map<std::string, std::string> contents;
  const auto text_of = [](ConstView rows, Index row) {
    return std::string(rows.slice_rows(row, 1).row<char>(0), rows.row_bytes());
  };
  for (const std::string& name : names) {
    saved.for_each_chunk(name, [&](const RowChunk& chunk) {
      contents[name] = fmt::format("{}", chunk.scale);
      for (Index row = 0; row < chunk.ids.rows; ++row) {
        for (const ConstView part : chunk.parts) {
          contents[name + text_of(chunk.ids, row)] += text_of(part, row);
        }
      }
    });
  }
  return contents;
}

std::vector<Json> without_times(std::vector<Json> metrics) {
  for (Json& line : metrics) {
    for (const char* key : {"seconds", "tokens_per_s"}) line.erase(key);
  }
  return metrics;
}

TEST(Resume, SevenStepsAndThirteenMoreEqualTwenty) {
  for (const Cluster cluster : {Cluster{1}, Cluster{2, 1}}) {
    ToyJob job(kToyTagger, toy_sentences(41, 1));
    const Settings common{
        "train.dtype=float32", "train.log_every_steps=1",
        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
    const Outputs whole = job.train(cluster, common + steps(20));
    const Outputs rest =
        job.resume(job.train(cluster, common + steps(7)).folder, cluster, common + steps(20));
    EXPECT_THAT(rest.messages, HasSubstr("resuming after step 7"));
    EXPECT_TRUE(rest.weights_bytes == whole.weights_bytes);
    EXPECT_EQ(without_times(rest.metrics), without_times(whole.metrics));
    for (const char* key : {"steps", "examples", "tokens", "loss", "dev", "saved_step"}) {
      EXPECT_EQ(rest.summary[key], whole.summary[key]) << key;
    }
  }
}

TEST(Resume, FourRanksGoOnAsThreeOrOneWithTheSameRowsAndMoments) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"cluster.tables=sharded", "train.log_every_steps=1"};
  const Outputs whole = job.train(1, common + steps(12));
  for (const int workers : {3, 1}) {
    const Outputs rest =
        job.resume(job.train(4, common + steps(4)).folder, {workers}, common + steps(12));
    EXPECT_LT(rest.distance_to(whole), 1e-9);
    EXPECT_EQ(rest.summary["examples"], 2 * 41);
    for (int step = 0; step < 12; ++step) {
      EXPECT_NEAR(rest.metrics.at(step)["loss"], whole.metrics[step]["loss"], 1e-9);
    }
  }
}

TEST(Resume, ACheckpointTakenBesideTrainingHoldsOneStepUnderStalenessToo) {
  ToyJob job(kToyClicks, clicks(200, 1));
  const std::vector<std::string> names{"past.weight", "click.weight", "click.bias"};
  // The decay folds the table's scale every few steps.
  const Settings stale{"cluster.staleness=2", "train.weight_decay=3", "checkpoint.keep=9"};
  const Outputs busy = job.train({2, 2}, stale + steps(12) + Settings{"checkpoint.every_steps=2"});
  for (const int step : {4, 10}) {
    const Outputs quiet = job.train({2, 2}, stale + steps(step));
    EXPECT_TRUE(contents_of(store_of(busy).folder_of(step), names) ==
                contents_of(store_of(quiet).folder_of(step), names));
  }
  EXPECT_FALSE(contents_of(store_of(busy).folder_of(4), names) ==
               contents_of(store_of(busy).folder_of(6), names));
  EXPECT_EQ(job.resume(busy.folder, {1, 1}, stale + steps(15)).summary["steps"], 15);
}

TEST(Resume, KeepsTheLastFewAndTheBestModelThatTheyCountOn) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"train.eval_every_steps=2", "train.early_stopping.metric=loss",
                        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
  const Outputs early = job.train(1, common + steps(8));
  const Outputs late = job.train(1, common + steps(16) + Settings{"checkpoint.every_steps=3"});
  ASSERT_THAT(store_of(late).steps(), ElementsAre(16, 15, 12));
  ASSERT_EQ(late.summary["saved_step"], 16);

  // At a ruinous rate no later model is better, so the best must be that of the checkpoint's time.
  const Outputs rewound = job.train(1, common + steps(14) + Settings{"checkpoint.every_steps=9"});
  fs::remove_all(store_of(rewound).folder_of(14));
  const Outputs ruined =
      job.resume(rewound.folder, {1}, common + steps(14) + Settings{"train.optimizer.adam.rate=5"});
  EXPECT_EQ(ruined.summary["saved_step"], 8);
  EXPECT_TRUE(ruined.weights_bytes == early.weights_bytes);
}

TEST(Resume, NeverPutsDamagedBestWeightsBack) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"train.eval_every_steps=2", "train.early_stopping.metric=loss",
                        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
  const Outputs run = job.train(1, common + steps(8));
  fs::resize_file(store_of(run).retired_file(6), 100);
  const Outputs rest =
      job.resume(run.folder, {1}, common + steps(10) + Settings{"train.optimizer.adam.rate=5"});
  EXPECT_THAT(rest.messages, HasSubstr("the best model, of step 6, is gone or damaged"));
  EXPECT_EQ(rest.summary["saved_step"], 8);
}

TEST(Resume, NeedsOnlyTheCheckpointsAndLeavesOtherFilesAmongThem) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"train.eval_every_steps=2", "train.optimizer.adam.rate=0",
                        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
  const Path folder = job.train(1, common + steps(3)).folder;
  fs::remove_all(folder / "model");
  EXPECT_THAT(job.resume(folder, {2}, common + steps(6)).messages, HasSubstr("is gone or damaged"));

  replace_file(folder / "checkpoints/best-yet.safetensors", "mine");
  RunPaths{folder}.checkpoints().clear();
  EXPECT_THAT(std::vector<Path>(fs::directory_iterator(folder / "checkpoints"), {}),
              ElementsAre(folder / "checkpoints/best-yet.safetensors"));
  fs::remove(folder / "summary.json");
  EXPECT_THAT(error_of<Error>([&] { job.resume(folder, {1}, common + Settings{"train.seed=9"}); }),
              HasSubstr("train.seed is 9 now and 1 in its config.yaml"));
}

TEST(Resume, RemembersHowLongEarlyStoppingHasWaited) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Settings common{"train.eval_every_steps=2", "train.early_stopping.patience=4",
                        "train.optimizer.adam.rate=0",
                        "data.dev=" + job.folder().write("dev.txt", toy_sentences(9, 2)).string()};
  const Path folder = job.train(1, common + steps(7)).folder;
  EXPECT_EQ(job.resume(folder, {1}, common + steps(50)).summary["steps"], 10);
  EXPECT_EQ(job.resume(folder, {1}, common + steps(50)).summary["steps"], 10);
}

TEST(Resume, RefusesAnotherModelOrOtherDataAndChangesNothing) {
  ToyJob job(kToyTagger, toy_sentences(41, 1));
  const Outputs run = job.train(1, steps(3));
  const std::string other = job.folder().write("other.txt", toy_sentences(41, 2));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"model.states.lstm.hidden=6", "model.states.lstm.hidden is 6 now and 5 in the checkpoint"},
      {"data.train=" + other, "the training data is 41 examples with the hash"},
      {"train.batch_size=4", "train.batch_size is 4 now and 8"},
      {"train.seed=2", "train.seed is 2 now"},
      {"train.optimizer=sgd", "train.optimizer is sgd now and adam"},
      {"train.max_steps=2", "is past the end of this run"}};
  for (const auto& [setting, message] : cases) {
    const Settings settings = steps(5) + Settings{setting};
    EXPECT_THAT(error_of<Error>([&] { job.resume(run.folder, {2}, settings); }),
                HasSubstr(message));
  }
  EXPECT_EQ(Json::parse(read_file(run.folder / "summary.json")), run.summary);

  const std::string moved = job.folder().write("moved.txt", toy_sentences(41, 1));
  const Settings allowed{"data.train=" + moved, "train.optimizer.adam.rate=0.5",
                         "model.words.parameters.weight.placement=sharded"};
  EXPECT_EQ(job.resume(run.folder, {2}, steps(5) + allowed).metrics.back()["rate"], 0.5);
}

TEST(Resume, FallsBackFromADamagedOrNewerCheckpointAndSaysSo) {
  struct Damage {
    std::string file;
    std::function<void(std::string&)> change;
    std::string message;
  };
  const std::vector<Damage> damages{
      {"rank-1.rows", [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
       "and should have"},
      {"rank-1.rows", [](std::string& bytes) { bytes.end()[-9] ^= 1; }, "it was altered"},
      {"manifest.txt", [](std::string& text) { text.resize(text.size() / 2); },
       "cut short or altered"},
      {"manifest.txt", [](std::string& text) { text[text.find("updates: 4") + 9] = '3'; },
       "cut short or altered"},
      {"manifest.txt", [](std::string& text) { text[text.find('1')] = '9'; },
       "has format version 9"}};
  ToyJob job(kToyTranslator, counting_lines(30, 1, true));
  const Outputs whole = job.train(2, steps(6));
  for (const auto& [file, change, message] : damages) {
    const Outputs run = job.train(2, steps(4) + Settings{"checkpoint.every_steps=2"});
    const Path path = store_of(run).folder_of(4) / file;
    std::string bytes = read_file(path);
    change(bytes);
    replace_file(path, bytes);
    const Outputs rest = job.resume(run.folder, {2}, steps(6));
    EXPECT_THAT(rest.messages, AllOf(HasSubstr(path.string()), HasSubstr(message),
                                     HasSubstr("falling back to the checkpoint of step 2")));
    EXPECT_TRUE(rest.weights_bytes == whole.weights_bytes);
    EXPECT_TRUE(fs::exists(path.parent_path().string() + ".unusable"));
  }

  fs::remove(checkpoint::manifest_file(store_of(whole).folder_of(6)));
  EXPECT_THAT(error_of<Error>([&] { job.resume(whole.folder, {1}, steps(9)); }),
              HasSubstr("no checkpoint is usable, and nothing was changed"));
  EXPECT_TRUE(fs::exists(whole.folder / "summary.json"));
}

TEST(InitFrom, KeepsTheRowsOfKnownTokensAndAddsNewOnes) {
  constexpr const char* kBag = R"(
data: {fields: {text: {ngrams: 2, buckets: 7}}}
model:
  words: {embedding: {field: text, dim: 3}}
  pooled: {pool: {input: words, kinds: sum}}
  label: {softmax: {input: pooled, target: label}}
train: {dtype: float64, max_steps: 20, optimizer: {adam: {rate: 0.1}}}
)";
  ToyJob job(kBag, "up good fine\ndown bad\ndown bad poor\n");
  const Outputs source = job.train(1);
  const Settings warm_start{
      "train.init_from=" + (source.folder / "model").string(), "train.max_steps=0",
      "data.train=" + job.folder().write("new.txt", "flat so so\nflat so good\n").string()};
  const Outputs grown = job.train(2, warm_start + Settings{"cluster.tables=sharded"});
  Numbers rows = grown.weights.at("words.weight");
  rows.erase(rows.begin() + 5L * 3, rows.begin() + 6L * 3);  // "so" comes before the hashed rows.
  EXPECT_EQ(rows, source.weights.at("words.weight"));
  const Numbers& bias = source.weights.at("label.bias");
  EXPECT_THAT(grown.weights.at("label.bias"), ElementsAre(bias[0], bias[1], 0));
  EXPECT_EQ(job.predict(grown, "good fine\nbad\n"), "up\ndown\n");

  const Outputs relabelled = job.train(
      1, warm_start +
             Settings{"train.init_from.except=label",
                      "data.train=" + job.folder().write("two.txt", "a good\nb bad\n").string()});
  EXPECT_THAT(relabelled.messages, HasSubstr("label start afresh"));
  EXPECT_THAT(relabelled.weights.at("label.bias"), ElementsAre(0, 0));
  EXPECT_EQ(relabelled.weights.at("words.weight"), source.weights.at("words.weight"));

  EXPECT_THAT(
      error_of<Error>([&] { job.train(1, warm_start + Settings{"model.words.embedding.dim=4"}); }),
      HasSubstr("`except: [words]` starts it afresh"));
}

}  // namespace
}  // namespace troupe::test
