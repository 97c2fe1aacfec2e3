#include "dist/comm/shared_heap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <sstream>
#include <system_error>

#include "core/base/error.h"
#include "core/base/file.h"

namespace troupe::comm {
namespace {

// Addresses only: a page takes memory once it is allocated.
constexpr Index kHeapBytes = Index{1} << 38;
constexpr int kGiveBack = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

bool is_unlimited(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

/// Equal for processes to which a process id means the same. Containers and network namespaces on
/// one kernel count as other hosts.
std::string name_of_host() {
  std::string name;
  std::istringstream(read_file("/proc/sys/kernel/random/boot_id")) >> name;
  for (const char* space : {"/proc/self/ns/pid", "/proc/self/ns/net"}) {
    name += std::filesystem::read_symlink(space).string();
  }
  return name;
}

std::unique_ptr<SharedHeap> map_heap(int file, int protection) {
  if (file < 0) return nullptr;
  void* data = ::mmap(nullptr, kHeapBytes, protection, MAP_SHARED | MAP_NORESERVE, file, 0);
  if (data == MAP_FAILED) {
    ::close(file);
    return nullptr;
  }
  ::madvise(data, kHeapBytes, MADV_DONTDUMP);
  return std::make_unique<SharedHeap>(file, std::span(static_cast<std::byte*>(data), kHeapBytes));
}

bool may_map_heaps() {
  return is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_FSIZE) &&
         std::ranges::all_of(std::array{"/proc/sys/kernel/random/boot_id", "/proc/self/ns/pid",
                                        "/proc/self/ns/net"},
                             [](const char* path) { return ::access(path, R_OK) == 0; });
}

}  // namespace

std::unique_ptr<SharedHeap> SharedHeap::create() {
  if (!may_map_heaps()) return nullptr;
  auto heap = map_heap(::memfd_create("troupe", MFD_CLOEXEC), PROT_READ | PROT_WRITE);
  // Some sandboxes refuse fallocate.
  const bool works = heap && ::ftruncate(heap->file_, kHeapBytes) == 0 &&
                     ::fallocate(heap->file_, 0, 0, 1) == 0 &&
                     ::fallocate(heap->file_, kGiveBack, 0, 1) == 0;
  return works ? std::move(heap) : nullptr;
}

std::unique_ptr<SharedHeap> SharedHeap::open(const std::string& address) {
  std::string host;
  int process = 0;
  int file = 0;
  if (!(std::istringstream(address) >> host >> process >> file) || !may_map_heaps() ||
      host != name_of_host()) {
    return nullptr;
  }
  const std::string path = fmt::format("/proc/{}/fd/{}", process, file);
  // With /proc of another namespace, that may be some other process's file.
  std::error_code unreadable;
  if (std::filesystem::read_symlink(path, unreadable) != "/memfd:troupe (deleted)") return nullptr;
  auto heap = map_heap(::open(path.c_str(), O_RDONLY | O_CLOEXEC), PROT_READ);
  return heap && address.ends_with(heap->identity()) ? std::move(heap) : nullptr;
}

SharedHeap::~SharedHeap() {
  ::munmap(bytes_.data(), bytes_.size());
  ::close(file_);
}

std::string SharedHeap::address() const {
  return fmt::format("{} {} {}{}", name_of_host(), ::getpid(), file_, identity());
}

std::string SharedHeap::identity() const {
  struct stat status{};
  ::fstat(file_, &status);
  return fmt::format(" {}", status.st_ino);
}

Memory SharedHeap::allocate(Index bytes) {
  const Index size = round_up(std::max<Index>(bytes, 1), ::sysconf(_SC_PAGESIZE));
  const Index offset = used_.fetch_add(size);
  if (offset + size > kHeapBytes) throw Error("the ranks' shared memory is used up");
  // Now, because a page that cannot be had on first touch would be a signal and not an error.
  while (::fallocate(file_, 0, offset, size) != 0) {
    if (errno == EINTR) continue;
    throw Error("could not get {} bytes of shared memory: {}", bytes, last_error());
  }
  return {&bytes_[offset], [file = file_, offset, size](std::byte* /*data*/) {
            ::fallocate(file, kGiveBack, offset, size);
          }};
}

std::optional<Index> SharedHeap::offset_of(const std::byte* data) const {
  if (std::less()(data, bytes_.data()) || !std::less()(data, &bytes_.back())) return std::nullopt;
  return data - bytes_.data();
}

std::span<const std::byte> SharedHeap::bytes_at(Index offset, Index count) const {
  if (offset < 0 || offset > kHeapBytes - count) {
    throw Error("a message lies outside shared memory");
  }
  return bytes_.subspan(offset, count);
}

}  // namespace troupe::comm
