#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/random.h"
#include "core/decode/choices.h"

namespace troupe::decode {

/// The live hypotheses of a batch, source after source. A finished source has none.
struct Frontier {
  std::vector<Index> offsets;  ///< [sources + 1]
  std::vector<Index> parents;  ///< The row of each in the frontier before; at first, its source.
  std::vector<Index> tokens;   ///< The last token of each.
};

/// Takes one step of a model. What it returns is used only until the next.
using Advance = std::function<Chooser(const Frontier& frontier)>;

struct Sampling {
  double temperature = 1;
  Index top_k = 0;  ///< 0 is all tokens.
};

struct SearchOptions {
  Index end_token = 0;  ///< It also stands before the first token.
  Index beam = 1;
  Index n_best = 1;
  /// A score is the log-probability over length^this, with the end token in the length.
  double length_penalty = 0;
  /// Draws `n_best` sequences independently instead of searching.
  std::optional<Sampling> sampling;
};

struct SearchSource {
  Index min_length = 0;  ///< Neither limit counts the prompt or the end token.
  Index max_length = 0;
  std::span<const Index> prompt;  ///< Tokens that are fed in first, and not scored.
  RandomKey random;
};

struct Hypothesis {
  std::vector<Index> tokens;   ///< Without the prompt and the end token.
  double log_probability = 0;  ///< With the end token.
  double score = 0;
};

/// For each source, at most `n_best` hypotheses, the best first. No source affects another, and the
/// best does not depend on `n_best`.
///
/// The beam keeps the likeliest hypotheses, and a finished one keeps its place for as long as it is
/// among them. Ties go to the earlier hypothesis, then to the lower token. A source is done when
/// none of its live hypotheses could still score among the `n_best` that have finished.
std::vector<std::vector<Hypothesis>> search(const Advance& advance,
                                            std::span<const SearchSource> sources,
                                            const SearchOptions& options);

}  // namespace troupe::decode
