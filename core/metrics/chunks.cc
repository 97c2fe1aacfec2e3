#include "core/metrics/chunks.h"

#include <algorithm>

#include "core/metrics/classes.h"

namespace troupe {
namespace {

bool has_prefix(std::string_view tag, std::string_view letters) {
  return !tag.empty() && letters.find(tag[0]) != std::string_view::npos &&
         (tag.size() == 1 || tag[1] == '-');
}

bool is_in_chunk(std::string_view tag) { return has_prefix(tag, "BIMESLU"); }

std::string_view type_of(std::string_view tag) { return tag.size() > 1 ? tag.substr(2) : ""; }

}  // namespace

std::vector<Chunk> find_chunks(std::span<const std::string_view> tags) {
  std::vector<Chunk> chunks;
  bool is_open = false;
  for (std::size_t at = 0; at < tags.size(); ++at) {
    const std::string_view tag = tags[at];
    if (is_open && has_prefix(tag, "IMEL") && type_of(tag) == chunks.back().type) {
      chunks.back().end = at + 1;
    } else if (is_in_chunk(tag)) {
      chunks.push_back({at, at + 1, type_of(tag)});
    }
    is_open = has_prefix(tag, "BIM");
  }
  return chunks;
}

bool are_chunk_tags(std::span<const std::string> labels) {
  return std::ranges::any_of(labels, is_in_chunk) &&
         std::ranges::all_of(labels,
                             [](const std::string& tag) { return tag == "O" || is_in_chunk(tag); });
}

void count_chunks(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth) {
  const std::vector<Chunk> true_chunks = find_chunks(truth);
  const std::vector<Chunk> given = find_chunks(predicted);
  for (const Chunk& chunk : given) {
    count_class(state, chunk.type, true, std::ranges::binary_search(true_chunks, chunk));
  }
  for (const Chunk& chunk : true_chunks) {
    if (!std::ranges::binary_search(given, chunk)) count_class(state, chunk.type, false, true);
  }
}

}  // namespace troupe
