#include "core/data/batch/delay.h"

#include "core/data/formats/special_tokens.h"

namespace troupe::data {

Ragged delayed(const Ragged& field, std::span<const double> first_numbers) {
  const bool has_lists = field.offsets.size() == 2;
  const Index width = std::ssize(first_numbers);
  Ragged later(field.offsets.size());
  later.offsets.front() = field.offsets.front();
  const auto copy = [](const auto& from, Index first, Index end, auto& to) {
    if (!from.empty()) to.insert(to.end(), from.begin() + first, from.begin() + end);
  };
  for (std::size_t example = 1; example < field.offsets.front().size(); ++example) {
    Index first = field.offsets.front()[example - 1];
    Index end = field.offsets.front()[example] - 1;
    if (end < first) continue;
    if (has_lists) {
      const std::vector<Index>& lists = field.offsets.back();
      const Index shift = std::ssize(later.ids) - lists[first];
      for (Index at = first; at <= end; ++at) later.offsets.back().push_back(lists[at] + shift);
      first = lists[first];
      end = lists[end];
    } else {
      later.ids.push_back(kUnknownId);
      if (!field.keys.empty()) later.keys.push_back(RawKey::of(kEndToken));
      if (!field.numbers.empty()) copy(first_numbers, 0, width, later.numbers);
    }
    copy(field.ids, first, end, later.ids);
    copy(field.keys, first, end, later.keys);
    copy(field.numbers, first * width, end * width, later.numbers);
  }
  return later;
}

}  // namespace troupe::data
