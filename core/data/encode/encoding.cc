#include "core/data/encode/encoding.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/activity.h"
#include "core/base/random.h"
#include "core/data/encode/line_sample.h"

namespace troupe::data {
namespace {

constexpr std::size_t kMostSampledBytes = 32 << 20;

std::string line_of(const Tokens& words) { return fmt::format("{}", fmt::join(words, " ")); }

/// Fields that share a vocabulary share its subwords, which are learnt from them all.
void learn_subwords(const Source& source, Encoding& encoding) {
  for (const Field& field : encoding.fields) {
    if (field.units != Units::kSubwords || field.subwords) continue;
    LineSample sample(kMostSampledBytes);
    source.for_each_example(*encoding.format, [&](const Example& example) {
      for (const Field& other : encoding.fields) {
        if (other.vocabulary != field.vocabulary) continue;
        const std::string line = line_of(other.words(example));
        for (const std::string_view part : Subwords::stretches_of(line))
          sample.add(std::string(part));
      }
    });
    const std::vector<std::string>& lines = sample.lines();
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

std::optional<int> Encoding::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::nullopt : std::optional<int>(found - fields.begin());
}

int Encoding::index_of(std::string_view name) const {
  if (const std::optional<int> index = find(name)) return *index;
  throw Error("there is no field '{}'", name);
}

void Encoding::set_subwords(const std::string& name, std::string model) {
  const auto subwords = std::make_shared<const Subwords>(std::move(model));
  for (Field& field : fields) {
    if (field.vocabulary == name && field.units == Units::kSubwords) field.subwords = subwords;
  }
}

Warnings Source::for_each_example(const Format& format, const Format::Visitor& visit) const {
  const auto visit_shortened = [&](Example history) {
    Tokens& items = history.columns.back();
    if (items.size() <= dropped_items) return;
    items.resize(items.size() - dropped_items);
    visit(history);
  };
  std::uint64_t number = 0;
  return format.read_files(files, [&](const Example& example) {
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

void build_vocabularies(const Source& source, Encoding& encoding, const GivenTokens& given) {
  learn_subwords(source, encoding);
  Vocabularies counts;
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
    if (const auto old = given.inherited.find(field.vocabulary); old != given.inherited.end()) {
      vocabulary = extend(old->second, vocabulary, counted);
      for (Index id = 0; const std::string_view token : reserved) {
        if (vocabulary.find(token) == id++) continue;
        throw InputError("the inherited vocabulary '{}' has no place for the token {}",
                         field.vocabulary, token);
      }
    }
    if (const auto more = given.added.find(field.vocabulary); more != given.added.end()) {
      vocabulary = extend(vocabulary, more->second, counted);
    }
  }
}

}  // namespace troupe::data
