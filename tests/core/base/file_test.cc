#include <set>

#include "core/base/file_lock.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

constexpr FileLock::Patience kImpatient{.while_it_runs = {}, .while_it_is_silent = Seconds(60)};

TEST(FileReplacement, NeverUsesADraftsNameTwiceAndLeftDraftsCanBeRemoved) {
  const TempFolder folder;
  std::set<Path> drafts;
  for (int count = 0; count < 3; ++count) drafts.insert(FileReplacement(folder / "a").draft());
  EXPECT_EQ(drafts.size(), 3);

  for (const Path& draft : drafts) File::create(draft);
  const std::set<Path> others{folder.write("a", ""), folder.write("a.mine.part", ""),
                              folder.write(new_draft_name("b").string(), "")};
  remove_drafts_of(folder / "a");
  EXPECT_EQ(std::set<Path>(std::filesystem::directory_iterator(folder / ""), {}), others);
}

TEST(FileLock, IsRefusedWhileItsHolderLivesAndNamesIt) {
  const TempFolder folder;
  const auto take = [&] { const FileLock lock(folder / "lock", kImpatient); };
  {
    const FileLock first(folder / "lock", kImpatient);
    EXPECT_THAT(error_of<FileLock::Held>(take), HasSubstr(fmt::format("pid {} on ", ::getpid())));
    EXPECT_TRUE(first.is_still_mine());
  }
  EXPECT_NO_THROW(take());
}

// As the server keeps it for a host that has died.
TEST(FileLock, IsTakenFromASilentHolderOnAnotherHost) {
  const TempFolder folder;
  File dead = File::open_or_create(folder.write("lock", "1 another-host\n"));
  ASSERT_TRUE(dead.try_lock(File::Lock::kExclusive));
  const FileLock lock(folder / "lock", {.while_it_is_silent = Seconds(0.05)});
  EXPECT_TRUE(lock.is_still_mine());
  EXPECT_FALSE(dead.is_at(folder / "lock"));
}

// As on a mount whose locks hold within each host alone.
TEST(FileLock, IsRefusedWhileAnotherHostShowsLifeThoughTheFileSystemWouldGrantIt) {
  const TempFolder folder;
  const File other = File::open_or_create(folder.write("lock", "1 another-host\n"));
  const std::jthread heartbeat([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) other.touch();
  });
  EXPECT_THAT(error_of<FileLock::Held>([&] { const FileLock lock(folder / "lock", kImpatient); }),
              HasSubstr("pid 1 on another-host"));
}

TEST(FileLock, ItsHolderLearnsOfATakeoverAndLeavesTheNewLockAlone) {
  const TempFolder folder;
  std::optional<FileLock> first(std::in_place, folder / "lock", kImpatient);
  std::filesystem::remove(folder / "lock");
  EXPECT_TRUE(first->is_still_mine());
  const FileLock second(folder / "lock", kImpatient);
  EXPECT_FALSE(first->is_still_mine());
  first.reset();
  EXPECT_TRUE(second.is_still_mine());
}

}  // namespace
}  // namespace troupe::test
