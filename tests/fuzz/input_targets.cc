// The readers of users' own files.

#include <algorithm>
#include <array>
#include <numeric>

#include "core/config/encoding.h"
#include "core/data/batch/batch.h"
#include "core/data/encode/cached_dataset.h"
#include "core/data/encode/field_profile.h"
#include "core/data/encode/vectors.h"
#include "core/ops/elementwise.h"
#include "tests/fuzz/targets.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

struct DataCase {
  const char* options;
  const char* layers;  ///< Only the fields that they read matter.
  const char* sample;
};

constexpr const char* kClassifier =
    "a: {embedding: {field: text, dim: 1}}, b: {softmax: {input: a, target: label}}";
constexpr const char* kTranslator =
    "a: {embedding: {field: source, dim: 1}}, b: {embedding: {field: target, dim: 1, previous: "
    "true}}";
constexpr const char* kTable =
    "format: table, column_types: {a: list, b: {type: list, aligned_with: a}, c: text}, "
    "column_names: {c: x.y}, fields: {a: {raw: true}, d: {missing: 0}}";
constexpr const char* kTableLayers =
    "a: {embedding: {field: a, dim: 1}}, b: {numbers: b}, c: {embedding: {field: c, dim: 1}}, "
    "d: {numbers: d}, e: {logistic: {input: d, target: e}}";

constexpr std::array<DataCase, 13> kDataCases{{
    {"fields: {text: {lowercase: true, split_punctuation: true, ngrams: 2}}", kClassifier,
     "1 Caf\xE9, cafe\u0301\r\n\n0\t\"a \"\"b\"\"\"\n"},
    {"fields: {text: {characters: true}}", kClassifier, "A title\nText;Label\n\"a\nb\";1\n"},
    {"format: fasttext, fields: {text: {character_ngrams: [2, 3]}}", kClassifier,
     "__label__a __label__b x y\n"},
    {"format: conll, columns: [text, 'pos?', ..., label], column_count: 3", kClassifier,
     "-DOCSTART- O O\n\na N B-NP\n# # O\n\n"},
    {"format: conllu",
     "a: {embedding: {field: form, dim: 1}}, b: {softmax: {input: a, target: upos}}",
     "# c\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tX\t_\t_\t_\t_\t_\t_\n\n"},
    {"format: text", "a: {embedding: {field: text, dim: 1, previous: true}}",
     "{\"text\": \"a\\nb \\u00e9\"}\n"},
    {"format: aligned, fields: {source: {units: characters}}", kTranslator,
     "\"a b\"\t\"c\"\n\"d\"\t\"e f\"\n"},
    {"format: lexicon",
     "a: {embedding: {field: word, dim: 1}}, b: {embedding: {field: phonemes, dim: 1, previous: "
     "true}}",
     ";;; c\nREAD(2)  R EH D # past\n"},
    {"format: histories", "a: {embedding: {field: items, dim: 1, previous: true}}",
     "user,items\nu,\"[1, 2]\"\n"},
    {"format: histories", "a: {embedding: {field: items, dim: 1, previous: true}}",
     "{\"user\": 1, \"items\": [1, \"b\"]}\n"},
    {"format: libsvm",
     "a: {sparse_input: {ids: features, values: values, size: 9}}, b: {logistic: {input: a, "
     "target: label}}",
     "+1 qid:1 1:0.5 3:-1e2 # c\n"},
    {kTable, kTableLayers, "a;b;x.y;d;e\n1|2;3 4;\"p \"\"q\"\"\";1,5;yes\nTotal;1;;NA;0\n"},
    {kTable, kTableLayers,
     "{\"a\": [1, \"k\"], \"b\": [1.5, 2], \"x\": {\"y\": \"p q\"}, \"d\": NaN, \"e\": true}\n"},
}};

/// As a prediction reads it.
void read_unlabelled(const Path& file, const data::Encoding& encoding) {
  data::LineReader reader(file);
  const int wanted = encoding.fields.back().column;
  const data::Format::Cursor next = encoding.format->open(reader, wanted);
  data::Dataset dataset(encoding);
  while (const std::optional<data::Example> example = next()) {
    if (example->reply) continue;
    dataset.add(*example);
    static_cast<void>(encoding.format->write(*example, wanted, data::Tokens{"answer"}));
  }
}

/// The tokens of all records, or nothing if the file is refused or cannot be read in such parts.
std::optional<std::string> tokens_in_parts(const Path& file, const data::Format& format,
                                           std::int64_t bytes) {
  std::string text;
  const auto visit = [&](const data::RecordBatch& batch) {
    data::Cells::Digits digits;
    for (Index record = 0; record < batch.size(); ++record) {
      const data::Cells& cells = batch.column(batch.column_count() - 1);
      for (Index at = cells.start(record); at < cells.start(record + 1); ++at) {
        text.append(cells.text(at, digits)) += ' ';
      }
      text += '\n';
    }
  };
  const auto read = [&] {
    for (const data::Part& part : format.split(std::array{file}, bytes)) format.read(part, visit);
  };
  try {
    return is_taken(read) ? std::optional(text) : std::nullopt;
  } catch (const data::CannotSplit&) {
    return std::nullopt;
  }
}

/// The first is what is assumed if the user says nothing.
std::vector<data::Dialect> dialects_for(const data::Format& format) {
  using enum data::Quoting;
  std::vector<data::Dialect> all{
      {}, {.encoding = "shift_jis", .comment = "#"}, {.delimiter = "\t"}, {.as_released = true}};
  if (format.has_sentences()) return all;
  data::Tokens names{"x.y"};
  for (const data::Column& column : format.columns()) names.push_back(column.name);
  all.push_back({.delimiter = "::", .quoting = kBackslash, .has_header = true});
  all.push_back({.encoding = "utf-8", .delimiter = " ", .quoting = kSingle, .columns = names});
  all.push_back({.comment = "%", .quoting = kDouble, .columns = names});
  all.push_back({.quoting = kNone, .has_header = false});
  return all;
}

// The first byte chooses the format, and the second the file's name and dialect.
bool feed_data(std::string_view input) {
  static const TempFolder folder;
  static std::vector<data::Encoding> encodings = [] {
    std::vector<data::Encoding> all;
    for (const DataCase& one : kDataCases) {
      all.push_back(config::make_encoding(config::parse_document(
          fmt::format("{{data: {{{}}}, model: {{{}}}}}", one.options, one.layers), "")));
    }
    return all;
  }();
  if (input.size() < 2) return false;
  constexpr std::array kNames{"data.txt", "data.csv", "data.jsonl"};
  const auto byte = [&](int at) { return static_cast<unsigned char>(input[at]); };
  data::Encoding& encoding = encodings[byte(0) % encodings.size()];
  const data::Source source{{folder.write(kNames.at(byte(1) % kNames.size()), input.substr(2))}};
  const std::vector<data::Dialect> dialects = dialects_for(*encoding.format);
  encoding.format->set_dialect(dialects[byte(1) / kNames.size() % dialects.size()]);
  const auto whole = tokens_in_parts(source.files.front(), *encoding.format, data::Part::kToTheEnd);
  const auto parts =
      tokens_in_parts(source.files.front(), *encoding.format, std::ssize(input) / 3 + 1);
  if (whole && parts && whole != parts) throw Error("parts give other records than the whole file");
  encoding.vocabularies.clear();
  const bool is_labelled = is_taken([&] {
    data::load_training_set(source, encoding);
    const data::Dataset dataset = data::load_scored_set(source, encoding);
    std::vector<Index> all(dataset.size());
    std::iota(all.begin(), all.end(), 0);
    data::make_batch(dataset, all);
    const data::DataProfile profile(dataset);
    static_cast<void>(profile.lines());
    static_cast<void>(profile.warnings_for_training());
  });
  if (encoding.vocabularies.empty()) data::load_training_set({}, encoding);
  is_taken([&] { read_unlabelled(source.files.front(), encoding); });
  return is_labelled;
}

std::vector<std::string> data_seeds() {
  using namespace std::string_literals;
  std::vector<std::string> seeds;
  for (const DataCase& one : kDataCases) {
    seeds.push_back(std::string{static_cast<char>(seeds.size()), 0} + one.sample);
  }
  seeds.push_back("\0\3# \x93\xFA\n1 \x96\x7B\n"s);
  seeds.push_back("\0\6a b\tc\n"s);
  seeds.push_back("\0\14label::text\n1::\"a::\\\"b\n\\\\\"\n"s);
  seeds.push_back("\0\0177  'a ''b' c d\n"s);
  seeds.push_back("\0\22% c\n7;1;\"a\nb\"\n"s);
  seeds.push_back("\0\0\x28\xB5\x2F\xFD\x20\4\x21\0\0\x31 a\n"s);  // zstd.
  seeds.push_back("\0\0\xFF\xFE\x31\0 \0\x3D\xD8\0\xDE\r\0"s);     // UTF-16.
  seeds.push_back(
      "\0\0\x1F\x8B\x08\0\0\0\0\0\0\3\1\4\0\xFB\xFF\x31 a\n\xC0\xB5\xAD\xCD\4\0\0\0"s);  // gzip.
  return seeds;
}

// The input is a config, one that it may extend, and a setting.
bool feed_config(std::string_view input) {
  static const TempFolder folder;
  // Or `extends` could name any file of the machine.
  if (input.find_first_of("/\\~") != std::string::npos) return false;
  const Path file = folder.write("config.yaml", take_file(input));
  folder.write("base.yaml", take_file(input));
  std::vector<std::string> settings;
  if (!input.empty()) settings.emplace_back(input);
  return is_taken([&] {
    const config::Document document = config::load_document(file, settings);
    config::to_yaml(document.config);
    config::make_encoding(document);
  });
}

std::vector<std::string> config_seeds() {
  std::vector<std::string> seeds;
  for (const DataCase& one : kDataCases) {
    seeds.push_back(fmt::format(
        "extends: [base.yaml]\ndata: {{{1}}}\ntrain:\n  epochs: &n 2\n  max_steps: *n\n  seed:{0}"
        "model: {{{2}}}\ntrain: {{optimizer: sgd, seed: 3}}{0}train.optimizer={{adam: {{rate: "
        "1}}}}",
        kBetween, one.options, one.layers));
  }
  return seeds;
}

bool feed_vectors(std::string_view input) {
  static const TempFolder folder;
  const Path file = folder.write("vectors.txt", input);
  return is_taken([&] {
    data::Vocabulary vocabulary;
    for (const std::string& word : data::first_words(file, 3, 2)) vocabulary.add(word);
    vocabulary.add("the");
    const data::Vectors vectors(file, vocabulary, 2);
  });
}

std::vector<std::string> vectors_seeds() {
  return {"The 0.5 -1e-3\n. . . 1 2\n", "2 2\n</s> 1 2 \ncafé\t3\t4\r\n"};
}

// Reading a formula derives its gradient too.
bool feed_formula(std::string_view input) {
  return is_taken([&] { const ops::Formula formula(input); });
}

std::vector<std::string> formula_seeds() {
  return {"(1 - f) * h + f * gelu(x)", "-max(gates.0, 1e-3)^2 / softplus(relu(x) ** 3)"};
}

}  // namespace

std::map<std::string, FuzzTarget> input_targets() {
  return {{"config", {feed_config, config_seeds}},
          {"data", {feed_data, data_seeds}},
          {"formula", {feed_formula, formula_seeds}},
          {"vectors", {feed_vectors, vectors_seeds}}};
}

}  // namespace troupe::test
