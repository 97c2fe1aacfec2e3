#include "dist/checkpoint/saved_weights.h"

#include <utility>

#include "core/base/checksum.h"
#include "core/tensor/safetensors.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe::checkpoint {

bool has_header(const Path& weights, Fingerprint expected) {
  constexpr Index kLengthBytes = sizeof(std::uint64_t);
  if (revalidate(weights).value_or(FileStamp()).size != expected.bytes) return false;
  if (expected.bytes < kLengthBytes) return false;
  const File file = File::open(weights);
  std::uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  return std::cmp_less_equal(length, expected.bytes - kLengthBytes) &&
         checksum_of(file, 0, kLengthBytes + static_cast<Index>(length)) == expected.checksum;
}

bool has_whole_blocks(const Path& weights, int reader, int readers) try {
  constexpr Index kBytesAtOnce = 8 << 20;
  const SafetensorsReader saved(weights);
  for (const std::string& name : saved.names()) {
    SavedTensor tensor = saved.tensor(saved.info_of(name));
    const Index at_once = ceil_div(kBytesAtOnce, tensor.row_bytes());
    // A small tensor is one piece, so the readers take those in turn.
    for (Index first = 0; first < tensor.rows(); first += at_once) {
      if (std::exchange(reader, (reader + 1) % readers) != 0) continue;
      tensor.read(first, std::min(at_once, tensor.rows() - first));
      saved.release_pages();
    }
  }
  return true;
} catch (const InputError&) {
  return false;
}

bool are_whole_weights(const Path& weights, Fingerprint expected, int reader, int readers) {
  if (has_header(weights, expected)) return has_whole_blocks(weights, reader, readers);
  return reader == 0 ? is_whole(weights, expected) : revalidate(weights).has_value();
}

}  // namespace troupe::checkpoint
