#include "core/config/document.h"
#include "core/config/encoding.h"
#include "core/config/model_spec.h"
#include "core/config/train_options.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

using Settings = std::vector<std::string>;

constexpr const char* kConfig = R"(data:
  train: train.txt
model:
  label: {softmax: {input: pooled, target: label}}
  words: {embedding: {field: text, dim: 4}}
  states: {lstm: {input: words, hidden: 3}}
  pooled: {pool: {input: states, kinds: [mean, max]}}
train:
  epochs: 2
  optimizer: {sgd: {rate: 0.1}}
)";

config::Document parse(const Settings& settings = {}, const std::string& yaml = kConfig) {
  return config::parse_document(yaml, "c.yaml", settings);
}

std::unique_ptr<Network> build(const Settings& settings, const std::string& yaml = kConfig) {
  const config::Document document = parse(settings, yaml);
  data::Encoding encoding = config::make_encoding(document);
  for (const data::Field& field : encoding.fields) {
    for (const char* token : {"a", "b", "c"}) encoding.vocabularies[field.vocabulary].add(token);
  }
  return config::build_network(document, encoding);
}

std::string error_with(const std::string& before, const std::string& after) {
  std::string yaml = kConfig;
  yaml.replace(yaml.find(before), before.size(), after);
  return error_of([&] { parse({}, yaml); });
}

TEST(Config, TrainingDealsBatchesOutByTheCostOfAttention) {
  const auto cost_with = [](const std::string& options) {
    const Settings changes{"model.states=",
                           "model.states={transformer: {input: words, heads: 2" + options + "}}"};
    const data::Encoding none;
    return config::make_train_options(parse(changes), *build(changes), data::Dataset(none))
        .batches.attention;
  };
  // A pair takes 2 * 4 multiplications, and a token 12 * 4 * 4.
  EXPECT_DOUBLE_EQ(cost_with("").of_a_pair, 8.0 / 192);
  EXPECT_DOUBLE_EQ(cost_with(", causal: true").of_a_pair, 4.0 / 192);
  EXPECT_EQ(cost_with(", window: 5").most_keys, 10);
}

TEST(Config, AMisspeltKeyIsReportedWithFileLineAndTheNearestKey) {
  EXPECT_EQ(error_with("hidden", "hiden"),
            "c.yaml:6: model.states.lstm.hiden: unknown key; did you mean 'hidden'?");
  EXPECT_EQ(error_of([] { parse({"train.epoch=3"}); }),
            "--set train.epoch=3: train.epoch: unknown key; did you mean 'epochs'?");
}

TEST(Config, WrongValuesNameTheirPlaceAndCause) {
  EXPECT_THAT(error_with("epochs: 2", "epochs: two"),
              HasSubstr("c.yaml:9: train.epochs: expected a whole number"));
  EXPECT_THAT(error_with("dim: 4", "dim: 0"),
              HasSubstr("c.yaml:5: model.words.embedding.dim: must be at least 1"));
  EXPECT_THAT(error_with(", dim: 4", ""),
              HasSubstr("c.yaml:5: model.words.embedding: 'dim' is missing"));
  EXPECT_THAT(error_with("max]", "mux]"),
              HasSubstr("c.yaml:7: model.pooled.pool.kinds: unknown value 'mux'"));
  EXPECT_THAT(error_with("  states:", "  words:"),
              HasSubstr("c.yaml:6: model.words: is given twice"));
  EXPECT_THAT(error_with("max]", "max"), HasSubstr("c.yaml:7: not valid YAML"));
  EXPECT_THAT(error_of([] { parse({}, "{}\n,"); }), HasSubstr("c.yaml:2: not valid YAML"));
  EXPECT_THAT(error_of([] { parse({}, "model: &all {a: {cell: {step: *all}}}"); }),
              HasSubstr("nested too deeply"));
}

TEST(Config, SettingsReplaceAddAndRemove) {
  const config::Config changed = parse({"train.optimizer.adam.rate=1e-4", "data.train=[a, b]",
                                        "data.dev=*.txt", "train.epochs=", "train.max_steps=1e3",
                                        "model.states={gru: {input: words, hidden: 9}}"})
                                     .config;
  EXPECT_EQ(changed.train().optimizer().adam().rate(), 1e-4);
  EXPECT_THAT(changed.data().train(), ElementsAre("a", "b"));
  EXPECT_THAT(changed.data().dev().files(), ElementsAre("*.txt"));
  EXPECT_FALSE(changed.train().has_epochs());
  EXPECT_EQ(changed.train().max_steps(), 1000);
  EXPECT_EQ(changed.model(2).gru().hidden(), 9);
  EXPECT_FALSE(parse({"data.dev=dev.txt", "data.dev="}).config.data().has_dev());
}

TEST(Config, WhatIsWrittenHasEveryDefaultAndLoadsAgain) {
  const config::Config first =
      parse({R"(data.train=["a: b #c", "null", "..."])", "train.clip_norm=0.1234567890123456",
             "model.words.parameters.weight.init=xavier"})
          .config;
  const std::string yaml = config::to_yaml(first);
  EXPECT_THAT(yaml, AllOf(HasSubstr("batch_size: 32"), HasSubstr("timeout_s: 60\n"),
                          HasSubstr("form: cudnn")));
  EXPECT_EQ(parse({}, yaml).config.SerializeAsString(), first.SerializeAsString());
}

TEST(Config, JsonIsYaml) {
  const char* json =
      R"({"data": {"train": ["a"]}, "model": {"w": {"embedding": {"field": "text", "dim": 7}}}})";
  EXPECT_EQ(parse({}, json).config.model(0).embedding().dim(), 7);
}

std::string error_in_file(const std::string& text) {
  const TempFolder folder;
  return error_of([&] { config::load_document(folder.write("c.yaml", text)); });
}

TEST(Config, PastedTextIsReadOrItsFaultNamed) {
  const TempFolder folder;
  const std::string pasted = std::string(kConfig) + "\u00A0 schedule:\u00A0Cosine\r\n";
  EXPECT_EQ(config::load_document(folder.write("c.yaml", pasted)).config.train().schedule().decay(),
            config::Schedule::COSINE);
  EXPECT_THAT(error_in_file("```yaml\ndata: {}\n```\n"),
              HasSubstr("c.yaml:1: this is a Markdown fence"));
  EXPECT_THAT(error_with("  words:", "\twords:"),
              HasSubstr("c.yaml:5: the line is indented with a tab"));
  EXPECT_THAT(error_with("0.1", "0,1"), HasSubstr("decimal point"));
  EXPECT_THAT(error_with("dim: 4", "dim:4"), HasSubstr("a colon needs a space"));
  EXPECT_THAT(error_of([] { parse({"data.format=jsonl"}); }), HasSubstr("recognised by itself"));
}

TEST(Config, WhatIsOverALimitIsRefused) {
  std::string bomb = "a0: &a0 [x, x]\n";
  std::string chain = bomb;
  for (int level = 1; level < 100; ++level) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
    chain += fmt::format("a{0}: &a{0} [*a{1}]\n", level, level - 1);
  }
  EXPECT_THAT(error_in_file(bomb), HasSubstr("c.yaml:16: with its aliases written out"));
  EXPECT_THAT(error_in_file(chain), HasSubstr("c.yaml:64: it is nested too deeply"));
  EXPECT_THAT(error_in_file(std::string(1 << 20, '[')),
              HasSubstr("c.yaml:1: it is nested too deeply"));
  EXPECT_THAT(error_of([] { parse({"model=" + std::string(70, '[') + std::string(70, ']')}); }),
              HasSubstr("nested too deeply"));
  const std::string comment = std::string(5 << 20, '#') + "\n";
  EXPECT_THAT(error_in_file(comment + comment), HasSubstr("larger than the limit of 8 MiB"));
  std::string layers = "model:\n";
  for (int layer = 0; layer <= 1000; ++layer) {
    layers += fmt::format("  a{}: {{numbers: x}}\n", layer);
  }
  EXPECT_THAT(error_in_file(layers),
              HasSubstr("c.yaml:1: model: it has more names than the limit"));
}

TEST(Extends, MappingsMergeAndAllElseIsReplacedOrRemoved) {
  const TempFolder folder;
  make_folder(folder / "more");
  folder.write("base.yaml", kConfig);
  folder.write("more/dev.yaml", "data: {dev: dev.txt}\ntrain: {seed: 5, max_steps: 9}\n");
  folder.write("more/wide.yaml", R"(
extends: ../base.yaml
model:
  words: {embedding: {dim: 9}}
  spare: {numbers: text}
train: {seed: 4, schedule: {decay: linear, warmup_steps: 3}})");
  const Path file = folder.write("c.yaml", R"(
extends: [more/wide.yaml, more/dev.yaml]
data: {dev: {held_out: 0.1}}
model:
  states: {gru: {input: words, hidden: 7}}
  pooled: {pool: {kinds: sum}}
  spare:
train: {epochs: null, optimizer: adam, schedule: {hold: 0.5}})");
  const config::Document expected = parse(
      {"model.words.embedding.dim=9", "model.states={gru: {input: words, hidden: 7}}",
       "model.pooled.pool.kinds=sum", "data.dev.held_out=0.1",
       "train={seed: 5, max_steps: 1, schedule: {decay: linear, warmup_steps: 3, hold: 0.5}}"});
  EXPECT_EQ(config::to_yaml(config::load_document(file, Settings{"train.max_steps=1"}).config),
            config::to_yaml(expected.config));
}

TEST(Extends, ACommonBaseIsReadOnce) {
  const TempFolder folder;
  folder.write("base.yaml", kConfig);
  folder.write("wide.yaml", "extends: base.yaml\nmodel: {words: {embedding: {dim: 9}}}");
  folder.write("seeded.yaml", "extends: base.yaml\ntrain: {seed: 5}");
  const Path file = folder.write("c.yaml", "extends: [wide.yaml, seeded.yaml]");
  EXPECT_EQ(config::to_yaml(config::load_document(file).config),
            config::to_yaml(parse({"model.words.embedding.dim=9", "train.seed=5"}).config));
}

TEST(Extends, AnErrorNamesTheFileAndLineThatHoldIt) {
  const TempFolder folder;
  const auto error = [&](const std::string& base, const std::string& own = "") {
    folder.write("base.yaml", base);
    const Path file = folder.write("c.yaml", "\nextends: base.yaml\n" + own);
    return error_of([&] { config::load_document(file); });
  };
  const std::string good = kConfig;
  EXPECT_THAT(error(good + "  epoch: 1\n"), HasSubstr("base.yaml:11: train.epoch: unknown key"));
  EXPECT_THAT(error(good + "  window: 0\n", "train: {seed: 2}"),
              HasSubstr("base.yaml:11: train.window: must be"));
  EXPECT_THAT(error(good, "train: {epochs: -1}"), HasSubstr("c.yaml:3: train.epochs: must be"));
  EXPECT_THAT(error("extends: lost.yaml"),
              AllOf(HasSubstr("base.yaml:1: extends: "), HasSubstr("lost.yaml: cannot open")));
  EXPECT_THAT(error("extends: ./c.yaml"),
              AllOf(HasSubstr("base.yaml:1: extends: a config cannot extend itself"),
                    HasSubstr("c.yaml extends ")));
  EXPECT_THAT(error_of([] { parse({"extends=base.yaml"}); }), HasSubstr("only a config's file"));
}

TEST(Network, LayersThatDoNotFitAreNamedWithTheirLine) {
  const auto error = [](const Settings& settings) { return error_of([&] { build(settings); }); };
  EXPECT_THAT(
      error({"model.pooled.pool.input=state"}),
      HasSubstr("c.yaml:7: model.pooled: there is no layer 'state'; did you mean 'states'?"));
  EXPECT_THAT(
      error({"model.pooled.pool.input=states.last"}),
      AllOf(HasSubstr("c.yaml:7: model.pooled: pool: "), HasSubstr("float32 [examples, 3]")));
  EXPECT_THAT(error({"model.states.lstm.input=pooled"}), HasSubstr("would depend on itself"));
  EXPECT_THAT(error({"model.label.softmax.input=states"}), HasSubstr("c.yaml:4: model.label: "));
  EXPECT_THAT(
      error({"model.sum={add: [words, states]}"}),
      AllOf(HasSubstr("model.sum: add: "), HasSubstr("tokens, 4]"), HasSubstr("tokens, 3]")));
  EXPECT_THAT(error({"model.spare={linear: {input: words, size: 2}}"}),
              HasSubstr("no other layer reads this one"));
  EXPECT_THAT(error({"model.words.embedding.field=txt"}), HasSubstr("did you mean 'text'?"));
  EXPECT_THAT(error({"model.words.embedding.field=label"}),
              HasSubstr("would show the model its target"));
  EXPECT_THAT(error({"model.states.parameters.wieght_hh.frozen=true"}),
              HasSubstr("did you mean 'weight_hh'?"));
}

TEST(Network, ATableTiedToTheOutputIsKnownToHaveADenseGradient) {
  const auto is_sparse = [](const Settings& settings) {
    const auto network = build(settings);
    return network->is_sparse(network->parameters.index_of("words.weight"));
  };
  EXPECT_TRUE(is_sparse({}));
  EXPECT_FALSE(
      is_sparse({"model.states.lstm.hidden=2", "model.label.parameters.weight.name=words.weight"}));
}

constexpr const char* kGenerator = R"(data: {format: aligned}
model:
  source: {embedding: {field: source, dim: 4}}
  words: {embedding: {field: target, previous: true, dim: 4}}
  decoder:
    cell:
      inputs: {x: words}
      states:
        hidden: {size: 4, next: gru}
      step:
        context: {attention: {query: hidden, memory: source}}
        sum: {add: [x, context]}
        gru: {gru_cell: {input: sum, h: hidden}}
      outputs: gru
  next: {softmax: {input: decoder, target: target}}
)";

std::string generator_error(const Settings& settings) {
  return error_of([&] { build(settings, kGenerator); });
}

TEST(Network, SharingThatWouldHaveNoEffectIsAnError) {
  EXPECT_THAT(
      generator_error({"model.next.share=word"}),
      HasSubstr("no other layer has the parameter 'word.weight'; did you mean 'words.weight'?"));
  EXPECT_THAT(generator_error({"model.next.share=words", "model.next.frozen=true"}),
              HasSubstr("'words.weight' is shared"));
}

TEST(Config, ABatchIsCountedInExamplesOrInTokens) {
  EXPECT_THAT(error_with("epochs: 2", "batch_size: 2\n  batch_tokens: 9"),
              HasSubstr("'batch_size' and 'batch_tokens' exclude each other"));
  EXPECT_FALSE(parse({"train.batch_tokens=9"}).config.train().has_batch_size());
  EXPECT_FALSE(
      parse({"train.batch_tokens=9", "train.batch_size=2"}).config.train().has_batch_tokens());
}

TEST(Cell, ErrorsInAStepNameTheirLayer) {
  EXPECT_TRUE(build({}, kGenerator)->output().step.has_value());
  EXPECT_EQ(generator_error({"model.decoder.cell.step.gru.gru_cell.h=hiden"}),
            "c.yaml:13: model.decoder.cell.step.gru: there is no state, input or layer 'hiden'; "
            "did you mean 'hidden'?");
  EXPECT_THAT(generator_error({"model.words.embedding.dim=5"}),
              HasSubstr("c.yaml:12: model.decoder.cell.step.sum: add: "));
  EXPECT_THAT(generator_error({"model.decoder.cell.step.sum.add=[x, gru]"}),
              HasSubstr("would depend on itself; only a state can"));
  EXPECT_THAT(generator_error({"model.decoder.cell.step.x={add: hidden}"}),
              HasSubstr("a state or an input of this name"));
  EXPECT_THAT(generator_error({"model.decoder.cell.step.sum={lstm: {input: x, hidden: 4}}"}),
              HasSubstr("belongs outside the cell"));
}

TEST(Cell, AStateNeedsOneStartAndKeepsItsShape) {
  EXPECT_THAT(generator_error({"model.decoder.cell.step.wide={concat: [gru, gru]}",
                               "model.decoder.cell.states.hidden.next=wide"}),
              AllOf(HasSubstr("c.yaml:5: model.decoder: the state 'hidden' changes its shape"),
                    HasSubstr("4] to "), HasSubstr("8]")));
  EXPECT_THAT(generator_error({"model.decoder.cell.states.hidden.size="}),
              HasSubstr("needs either a `start`"));
  EXPECT_THAT(generator_error({"model.decoder.cell.states.hidden={start: source, next: gru}"}),
              HasSubstr("one row for each sequence"));
}

TEST(Generator, CannotSeeTheTokenThatItPredictsOrLaterOnes) {
  EXPECT_THAT(generator_error({"model.source.embedding.field=target"}),
              HasSubstr("set `previous: true`"));
  EXPECT_THAT(generator_error({"model.decoder.cell.reverse=true"}),
              HasSubstr("c.yaml:15: model.next: a position cannot depend on later ones"));
  EXPECT_THAT(generator_error({"train.window=5"}),
              HasSubstr("train.window: is for the text format"));
}

TEST(Network, TheLastSoftmaxInTheConfigIsTheOutput) {
  const auto network = build({"data.fields.coarse.column=label", "model.label.softmax.input=second",
                              "model.second={softmax: {input: pooled, target: coarse}}"});
  ASSERT_EQ(network->heads.size(), 2);
  EXPECT_LT(network->output().logits.id(), network->heads.front()->logits.id());
}

}  // namespace
}  // namespace troupe::test
