#pragma once

// Losses over a whole sequence, and their decoders. A sequence is the rows of an expression.

#include <troupe/graph.h>

namespace troupe::api {

// A linear-chain CRF. `scores` has a column for each tag. `transitions` has one more row and one
// more column. It scores each step from the row's tag to the column's; its last row is the start of
// the sequence, and its last column the end.

/// For each row, -log p(its tag | the tags before it). They add up to the sequence's negative
/// log-likelihood. A step that the transitions rule out has no loss.
Expr crf_loss(const Operand& scores, const Operand& transitions, const Ids& tags);
/// The tags of the best path.
std::vector<Index> crf_decode(const Operand& scores, const Operand& transitions);
/// The probability of each tag, row after row.
std::vector<double> crf_marginals(const Operand& scores, const Operand& transitions);
/// What to add to the transitions, row after row, to rule out the steps that are illegal among tags
/// such as B-PER, I-PER and O.
std::vector<double> crf_constraints(const std::vector<std::string>& tags);

// Connectionist temporal classification. `logits` has a row for each frame. It has a column for
// each label, and a last one for the blank.

/// One value, the negative log-likelihood of the labels. Throws if they cannot fit the frames.
Expr ctc_loss(const Operand& logits, const Ids& labels);
/// The likeliest labels that a beam search finds. A beam of 1 takes the best class of each frame.
std::vector<Index> ctc_decode(const Operand& logits, Index beam = 1);

}  // namespace troupe::api
