#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/data/encode/preparation.h"

namespace troupe::data {

class PreparedData;

/// Examples as ids. They lie in blocks, of which the last few that were read stay in memory.
/// Threads may share it, unless one of them adds to it.
class Dataset {
 public:
  /// Empty. The encoding must outlive it.
  explicit Dataset(const Encoding& encoding);
  Dataset(const Encoding& encoding, std::shared_ptr<const PreparedData> prepared,
          const Warnings& more_warnings = {});
  Dataset(Dataset&& other) noexcept;
  Dataset& operator=(Dataset&& other) noexcept;
  ~Dataset();

  // Only to one that began empty. After an InputError, it is as it was before.
  void add(const RecordBatch& batch);
  void add(const Example& example);

  [[nodiscard]] Index size() const;
  [[nodiscard]] const Encoding& encoding() const;
  /// The ids of a field in all the examples.
  [[nodiscard]] Index entries(int field) const;

  /// Of its innermost sequences, in data that was prepared.
  [[nodiscard]] Index longest(int field) const;

  /// Each field of some examples.
  [[nodiscard]] std::vector<Ragged> gather(std::span<const Index> examples) const;
  [[nodiscard]] Ragged gather(int field, std::span<const Index> examples) const;
  [[nodiscard]] std::vector<Index> ids_of(int field, Index example) const;
  /// The ids of the first field, which take no reading of the examples themselves.
  [[nodiscard]] Index tokens(Index example) const;
  [[nodiscard]] std::vector<std::uint32_t> tokens_of(std::span<const Index> examples) const;
  /// Some of the first field's ids, counted through all examples as one text that is being read at
  /// so many `places` in turn.
  void append_text(Index first, Index end, Index places, std::vector<Index>& to) const;

  /// The examples in each block but the last.
  [[nodiscard]] Index block_size() const;
  /// About the memory that so many blocks take, or all if there are fewer.
  [[nodiscard]] double bytes_of_blocks(Index count) const;
  /// From now on, so many blocks may stay in memory. Of those that are there, only the `wanted` do,
  /// which are rising.
  void keep_blocks(Index count, std::span<const Index> wanted = {}) const;
  // These start to fetch a block from the disk, for `gather` and for `tokens_of`.
  void read_ahead(Index block) const;
  void read_tokens_ahead(Index block) const;

  /// A hash of all the ids and the vocabularies, or 0 if it began empty.
  [[nodiscard]] std::uint64_t digest() const;
  /// Null if it began empty.
  [[nodiscard]] const PreparedData* prepared() const;

  /// A target's labels that the training data did not have. Their ids follow the vocabulary's.
  [[nodiscard]] const Vocabulary& unseen_labels(int field) const;
  /// The text of a target's id, seen in training or not.
  [[nodiscard]] const std::string& label(int field, Index id) const;

  /// For scoring a model that generates from a source: the words of the right outputs. Among
  /// alternatives, the first example has them all and the others have none.
  [[nodiscard]] std::span<const Tokens> references(Index example) const;

  [[nodiscard]] const Warnings& warnings() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace troupe::data
