#include "core/data/io/cache.h"

#include <atomic>
#include <latch>
#include <numeric>
#include <thread>

#include "core/data/io/in_order.h"
#include "core/data/io/paths.h"
#include "tests/support/bytes_read.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class CacheFolder : public ::testing::Test {
 protected:
  [[nodiscard]] std::vector<Path> entries() const {
    return data::expand_globs({(cache.folder / "*.troupe-ids").string()});
  }

  /// A file that holds "42", and that is counted when it is made.
  data::BlockFilePtr get(std::vector<std::string>& said, std::uint64_t fingerprint = 2) {
    const auto make = [&](const data::Workshop& /*workshop*/, data::BlockWriter& writer) {
      if (writes++ < failures) throw Error("no space left");
      writer.add(1, "42");
    };
    return cache.get(1, fingerprint, {.make = make}, said);
  }

  TempFolder folder;
  data::Cache cache{.folder = folder / "cache"};
  std::vector<std::string> warnings;
  std::atomic<int> writes = 0;
  int failures = 0;
};

TEST_F(CacheFolder, AnyDamageIsFoundAtTheStartOrInTheBlockThatHasIt) {
  get(warnings);
  const Path entry = entries().front();
  const std::string whole = read_file(entry);
  int found_in_block = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 0x40;
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      File::create(entry).write(damaged);
      warnings.clear();
      try {
        EXPECT_EQ(get(warnings)->read(1, 0), "42");
        EXPECT_THAT(warnings, ElementsAre(HasSubstr("is damaged, so the data is prepared again")));
      } catch (const data::Damage&) {
        ++found_in_block;
      }
    }
  }
  EXPECT_EQ(found_in_block, 2);
}

TEST_F(CacheFolder, OfManyThatStartTogetherEachShareAndTheFileAreMadeOnce) {
  constexpr int kCount = 8;
  std::array<std::atomic<int>, kCount> shares{};
  const auto share = [&](int key) {
    return [&, key](data::BlockWriter& writer) { writer.add(0, std::to_string(++shares[key])); };
  };
  // Each process holds one share until all do, so no single one can have done them all.
  std::latch all_at_work(kCount);
  std::vector<std::jthread> threads;
  for (int own = 0; own < kCount; ++own) {
    threads.emplace_back([&, own] {
      const auto help = [&](const data::Workshop& workshop) {
        workshop.contribute(own, [&](data::BlockWriter& writer) {
          all_at_work.arrive_and_wait();
          share(own)(writer);
        });
        for (int key = 0; key < kCount; ++key) workshop.contribute(key, share(key));
      };
      const auto make = [&](const data::Workshop& workshop, data::BlockWriter& writer) {
        ++writes;
        std::string all;
        for (int key = 0; key < kCount; ++key) all += workshop.get(key, share(key))->read(0, 0);
        writer.add(0, all);
      };
      std::vector<std::string> said;
      EXPECT_EQ(cache.get(1, 2, {help, make}, said)->read(0, 0), "11111111");
      EXPECT_THAT(said, IsEmpty());
    });
  }
  threads.clear();
  EXPECT_EQ(writes, 1);
  EXPECT_THAT(data::expand_globs({(cache.folder / "*").string()}), SizeIs(2));  // With its lock.
}

TEST_F(CacheFolder, AMakerThatWasSuspendedIsNotWaitedForForEver) {
  get(warnings);
  fs::remove(entries().front());
  File lock = File::append(cache.folder / "0000000000000001.troupe-ids.lock");
  ASSERT_TRUE(lock.try_lock(File::Lock::kExclusive));
  cache.patience = {};
  EXPECT_EQ(get(warnings)->read(1, 0), "42");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("another process holds this lock")));
}

TEST_F(CacheFolder, AFolderThatFailsGivesWayToATemporaryFileAndThenToMemory) {
  failures = 2;
  EXPECT_EQ(get(warnings)->read(1, 0), "42");
  failures = 4;
  EXPECT_EQ(get(warnings)->read(1, 0), "42");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("in memory"), HasSubstr("in a temporary file")));
}

// On NFS, its readers on other hosts would lose it.
TEST_F(CacheFolder, AFileInUseIsNeitherReplacedNorRemovedUntilItIsLetGo) {
  data::BlockFilePtr in_use = get(warnings, 1);
  const Path first = entries().front();
  fs::last_write_time(first, fs::last_write_time(first) - 2 * cache.lifetime);
  const std::optional<FileStamp> before = revalidate(first);
  get(warnings, 2);
  EXPECT_EQ(revalidate(first), before);
  in_use.reset();
  get(warnings, 3);
  EXPECT_THAT(entries(), AllOf(SizeIs(1), ::testing::Not(::testing::Contains(first))));
}

TEST_F(CacheFolder, OnlyItsOwnFilesExpire) {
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

TEST_F(CacheFolder, TheLongestUnusedGoWhenTheIdleOnesAreTooLarge) {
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

TEST_F(CacheFolder, AFileIsHashedOnlyIfItsSizeOrTimesHaveChangedOrStillCould) {
  constexpr Index kSize = 1 << 20;
  const std::array files{folder.write("a", std::string(kSize, 'a')),
                         folder.write("b", std::string(kSize, 'b'))};
  std::uint64_t hash = 0;
  const auto files_read = [&] {
    return bytes_read_by([&] { hash = cache.hash_content(files, 2); }) / kSize;
  };
  cache.settling_time = std::chrono::hours(1);
  EXPECT_EQ(files_read(), 2);
  EXPECT_EQ(files_read(), 2);
  cache.settling_time = {};
  EXPECT_EQ(files_read(), 2);
  const std::uint64_t before = hash;
  EXPECT_EQ(files_read(), 0);
  fs::last_write_time(files[1], fs::last_write_time(files[1]) - std::chrono::hours(1));
  EXPECT_EQ(files_read(), 1);
  EXPECT_EQ(hash, before);
  folder.write("a", std::string(kSize, 'c') + "c");
  EXPECT_EQ(files_read(), 1);
  EXPECT_NE(hash, before);
}

TEST(InOrder, CommitsAndTheFirstFailureDoNotDependOnTheThreads) {
  for (const int threads : {1, 2, 7}) {
    std::vector<Index> committed;
    std::atomic<Index> count = 0;
    const auto work = [&](Index task) -> data::Commit {
      EXPECT_LE(task - count, 3);
      if (task >= 60) throw Error("task {}", task);
      if (task % 3 == 0) std::this_thread::yield();
      return [&, task] {
        committed.push_back(task);
        ++count;
      };
    };
    EXPECT_EQ(error_of<Error>([&] { data::run_in_order(100, threads, 3, work); }), "task 60");
    std::vector<Index> expected(60);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(committed, expected);
  }
}

}  // namespace
}  // namespace troupe::test
