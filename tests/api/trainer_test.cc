#include <troupe/custom_op.h>
#include <troupe/predictor.h>

#include <cmath>
#include <set>
#include <sstream>

#include "tests/api/programs.h"
#include "tests/dist/train/toy_job.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using api::Expr;

constexpr std::string_view kReviews =
    "pos a good film\nneg a bad dull film\npos good\nneg dull and bad and long\npos long but "
    "good\n";

struct Fussy {
  static Index infer(const std::vector<Index>& /*widths*/) { return 1; }
  void forward(const auto& /*call*/) const {
    if (refuses) throw std::runtime_error("not today");
  }
  void backward(const auto& /*call*/) const {}

  bool refuses = false;
};

/// The imperative twin of the config in `check_twin`.
struct Classifier {
  Classifier(api::Model& model, api::Model& trained, api::CellKind kind)
      : words(trained.vocabulary("text")),
        labels(trained.vocabulary("label")),
        table(model.table("words.weight", words.size(), 3)),
        forward(model, "states", 3, 4, {kind}),
        backward(model, "states", 3, 4, {.kind = kind, .suffix = "_l0_reverse"}),
        weight(model.matrix("label.weight", 2, 16)),
        bias(model.vector("label.bias", 2)) {}

  Expr scores(api::Graph& graph, const std::string& text) const {
    std::vector<Expr> inputs;
    std::istringstream stream(text);
    for (std::string word; stream >> word;) {
      inputs.push_back(graph.lookup(table, words.find(word).value_or(0)));
    }
    const Expr states =
        api::concat({stack(forward.run(inputs)), stack(backward.run(inputs, true))});
    return linear(
        api::concat({pool(states, api::Pooling::kMean), pool(states, api::Pooling::kMax)}), weight,
        bias);
  }

  api::Vocabulary words;
  api::Vocabulary labels;
  api::Parameter table;
  api::Cell forward;
  api::Cell backward;
  api::Parameter weight;
  api::Parameter bias;
};

void check_twin(const std::string& cell, api::CellKind kind) {
  ToyJob job(R"(
model:
  words: {embedding: {field: text, dim: 3}}
  states: {)" + cell +
                 R"(, input: words, hidden: 4, bidirectional: true}}
  pooled: {pool: {input: states, kinds: [mean, max]}}
  label: {softmax: {input: pooled, target: label}}
train: {seed: 7, dtype: float64, batch_size: 5, epochs: 6, clip_norm: 0.3, weight_decay: 0.1,
        optimizer: {adam: {rate: 0.05}}}
)",
             std::string(kReviews));
  const Outputs run = job.train(1);
  api::Model trained({.precision = kDouble, .load = run.folder / "model"});

  api::Model model({.seed = 7, .precision = kDouble});
  const Classifier twin(model, trained, kind);
  api::Optimizer adam = api::Optimizer::adam(0.05);
  adam.weight_decay = 0.1;
  api::Trainer trainer(model, adam, {.clip_norm = 0.3});
  double loss = 0;
  while (trainer.steps() < 6) {
    api::Graph graph(trainer);
    std::vector<Expr> losses;
    std::istringstream lines{std::string(kReviews)};
    for (std::string label, text; lines >> label && std::getline(lines, text);) {
      losses.push_back(
          softmax_cross_entropy(twin.scores(graph, text), twin.labels.find(label).value_or(-1)));
    }
    loss = trainer.step(losses).loss;
  }
  EXPECT_NEAR(loss, run.summary["loss"], 1e-10);
  ASSERT_EQ(model.parameters().size(), run.weights.size());
  for (const api::Parameter& parameter : model.parameters()) {
    EXPECT_LT(distance(parameter.values(), run.weights.at(parameter.name())), 1e-9)
        << parameter.name();
  }

  const Classifier loaded(trained, trained, kind);
  api::Graph graph(trained);
  std::string answers;
  for (const char* text : {"good film", "dull and new"}) {
    answers += loaded.labels.token(loaded.scores(graph, text).argmax()[0]) + "\n";
  }
  EXPECT_EQ(answers, "pos\nneg\n");
  EXPECT_EQ(api::Predictor(run.folder / "model").predict("good film\ndull and new"), answers);
  EXPECT_THAT(error_of<Error>([&] { trained.save(run.folder / "model"); }),
              HasSubstr("trained from a config"));
}

TEST(ApiTrainer, AModelEqualsItsConfigTwin) {
  check_twin("lstm: {form: cudnn", api::CellKind::kLstm);
  check_twin("lstm: {form: basic", api::CellKind::kBasicLstm);
  check_twin("gru: {form: cudnn", api::CellKind::kGru);
  check_twin("gru: {form: basic", api::CellKind::kBasicGru);
}

/// Each example has a graph of its own. Only example 0 uses "rare", and the tables of "seldom".
Numbers train_programs(const api::Worker& worker, Index steps,
                       const api::TrainerOptions& options = {}) {
  api::Model model(worker, {.precision = kDouble});
  const RandomProgram program(model);
  const api::Parameter rare = model.vector("rare", 1, {.init = api::Initializer::constant(1)});
  const api::Parameter seldom = model.table("seldom", 4, 1);
  api::Optimizer adam = api::Optimizer::adam(0.01);
  adam.weight_decay = 0.5;
  adam.epsilon = 1e-4;
  api::Trainer trainer(model, adam, options);
  while (trainer.steps() < steps) {
    api::Graph graph(trainer);
    std::vector<Expr> losses;
    // The last batch of an epoch has one example, so some ranks have no work.
    for (const Index example : trainer.next_batch(5, 4)) {
      losses.push_back(program.build(graph, example).back());
      if (example == 0) losses.push_back(graph.lookup(seldom, {1, 3, 1}) * rare);
    }
    trainer.step(losses);
  }
  return all_weights(model);
}

Numbers train_on(int ranks, Index steps, const api::TrainerOptions& options = {}) {
  std::vector<Numbers> weights(ranks);
  api::run_on_threads(ranks, [&](const api::Worker& worker) {
    weights[worker.rank()] = train_programs(worker, steps, options);
  });
  for (const Numbers& replica : weights) EXPECT_EQ(replica, weights.front());
  return weights.front();
}

TEST(ApiTrainer, RanksWhoseGraphsDifferGiveTheWeightsOfOne) {
  const Numbers alone = train_on(1, 4, {.clip_norm = 2});
  EXPECT_GT(distance(alone, train_on(1, 0)), 0.01);
  for (const int ranks : {2, 3}) {
    EXPECT_LT(distance(train_on(ranks, 4, {.clip_norm = 2}), alone), 1e-10);
  }
}

TEST(ApiTrainer, ACheckpointGoesOnExactlyAndOnOtherRanks) {
  const TempFolder folder;
  const Numbers whole = train_on(2, 5);
  train_on(2, 4, {.checkpoints = folder / "same", .checkpoint_every_steps = 3});
  EXPECT_EQ(train_on(2, 0, {.checkpoints = folder / "same"}), train_on(2, 3));
  EXPECT_EQ(train_on(2, 5, {.checkpoints = folder / "same"}), whole);
  EXPECT_LT(distance(train_on(3, 5, {.checkpoints = folder / "same"}), whole), 1e-10);

  api::Model other;
  other.vector("rare", 2);
  EXPECT_THAT(error_of<Error>([&] { api::Trainer(other, {}, {.checkpoints = folder / "same"}); }),
              AllOf(HasSubstr("cannot be resumed"), HasSubstr("the parameter")));
}

TEST(ApiTrainer, RanksThatDifferSayHow) {
  const auto start = [](const api::Worker& worker) {
    api::Model model(worker);
    model.vector("bias", 1).set({1.0 * worker.rank()});
    const api::Trainer trainer(model, {});
  };
  EXPECT_THAT(error_of<Error>([&] { api::run_on_threads(2, start); }),
              AllOf(HasSubstr("the start of 'bias'"), HasSubstr("on rank 1")));
}

TEST(ApiTrainer, RanksStayInStepWhenTheirRatesDifferOrOneOpThrows) {
  api::run_on_threads(2, [](const api::Worker& worker) {
    api::Model model(worker);
    const api::Parameter table =
        model.table("table", 2, 1, {.init = api::Initializer::constant(0)});
    api::Trainer trainer(model, api::Optimizer::sgd(1));
    api::Graph graph(trainer);
    const Expr loss = graph.lookup(table, worker.rank());
    const api::CustomOp fussy("fussy", Fussy{worker.rank() == 1});
    EXPECT_THAT(error_of<Error>([&] { trainer.step({fussy({loss})}); }), HasSubstr("not today"));
    trainer.set_rate(1 + worker.rank());
    EXPECT_THAT(error_of([&] { trainer.step({}); }), HasSubstr("rates differ, from 1 to 2"));
    trainer.set_rate(1);
    trainer.step({loss});
    EXPECT_EQ(trainer.steps(), 1);
    EXPECT_THAT(table.values(), ElementsAre(-0.5, -0.5));
  });
}

TEST(ApiModel, SavingLosesNeitherUndeclaredNorForeignWeights) {
  const TempFolder folder;
  api::Model whole;
  whole.vector("kept", 1);
  whole.save(folder / "model");
  const api::Model loaded({.load = folder / "model"});
  EXPECT_THAT(error_of<Error>([&] { loaded.save(folder / "model"); }), HasSubstr("lose 'kept'"));
  folder.write("weights.safetensors", "mine");
  EXPECT_THAT(error_of<Error>([&] { whole.save(folder / ""); }), HasSubstr("is in the way"));
  EXPECT_THAT(error_of([&] { whole.vocabulary("letters").add("\xC3"); }), HasSubstr("UTF-8"));
}

TEST(ApiTrainer, AnEpochHasEachExampleOnce) {
  std::array<std::multiset<Index>, 3> seen;
  api::run_on_threads(3, [&](const api::Worker& worker) {
    api::Model model(worker);
    model.vector("bias", 1);
    api::Trainer trainer(model, {});
    for (; trainer.steps() < 2; trainer.step({})) {
      for (const Index example : trainer.next_batch(6, 4)) seen.at(worker.rank()).insert(example);
    }
    EXPECT_EQ(worker.sum(worker.rank()), 3);
  });
  for (const int rank : {1, 2}) seen[0].merge(seen.at(rank));
  EXPECT_THAT(seen[0], ElementsAre(0, 1, 2, 3, 4, 5));
}

struct OneRank : ::testing::Test {
  api::Model model{{.precision = kDouble}};
  api::Parameter table = model.table("table", 3, 1, {.init = api::Initializer::constant(1)});
  api::Parameter bias = model.vector("bias", 1, {.rate_factor = 2});
  api::Parameter frozen = model.vector("frozen", 1, {api::Initializer::constant(1), true});
};

TEST_F(OneRank, AStepFollowsTheMeanLossAndMovesOnlyWhatItUses) {
  api::Trainer trainer(model, api::Optimizer::momentum(1, 0.5));
  api::Graph graph(trainer);
  const Expr loss = graph.lookup(table, {0, 1}) * frozen + bias;
  const api::StepResult result = trainer.step({loss, graph.input({0, 2}, 1)});
  EXPECT_EQ(result.loss, 1);
  EXPECT_EQ(result.terms, 4);
  EXPECT_NEAR(result.gradient_norm, std::sqrt(6) / 4, 1e-12);
  EXPECT_THAT(all_weights(model), ElementsAre(0.75, 0.75, 1, -1, 1));
  EXPECT_THAT(loss.values(), ElementsAre(-0.25, -0.25));

  // Row 1 has momentum, which a constant lookup must not set going.
  trainer.set_rate(2);
  trainer.step({graph.lookup(table, 2) + graph.constant_lookup(table, 1)});
  EXPECT_THAT(table.values(), ElementsAre(0.75, 0.75, -1));
}

TEST_F(OneRank, AStepThatIsNotFiniteChangesNothing) {
  api::Trainer trainer(model, api::Optimizer::sgd(1));
  api::Graph graph(trainer);
  EXPECT_TRUE(trainer.step({graph.lookup(table, 0) * HUGE_VAL}).skipped);
  EXPECT_THAT(table.values(), ElementsAre(1, 1, 1));
  EXPECT_FALSE(trainer.step({graph.lookup(table, 0)}).skipped);
  EXPECT_THAT(table.values(), ElementsAre(0, 1, 1));
}

TEST_F(OneRank, LazyDecayShowsInLookupsInTheWholeTableAndInASavedModel) {
  const TempFolder folder;
  {
    api::Trainer trainer(model, {.rule = api::Optimizer::Rule::kSgd,
                                 .weight_decay = 0.1,
                                 .decay_mode = api::Optimizer::DecayMode::kDyNet});
    while (trainer.steps() < 3) trainer.step({});
  }
  api::Graph graph(model);
  EXPECT_NEAR(graph.lookup(table, 1).scalar(), 0.729, 1e-12);
  EXPECT_NEAR(linear(graph.scalar_input(1), table).values()[2], 0.729, 1e-12);
  model.save(folder / "model");
  api::Model loaded({.precision = kDouble, .load = folder / "model"});
  EXPECT_EQ(loaded.table("table", 3, 1).values(), table.values());
}

TEST_F(OneRank, ASecondTrainerKeepsTheWeightsAndNotTheMoments) {
  for (int round = 0; round < 2; ++round) {
    api::Trainer trainer(model, api::Optimizer::momentum(1));
    api::Graph graph(trainer);
    trainer.step({graph.parameter(bias)});
  }
  EXPECT_THAT(bias.values(), ElementsAre(-4));
}

TEST_F(OneRank, MisuseIsRefused) {
  EXPECT_THAT(error_of([&] { api::Trainer(model, api::Optimizer::adam(-1)); }),
              HasSubstr("the rate"));
  EXPECT_THAT(error_of([&] { api::Trainer(model, api::Optimizer::adam(1, 1)); }),
              HasSubstr("beta1"));
  api::Trainer trainer(model, {});
  api::Graph graph(trainer);
  api::Graph for_prediction(model);
  EXPECT_THAT(error_of([&] { trainer.step({for_prediction.zeros(1)}); }),
              HasSubstr("Graph(trainer)"));
  EXPECT_THAT(error_of([&] { trainer.step({graph.zeros(2)}); }), HasSubstr("one column"));
  EXPECT_THAT(error_of([&] { trainer.checkpoint(); }), HasSubstr("no folder"));
  EXPECT_THAT(error_of([&] { model.vector("late", 1); }), HasSubstr("has a Trainer"));
  EXPECT_THAT(error_of([&] { bias.set({1}); }), HasSubstr("has a Trainer"));
  EXPECT_THAT(error_of([&] { api::Trainer(model, {}); }), HasSubstr("has a Trainer"));
  EXPECT_EQ(trainer.steps(), 0);
  EXPECT_EQ(model.parameters().size(), 3);

  std::optional<api::Model> survivor;
  api::run_on_threads(1, [&](const api::Worker& worker) { survivor.emplace(worker); });
  EXPECT_THAT(error_of([&] { survivor->save("unused"); }), HasSubstr("the job has ended"));
}

TEST(ApiModel, RefusesWhatItCouldNotSaveOrDraw) {
  api::Model model;
  EXPECT_THAT(error_of([&] { model.vector("\xFF", 1); }), HasSubstr("a name must be UTF-8"));
  EXPECT_THAT(error_of([&] { model.vocabulary("\xFF"); }), HasSubstr("a name must be UTF-8"));
  EXPECT_THAT(error_of([&] { model.vector("__metadata__", 1); }), HasSubstr("keeps the name"));
  EXPECT_THAT(error_of([&] { model.vector("b", 1, {.init = api::Initializer::normal(-1)}); }),
              HasSubstr("first values"));

  std::optional<api::Model> survivor;
  api::run([&](const api::Worker& worker) { survivor.emplace(worker); });
  EXPECT_THAT(error_of([&] { survivor->save("unused"); }), HasSubstr("the job has ended"));
}

TEST(ApiWorker, WaitsWithoutEndIfAskedTo) {
  api::run_on_threads(2, [](const api::Worker& worker) { EXPECT_EQ(worker.sum(1), 2); },
                      {.timeout_s = INFINITY});
}

// A checkpoint holds only the step, so a run that is resumed must meet the same examples.
TEST(ApiTrainer, DrawsTheBatchesThatVersion1Drew) {
  api::Model model({.seed = 5});
  model.vector("bias", 1);
  const api::Trainer trainer(model, {});
  EXPECT_THAT(trainer.next_batch(100, 5), ::testing::ElementsAre(66, 81, 52, 73, 70));
}

/// The program that wrote fixtures/programs/v1, which is never regenerated.
Numbers go_on_to_step(Index steps, const fs::path& folder) {
  api::Model model({.seed = 5});
  for (const char* word : {"yes", "né"}) model.vocabulary("words").add(word);
  const api::Parameter table = model.table("words", 2, 3);
  const api::Parameter bias = model.vector("bias", 3);
  api::Trainer trainer(model, api::Optimizer::adam(0.1), {.checkpoints = folder / "checkpoints"});
  while (trainer.steps() < steps) {
    api::Graph graph(trainer);
    trainer.step({softmax_cross_entropy(graph.lookup(table, trainer.steps() % 2) + bias, 1)});
  }
  trainer.checkpoint();
  model.save(folder / "model");
  return all_weights(model);
}

TEST(ApiModel, WhatVersion1StoredStillOpens) {
  const TempFolder folder;
  const fs::path stored = TROUPE_FIXTURES "/programs/v1";
  api::Model model({.load = stored / "model"});
  EXPECT_EQ(model.vocabulary("words").token(1), "né");
  model.table("words", 2, 3);
  model.vector("bias", 3);
  EXPECT_LT(distance(all_weights(model), go_on_to_step(3, folder / "new")), 1e-5);

  fs::copy(stored, folder / "old", fs::copy_options::recursive);
  EXPECT_EQ(go_on_to_step(0, folder / "old"), all_weights(model));
  EXPECT_LT(distance(go_on_to_step(5, folder / "old"), go_on_to_step(5, folder / "new")), 1e-5);

  EXPECT_THAT(error_of([&] { model.vector("other", 3); }), HasSubstr("'other'"));
  EXPECT_THAT(error_of([&] { model.vocabulary("word"); }), HasSubstr("no vocabulary 'word'"));
  EXPECT_EQ(model.parameters().size(), 2);
  EXPECT_THAT(error_of([&] { api::Predictor(stored / "model"); }),
              HasSubstr("a program trained this model"));
}

}  // namespace
}  // namespace troupe::test
