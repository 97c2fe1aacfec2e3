#include "core/base/scattered_reader.h"

#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/base/activity.h"
#include "core/base/error.h"

namespace troupe {
namespace {

constexpr std::int64_t kMostReadsInFlight = 256;

/// glibc has no wrappers for these calls, and its own aio_read is a pool of threads.
struct AioContext {
  AioContext() {
    if (::syscall(SYS_io_setup, kMostReadsInFlight, &id) == 0) return;
    throw Error("cannot set up asynchronous reads: {}; see the sysctl fs.aio-max-nr", last_error());
  }
  AioContext(AioContext&&) = delete;
  ~AioContext() { ::syscall(SYS_io_destroy, id); }

  aio_context_t id = 0;
};

}  // namespace

void read_scattered(const File& file, std::span<const FilePiece> pieces) {
  thread_local const AioContext context;  // A host has room for only 256 of them.
  std::vector<iocb> requests(pieces.size());
  std::vector<iocb*> addresses;
  for (const auto& [offset, buffer] : pieces) {
    iocb& request = *addresses.emplace_back(&requests[addresses.size()]);
    request.aio_lio_opcode = IOCB_CMD_PREAD;
    request.aio_fildes = file.descriptor_;
    request.aio_buf = reinterpret_cast<std::uintptr_t>(buffer.data());
    request.aio_data = request.aio_nbytes = buffer.size();
    request.aio_offset = offset;
  }

  // After a failure it still waits for the reads under way, which write to the caller's memory.
  int failure = 0;
  std::array<io_event, kMostReadsInFlight> events{};
  for (std::int64_t sent = 0, done = 0; done < (failure == 0 ? std::ssize(pieces) : sent);) {
    const std::int64_t room = std::min(std::ssize(pieces), done + kMostReadsInFlight) - sent;
    if (failure == 0 && room > 0) {
      const std::int64_t taken = ::syscall(SYS_io_submit, context.id, room, &addresses[sent]);
      if (taken < 0) failure = errno;
      sent += std::max<std::int64_t>(taken, 0);
    }
    const std::int64_t ended =
        ::syscall(SYS_io_getevents, context.id, std::min(sent - done, kMostReadsInFlight / 2),
                  kMostReadsInFlight, events.data(), nullptr);
    if (ended < 0 && errno != EINTR) {
      failure = errno;
      break;
    }
    for (std::int64_t at = 0; at < ended; ++at, ++done) {
      const io_event& event = events.at(at);
      if (event.res < 0) failure = static_cast<int>(-event.res);
      if (event.res >= 0 && static_cast<std::uint64_t>(event.res) != event.data) failure = EIO;
    }
    note_progress();
  }
  if (failure == 0) return;
  throw Error("{}: cannot read: {}", file.name(), std::generic_category().message(failure));
}

}  // namespace troupe
