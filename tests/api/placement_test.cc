// Sharded tables, servers and reproducible mode, with threads as the ranks.

#include "dist/checkpoint/store.h"
#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using Holder = api::Placement;

std::vector<Spread> spreads() {
  return {{2},
          {3},
          {2, 0, Holder::kSharded},
          {3, 0, Holder::kSharded},
          {3, 0, Holder::kSharded, Holder::kSharded},
          {1, 1},
          {2, 1, Holder::kSharded, Holder::kServer},
          {3, 4, Holder::kServer, Holder::kServer}};
}

TEST(ApiPlacement, ShardedAndServedEqualReplicated) {
  const Numbers alone = train_mixture({}, 3);
  ASSERT_GT(distance(alone, train_mixture({}, 0)), 0.01);
  for (const Spread& spread : spreads()) {
    EXPECT_LT(distance(train_mixture(spread, 3), alone), 1e-10)
        << spread.workers << " workers and " << spread.servers << " servers";
  }
}

TEST(ApiPlacement, ReproducibleModeSavesTheSameBytesOnAnyRanks) {
  const TempFolder folder;
  const auto bytes_on = [&](const Spread& spread, const api::TrainerOptions& options) {
    train_mixture(spread, 3, options, api::Precision::kFloat32, folder / "model");
    return read_file(folder / "model/weights.safetensors");
  };
  const std::string alone = bytes_on({}, {.reproducible = true});
  for (const Spread& spread : spreads()) {
    EXPECT_TRUE(bytes_on(spread, {.reproducible = true}) == alone)
        << spread.workers << " workers and " << spread.servers << " servers";
  }
  const api::TrainerOptions few{.reproducible = true, .micro_batches = 3};
  EXPECT_TRUE(bytes_on({4}, few) == bytes_on({}, few));
  EXPECT_FALSE(bytes_on({3}, {}) == bytes_on({}, {}));
  EXPECT_LT(distance(train_mixture({}, 3, {.reproducible = true}), train_mixture({}, 3)), 1e-10);
}

TEST(ApiPlacement, ACheckpointGoesOnExactlyInAnotherPlacement) {
  const TempFolder folder;
  const api::TrainerOptions options{
      .checkpoints = folder / "run", .checkpoint_every_steps = 1, .reproducible = true};
  train_mixture({2, 2, Holder::kServer, Holder::kServer}, 2, options);
  train_mixture({3, 0, Holder::kSharded}, 4, options);
  EXPECT_EQ(train_mixture({}, 5, options), train_mixture({}, 5, {.reproducible = true}));
  EXPECT_THAT(checkpoint::Store(folder / "run").steps(), ElementsAre(5, 4, 3));
}

TEST(ApiPlacement, SplitParametersAreSetReadSavedAndLoadedWithAndWithoutATrainer) {
  for (const Spread& spread : {Spread{3, 0, Holder::kSharded}, Spread{2, 2, Holder::kServer}}) {
    const TempFolder folder;
    run_on(spread, [&](const api::Worker& worker) {
      api::Model model(worker);
      const api::Parameter table = model.table("table", 5, 1, {.placement = spread.table});
      table.set({10, 11, 12, 13, 14});
      // Each worker reads as often as it likes.
      for (int row = 0; row < worker.rank(); ++row) {
        api::Graph graph(model);
        EXPECT_THAT(graph.lookup(table, {4, row, 4}).values(), ElementsAre(14, 10 + row, 14));
      }
      for (int round = 0; round < 2; ++round) {
        api::Trainer trainer(model, api::Optimizer::momentum(1));
        api::Graph graph(trainer);
        const api::Expr whole = linear(graph.scalar_input(1), table);
        EXPECT_EQ(whole.values()[3], 13 - round);
        trainer.step({graph.lookup(table, 3)});
        EXPECT_EQ(whole.values()[3], 12 - round);
      }
      model.save(folder / "model");
      api::Model loaded(worker, {.load = folder / "model"});
      EXPECT_THAT(
          error_of<Error>([&] { loaded.table("other", 5, 1, {.placement = spread.table}); }),
          HasSubstr("'other'"));
      EXPECT_THAT(loaded.table("table", 5, 1, {.placement = spread.table}).values(),
                  ElementsAre(10, 11, 12, 11, 14));
    });
  }
}

TEST(ApiPlacement, WorkersWhoseCallsDifferSayHowAndCanGoOn) {
  run_on({2, 1}, [](const api::Worker& worker) {
    api::Model model(worker);
    EXPECT_THAT(error_of([&] { model.table("table", 2 + worker.rank(), 1); }),
                HasSubstr("differs from rank 0's"));
    model.table("table", 2, 1);
    api::Trainer trainer(model, {});
    EXPECT_THAT(
        error_of([&] { return worker.rank() == 0 ? worker.sum(1) : trainer.step({}).loss; }),
        HasSubstr("rank 0 takes a sum while rank 1 takes a step"));
    trainer.step({});
    EXPECT_EQ(worker.sum(worker.ranks()), 4);
  });
}

TEST(ApiPlacement, WhatCannotBePlacedIsRefused) {
  api::Model model;
  EXPECT_THAT(error_of([&] { model.table("t", 2, 2, {.placement = Holder::kServer}); }),
              HasSubstr("there are none"));
  EXPECT_THAT(error_of([] { api::Worker({.servers = 1}); }), HasSubstr("0 to 0 servers"));
  EXPECT_TRUE(model.parameters().empty());

  // A worker never had the other ranks' rows.
  for (const Spread& spread : {Spread{1, 1}, Spread{2, 0, Holder::kSharded}}) {
    api::Parameter survivor;
    run_on(spread, [&](const api::Worker& worker) {
      const api::Parameter table = api::Model(worker).table("t", 2, 2, {.placement = spread.table});
      if (worker.rank() == 0) survivor = table;
    });
    EXPECT_THAT(error_of([&] { return survivor.values(); }), HasSubstr("the job has ended"));
  }
}

TEST(ApiPlacement, ReproducibleModeRefusesWhatWouldDependOnTheWorkers) {
  api::Model model;
  const api::Parameter table = model.table("table", 9, 1);
  api::Trainer trainer(model, {}, {.reproducible = true});
  api::Graph graph(trainer);
  const auto refusal = [&](const api::Expr& loss) {
    return error_of([&] { trainer.step({loss}); });
  };
  const api::Expr common = graph.lookup(table, 0);
  EXPECT_THAT(refusal(common), HasSubstr("after begin_example"));
  graph.begin_example(0);
  const api::Expr first = graph.lookup(table, 0) + common;
  EXPECT_THAT(refusal(first), HasSubstr("come from next_batch"));
  ASSERT_EQ(trainer.next_batch(8, 8).size(), 8);
  EXPECT_THAT(error_of([&] { return trainer.next_batch(9, 8); }), HasSubstr("one batch"));
  graph.begin_example(1);
  EXPECT_THAT(refusal(first * first), HasSubstr("an expression of another"));
  EXPECT_THAT(refusal(graph.parameter(table)), HasSubstr("parameters alone"));
  EXPECT_EQ(trainer.step({first}).terms, 1);
}

}  // namespace
}  // namespace troupe::test
