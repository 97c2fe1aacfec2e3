#include <troupe/pretrained.h>

#include "tests/api/programs.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

Path tiny_bert() { return Path(TROUPE_FIXTURES) / "encoders/tiny-bert"; }

Numbers rows_of_text(const api::Model& model, const api::PretrainedEncoder& encoder,
                     const api::EncodedText& text) {
  api::Graph graph(model);
  return encoder(graph, text).values();
}

TEST(PretrainedApi, GivesTheRowsOfTransformers) {
  api::Model model;
  const api::PretrainedEncoder encoder(model, "encoder", tiny_bert());
  const api::EncodedText text = encoder.tokenize_pair("Good, aler!", "bad");
  EXPECT_THAT(text.ids, ::testing::ElementsAre(2, 5, 83, 10, 7, 84, 3, 6, 3));
  const Numbers rows = rows_of_text(model, encoder, text);
  ASSERT_EQ(rows.size(), 9 * encoder.width());
  // The first and the last number that BertModel gives.
  EXPECT_NEAR(rows.front(), 0.0491046, 1e-5);
  EXPECT_NEAR(rows.back(), 0.7446780, 1e-5);
  api::Graph graph(model);
  EXPECT_NEAR(encoder.pooler(encoder(graph, text)).values().front(), 0.3914569, 1e-5);
}

TEST(PretrainedApi, RecomputingKeepsTheGradients) {
  const auto gradients = [](bool recomputes) {
    api::Model model;
    const api::PretrainedEncoder encoder(model, "encoder", tiny_bert(), {.recompute = recomputes});
    const api::Trainer trainer(model, {});
    api::Graph graph(trainer);
    return graph.gradients(tanh(encoder(graph, encoder.tokenize("good bad"))));
  };
  EXPECT_EQ(gradients(true), gradients(false));
}

TEST(PretrainedApi, ReadsEachWindowAlone) {
  api::Model model;
  const api::PretrainedEncoder encoder(model, "encoder", tiny_bert(), {.max_length = 6});
  const api::EncodedText text = encoder.tokenize("a b c d e f");
  EXPECT_TRUE(text.is_long);
  Numbers expected = rows_of_text(model, encoder, encoder.tokenize("a b c d"));
  std::ranges::copy(rows_of_text(model, encoder, encoder.tokenize("d e f")),
                    std::back_inserter(expected));
  EXPECT_LT(distance(rows_of_text(model, encoder, text), expected), 1e-5);
}

TEST(PretrainedApi, TrainsAboveItsFrozenBlocksAndIsSavedInBothLayouts) {
  const TempFolder folder;
  api::Model model;
  const api::PretrainedEncoder encoder(model, "encoder", tiny_bert(), {.freeze = 1});
  const api::EncodedText text = encoder.tokenize("good");
  const auto weights = [&](int block) {
    return model.parameter(fmt::format("encoder.feed_out_weight_l{}", block)).values();
  };
  const Numbers frozen = weights(0);
  const Numbers trained = weights(1);
  {
    api::Trainer trainer(model, {});
    api::Graph graph(trainer);
    trainer.step({softmax_cross_entropy(row(encoder(graph, text), 0), 3)});
  }
  EXPECT_EQ(weights(0), frozen);
  EXPECT_NE(weights(1), trained);

  model.save(folder / "own");
  encoder.save(folder / "theirs");
  api::Model loaded({.load = folder / "own"});
  api::Model fresh;
  const Numbers expected = rows_of_text(model, encoder, text);
  EXPECT_EQ(rows_of_text(loaded, {loaded, "encoder", ""}, text), expected);
  EXPECT_EQ(rows_of_text(fresh, {fresh, "encoder", folder / "theirs"}, text), expected);
  EXPECT_THAT(error_of([&] { api::PretrainedEncoder(fresh, "other", folder / "none"); }),
              AllOf(HasSubstr("pretrained_test.cc:"), HasSubstr("there is no such folder")));
}

}  // namespace
}  // namespace troupe::test
