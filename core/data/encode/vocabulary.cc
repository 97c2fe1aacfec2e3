#include "core/data/encode/vocabulary.h"

#include <algorithm>
#include <tuple>

#include "core/base/activity.h"

namespace troupe::data {

Index Vocabulary::add(std::string_view token, Index count) {
  note_progress();
  if (const std::optional<Index> id = find(token)) {
    counts_[*id] += count;
    return *id;
  }
  ids_.emplace(token, size());
  tokens_.emplace_back(token);
  counts_.push_back(count);
  return size() - 1;
}

std::optional<Index> Vocabulary::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

Vocabulary Vocabulary::pruned(const std::vector<std::string_view>& reserved, Index min_count,
                              Index max_size) const {
  Vocabulary result;
  for (const std::string_view token : reserved) {
    const std::optional<Index> id = find(token);
    result.add(token, id ? counts_[*id] : 0);
  }

  std::vector<Index> kept;
  for (Index id = 0; id < size(); ++id) {
    if (counts_[id] >= min_count && !result.find(tokens_[id])) kept.push_back(id);
  }
  std::ranges::sort(kept, [&](Index a, Index b) {
    note_progress();
    return std::tie(counts_[b], tokens_[a]) < std::tie(counts_[a], tokens_[b]);
  });
  kept.resize(std::min(std::ssize(kept), max_size));
  for (const Index id : kept) result.add(tokens_[id], counts_[id]);
  return result;
}

}  // namespace troupe::data
