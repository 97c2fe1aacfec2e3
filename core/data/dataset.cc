#include "core/data/dataset.h"

#include <algorithm>

#include "core/base/random.h"

namespace troupe::data {

void Source::for_each_example(const Format& format,
                              const std::function<void(const Example&)>& visit) const {
  Index number = 0;
  for (const Path& path : files) {
    LineReader reader(path);
    while (const std::optional<Example> example = format.read(reader, std::nullopt)) {
      if (example->is_blank) continue;
      if (!takes || takes(number)) visit(*example);
      ++number;
    }
  }
}

bool is_held_out(Index number, double share) {
  return RandomKey().with("held out").with(number).uniform() < share;
}

Index build_vocabularies(const Source& source, Encoding& encoding) {
  Index examples = 0;
  std::map<std::string, Vocabulary> counts;
  source.for_each_example(*encoding.format, [&](const Example& example) {
    for (const Field& field : encoding.fields)
      field.count_tokens(example, counts[field.vocabulary]);
    ++examples;
  });
  for (const Field& field : encoding.fields) {
    if (encoding.vocabularies.contains(field.vocabulary)) continue;
    std::vector<std::string_view> reserved;
    if (!field.is_target && !field.hash_words) reserved.push_back(kUnknownToken);
    encoding.vocabularies[field.vocabulary] =
        counts[field.vocabulary].pruned(reserved, field.min_count, field.max_size);
  }
  return examples;
}

Dataset::Dataset(const Encoding& encoding)
    : encoding_(&encoding), unseen_labels_(encoding.fields.size()) {
  for (const Field& field : encoding.fields) fields_.emplace_back(field.levels().size());
}

Dataset::Dataset(const Encoding& encoding, const Source& source) : Dataset(encoding) {
  source.for_each_example(*encoding.format, [&](const Example& example) { add(example); });
}

void Dataset::add(const Example& example) {
  for (int index = 0; index < std::ssize(fields_); ++index) {
    encoding_->fields[index].encode(example, encoding_->vocabulary(index), unseen_labels_[index],
                                    fields_[index]);
  }
  ++size_;
}

const std::string& Dataset::label(int field, Index id) const {
  const Vocabulary& known = encoding_->vocabulary(field);
  return id < known.size() ? known.tokens()[id] : unseen_labels_[field].tokens()[id - known.size()];
}

}  // namespace troupe::data
