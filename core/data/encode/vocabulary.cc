#include "core/data/encode/vocabulary.h"

#include <algorithm>
#include <mutex>

#include "core/base/activity.h"
#include "core/data/encode/token_table.h"
#include "core/data/io/bytes.h"

namespace troupe::data {

struct Vocabulary::Content {
  TokenTable table;
  std::vector<Index> counts;
};

struct Vocabulary::OnDemand : Stored {
  explicit OnDemand(Stored stored) : Stored(std::move(stored)) {}

  std::once_flag has_whole;
  Vocabulary whole;
  std::once_flag has_counts;
  std::vector<Index> counts;
};

Vocabulary::Vocabulary(Stored stored) : stored_(std::make_shared<OnDemand>(std::move(stored))) {}

Index Vocabulary::add(std::string_view token, Index count) {
  if (content_.use_count() != 1) {
    content_ = std::make_shared<Content>(content());
    stored_.reset();
  }
  auto& [table, counts] = *content_;
  const Index id = table.add(token);
  if (id == std::ssize(counts)) counts.push_back(0);
  counts[id] += count;
  return id;
}

const Vocabulary::Content& Vocabulary::content() const {
  static const Content none;
  if (!stored_) return content_ ? *content_ : none;
  std::call_once(stored_->has_whole, [&] { stored_->whole = loaded(); });
  return stored_->whole.content();
}

std::optional<Index> Vocabulary::find(std::string_view token) const {
  return content().table.find(token);
}

const std::vector<std::string>& Vocabulary::tokens() const { return content().table.tokens(); }

Index Vocabulary::size() const { return stored_ ? stored_->size : std::ssize(tokens()); }

Index Vocabulary::count(Index id) const {
  if (!stored_) return content().counts[id];
  std::call_once(stored_->has_counts, [&] {
    std::vector<Index> counts;
    for_each([&](std::string_view /*token*/, Index count) { counts.push_back(count); });
    stored_->counts = std::move(counts);
  });
  return stored_->counts[id];
}

std::string Vocabulary::token(Index id) const {
  if (!stored_) return tokens()[id];
  std::string found;
  stored_->read(id, id + 1, [&](std::string_view token, Index /*count*/) { found = token; });
  return found;
}

void Vocabulary::for_each(const Visitor& visit) const {
  if (stored_) return stored_->read(0, size(), visit);
  for (Index id = 0; id < size(); ++id) visit(tokens()[id], count(id));
}

Vocabulary Vocabulary::loaded() const {
  if (!stored_) return *this;
  Vocabulary whole;
  for_each([&](std::string_view token, Index count) { whole.add(token, count); });
  ByteReader::require(whole.size() == size());
  return whole;
}

std::uint64_t Vocabulary::digest() const {
  if (stored_) return stored_->digest;
  RandomKey key(size());
  for (const std::string& token : tokens()) key = key.with(token);
  return key.bits();
}

Vocabulary Vocabulary::pruned(const std::vector<std::string_view>& reserved, Index min_count,
                              Index max_size) const {
  Vocabulary result;
  for (const std::string_view token : reserved) {
    const std::optional<Index> id = find(token);
    result.add(token, id ? count(*id) : 0);
  }

  std::vector<std::pair<Index, std::string_view>> kept;  // By the negative of the count.
  for (Index id = 0; const std::string& token : tokens()) {
    const Index uses = count(id++);
    if (uses >= min_count && !result.find(token)) kept.emplace_back(-uses, token);
  }
  std::ranges::sort(kept, [](const auto& one, const auto& other) {
    note_progress();
    return one < other;
  });
  kept.resize(std::min(std::ssize(kept), max_size));
  for (const auto& [negative, token] : kept) result.add(token, -negative);
  return result;
}

}  // namespace troupe::data
