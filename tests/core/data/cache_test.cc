#include <fmt/ranges.h>

#include <atomic>
#include <latch>
#include <thread>

#include "core/config/encoding.h"
#include "core/config/sources.h"
#include "core/data/batch/batch_order.h"
#include "core/data/encode/cached_dataset.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Settings = std::vector<std::string>;

constexpr const char* kTable = R"(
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

constexpr const char* kPairs = R"(
data: {format: aligned, dev: {held_out: 0.2}, fields: {target: {units: subwords, subwords: 30}}}
model:
  a: {embedding: {field: source, dim: 1}}
  b: {embedding: {field: target, dim: 1, previous: true}}
)";

std::string words(RandomKey key) {
  std::string text;
  for (auto left = key.below(6); left > 0; --left) {
    text += fmt::format(" w{}", key.with(left).below(500));
  }
  return text;
}

std::string rows(int count) {
  std::string text = "Title\ntext,ids,price,label\n";
  for (int row = 0; row < count; ++row) {
    const RandomKey key(row);
    text += fmt::format("{},{},{},{}\n", words(key.with(1)), words(key.with(2)), row, row / 2 % 90);
  }
  return text;
}

class Cached : public ::testing::Test {
 protected:
  /// All that training and scoring would see of the data, hashed.
  std::uint64_t load(const char* yaml = kTable, Settings settings = {}) {
    settings.push_back("data.train=" + (folder / "data").string());
    config::Document document = config::parse_document(yaml, "", settings);
    const config::Sources sources = config::resolve_sources(document);
    data::Encoding encoding = config::make_encoding(document);
    const data::Dataset train = data::load_training_set(sources.train, encoding, {}, cache);
    const data::Dataset dev =
        data::load_scored_set(sources.dev.value_or(data::Source()), encoding, cache);
    warnings = train.warnings();
    RandomKey all = RandomKey(train.digest()).with(dev.digest());
    const auto add = [&](const auto& values) { all = all.with(fmt::format("{}", values)); };
    add(dev.unseen_labels(static_cast<int>(encoding.fields.size()) - 1).tokens());
    if (yaml == kPairs) add(dev.references(dev.size() - 1).front());
    for (const data::BatchOptions options : {data::BatchOptions{.size = 50}, {.tokens = 300}}) {
      data::BatchOrder order(train, options, RandomKey(1));
      for (const data::Batch& batch :
           order.micro_batches(1, {.micro_batches_each = 2}, RandomKey(2))) {
        for (const data::FieldBatch& field : batch.fields) {
          add(field.ids);
          add(field.numbers);
          for (const RawKey key : field.keys) add(key.low);
          if (field.layout != batch.examples) add(field.layout->offsets());
        }
      }
    }
    return all.bits();
  }

  std::uint64_t load_in_memory(const char* yaml = kTable, const Settings& settings = {}) {
    const std::uintmax_t before = std::exchange(cache.fewest_bytes, -1);
    const std::uint64_t found = load(yaml, settings);
    cache.fewest_bytes = before;
    return found;
  }

  [[nodiscard]] std::vector<Path> entries() const {
    return data::expand_globs({(cache.folder / "*.troupe-ids").string()});
  }

  /// A file that holds the number 42, and that is counted when it is made.
  std::shared_ptr<const data::ArrayFile> get(data::Warnings& said) {
    const auto write = [&](data::ArrayWriter& writer) {
      if (writes++ < failures) throw Error("no space left");
      writer.append(1, std::as_bytes(std::span<const Index>(std::array<Index, 1>{42})));
    };
    return cache.get(1, 2, write, said);
  }

  TempFolder folder;
  data::Cache cache{.folder = folder / "cache", .fewest_bytes = 0};
  data::Warnings warnings;
  std::atomic<int> writes = 0;
  int failures = 0;
};

TEST_F(Cached, DataIsTheSameInMemoryColdWarmAndTooLargeToStayMapped) {
  std::string pairs;
  for (int row = 0; row < 200; ++row) {
    pairs += fmt::format("x{}\ty{}\n", words(RandomKey().with(row)), words(RandomKey(1).with(row)));
  }
  // The first is written in several pieces.
  for (const auto& [yaml, text] : {std::pair(kTable, rows(20000)), std::pair(kPairs, pairs)}) {
    folder.write("data", text);
    const std::uint64_t expected = load_in_memory(yaml);
    const data::Warnings expected_warnings = warnings;
    EXPECT_EQ(load(yaml), expected);
    for (const std::int64_t resident : {1 << 30, 0}) {
      cache.most_resident_bytes = resident;
      EXPECT_EQ(load(yaml), expected);
      EXPECT_EQ(warnings, expected_warnings);
    }
  }
  EXPECT_THAT(entries(), SizeIs(4));
}

TEST_F(Cached, IsRebuiltWhenTheFileChangesThoughItsSizeAndTimeDoNot) {
  std::string text = rows(200);
  const Path file = folder.write("data", text);
  const std::uint64_t before = load();
  const fs::file_time_type time = fs::last_write_time(file);
  text[text.rfind('w')] = 'v';
  fs::last_write_time(folder.write("data", text), time);
  EXPECT_NE(load(), before);
  EXPECT_EQ(load(), load_in_memory());
  EXPECT_THAT(entries(), SizeIs(2));
}

TEST_F(Cached, OnlyTheSettingsThatShapeItMakeAnother) {
  folder.write("data", rows(200));
  load();
  load(kTable, {"train.seed=9", "model.a.embedding.dim=3", "data.fields.letters.dropout=0.5"});
  EXPECT_THAT(entries(), SizeIs(2));
  for (const char* setting : {"data.fields.letters.max_size=3", "data.fields.price.log=true",
                              "data.dev.held_out=0.3", "data.column_names.price=label"}) {
    EXPECT_EQ(load(kTable, {setting}), load_in_memory(kTable, {setting})) << setting;
  }
  EXPECT_THAT(entries(), SizeIs(10));
}

TEST_F(Cached, MalformedDataIsReportedAndLeavesNothing) {
  folder.write("data", rows(200) + "a,b\n");
  EXPECT_THAT(error_of([&] { load(); }), HasSubstr("data:203: the header has 4 columns"));
  for (const auto& entry : fs::directory_iterator(cache.folder)) {
    EXPECT_EQ(entry.path().extension(), ".lock");
  }
}

TEST_F(Cached, AnyDamageIsFoundAndMended) {
  get(warnings);
  const Path entry = entries().front();
  const std::string whole = read_file(entry);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 0x40;
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      File::create(entry).write(damaged);
      EXPECT_THAT(get(warnings)->array<Index>(1), ElementsAre(42));
    }
  }
  EXPECT_THAT(warnings.back(), HasSubstr("the file is damaged, so the data is tokenised again"));
}

TEST_F(Cached, OfManyThatStartTogetherOneMakesTheFile) {
  constexpr int kCount = 8;
  std::latch start(kCount);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kCount; ++thread) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      data::Warnings said;
      EXPECT_THAT(get(said)->array<Index>(1), ElementsAre(42));
      EXPECT_THAT(said, IsEmpty());
    });
  }
  threads.clear();
  EXPECT_EQ(writes, 1);
}

TEST_F(Cached, AMakerThatWasSuspendedIsNotWaitedForForEver) {
  get(warnings);
  const Path entry = entries().front();
  fs::remove(entry);
  File lock = File::append(cache.folder / "0000000000000001.troupe-ids.lock");
  ASSERT_TRUE(lock.try_lock(File::Lock::kExclusive));
  cache.patience = {};
  EXPECT_THAT(get(warnings)->array<Index>(1), ElementsAre(42));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("another process holds this lock")));
}

TEST_F(Cached, AFolderThatFailsGivesWayToATemporaryFileAndThenToMemory) {
  failures = 2;
  EXPECT_EQ(get(warnings), nullptr);
  failures = 3;
  EXPECT_THAT(get(warnings)->array<Index>(1), ElementsAre(42));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("in memory"), HasSubstr("in a temporary file")));

  cache.folder = folder.write("data", rows(200)) / "cache";
  const std::uint64_t expected = load_in_memory();
  EXPECT_EQ(load(), expected);
  EXPECT_THAT(warnings.back(), AllOf(HasSubstr("in a temporary file"), HasSubstr("data.cache")));
}

// On NFS, its readers on other hosts would lose it.
TEST_F(Cached, AFileInUseIsNeitherReplacedNorRemovedUntilItIsLetGo) {
  const auto make = [&](std::uint64_t fingerprint) {
    return cache.get(1, fingerprint, [](data::ArrayWriter& /*writer*/) {}, warnings);
  };
  std::shared_ptr<const data::ArrayFile> in_use = make(1);
  const Path first = entries().front();
  fs::last_write_time(first, fs::last_write_time(first) - 2 * cache.lifetime);
  const std::optional<FileStamp> before = revalidate(first);
  make(2);
  EXPECT_EQ(revalidate(first), before);
  in_use.reset();
  make(3);
  EXPECT_THAT(entries(), AllOf(SizeIs(1), ::testing::Not(::testing::Contains(first))));
}

TEST_F(Cached, OnlyItsOwnFilesExpire) {
  make_folder(cache.folder);
  const Path own = folder.write("cache/0123456789abcdef.troupe-ids.part", "");
  const Path foreign = folder.write("cache/notes.txt", "");
  for (const Path& file : {own, foreign}) {
    fs::last_write_time(file, fs::last_write_time(file) - 2 * cache.lifetime);
  }
  get(warnings);
  EXPECT_FALSE(fs::exists(own));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(Cached, TheLongestUnusedGoWhenTheIdleOnesAreTooLarge) {
  make_folder(cache.folder);
  cache.most_idle_bytes = 5;
  std::vector<Path> files;
  for (const int hours : {0, 2, 3}) {
    files.push_back(folder.write(fmt::format("cache/{:016}.troupe-ids", hours), "four"));
    fs::last_write_time(files.back(),
                        fs::last_write_time(files.back()) - std::chrono::hours(hours));
  }
  get(warnings);
  EXPECT_TRUE(fs::exists(files[0]) && fs::exists(files[1]));
  EXPECT_FALSE(fs::exists(files[2]));
}

}  // namespace
}  // namespace troupe::test
