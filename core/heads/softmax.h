#pragma once

// A softmax has one loss, and answers and is scored by what its target is.

#include <memory>

#include "core/heads/head.h"
#include "core/heads/head_site.h"

namespace troupe {

/// For labels of an example, or of each of its tokens.
std::unique_ptr<Head> make_label_head(const HeadSite& site);
/// For a target that is generated token by token.
std::unique_ptr<Head> make_generating_head(const HeadSite& site);
/// For the item that comes next in a history.
std::unique_ptr<Head> make_ranking_head(const HeadSite& site);

/// Gives any of those its linear layer or its item tower, and its cross-entropy.
void add_softmax_loss(const HeadSite& site, Head& head);

}  // namespace troupe
