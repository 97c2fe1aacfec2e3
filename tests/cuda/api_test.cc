#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

constexpr api::WorkerOptions kOnGpu{.device = api::DeviceKind::kCuda};

TEST(Api, TheTreeLstmGivesTheResultOfTheCpu) {
  EXPECT_LT(distance(train_tree_lstm(api::Worker(kOnGpu)), train_tree_lstm(api::Worker())), 1e-5);
}

TEST(Api, RandomGraphsGiveTheResultOfTheCpu) {
  const auto step_on = [](const api::Worker& worker, std::uint64_t seed) {
    api::Model model(worker, {.precision = api::Precision::kFloat64});
    const RandomProgram program(model);
    api::Trainer trainer(model, api::Optimizer::sgd(0.1));
    api::Graph graph(trainer);
    const api::Expr loss = program.build(graph, seed, /*peeks=*/true).back();
    trainer.step({loss});
    Numbers results = all_weights(model);
    results.push_back(loss.scalar());
    return results;
  };
  const api::Worker gpu(kOnGpu);
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    EXPECT_LT(distance(step_on(gpu, seed), step_on(api::Worker(), seed)), 1e-9) << seed;
  }
}

TEST(Api, ShardsGiveTheBitsOfOneGpuAndServersItsResult) {
  using enum api::Placement;
  const api::TrainerOptions options{.reproducible = true, .micro_batches = 4};
  const Numbers alone = train_mixture({.device = kOnGpu.device}, 1, options);
  EXPECT_LT(distance(alone, train_mixture({}, 1, options)), 1e-9);
  EXPECT_EQ(train_mixture({2, 0, kSharded, kAuto, kOnGpu.device}, 1, options), alone);
  EXPECT_LT(distance(train_mixture({2, 1, kSharded, kServer, kOnGpu.device}, 1), alone), 1e-9);
}

}  // namespace
}  // namespace troupe::test
