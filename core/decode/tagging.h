#pragma once

// The tags of a linear-chain CRF, and the steps between them that a scheme such as BIO allows.

#include <span>
#include <string>
#include <vector>

#include "kernels/device.h"

namespace troupe::decode {

/// As ops::crf_loss takes it. The views are on the stream's device, and the offsets on the host.
struct ScoredCrf {
  ConstView scores;
  ConstView transitions;
  std::span<const Index> offsets;
};

/// The tags of the best path through each sequence, by Viterbi's algorithm.
std::vector<Index> best_tags(const ScoredCrf& crf, Stream& stream);
/// [rows, tags]
std::vector<double> tag_marginals(const ScoredCrf& crf, Stream& stream);

/// Which of some tags may follow which. Their number stands for the edge of a sequence.
///
/// Only the types of chunk that have a B tag are constrained. Their I, M, E and L tags must follow
/// their B, I or M. If a type has an E or L tag, its chunks must end with one. Labels that are not
/// all chunk tags may come in any order.
class TagScheme {
 public:
  explicit TagScheme(std::span<const std::string> tags);

  [[nodiscard]] Index edge() const { return std::ssize(rules_) - 1; }
  [[nodiscard]] bool allows(Index from, Index to) const;
  /// The cells of a CRF's transitions that it does not allow, counted row after row.
  [[nodiscard]] std::vector<Index> illegal_cells() const;

  /// Makes a B of each I of a sequence that has nothing to continue, which is how the CoNLL script
  /// reads it. That turns IOB1 into BIO.
  void repair(std::span<Index> tags) const;

 private:
  static constexpr Index kNoType = -1;

  /// A type goes by its B tag.
  struct Rule {
    Index continues = kNoType;
    Index leaves_open = kNoType;
    bool must_go_on = false;
  };

  std::vector<Rule> rules_;  ///< For each tag, and the edge.
};

}  // namespace troupe::decode
