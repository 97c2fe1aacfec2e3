// Preloaded into a job, this watches and disturbs the writes to the draft of a model's weights.
//
//   TROUPE_TEST_WRITES=FILE  adds a line for each: PID DRAFT OFFSET BYTES SIZE_OF_THE_FILE
//   TROUPE_TEST_FAULT=lose   claims to have written, once the folder has a model
//   TROUPE_TEST_FAULT=spin   never returns, and keeps the processor busy

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <string>

#include "core/base/environment.h"

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path draft = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (draft.filename().string().starts_with("weights.safetensors.")) {
    if (const auto log = troupe::environment("TROUPE_TEST_WRITES")) {
      std::ofstream(*log, std::ios::app) << ::getpid() << ' ' << draft.filename() << ' ' << offset
                                         << ' ' << count << ' ' << fs::file_size(draft) << '\n';
    }
    const std::string fault = troupe::environment("TROUPE_TEST_FAULT").value_or("");
    if (fault == "lose" && fs::exists(draft.parent_path() / "model.json")) {
      return static_cast<ssize_t>(count);
    }
    for (std::atomic<unsigned> turns = 0; fault == "spin";) ++turns;
  }
  return ::syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}
