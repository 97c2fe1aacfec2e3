#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "dist/checkpoint/part.h"
#include "dist/checkpoint/retention.h"

namespace troupe::checkpoint {

// For each checkpoint a rank gives one Open, its chunks, and one Seal. When all ranks have their
// receipts, rank 0 gives a Commit, and then or later a Prune.

struct Open {
  Path draft;
  int rank = 0;
};

struct Seal {};

struct Commit {
  Store store;
  Path draft;
  Manifest manifest;
  std::string failure;  ///< Of any rank's part. The draft is then removed instead.
};

/// See Retention::prune.
struct Prune {
  Index kept = 1;
  Index sound_step = 0;
};

using Order = std::variant<Open, RowChunk, Seal, Commit, Prune>;

/// The answer to a Seal.
struct Receipt {
  Fingerprint part;
  std::string failure;
};

/// The answer to a Commit.
struct Outcome {
  Index step = 0;
  std::string failure;  ///< The store is then as it was.
};

using Answer = std::variant<std::monostate, Receipt, Outcome>;

/// Does all of a checkpoint's work on the disk, so that a thread of its own can. A failure, such as
/// a full disk, is an answer and not an exception: training can go on without this checkpoint.
class CheckpointWriter {
 public:
  /// So many may wait for it, each with a chunk in memory.
  static constexpr int kOrdersAhead = 16;

  Answer carry_out(const Order& order);

 private:
  Answer take(const Open& order);
  Answer take(const RowChunk& chunk);
  Answer take(Seal /*order*/);
  Answer take(const Commit& order);
  Answer take(Prune order);

  std::unique_ptr<PartWriter> part_;  ///< Unless it has failed.
  std::string failure_;
  std::optional<Retention> retention_;  ///< From the first Commit on.
};

}  // namespace troupe::checkpoint
