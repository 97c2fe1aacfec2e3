#include "core/data/dataset.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/activity.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

std::string line_of(const Tokens& words) { return fmt::format("{}", fmt::join(words, " ")); }

/// Fields that share a vocabulary share its subwords, which are learnt from them all.
void learn_subwords(const Source& source, Encoding& encoding) {
  for (const Field& field : encoding.fields) {
    if (field.units != Units::kSubwords || field.subwords) continue;
    std::vector<std::string> lines;
    source.for_each_example(*encoding.format, [&](const Example& example) {
      for (const Field& other : encoding.fields) {
        if (other.vocabulary == field.vocabulary) lines.push_back(line_of(other.words(example)));
      }
    });
    if (lines.empty()) return;
    const Activity activity("the learning of subwords", Activity::Kind::kTrusted);
    try {
      encoding.set_subwords(field.vocabulary, Subwords::learn(lines, field.subword_count));
    } catch (const InputError& error) {
      throw InputError("data.fields.{}: {}", field.name, error.what());
    }
  }
}

std::vector<std::string_view> reserved_tokens(const Encoding& encoding, const Field& field) {
  const auto generates = [&](const Field& other) {
    return other.is_generated && other.vocabulary == field.vocabulary;
  };
  if (std::ranges::any_of(encoding.fields, generates)) return {kUnknownToken, kEndToken};
  if (field.is_target || !field.has_vocabulary()) return {};
  return {kUnknownToken};
}

Vocabulary extend(const Vocabulary& old, const Vocabulary& fresh, const Vocabulary& counted) {
  Vocabulary both;
  for (const Vocabulary* part : {&old, &fresh}) {
    for (const std::string& token : part->tokens()) {
      const std::optional<Index> id = counted.find(token);
      if (!both.find(token)) both.add(token, id ? counted.count(*id) : 0);
    }
  }
  return both;
}

}  // namespace

void Encoding::set_subwords(const std::string& name, std::string model) {
  const auto subwords = std::make_shared<const Subwords>(std::move(model));
  for (Field& field : fields) {
    if (field.vocabulary == name && field.units == Units::kSubwords) field.subwords = subwords;
  }
}

void Source::for_each_example(const Format& format, const Format::Visitor& visit) const {
  const auto visit_shortened = [&](Example history) {
    Tokens& items = history.columns.back();
    if (items.size() <= dropped_items) return;
    items.resize(items.size() - dropped_items);
    visit(history);
  };
  std::uint64_t number = 0;
  format.read_files(files, [&](const Example& example) {
    if (example.is_blank) return;
    // The alternatives of one word go together, or the dev set would hold words of training.
    if (!takes ||
        takes(format.has_alternatives() ? hash_text(lowercase(line_of(example.columns[0])))
                                        : number)) {
      dropped_items == 0 ? visit(example) : visit_shortened(example);
    }
    ++number;
  });
}

bool is_held_out(std::uint64_t key, double share) {
  return RandomKey().with("held out").with(key).uniform() < share;
}

void build_vocabularies(const Source& source, Encoding& encoding,
                        const std::map<std::string, Vocabulary>& inherited) {
  learn_subwords(source, encoding);
  std::map<std::string, Vocabulary> counts;
  if (std::ranges::any_of(encoding.fields, &Field::has_vocabulary)) {
    source.for_each_example(*encoding.format, [&](const Example& example) {
      for (const Field& field : encoding.fields) {
        field.count_tokens(example, counts[field.vocabulary]);
      }
    });
  }
  for (const Field& field : encoding.fields) {
    if (encoding.vocabularies.contains(field.vocabulary)) continue;
    const Vocabulary& counted = counts[field.vocabulary];
    const std::vector<std::string_view> reserved = reserved_tokens(encoding, field);
    Vocabulary& vocabulary = encoding.vocabularies[field.vocabulary];
    vocabulary = counted.pruned(reserved, field.min_count, field.max_size);
    if (const auto old = inherited.find(field.vocabulary); old != inherited.end()) {
      vocabulary = extend(old->second, vocabulary, counted);
      for (Index id = 0; const std::string_view token : reserved) {
        if (vocabulary.find(token) == id++) continue;
        throw InputError("the inherited vocabulary '{}' has no place for the token {}",
                         field.vocabulary, token);
      }
    }
  }
}

Dataset::Dataset(const Encoding& encoding)
    : encoding_(&encoding), unseen_labels_(encoding.fields.size()) {
  for (const Field& field : encoding.fields) fields_.emplace_back(field.levels().size());
}

Dataset::Dataset(const Encoding& encoding, const Source& source, Use use) : Dataset(encoding) {
  const auto output = std::ranges::find_if(encoding.fields, &Field::is_generated);
  const bool keeps_references = use == Use::kScoring && output != encoding.fields.end() &&
                                !output->is_endless && encoding.fields.size() > 1;
  std::map<Tokens, Index> first_with_source;
  source.for_each_example(*encoding.format, [&](const Example& example) {
    if (keeps_references) {
      references_.emplace_back();
      Index holder = size_;
      if (encoding.format->has_alternatives()) {
        holder =
            first_with_source.try_emplace(encoding.fields[0].words(example), size_).first->second;
      }
      references_[holder].push_back(output->words(example));
    }
    add(example);
  });
}

void Dataset::add(const Example& example) {
  for (int index = 0; index < std::ssize(fields_); ++index) {
    encoding_->fields[index].encode(example, encoding_->vocabulary(index), unseen_labels_[index],
                                    fields_[index]);
  }
  ++size_;
}

std::uint64_t Dataset::digest() const {
  RandomKey key;
  const auto mix_in = [&](const auto& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    key = key.with(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  };
  for (const Ragged& field : fields_) {
    std::ranges::for_each(field.offsets, mix_in);
    mix_in(field.ids);
    mix_in(field.keys);
    mix_in(field.numbers);
  }
  for (const auto& [name, vocabulary] : encoding_->vocabularies) {
    std::ranges::for_each(vocabulary.tokens(), mix_in);
  }
  return key.bits();
}

const std::string& Dataset::label(int field, Index id) const {
  const Vocabulary& known = encoding_->vocabulary(field);
  return id < known.size() ? known.tokens()[id] : unseen_labels_[field].tokens()[id - known.size()];
}

}  // namespace troupe::data
