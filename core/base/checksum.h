#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/base/file.h"

struct XXH3_state_s;

namespace troupe {

/// The 64-bit XXH3 of bytes that come in pieces.
class Checksum {
 public:
  Checksum();

  void add(std::span<const std::byte> bytes);
  [[nodiscard]] std::uint64_t value() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };

  std::unique_ptr<XXH3_state_s, Free> state_;
};

std::uint64_t checksum_of(std::span<const std::byte> bytes);
/// Of `size` bytes from `offset` on. It holds little of them at a time.
std::uint64_t checksum_of(const File& file, std::int64_t offset, std::int64_t size);
std::uint64_t checksum_of(const Path& file);

/// Tells builds apart.
inline std::uint64_t checksum_of_program() { return checksum_of("/proc/self/exe"); }

}  // namespace troupe
