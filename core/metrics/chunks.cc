#include "core/metrics/chunks.h"

#include <algorithm>

namespace troupe {
namespace {

struct Chunk {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string_view type;

  auto operator<=>(const Chunk&) const = default;
};

bool has_prefix(std::string_view tag, std::string_view letters) {
  return !tag.empty() && letters.find(tag[0]) != std::string_view::npos &&
         (tag.size() == 1 || tag[1] == '-');
}

bool is_in_chunk(std::string_view tag) { return has_prefix(tag, "BIESLU"); }

/// An I tag that has nothing to continue starts a chunk.
std::vector<Chunk> find_chunks(std::span<const std::string_view> tags) {
  std::vector<Chunk> chunks;
  bool is_open = false;
  for (std::size_t at = 0; at < tags.size(); ++at) {
    const std::string_view tag = tags[at];
    if (is_open && has_prefix(tag, "IEL") && tag.substr(1) == chunks.back().type) {
      chunks.back().end = at + 1;
    } else if (is_in_chunk(tag)) {
      chunks.push_back({at, at + 1, tag.substr(1)});
    }
    is_open = has_prefix(tag, "BI");
  }
  return chunks;
}

}  // namespace

bool are_chunk_tags(std::span<const std::string> labels) {
  return std::ranges::any_of(labels, is_in_chunk) &&
         std::ranges::all_of(labels,
                             [](const std::string& tag) { return tag == "O" || is_in_chunk(tag); });
}

void count_chunks(MetricState& state, std::span<const std::string_view> predicted,
                  std::span<const std::string_view> truth) {
  const std::vector<Chunk> true_chunks = find_chunks(truth);
  state.add("true chunks", static_cast<double>(true_chunks.size()));
  for (const Chunk& chunk : find_chunks(predicted)) {
    state.add("predicted chunks", 1);
    if (std::ranges::binary_search(true_chunks, chunk)) state.add("right chunks", 1);
  }
}

double chunk_f1(const MetricState& state) {
  const double all = state.sum("predicted chunks") + state.sum("true chunks");
  return all == 0 ? 0 : 2 * state.sum("right chunks") / all;
}

}  // namespace troupe
