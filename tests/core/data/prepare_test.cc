#include <fmt/ranges.h>

#include <bit>
#include <numeric>
#include <thread>

#include "core/config/encoding.h"
#include "core/config/sources.h"
#include "core/data/batch/batch_order.h"
#include "core/data/encode/cached_dataset.h"
#include "core/data/encode/packed_row.h"
#include "core/data/encode/prepared_data.h"
#include "tests/support/bytes_read.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Settings = std::vector<std::string>;

constexpr const char* kMixedTable = R"(
data:
  format: table
  dev: {held_out: 0.2}
  column_types: {text: text, ids: list}
  fields: {letters: {column: text, characters: true, rare_dropout: 1}, ids: {raw: true}}
model:
  a: {embedding: {field: letters, dim: 1}}
  b: {embedding: {field: ids, dim: 1}}
  c: {numbers: price}
  d: {softmax: {input: c, target: label}}
)";

constexpr const char* kSubwordPairs = R"(
data: {format: aligned, dev: {held_out: 0.2}, fields: {target: {units: subwords, subwords: 30}}}
model:
  a: {embedding: {field: source, dim: 1}}
  b: {embedding: {field: target, dim: 1, previous: true}}
)";

constexpr const char* kBagOfWords = R"(
data: {format: labelled_text}
model:
  a: {embedding: {field: text, dim: 1}}
  b: {softmax: {input: a, target: label}}
)";

std::string random_words(RandomKey key, int distinct = 500) {
  std::string text;
  for (auto left = key.below(6); left > 0; --left) {
    text += fmt::format(" w{}", key.with(left).below(distinct));
  }
  return text;
}

std::string mixed_rows(int count) {
  std::string text = "Title\ntext,ids,price,label\n";
  for (int row = 0; row < count; ++row) {
    const RandomKey key(row);
    text += fmt::format("{},{},{},{}\n", random_words(key.with(1)), random_words(key.with(2)),
                        row / 8.0, row / 2 % 90);
  }
  return text;
}

std::string labelled_words(int count, int distinct) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += fmt::format("{} a{}\n", line % 2, random_words(RandomKey().with(line), distinct));
  }
  return text;
}

std::vector<Index> all_of(const data::Dataset& dataset) {
  std::vector<Index> all(dataset.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// The data of a config, as a job has it.
struct Loaded {
  /// All that training and scoring would see of it, hashed.
  [[nodiscard]] std::uint64_t hash() const {
    RandomKey all = RandomKey(train.digest()).with(dev.digest());
    const auto add = [&](const auto& values) { all = all.with(fmt::format("{}", values)); };
    add(dev.unseen_labels(static_cast<int>(encoding.fields.size()) - 1).tokens());
    add(train.warnings());
    for (const data::Dataset* dataset : {&train, &dev}) {
      add(dataset->tokens_of(all_of(*dataset)));
      for (const data::Ragged& field : dataset->gather(all_of(*dataset))) {
        add(field.offsets);
        add(field.ids);
        add(field.numbers);
        for (const RawKey key : field.keys) all = all.with(key.hash());
      }
    }
    if (encoding.fields.back().is_generated) add(dev.references(dev.size() - 1).front());
    return all.bits();
  }

  data::Encoding encoding;
  data::Dataset train{encoding};
  data::Dataset dev{encoding};
};

class Prepared : public ::testing::Test {
 protected:
  std::unique_ptr<Loaded> load(const char* yaml, Settings settings = {}, bool is_cached = true) {
    settings.push_back("data.train=" + (folder / "data").string());
    config::Document document = config::parse_document(yaml, "", settings);
    const config::Sources sources = config::resolve_sources(document);
    const auto place = is_cached ? std::optional(cache) : std::nullopt;
    auto loaded = std::make_unique<Loaded>();
    loaded->encoding = config::make_encoding(document);
    loaded->train = data::load_training_set(sources.train, loaded->encoding, {}, place, options);
    loaded->dev = data::load_scored_set(sources.dev.value_or(data::Source()), loaded->encoding,
                                        place, options);
    return loaded;
  }

  std::uint64_t hash_in_memory(const char* yaml, const Settings& settings = {}) {
    return load(yaml, settings, /*is_cached=*/false)->hash();
  }

  [[nodiscard]] std::vector<Path> entries() const {
    return data::expand_globs({(cache.folder / "*.troupe-ids").string()});
  }

  static Path file_of(const data::Dataset& dataset) {
    return dataset.prepared()->file()->path().value_or("");
  }

  static void damage(const Path& file, std::int64_t offset) {
    File::open_for_writing(file).write_at(offset, std::as_bytes(std::span("damage")));
  }

  TempFolder folder;
  data::Cache cache{.folder = folder / "cache", .fewest_bytes = 0};
  data::PreparationOptions options;
};

TEST_F(Prepared, DataIsTheSameInMemoryColdAndWarmAndItsFileOnAnyThreadsAndParts) {
  std::string pairs;
  for (int row = 0; row < 2000; ++row) {
    pairs += fmt::format("x{}\ty{}\n", random_words(RandomKey().with(row)),
                         random_words(RandomKey(1).with(row)));
  }
  for (const auto& [yaml, text] :
       {std::pair(kMixedTable, mixed_rows(20000)), std::pair(kSubwordPairs, pairs)}) {
    folder.write("data", text);
    options = {};
    const std::uint64_t expected = hash_in_memory(yaml);
    EXPECT_EQ(load(yaml)->hash(), expected);
    EXPECT_EQ(load(yaml)->hash(), expected);
    const std::string bytes = read_file(file_of(load(yaml)->train));

    fs::remove_all(cache.folder);
    options = {.threads = 3, .threads_alone = 4, .part_bytes = 5000};
    std::vector<std::jthread> ranks(3);
    for (std::jthread& rank : ranks) {
      rank = std::jthread([&, config = yaml] { EXPECT_EQ(load(config)->hash(), expected); });
    }
    ranks.clear();
    EXPECT_TRUE(read_file(file_of(load(yaml)->train)) == bytes);
    EXPECT_THAT(entries(), SizeIs(2));
  }
}

// Checkpoints hold the digest, which the first release took of whole arrays.
TEST_F(Prepared, TheDigestOfManyChunksIsThatOfTheWholeArrays) {
  folder.write("data", labelled_words(300000, 1000));
  const auto loaded = load(kBagOfWords);
  RandomKey key;
  const auto add = [&]<class T>(const std::vector<T>& array) {
    key = key.with(data::bytes_of<T>(array));
  };
  for (const data::Ragged& field : loaded->train.gather(all_of(loaded->train))) {
    std::ranges::for_each(field.offsets, add);
    add(field.ids);
    add(field.keys);
    add(field.numbers);
  }
  for (const auto& [name, vocabulary] : loaded->encoding.vocabularies) {
    for (const std::string& token : vocabulary.tokens()) key = key.with(token);
  }
  EXPECT_EQ(loaded->train.digest(), key.bits());
}

// If this fails, then raise kPreparedVersion, and add a fixture for the new version.
TEST_F(Prepared, ThisBuildWritesWhatEarlierOnesOfItsVersionWrote) {
  const Path fixture = Path(TROUPE_FIXTURES) / fmt::format("prepared/v{}", data::kPreparedVersion);
  fs::copy_file(fixture / "data.csv", folder / "data");
  const auto loaded = load(read_file(fixture / "config.yaml").c_str());
  const std::string stored = read_file(fixture / "train.troupe-ids");
  // The fingerprint, which ends the head, depends on where the data lies.
  constexpr std::size_t kHead = 32;
  EXPECT_TRUE(read_file(file_of(loaded->train)).substr(kHead) == stored.substr(kHead));

  const auto fingerprint = data::ByteReader(stored.substr(kHead - 8)).fixed<std::uint64_t>();
  const data::Dataset earlier(loaded->encoding,
                              std::make_shared<const data::PreparedData>(
                                  std::make_shared<const data::BlockFile>(stored, fingerprint)));
  EXPECT_EQ(earlier.ids_of(0, 1), loaded->train.ids_of(0, 1));
}

TEST_F(Prepared, IsMadeAgainWhenTheFileChangesThoughItsSizeAndTimeDoNot) {
  std::string text = mixed_rows(200);
  const Path file = folder.write("data", text);
  const std::uint64_t before = load(kMixedTable)->hash();
  const fs::file_time_type time = fs::last_write_time(file);
  text[text.rfind('w')] = 'v';
  fs::last_write_time(folder.write("data", text), time);
  EXPECT_NE(load(kMixedTable)->hash(), before);
  EXPECT_EQ(load(kMixedTable)->hash(), hash_in_memory(kMixedTable));
  EXPECT_THAT(entries(), SizeIs(2));
}

TEST_F(Prepared, OnlyTheSettingsThatShapeItMakeAnother) {
  folder.write("data", mixed_rows(200));
  load(kMixedTable);
  load(kMixedTable, {"train.seed=9", "train.shuffle=false", "model.a.embedding.dim=3",
                     "data.fields.letters.dropout=0.5"});
  EXPECT_THAT(entries(), SizeIs(2));
  for (const char* setting :
       {"data.fields.letters.max_size=3", "data.fields.price.log=true", "data.dev.held_out=0.3",
        "data.column_names.price=label", "data.as_released=true"}) {
    EXPECT_EQ(load(kMixedTable, {setting})->hash(), hash_in_memory(kMixedTable, {setting}))
        << setting;
  }
  EXPECT_THAT(entries(), SizeIs(12));
}

TEST_F(Prepared, TheFirstFaultIsReportedByItsTrueLineHoweverTheFileIsCut) {
  // The later faults are in a column that is read earlier, and in the structure.
  const std::string more = mixed_rows(2000).substr(mixed_rows(0).size());
  folder.write("data", mixed_rows(2000) + "a,b,1,\na,b,x,1\n" + more + "a,b\n" + more);
  for (const std::int64_t bytes : {1 << 20, 3000}) {
    options = {.threads = 3, .part_bytes = bytes};
    EXPECT_THAT(error_of([&] { load(kMixedTable); }), HasSubstr("data:2003: 'label' is a target"));
    EXPECT_THAT(error_of([&] { static_cast<void>(entries()); }), HasSubstr("no file matches"));
  }
}

TEST_F(Prepared, WarningsAndQuotedLineBreaksDoNotDependOnWhereTheFileIsCut) {
  std::string stray_bytes = mixed_rows(1000);
  std::string line_breaks = mixed_rows(1000);
  for (int row = 0; row < 1000; ++row) {
    stray_bytes += row % 300 == 0 ? "caf\xE9,1,2,3\n" : "tea,1,2,3\n";
    line_breaks += "\"a\nb,1,2,3\nc,1,2,3\nd\",1,2,3\n";
  }
  options = {.threads = 3, .part_bytes = 1000};
  for (const std::string& text : {line_breaks, stray_bytes}) {
    folder.write("data", text);
    EXPECT_EQ(load(kMixedTable)->hash(), hash_in_memory(kMixedTable));
  }
  EXPECT_THAT(load(kMixedTable)->train.warnings(),
              ::testing::Contains(AllOf(HasSubstr("data:1003:"), HasSubstr("4 times"))));
}

TEST_F(Prepared, ASecondStartReadsNeitherTheDataNorTheVocabulary) {
  folder.write("data", labelled_words(200000, 1000000));
  cache.settling_time = {};
  std::unique_ptr<Loaded> loaded = load(kBagOfWords);
  EXPECT_LT(bytes_read_by([&] { loaded = load(kBagOfWords); }), 32 << 10);
  const data::Vocabulary& words = loaded->encoding.vocabulary(0);
  EXPECT_GT(words.size(), 300000);
  EXPECT_LT(bytes_read_by([&] { EXPECT_EQ(words.token(1), "a"); }), 64 << 10);
  EXPECT_EQ(words.count(1), 200000);
  EXPECT_EQ(words.find(words.token(299999)), 299999);
}

TEST_F(Prepared, AWorkerReadsLittleMoreThanItsOwnShareAndEachBlockOnce) {
  folder.write("data", labelled_words(500000, 10000));
  const auto loaded = load(kBagOfWords);
  const auto bytes_of_epoch = [&](data::Deal deal) {
    data::BatchOrder order(loaded->train, {.size = 2000, .shuffle_blocks = 48}, RandomKey(1));
    return static_cast<double>(bytes_read_by([&] {
      for (Index batch = 0; batch < order.batch_count(); ++batch) order.micro_batches(batch, deal);
    }));
  };
  const auto all = static_cast<double>(loaded->train.prepared()->bytes_of_rows());
  EXPECT_NEAR(bytes_of_epoch({}), all, 0.01 * all);
  // It also reads a byte for the length of each example.
  EXPECT_LT(bytes_of_epoch({.worker = 1, .workers = 4}) - 500000, 0.35 * all);
}

TEST_F(Prepared, LabelsThatBecomeOneAreNoticedAcrossParts) {
  std::string text = "label,text\n";
  for (int row = 0; row < 400; ++row) text += row < 399 ? "250,a\n" : "250.0,a\n";
  folder.write("data", text);
  options.part_bytes = 500;
  EXPECT_THAT(
      load(kBagOfWords)->train.warnings(),
      ::testing::ElementsAre(::testing::HasSubstr("data:401: the labels '250' and '250.0'")));
}

TEST_F(Prepared, DamageInMidRunIsMendedWithAWarning) {
  folder.write("data", mixed_rows(20000));
  data::Warnings said;
  options.warn = [&](const std::string& text) { said.push_back(text); };
  const std::uint64_t expected = load(kMixedTable)->hash();
  for (const bool is_cut_short : {false, true}) {
    const auto loaded = load(kMixedTable);
    const Path file = file_of(loaded->train);
    is_cut_short ? fs::resize_file(file, 100000) : damage(file, 100000);
    EXPECT_EQ(loaded->hash(), expected);
    EXPECT_THAT(std::exchange(said, {}),
                ElementsAre(AllOf(HasSubstr(file.string()), HasSubstr("is prepared again"))));
  }
  EXPECT_EQ(load(kMixedTable)->hash(), expected);
  EXPECT_THAT(said, IsEmpty());

  const auto loaded = load(kMixedTable);
  damage(file_of(loaded->train), 100000);
  folder.write("data", mixed_rows(20001));
  EXPECT_THAT(error_of<Error>([&] { static_cast<void>(loaded->hash()); }),
              HasSubstr("is damaged, and the files that it was prepared from have changed"));
}

TEST_F(Prepared, AFolderThatCannotBeMadeGivesWayToATemporaryFile) {
  cache.folder = folder.write("data", labelled_words(200, 50)) / "cache";
  const auto loaded = load(kBagOfWords);
  EXPECT_EQ(loaded->train.digest(), load(kBagOfWords, {}, /*is_cached=*/false)->train.digest());
  EXPECT_THAT(loaded->train.warnings(),
              ElementsAre(AllOf(HasSubstr("in a temporary file"), HasSubstr("data.cache"))));
}

TEST_F(Prepared, ATokenSpeltAsTheEndIsATokenUnlessTheDataIsReadAsReleased) {
  folder.write("data", "a\tx </s> \\</s> <unk>\n");
  const Settings words{"data.fields=", "data.dev="};
  const auto loaded = load(kSubwordPairs, words);
  std::vector<Index> ids = loaded->train.ids_of(1, 0);
  EXPECT_THAT(ids, ElementsAre(4, 2, 3, data::kUnknownId, data::kEndId));
  ids.pop_back();
  EXPECT_THAT(loaded->encoding.fields[1].decode(ids, loaded->encoding.vocabulary(1)),
              ElementsAre("x", "</s>", "\\</s>", "<unk>"));
  const Settings released{"data.fields=", "data.dev=", "data.as_released=true"};
  EXPECT_THAT(load(kSubwordPairs, released)->train.ids_of(1, 0),
              ElementsAre(3, data::kEndId, 2, data::kUnknownId, data::kEndId));
}

TEST(PackedRows, KeepEveryBitOfANumberOrKeyAndShortOnesShort) {
  const std::array<data::RowField, 2> fields{
      {{{.content = data::Content::kNumbers}, 0}, {{.content = data::Content::kKeys}, 0}}};
  const auto size_of = [&](double number, std::string_view token) {
    std::vector<data::Ragged> from(2, data::Ragged(0));
    std::vector<data::Ragged> to = from;
    from[0].numbers = {number};
    from[1].keys = {RawKey::of(token)};
    std::string row;
    data::append_row(fields, from, 0, row);
    data::read_row(fields, row, to);
    EXPECT_EQ(std::bit_cast<std::uint64_t>(to[0].numbers.at(0)),
              std::bit_cast<std::uint64_t>(number));
    EXPECT_EQ(to[1].keys, from[1].keys);
    return row.size();
  };
  EXPECT_EQ(size_of(0.123, "0"), 3);
  EXPECT_EQ(size_of(-0.0, "65535"), 4);
  EXPECT_EQ(size_of(0.1F, "-1"), 15);
  for (const double number : {1e9, 999999999.999999, -1e300, 5e-324, 0.1 + 0.2, 1e-7}) {
    for (const char* token : {"", "abc", "18446744073709551615", "more than fifteen bytes"}) {
      size_of(number, token);
    }
  }
  for (int draw = 0; draw < 10000; ++draw) {
    const RandomKey key = RandomKey().with(draw);
    size_of(std::stod(fmt::format("{:.{}f}", key.normal() * 1e4, draw % 9)), random_words(key));
  }
}

TEST(Records, OfAnyTypeGiveWhatTheirTextWouldAndMayHoldListsOfListsOrVectors) {
  data::Encoding encoding;
  encoding.fields = {{.name = "id", .column = 0},
                     {.name = "tags", .column = 1, .column_level = "events", .inner_level = "tags"},
                     {.name = "frames",
                      .column = 2,
                      .column_level = "frames",
                      .content = data::Content::kNumbers}};
  encoding.fields[2].width = 2;
  encoding.fields[2].missing = -1;
  for (const char* token : {"<unk>", "3", "", "2.5"}) encoding.vocabularies[""].add(token);

  data::RecordBatch batch(3, "file", data::RecordBatch::Unit::kRow);
  batch.column(0).add_real(3.0);
  batch.column(1).add_whole(3);
  batch.column(1).add_null_whole();
  batch.column(1).end_list(0);
  batch.column(1).end_list(0);
  for (const double number : {0.5, 1.0, std::nan(""), 4.0}) batch.column(2).add_real(number);
  batch.end_record(1);
  batch.column(0).add_real(2.5);
  batch.end_record(2);
  data::Dataset dataset(encoding);
  dataset.add(batch);
  const std::vector<data::Ragged> fields = dataset.gather(std::array<Index, 2>{1, 0});
  EXPECT_THAT(fields[0].ids, ElementsAre(3, 1));
  EXPECT_THAT(fields[1].offsets, ElementsAre(ElementsAre(0, 0, 2), ElementsAre(0, 2, 2)));
  EXPECT_THAT(fields[1].ids, ElementsAre(1, 2));
  EXPECT_THAT(fields[2].offsets, ElementsAre(ElementsAre(0, 0, 2)));
  EXPECT_THAT(fields[2].numbers, ElementsAre(0.5, 1, -1, 4));

  batch.column(0).add_real(1);
  batch.column(2).add_real(1);
  batch.end_record(7);
  EXPECT_EQ(error_of([&] { dataset.add(batch); }),
            "file: row 7: 'frames' should have vectors of 2 numbers, but has 1");
  EXPECT_EQ(dataset.size(), 2);
}

}  // namespace
}  // namespace troupe::test
