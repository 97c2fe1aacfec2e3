#include "core/data/encode/cached_dataset.h"

#include <nlohmann/json.hpp>

#include "core/base/activity.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Use = Dataset::Use;

// The arrays of each field. After those of the last comes the summary, as CBOR.
enum Part : std::uint8_t { kIds, kKeys, kNumbers, kOffsets };
constexpr std::size_t kPartsOfField = kOffsets + RaggedView::kMostLevels;

bool is_worth_caching(const Source& source, const Cache& cache) {
  std::uintmax_t bytes = 0;
  for (const Path& file : source.files) {
    std::error_code is_no_file;
    bytes += fs::file_size(file, is_no_file);
    if (is_no_file) return false;
  }
  return !source.files.empty() && bytes >= cache.fewest_bytes;
}

RandomKey with_tokens(RandomKey key, const Vocabularies& vocabularies) {
  key = key.with(vocabularies.size());
  for (const auto& [name, vocabulary] : vocabularies) {
    key = key.with(name).with(vocabulary.size());
    for (const std::string& token : vocabulary.tokens()) key = key.with(token);
  }
  return key;
}

/// Everything that shapes the ids, but for what the files hold. When that changes, the new file of
/// the cache takes the place of the old.
RandomKey name_of(const Source& source, const Encoding& encoding, Use use) {
  RandomKey key = RandomKey(static_cast<int>(use))
                      .with(encoding.settings)
                      .with(source.takes ? 1 : 0)
                      .with(source.dropped_items);
  for (const Path& file : source.files) {
    key = key.with(fs::absolute(file).lexically_normal().string());
  }
  for (const Field& field : encoding.fields) {
    key = key.with(field.subwords ? field.subwords->model() : "");
  }
  return with_tokens(key, encoding.vocabularies);
}

/// Times and sizes can stay the same through a change, so the files are read. Another build may
/// tokenise in another way.
std::uint64_t fingerprint_of(const Source& source, RandomKey name) {
  RandomKey key = name.with(checksum_of_program());
  for (const Path& file : source.files) key = key.with(checksum_of(file));
  return key.bits();
}

Json to_json(const Vocabulary& vocabulary) {
  std::vector<Index> counts;
  for (Index id = 0; id < vocabulary.size(); ++id) counts.push_back(vocabulary.count(id));
  return {{"tokens", vocabulary.tokens()}, {"counts", counts}};
}

Vocabulary vocabulary_of(const Json& json) {
  Vocabulary vocabulary;
  const Json& counts = json.at("counts");
  for (const Json& token : json.at("tokens")) {
    vocabulary.add(token.get_ref<const std::string&>(), counts.at(vocabulary.size()));
  }
  return vocabulary;
}

Json to_json(const Dataset::Summary& summary) {
  Json unseen = Json::array();
  for (const Vocabulary& labels : summary.unseen_labels) unseen.push_back(to_json(labels));
  return {{"size", summary.size},
          {"unseen_labels", unseen},
          {"references", summary.references},
          {"warnings", summary.warnings}};
}

Dataset::Summary summary_of(const Json& json) {
  Dataset::Summary summary{.size = json.at("size")};
  for (const Json& labels : json.at("unseen_labels")) {
    summary.unseen_labels.push_back(vocabulary_of(labels));
  }
  json.at("references").get_to(summary.references);
  json.at("warnings").get_to(summary.warnings);
  return summary;
}

/// What build_vocabularies fills in.
Json what_was_learnt(const Encoding& encoding) {
  Json learnt{{"vocabularies", Json::object()}, {"subwords", Json::object()}};
  for (const auto& [name, vocabulary] : encoding.vocabularies) {
    learnt["vocabularies"][name] = to_json(vocabulary);
  }
  for (const Field& field : encoding.fields) {
    if (!field.subwords) continue;
    const std::string& model = field.subwords->model();
    learnt["subwords"][field.vocabulary] = Json::binary({model.begin(), model.end()});
  }
  return learnt;
}

void take_learnt(const Json& learnt, Encoding& encoding) {
  for (const auto& entry : learnt.at("vocabularies").items()) {
    encoding.vocabularies[entry.key()] = vocabulary_of(entry.value());
  }
  for (const auto& entry : learnt.at("subwords").items()) {
    const Json::binary_t& model = entry.value().get_binary();
    encoding.set_subwords(entry.key(), {model.begin(), model.end()});
  }
}

void write_dataset(const Source& source, const Encoding& encoding, Use use, ArrayWriter& writer) {
  const auto append = [&](std::size_t array, const auto& values) {
    writer.append(array, std::as_bytes(std::span(values)));
  };
  std::map<std::size_t, Index> ends;  // Of the offsets so far, by their array.
  const Dataset::Summary summary =
      Dataset::stream(encoding, source, use, [&](std::span<const Ragged> fields) {
        for (std::size_t first = 0; const Ragged& field : fields) {
          append(first + kIds, field.ids);
          append(first + kKeys, field.keys);
          append(first + kNumbers, field.numbers);
          for (std::size_t array = first + kOffsets; std::vector<Index> offsets : field.offsets) {
            const auto [end, is_first] = ends.try_emplace(array, 0);
            for (Index& offset : offsets) offset += end->second;
            end->second = offsets.back();
            append(array++, std::span(offsets).subspan(is_first ? 0 : 1));
          }
          first += kPartsOfField;
        }
      });
  Json json = to_json(summary);
  if (use == Use::kTraining) json["learnt"] = what_was_learnt(encoding);
  append(encoding.fields.size() * kPartsOfField, Json::to_cbor(json));
}

std::vector<RaggedView> fields_in(const ArrayFile& file, const Encoding& encoding) {
  std::vector<RaggedView> views;
  for (const Field& field : encoding.fields) {
    const std::size_t first = views.size() * kPartsOfField;
    views.push_back({field.levels().size(),
                     {file.array<Index>(first + kOffsets), file.array<Index>(first + kOffsets + 1)},
                     file.array<Index>(first + kIds),
                     file.array<RawKey>(first + kKeys),
                     file.array<double>(first + kNumbers)});
  }
  return views;
}

/// `prepare` makes the encoding whole by reading the source, and `restore` from a file's summary.
Dataset load(const Source& source, const Encoding& encoding, Use use, RandomKey name,
             const Cache& cache, const std::function<void()>& prepare,
             const std::function<void(const Json&)>& restore) {
  const Activity activity("the tokenising of the data");
  bool is_prepared = false;
  const auto prepare_once = [&] {
    if (!std::exchange(is_prepared, true)) prepare();
  };
  Warnings warnings;
  std::shared_ptr<const ArrayFile> file;
  if (is_worth_caching(source, cache)) {
    const std::uint64_t fingerprint = fingerprint_of(source, name);
    const auto write = [&](ArrayWriter& writer) {
      prepare_once();
      write_dataset(source, encoding, use, writer);
      if (fingerprint_of(source, name) == fingerprint) return;
      throw InputError("{}: the data changed while it was read", source.files.front().string());
    };
    file = cache.get(name.bits(), fingerprint, write, warnings);
  }
  const auto from_file = [&] {
    const std::span<const std::uint8_t> bytes = file->array<std::uint8_t>(file->size() - 1);
    const Json json = Json::from_cbor(bytes.begin(), bytes.end());
    if (file->is_large()) file->release_pages();
    if (!is_prepared) restore(json);
    return Dataset(encoding, summary_of(json), file, fields_in(*file, encoding));
  };
  if (!file) prepare_once();
  Dataset dataset = file ? from_file() : Dataset(encoding, source, use);
  dataset.add_warnings(warnings);
  return dataset;
}

}  // namespace

Dataset load_training_set(const Source& source, Encoding& encoding, const GivenTokens& given,
                          const Cache& cache) {
  const RandomKey name = with_tokens(
      with_tokens(name_of(source, encoding, Use::kTraining), given.inherited), given.added);
  return load(
      source, encoding, Use::kTraining, name, cache,
      [&] { build_vocabularies(source, encoding, given); },
      [&](const Json& summary) { take_learnt(summary.at("learnt"), encoding); });
}

Dataset load_scored_set(const Source& source, const Encoding& encoding, const Cache& cache) {
  if (!is_worth_caching(source, cache)) return {encoding, source, Use::kScoring};
  return load(
      source, encoding, Use::kScoring, name_of(source, encoding, Use::kScoring), cache, [] {},
      [](const Json& /*summary*/) {});
}

}  // namespace troupe::data
