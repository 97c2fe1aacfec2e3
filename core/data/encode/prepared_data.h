#pragma once

// A data set in a block file. docs/formats.md has the layout.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/data/encode/encoding.h"
#include "core/data/io/block_file.h"

namespace troupe::data {

/// Raise this with any change to the layout, or to the ids that some file gives. All prepared data
/// is then made again, which a new build otherwise does not cause.
inline constexpr std::uint64_t kPreparedVersion = 1;

/// What a start reads.
struct PreparedIndex {
  struct StoredVocabulary {
    Index size = 0;
    std::uint64_t digest = 0;
    Index first_page = 0;
  };

  [[nodiscard]] Index blocks() const { return ceil_div(size, block_size); }

  Index size = 0;
  Index block_size = 1;        ///< Examples in each block but the last.
  std::vector<Index> entries;  ///< The ids of each field.
  /// For each block, the first field's ids in the blocks before it; then all of them.
  std::vector<Index> token_starts{0};
  std::uint64_t digest = 0;
  std::vector<Index> longest;  ///< Of each field's innermost sequences.

  std::vector<Vocabulary> unseen_labels;  ///< By field.
  std::vector<std::vector<Tokens>> references;
  Warnings warnings;

  // What was learnt from training data.
  std::map<std::string, StoredVocabulary> vocabularies;
  std::map<std::string, std::string> subwords;
  Statistics statistics;
};

/// The rows of some examples.
struct PackedRows {
  [[nodiscard]] Index size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::string_view operator[](Index row) const {
    return {bytes.data() + starts[row], bytes.data() + starts[row + 1]};
  }

  std::string bytes;
  std::vector<std::uint32_t> starts{0};
};

class PreparedWriter {
 public:
  /// The index needs its `block_size` now, and the rest by the end.
  PreparedWriter(BlockWriter& writer, PreparedIndex& index) : writer_(writer), index_(index) {}

  /// `tokens` are the ids of the first field.
  void add_example(std::string_view row, Index tokens);
  void add_vocabulary(const std::string& name, const Vocabulary& vocabulary);
  void finish();

 private:
  void end_block();
  void write_lengths();

  BlockWriter& writer_;
  PreparedIndex& index_;
  Index pages_ = 0;
  // Of the block that is open.
  Index examples_ = 0;
  Index tokens_ = 0;
  std::string sizes_;
  std::string rows_;
  std::string lengths_;
  std::vector<std::string> unwritten_lengths_;
};

/// Threads may share it. Each read throws Damage if the file is damaged and cannot be made again.
class PreparedData : public std::enable_shared_from_this<PreparedData> {
 public:
  /// Makes the file again, after that damage was found.
  using Remake = std::function<BlockFilePtr(const Damage&)>;

  explicit PreparedData(BlockFilePtr file, Remake remake = {});

  [[nodiscard]] const PreparedIndex& index() const { return index_; }
  [[nodiscard]] BlockFilePtr file() const;

  [[nodiscard]] Index bytes_of_rows() const;
  [[nodiscard]] PackedRows read_rows(Index block) const;
  /// For each of a block's examples, the ids of its first field.
  [[nodiscard]] std::vector<std::uint32_t> read_lengths(Index block) const;
  void read_rows_ahead(Index block) const;
  void read_lengths_ahead(Index block) const;

  /// Gives an encoding all that was learnt. The vocabularies stay in the file.
  void teach(Encoding& encoding) const;

 private:
  [[nodiscard]] std::string read(int section, Index block) const;
  [[nodiscard]] Index size_of(Index block) const;
  void read_tokens(Index first_page, Index first, Index end,
                   const Vocabulary::Visitor& visit) const;

  mutable std::mutex mutex_;
  mutable BlockFilePtr file_;
  Remake remake_;
  PreparedIndex index_;
};

}  // namespace troupe::data
