#include "core/data/encode/field_profile.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/numbers_from.h"

namespace troupe::data {
namespace {

constexpr Index kSampledStretches = 64;
constexpr Index kStretchExamples = 32;
// Of a stretch too, since one line may hold a whole book.
constexpr Index kMostSampledValues = 1 << 15;
// With fewer, a share means little.
constexpr Index kFewestToJudge = 20;

double share_of(Index part, Index whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string percent(double share) {
  const bool is_extreme = (share > 0 && share < 0.01) || (share > 0.99 && share < 1);
  return fmt::format("{:.{}f}%", 100 * share, is_extreme ? 2 : 0);
}

/// What tells two of a field's values apart.
std::uint64_t identity_at(const Ragged& some, std::size_t at) {
  if (!some.numbers.empty()) return std::bit_cast<std::uint64_t>(some.numbers[at] + 0.0);
  return some.keys.empty() ? some.ids[at] : some.keys[at].hash();
}

Index values_in(const Ragged& some) {
  return std::max(std::ssize(some.ids), std::ssize(some.numbers));
}

Index seen_once(const Vocabulary& known) {
  Index lone = 0;
  known.for_each([&](std::string_view /*token*/, Index count) { lone += count == 1 ? 1 : 0; });
  return lone;
}

/// The user did not name it.
bool is_internal(const Field& field) {
  return field.is_auxiliary() || field.subject == Subject::kLaterItems;
}

bool is_input(const Field& field) { return !field.is_target || field.is_generated; }

/// Those that an example has even if its text is empty.
Index own_tokens(const Field& field) {
  if (field.encoder) return field.encoder->second_column ? 3 : 2;
  return field.is_generated && !field.is_endless ? 1 : 0;
}

}  // namespace

void UnknownTokens::add(const Field& field, const Vocabulary& known, std::span<const Index> ids) {
  if (!field.has_vocabulary() || !is_input(field)) return;
  const Index size = known.size();
  for (const Index id : ids) {
    const bool is_token = id < size && !(field.is_generated && id == kEndId);
    tokens_ += is_token ? 1 : 0;
    unknown_ += id == field.unknown_id() ? 1 : 0;
  }
}

double UnknownTokens::share() const { return share_of(unknown_, tokens_); }

Warnings UnknownTokens::warnings(const Field& field, std::string_view where) const {
  if (2 * tokens_ < kFewestToJudge || share() <= 0.5) return {};
  return {format_message(
      "{} of the tokens of '{}' in {} are unknown to the model; are they spelt, split and encoded "
      "as in training?",
      percent(share()), field.name, where)};
}

void FieldProfile::add(const Field& field, const Vocabulary& known, const Ragged& some,
                       Index count) {
  examples += count;
  for (Index example = 0; example < count; ++example) {
    empty_examples += some.start(example + 1) - some.start(example) == own_tokens(field) ? 1 : 0;
  }
  unknown.add(field, known, some.ids);
  for (Index at = 0; at < std::min(values_in(some), kMostSampledValues); ++at) {
    if (!some.numbers.empty() && std::isnan(some.numbers[at])) continue;
    ++values;
    ++counts[identity_at(some, at)];
    if (some.numbers.empty()) continue;
    const double number = some.numbers[at];
    const auto so_far = static_cast<double>(values);
    lowest = std::min(lowest, number);
    highest = std::max(highest, number);
    mean += number / so_far - mean / so_far;
    mean_size += (std::abs(number) - mean_size) / so_far;
  }
}

DataProfile::DataProfile(const Dataset& dataset)
    : dataset_(dataset), fields_(dataset.encoding().fields.size()) {
  const Index size = dataset.size();
  if (size == 0) return;
  first_ = dataset.gather(numbers_from(0, 1));
  const Index stride = std::max(kStretchExamples, (size - 1) / kSampledStretches + 1);
  for (Index first = 0; first < size; first += stride) {
    Index end = first;
    for (Index tokens = 0;
         end < std::min(first + kStretchExamples, size) && tokens < kMostSampledValues;) {
      tokens += dataset.tokens(end++);
    }
    const std::vector<Ragged> stretch = dataset.gather(numbers_from(first, end));
    for (int index = 0; index < std::ssize(fields_); ++index) {
      fields_[index].add(field(index), known(index), stretch[index], end - first);
    }
  }
}

std::vector<std::string> DataProfile::lines() const {
  if (first_.empty()) return {};
  const Index sampled = fields_.front().examples;
  std::vector<std::array<std::string, 3>> rows{
      {"field",
       sampled == dataset_.size() ? "holds" : fmt::format("holds (in a sample of {})", sampled),
       "the first example"}};
  std::array<std::size_t, 2> widths{};
  for (int index = 0; index < std::ssize(fields_); ++index) {
    if (is_internal(field(index))) continue;
    rows.push_back({excerpt(field(index).name), describe(index), spell_first(index)});
  }
  for (const auto& row : rows) {
    for (const std::size_t at : {0, 1}) {
      widths[at] = std::max(widths[at], split_characters(row[at]).size());
    }
  }
  std::vector<std::string> lines;
  for (const auto& [name, holds, first] : rows) {
    lines.push_back(fmt::format("{:{}}  {:{}}  {}", name, widths[0], holds, widths[1], first));
  }
  return lines;
}

std::string DataProfile::describe(int index) const {
  const Field& one = field(index);
  const FieldProfile& profile = fields_[index];
  if (profile.values == 0) return "nothing";
  std::string text;
  if (one.content == Content::kNumbers) {
    text = fmt::format("numbers from {:.4g} to {:.4g}, mean {:.4g}", profile.lowest,
                       profile.highest, profile.mean);
  } else if (one.content == Content::kTruths) {
    const auto ones = profile.counts.find(1);
    text = fmt::format(
        "0 or 1, {} of them 1",
        percent(ones == profile.counts.end() ? 0 : share_of(ones->second, profile.values)));
  } else if (one.has_labels()) {
    const auto commonest = std::ranges::max_element(profile.counts, {}, [](const auto& entry) {
      return std::pair(entry.second, ~entry.first);
    });
    Ragged label(0);
    label.ids = {static_cast<Index>(commonest->first)};
    text = fmt::format(
        "{} label{}, {} of them {}", known(index).size(), known(index).size() == 1 ? "" : "s",
        percent(share_of(commonest->second, profile.values)), spell(index, label, 0));
  } else if (one.has_vocabulary()) {
    text = fmt::format("a vocabulary of {}", known(index).size());
    if (profile.unknown.share() > 0) {
      text += fmt::format(", {} unknown", percent(profile.unknown.share()));
    }
  } else {
    text = fmt::format("{} distinct {}", profile.counts.size(),
                       one.content == Content::kKeys ? "keys" : "ids");
  }
  if (one.levels().empty()) return text;
  text += fmt::format("; {:.1f} in an example", share_of(dataset_.entries(index), dataset_.size()));
  if (profile.empty_examples == 0) return text;
  return fmt::format("{}, none in {}", text,
                     percent(share_of(profile.empty_examples, profile.examples)));
}

std::string DataProfile::spell(int index, const Ragged& example, Index entry) const {
  constexpr std::size_t kMostCharacters = 40;
  const Field& one = field(index);
  if (one.content == Content::kNumbers) return fmt::format("{:.6g}", example.numbers[entry]);
  const Index id = example.ids[entry];
  std::string token;
  if (one.content == Content::kKeys) {
    token = token_of(example.keys[entry]);
  } else if (one.content != Content::kTokens) {
    return std::to_string(id);
  } else if (id < known(index).size()) {
    token = known(index).token(id);
  } else {
    token = one.keeps_unseen() ? dataset_.label(index, id) : fmt::format("#{}", id);
  }
  const TokenViews characters =
      split_characters(std::string_view(token).substr(0, 8 * kMostCharacters));
  if (characters.size() > kMostCharacters) {
    token = std::string(characters.front().begin(), characters[kMostCharacters].begin()) + "...";
  }
  token = as_cell(token);
  return token.empty() || token.find(' ') != std::string::npos ? '"' + token + '"' : token;
}

std::string DataProfile::spell_first(int index) const {
  constexpr std::size_t kMostBytes = 48;
  const Ragged& example = first_[index];
  // In a list of lists, a bar stands between the inner ones.
  const std::span<const Index> starts =
      example.offsets.size() == 2 ? std::span(example.offsets[1]) : std::span<const Index>();
  std::string text;
  for (Index entry = 0; entry < values_in(example); ++entry) {
    if (text.size() >= kMostBytes) return text + " ...";
    if (entry > 0) {
      text += example.numbers.empty() && std::ranges::binary_search(starts, entry) ? " | " : " ";
    }
    text += spell(index, example, entry);
  }
  return text;
}

Warnings DataProfile::warnings_for_training() const {
  constexpr Index kMostOfAKind = 3;
  Warnings all;
  if (first_.empty()) return all;
  for (const auto check : {&DataProfile::check_has_tokens, &DataProfile::check_varies,
                           &DataProfile::check_labels_repeat, &DataProfile::check_labels_differ,
                           &DataProfile::check_tokens_repeat, &DataProfile::check_scale}) {
    Index found = 0;
    std::string others;
    for (int index = 0; index < std::ssize(fields_); ++index) {
      std::string warning = (this->*check)(index);
      if (warning.empty()) continue;
      if (++found <= kMostOfAKind) {
        all.push_back(std::move(warning));
      } else {
        others += format_message("{}'{}'", others.empty() ? "" : ", ", field(index).name);
      }
    }
    if (!others.empty()) all.push_back(readable("the same holds for " + others));
  }
  return all;
}

Warnings DataProfile::warnings_for_scoring(std::string_view where) const {
  Warnings all;
  if (first_.empty()) return all;
  for (int index = 0; index < std::ssize(fields_); ++index) {
    std::ranges::move(fields_[index].unknown.warnings(field(index), where),
                      std::back_inserter(all));
    if (is_input(field(index)) && !is_internal(field(index)) &&
        dataset_.entries(index) == own_tokens(field(index)) * dataset_.size() &&
        !field(index).is_generated) {
      all.push_back(format_message("'{}' has no tokens at all in {}", field(index).name, where));
    }
  }
  return all;
}

std::string DataProfile::check_has_tokens(int index) const {
  const Field& one = field(index);
  if (is_internal(one)) return "";
  const bool has_empty_cells = one.content != Content::kNumbers &&
                               fields_[index].counts.size() == 1 && spell_first(index) == "\"\"";
  if (dataset_.entries(index) > own_tokens(one) * dataset_.size() && !has_empty_cells) return "";
  return format_message(
      "'{}' has no tokens at all; is it the right column, and is the delimiter right?", one.name);
}

std::string DataProfile::check_varies(int index) const {
  constexpr Index kExamplesAtOnce = 4096;
  const FieldProfile& profile = fields_[index];
  if (is_input(field(index)) || field(index).is_weight || dataset_.size() < 2 ||
      profile.counts.size() != 1 || profile.empty_examples > 0) {
    return "";
  }
  // The other class may be too rare for the sample.
  for (Index first = 0; first < dataset_.size(); first += kExamplesAtOnce) {
    const Ragged some = dataset_.gather(
        index, numbers_from(first, std::min(first + kExamplesAtOnce, dataset_.size())));
    for (Index at = 0; at < values_in(some); ++at) {
      if (!profile.counts.contains(identity_at(some, at))) return "";
    }
  }
  return format_message(
      "the target '{}' is {} in every training example, so there is only one {} to learn",
      field(index).name, spell(index, first_[index], 0),
      field(index).content == Content::kNumbers ? "number" : "class");
}

/// As when the columns are in another order, or cut at another delimiter.
std::string DataProfile::check_labels_repeat(int index) const {
  const Vocabulary& labels = known(index);
  if (!field(index).has_labels() || labels.size() < kFewestToJudge ||
      4 * labels.size() < dataset_.entries(index)) {
    return "";
  }
  const Index lone = seen_once(labels);
  if (2 * lone <= labels.size()) return "";
  return format_message(
      "{} of the {} labels occur only once, such as '{}'; is the data in the right format?", lone,
      labels.size(), labels.token(labels.size() - 1));
}

/// Such as "Pos", "pos" and "pos.", which become three classes.
std::string DataProfile::check_labels_differ(int index) const {
  // A tagger with more predicts lemmas or supertags, in which case and punctuation do matter.
  constexpr Index kMostTags = 300;
  constexpr Index kMostLabels = 100000;
  const Field& one = field(index);
  const auto is_tagged = [&](const Field& other) {
    return !other.is_target && !one.column_level.empty() && other.column_level == one.column_level;
  };
  const bool is_tags = std::ranges::any_of(dataset_.encoding().fields, is_tagged);
  if (!one.has_labels() || known(index).size() > (is_tags ? kMostTags : kMostLabels)) return "";
  std::unordered_map<std::string, std::string_view> by_gist;
  for (const std::string& label : known(index).tokens()) {
    const std::string gist = gist_of(label);
    if (gist.empty()) continue;
    if (const auto [other, is_new] = by_gist.try_emplace(gist, label); !is_new) {
      return format_message("the labels '{}' and '{}' are two classes", other->second, label);
    }
  }
  return "";
}

/// As when a sentence is read as one id. A row that only one example trains is of no use later.
std::string DataProfile::check_tokens_repeat(int index) const {
  constexpr double kMostLone = 0.85;
  const Field& one = field(index);
  const FieldProfile& profile = fields_[index];
  if (one.encoder) {
    const Warnings unknown = profile.unknown.warnings(one, "the training data");
    return unknown.empty() ? "" : unknown.front();
  }
  if (!is_input(one) || one.nests_under_words() || profile.values < kFewestToJudge) return "";
  double lone = 0;
  if (one.has_vocabulary() && profile.unknown.tokens() >= kFewestToJudge) {
    const double tokens =
        share_of(profile.unknown.tokens(), profile.examples) * static_cast<double>(dataset_.size());
    const double rare = profile.unknown.share();
    // A large vocabulary is read only if it could be so.
    if (rare + static_cast<double>(known(index).size()) / tokens < kMostLone) return "";
    const auto is_lone = [&](const auto& entry) {
      const auto id = static_cast<Index>(entry.first);
      return id != kUnknownId && id < known(index).size() && known(index).count(id) == 1;
    };
    lone =
        rare + share_of(std::ranges::count_if(profile.counts, is_lone), profile.unknown.tokens());
  } else if ((one.content == Content::kKeys || (one.hash_words && one.ngrams == 1)) &&
             profile.examples == dataset_.size()) {
    const auto is_lone = [](const auto& entry) { return entry.second == 1; };
    lone = share_of(std::ranges::count_if(profile.counts, is_lone), profile.values);
  }
  if (lone < kMostLone) return "";
  const std::string advice =
      one.column_level.empty()
          ? fmt::format(
                "each cell is one id; if it is text, set data.column_types.{} to text, and if a "
                "number, to number",
                dataset_.encoding().format->columns()[one.column].name)
          : fmt::format("for text without spaces, set data.fields.{}.units", one.name);
  return format_message("{} of the tokens of '{}' occur only once or are unknown; {}",
                        percent(lone), one.name, advice);
}

std::string DataProfile::check_scale(int index) const {
  constexpr double kFar = 1000;
  const Field& one = field(index);
  const double size = fields_[index].mean_size;
  const double largest = std::max(-fields_[index].lowest, fields_[index].highest);
  if (one.content != Content::kNumbers || one.is_weight || one.needs_statistics() || size == 0 ||
      (size < kFar && largest > 1 / kFar)) {
    return "";
  }
  return format_message(
      "the numbers of '{}' are around {:.2g}, which is too far from 1 to train well; see "
      "data.fields.{}.standardize and .log",
      one.name, size, one.name);
}

}  // namespace troupe::data
