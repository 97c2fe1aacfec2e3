#include "core/decode/decoder.h"

#include <array>
#include <numeric>

#include "core/nn/layers.h"
#include "core/nn/recurrent.h"
#include "core/nn/state_cell.h"
#include "core/nn/transformer.h"
#include "core/ops/convolution.h"
#include "core/ops/ops.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

using Ids = std::vector<Index>;
using Results = std::vector<std::vector<decode::Hypothesis>>;
using enum nn::AttentionKind;

constexpr Index kClasses = 4;  // Class 0 ends a sequence.

/// An encoder, and a decoder of a built-in layer under a cell with attention and input feeding.
class Translator : public Workbench {
 public:
  explicit Translator(nn::AttentionKind kind) {
    nn::Scope encoder = scope("encoder");
    nn::Scope lower = scope("lower");
    nn::Scope upper = scope("upper");
    nn::Scope mixer = scope("mixer");
    nn::Scope output = scope("output");
    const Value words = output.table("weight", kClasses, 4);
    const auto encoded = nn::recurrent(encoder, ops::lookup(words, source_),
                                       {.cell = {.hidden = 2}, .bidirectional = true});
    const Value below =
        nn::recurrent(lower, ops::lookup(words, previous_), {.cell = {nn::CellKind::kBasicGru, 3}})
            .sequence;

    const auto step = [&](nn::Step& cell) {
      const Value x =
          ops::concat(std::array{cell.input("x"), cell.state("fed"), cell.outer(encoded.last)});
      const auto states = nn::make_cell(upper, {.hidden = 4}, x.type().width)(
          x, std::array{cell.state("h"), cell.state("c")});
      const Value context = nn::attention(upper, states[0], cell.outer(encoded.sequence), kind, 3);
      cell.set("h", states[0]);
      cell.set("c", states[1]);
      cell.set("fed",
               ops::dropout(nn::linear(mixer, ops::concat(std::array{context, states[0]}), 4), 0.5,
                            "fed", ops::Mask::kPerSequence));
      cell.output("y", ops::add(cell.state("fed"), cell.state("idle")));
    };
    const nn::StateCell cell{{{"h", encoded.last},
                              {"idle", encoded.states[1]},
                              {"c", {}, 4, 0, dtype},
                              {"fed", {}, 4, 0.5, dtype}},
                             step};
    const Value y = nn::unroll(cell, {{"x", below}}).outputs.at("y");
    finish(nn::linear(output, y, kClasses));
  }

  /// A strided encoder, and a decoder of a causal convolution under a Transformer.
  explicit Translator(const nn::TransformerOptions& options) {
    nn::Scope encoder = scope("encoder");
    nn::Scope decoder = scope("decoder");
    const Value words = decoder.table("words", kClasses, 4);
    const Value memory = ops::convolve(ops::lookup(words, source_), encoder.matrix("taps", 3, 8),
                                       {}, {.count = 2, .stride = 2});
    const Value near = ops::convolve(ops::lookup(words, previous_), decoder.matrix("taps", 4, 12),
                                     {}, {.count = 3, .dilation = 2, .causal = true});
    finish(nn::linear(decoder, nn::transformer(decoder, near, options, memory), kClasses));
  }

  Results decode(const std::vector<Ids>& sources, const decode::SearchOptions& options,
                 Index max_length) {
    Executor encoder(graph, step_.preamble(), *stream);
    const Ids ids = bind_sequences(encoder, Layout::flat(std::ssize(sources)), source_, sources);
    bind_weights(encoder);
    encoder.run();
    decode::Decoder decoder(step_, *stream);
    bind_weights(decoder);
    return decoder.decode(
        encoder, std::vector(sources.size(), decode::SearchSource{.max_length = max_length}),
        options);
  }

  /// By teacher forcing.
  double log_probability(const Ids& source, Ids target) {
    Ids previous{0};
    previous.insert(previous.end(), target.begin(), target.end());
    target.push_back(0);
    Executor executor(graph, {loss_}, *stream);
    const LayoutPtr example = Layout::flat(1);
    const std::array kept{bind_sequences(executor, example, source_, {source}),
                          bind_sequences(executor, example, target_, {target})};
    executor.bind_ids(previous_, previous);
    bind_weights(executor);
    executor.run();
    const Numbers losses = read_values(*stream, executor.result(loss_));
    return -std::accumulate(losses.begin(), losses.end(), 0.0);
  }

 private:
  void finish(Value logits) {
    loss_ = ops::softmax_cross_entropy(logits, target_);
    step_ = extract_step(logits);

    for (const Value leaf : parameters.leaves()) {
      const Index cols = leaf.type().width;
      weights_.emplace_back(*device, dtype, std::ssize(values_of(leaf)) / cols, cols);
      write_values(*stream, values_of(leaf), weights_.back().view());
    }
  }

  Value ids_over(const std::string& level) {
    return graph.leaf(level, {.dtype = DType::kInt64,
                              .layout = graph.nested_layout(level, graph.examples_layout()),
                              .width = 1});
  }

  /// Returns the ids, which must outlive the run.
  static Ids bind_sequences(Executor& executor, const LayoutPtr& examples, Value leaf,
                            const std::vector<Ids>& sequences) {
    Ids ids;
    Ids offsets{0};
    for (const Ids& sequence : sequences) {
      ids.insert(ids.end(), sequence.begin(), sequence.end());
      offsets.push_back(std::ssize(ids));
    }
    executor.bind_layout(leaf.type().layout, Layout::nested(examples, offsets));
    executor.bind_ids(leaf, ids);
    return ids;
  }

  template <class Machine>
  void bind_weights(Machine& machine) {
    for (int index = 0; index < parameters.size(); ++index) {
      machine.bind(parameters.leaves()[index], weights_[index].view());
    }
  }

  Value source_ = ids_over("source");
  Value target_ = ids_over("target");
  Value previous_ = ids_over("target");
  Value loss_;
  StepFunction step_;
  std::vector<Tensor> weights_;
};

TEST(Decoder, TheScoreOfAHypothesisIsTheTrainingDecodersLogProbabilityOfIt) {
  const std::vector<Ids> sources{{1, 2}, {}, {3, 3, 1, 2, 2}};
  for (const nn::AttentionKind kind : {kDot, kGeneral, kAdditive}) {
    Translator model(kind);
    for (const decode::SearchOptions& options :
         {decode::SearchOptions{.beam = 5, .n_best = 5, .length_penalty = 1},
          decode::SearchOptions{.n_best = 5, .sampling = decode::Sampling{.temperature = 3}}}) {
      const Results results = model.decode(sources, options, 6);
      for (std::size_t source = 0; source < sources.size(); ++source) {
        ASSERT_EQ(results[source].size(), 5);
        for (const decode::Hypothesis& found : results[source]) {
          EXPECT_NEAR(found.log_probability, model.log_probability(sources[source], found.tokens),
                      1e-12);
        }
      }
    }
  }
}

TEST(Decoder, WithCachesTheScoreOfAHypothesisIsItsLogProbabilityToo) {
  using enum nn::PositionKind;
  const std::vector<Ids> sources{{1, 2}, {}, {3, 3, 1, 2, 2}};
  for (const nn::TransformerOptions& shape :
       {nn::TransformerOptions{.layers = 2, .pattern = {2, 1, true}, .dropout = 0.5},
        {.pattern = {2, 2, true, 2}, .positions = kSinusoidal, .recompute = true},
        {.pattern = {1, 1, true}, .norm_first = false, .positions = kLearned, .max_length = 6}}) {
    Translator model(shape);
    std::size_t longest = 0;
    // The widest beam searches each source in a group of its own.
    for (const Index beam : {1, 5, 2'000'000}) {
      const Results results = model.decode(
          sources, {.beam = beam, .n_best = std::min<Index>(beam, 5), .length_penalty = 3}, 7);
      for (std::size_t source = 0; source < sources.size(); ++source) {
        for (const decode::Hypothesis& found : results[source]) {
          longest = std::max(longest, found.tokens.size());
          EXPECT_NEAR(found.log_probability, model.log_probability(sources[source], found.tokens),
                      1e-11);
        }
      }
    }
    EXPECT_EQ(longest, shape.positions == kLearned ? 5 : 7);
  }
}

TEST(Decoder, ASourceDecodesAlikeAloneAndBesideAMuchLongerOne) {
  Translator model(kGeneral);
  const decode::SearchOptions options{.beam = 3, .n_best = 3, .length_penalty = 1};
  const Results alone = model.decode({{1, 2}}, options, 8);
  const Results beside = model.decode({Ids(200, 3), {1, 2}}, options, 8);
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(beside[1][rank].tokens, alone[0][rank].tokens);
    EXPECT_NEAR(beside[1][rank].score, alone[0][rank].score, 1e-13);
  }
}

TEST(Decoder, ABatchWithTooManyScoresIsSearchedInGroupsToTheSameEnd) {
  Translator model(kGeneral);
  const std::vector<Ids> sources{{1}, {2, 3}, {3, 1, 1}};
  const Results whole = model.decode(sources, {.beam = 100, .length_penalty = 2}, 3);
  const Results grouped = model.decode(sources, {.beam = 1'000'000, .length_penalty = 2}, 3);
  for (int source = 0; source < 3; ++source) {
    EXPECT_NEAR(grouped[source][0].score, whole[source][0].score, 1e-13);
  }
}

TEST(Decoder, AWideBeamFindsTheBestOfAllSequences) {
  Translator model(kDot);
  const Ids source{2, 1, 3};
  std::vector<Ids> all{{}};
  for (std::size_t at = 0; all[at].size() < 4; ++at) {
    for (Index token = 1; token < kClasses; ++token) {
      all.push_back(all[at]);
      all.back().push_back(token);
    }
  }
  ASSERT_EQ(all.size(), 1 + 3 + 9 + 27 + 81);
  for (const double penalty : {0.0, 1.0, 2.0}) {
    const auto score = [&](const Ids& tokens) {
      return model.log_probability(source, tokens) / std::pow(tokens.size() + 1, penalty);
    };
    EXPECT_EQ(model.decode({source}, {.beam = 200, .length_penalty = penalty}, 4)[0][0].tokens,
              std::ranges::max(all, {}, score));
  }
}

TEST(ExtractStep, RefusesWhatReadsLaterPositions) {
  Workbench bench;
  const Value x = bench.input(bench.sequences({2}), 2);
  nn::Scope scope = bench.scope("layer");
  EXPECT_THAT(
      error_of([&] {
        extract_step(nn::recurrent(scope, x, {.cell = {.hidden = 2}, .reverse = true}).sequence);
      }),
      HasSubstr("backward recurrence"));
  EXPECT_THAT(
      error_of([&] { extract_step(ops::expand(ops::pool(x, PoolKind::kMean), x.type().layout)); }),
      HasSubstr("through pool"));
  EXPECT_THAT(error_of([&] { extract_step(ops::attend(x, x, x)); }),
              HasSubstr("through attention"));
  EXPECT_THAT(error_of([&] { extract_step(ops::multi_head_attend(x, x, x, {})); }),
              HasSubstr("attention without `causal: true`"));
  EXPECT_THAT(error_of([&] { extract_step(ops::convolve(x, bench.matrix(1, 6), {}, {3})); }),
              HasSubstr("a convolution without `causal: true`"));
}

TEST(TopColumns, AreInOrderWithTiesToTheLowerAndNaNLast) {
  const Workbench bench;
  Tensor x(*bench.device, bench.dtype, 1, 6);
  write_values(*bench.stream, Numbers{NAN, 1, 5, -2, 5, 3}, x.view());
  EXPECT_THAT(decode::top_columns(x.view(), 3, *bench.stream).columns, ElementsAre(2, 4, 5));
  EXPECT_THAT(decode::top_columns(x.view(), 6, *bench.stream).columns,
              ElementsAre(2, 4, 5, 1, 3, 0));
}

}  // namespace
}  // namespace troupe::test
