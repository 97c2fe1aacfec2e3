#include "core/data/encode/cached_dataset.h"

#include <malloc.h>

#include <algorithm>

#include "core/base/activity.h"
#include "core/base/random.h"
#include "core/data/encode/first_pass.h"
#include "core/data/encode/prepare.h"
#include "core/data/encode/prepared_data.h"

namespace troupe::data {
namespace {

bool is_worth_caching(const Preparation& preparation, const Cache& cache) {
  std::uintmax_t bytes = 0;
  for (const Path& file : preparation.files()) {
    std::error_code is_no_file;
    bytes += std::filesystem::file_size(file, is_no_file);
    if (is_no_file) return false;
  }
  // Even a small dev set would make every rank read a large vocabulary.
  constexpr std::uintmax_t kBytesOfToken = 16;
  for (const auto& [name, vocabulary] : preparation.known) {
    if (vocabulary.is_stored()) bytes += kBytesOfToken * vocabulary.size();
  }
  return bytes >= cache.fewest_bytes;
}

/// Everything that shapes the ids, but for what the files hold. When that changes, the new file of
/// the cache takes the place of the old.
std::uint64_t name_of(const Preparation& preparation, std::string_view settings) {
  const Source& source = preparation.source;
  RandomKey key = RandomKey(static_cast<int>(preparation.use))
                      .with(settings)
                      .with(source.takes ? 1 : 0)
                      .with(source.dropped_items)
                      .with(static_cast<int>(source.split));
  for (const Path& file : preparation.files()) {
    key = key.with(std::filesystem::absolute(file).lexically_normal().string());
  }
  for (const Field& field : preparation.fields) {
    key = key.with(field.subwords ? field.subwords->model() : "");
  }
  for (const Vocabularies* vocabularies :
       {&preparation.known, &preparation.given.inherited, &preparation.given.added}) {
    key = key.with(vocabularies->size());
    for (const auto& [name, vocabulary] : *vocabularies) {
      key = key.with(name).with(vocabulary.digest());
    }
  }
  return key.bits();
}

/// The prepared data of some files as they are now.
class CacheEntry {
 public:
  CacheEntry(Preparation preparation, std::string_view settings, Cache cache)
      : preparation_(std::move(preparation)),
        cache_(std::move(cache)),
        name_(name_of(preparation_, settings)),
        fingerprint_(take_fingerprint()) {}

  BlockFilePtr get(Warnings& warnings) const {
    const Activity activity("the preparing of the data");
    const Recipe recipe{
        [&](const Workshop& workshop) { help_with_first_pass(preparation_, workshop); },
        [&](const Workshop& workshop, BlockWriter& writer) {
          prepare(preparation_, workshop, writer);
          if (take_fingerprint() == fingerprint_) return;
          throw InputError("{}: the data changed while it was read",
                           preparation_.source.files.front().string());
        }};
    BlockFilePtr file = cache_.get(name_, fingerprint_, recipe, warnings);
    ::malloc_trim(0);  // The threads' arenas would keep what counting the tokens took.
    return file;
  }

  [[nodiscard]] BlockFilePtr remake(const Damage& damage) const {
    if (take_fingerprint() != fingerprint_) {
      throw Damage("{}, and the files that it was prepared from have changed", damage.what());
    }
    Warnings warnings{fmt::format("{}, so the data is prepared again", damage.what())};
    BlockFilePtr file = get(warnings);
    if (preparation_.options.warn) std::ranges::for_each(warnings, preparation_.options.warn);
    return file;
  }

  /// The console is another's from now on.
  void show_no_progress() { preparation_.options.show = {}; }

 private:
  [[nodiscard]] std::uint64_t take_fingerprint() const {
    const Activity activity("the check of the data's files");
    const std::uint64_t content =
        cache_.hash_content(preparation_.files(), preparation_.options.threads_alone);
    return RandomKey(name_).with(kPreparedVersion).with(content).bits();
  }

  Preparation preparation_;
  Cache cache_;
  std::uint64_t name_;
  std::uint64_t fingerprint_;
};

std::shared_ptr<const PreparedData> load(Preparation preparation, std::string_view settings,
                                         const std::optional<Cache>& cache, Warnings& warnings) {
  if (!cache || !is_worth_caching(preparation, *cache)) {
    return std::make_shared<const PreparedData>(prepare_in_memory(std::move(preparation)));
  }
  const auto entry = std::make_shared<CacheEntry>(std::move(preparation), settings, *cache);
  BlockFilePtr file = entry->get(warnings);
  entry->show_no_progress();
  return std::make_shared<const PreparedData>(
      std::move(file), [entry](const Damage& damage) { return entry->remake(damage); });
}

}  // namespace

Dataset load_training_set(const Source& source, Encoding& encoding, const GivenTokens& given,
                          const std::optional<Cache>& cache, const PreparationOptions& options) {
  Warnings warnings;
  const std::shared_ptr<const PreparedData> prepared =
      load({source, encoding.format.get(), encoding.fields, encoding.vocabularies, given,
            Use::kTraining, options},
           encoding.settings, cache, warnings);
  prepared->teach(encoding);
  return {encoding, prepared, warnings};
}

Dataset load_scored_set(const Source& source, const Encoding& encoding,
                        const std::optional<Cache>& cache, const PreparationOptions& options) {
  Warnings warnings;
  const std::shared_ptr<const PreparedData> prepared = load({source,
                                                             encoding.format.get(),
                                                             encoding.fields,
                                                             encoding.vocabularies,
                                                             {},
                                                             Use::kScoring,
                                                             options},
                                                            encoding.settings, cache, warnings);
  return {encoding, prepared, warnings};
}

}  // namespace troupe::data
