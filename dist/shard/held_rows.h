#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/tensor/safetensors.h"
#include "dist/shard/route.h"

namespace troupe {

/// Rows in host memory, and their places in a file.
struct FileRows {
  struct Run {
    Index offset = 0;  ///< Of the first row, in the file.
    Index stride = 0;
    Index row_bytes = 0;
    Index rows = 0;
  };

  /// `window` is the file's bytes in `range`. What lies outside it is left out.
  void copy_into(ByteRange range, std::span<std::byte> window) const;

  std::vector<Run> runs;
  std::vector<std::byte> bytes;  ///< Row after row, and run after run.
};

/// This rank's rows of a model's weights, by their places in its file. Of a replicated parameter,
/// only rank 0 has any.
class HeldRows {
 public:
  /// All ranks call this, since together they know the sizes of the tables of raw keys.
  HeldRows(const RouteContext& context, std::span<const Loan> loans);

  [[nodiscard]] const SafetensorsLayout& layout() const { return layout_; }

  /// The true values of all that reach into the range. Throws if one is not finite.
  FileRows within(ByteRange range);

 private:
  struct SortedBucket {
    const KeyedTable* table = nullptr;
    Index place = 0;
    std::vector<RawKey> keys;
  };

  std::vector<TensorInfo> find_tensors();
  void add_rows(const Weights& share, Stream& stream, ByteRange range, FileRows& found) const;
  void add_rows(const KeyedTable& share, Stream& stream, ByteRange range, FileRows& found);
  /// Calls visit(first row, keys) for each of the share's buckets that reaches into the range.
  template <class Visit>
  void for_buckets(const KeyedTable& share, const TensorInfo& tensor, ByteRange range,
                   const Visit& visit);

  const RouteContext& context_;
  std::span<const Loan> loans_;
  /// By a keyed table's name: for each bucket, the rows in all buckets before it, and the total.
  std::map<std::string, std::vector<Index>> bucket_starts_;
  SafetensorsLayout layout_;
  SortedBucket last_bucket_;  ///< A large one spans many ranges.
};

}  // namespace troupe
