#include "core/data/encode/catalog.h"

#include <algorithm>

#include "core/base/numbers_from.h"
#include "core/data/encode/dataset.h"
#include "core/data/encode/field_profile.h"

namespace troupe::data {

Catalog::Catalog(const Encoding& encoding, int items_field)
    : trained_(encoding.vocabulary(items_field)) {
  if (encoding.fields[items_field].is_keyed) {
    std::ranges::transform(trained_.tokens(), std::back_inserter(keys_), RawKey::of);
  }
  Dataset described(encoding);
  const auto add = [&](const RecordBatch& batch) { described.add(batch); };
  const auto [table, others, lacking] = encoding.format->describe_items(trained_.tokens(), add);
  for (const std::string& item : others) cold_.add(item);
  if (!lacking.empty()) {
    const Index count = trained_.size() - (kEndId + 1);
    warnings_.push_back(
        format_message("{}: there is no row for {} of the {} items of the training data, such as "
                       "'{}', so they have no features",
                       table.string(), lacking.size(), count, lacking.front()));
    if (std::ssize(lacking) == count) throw InputError("{}", warnings_.back());
  }

  features_ = described.gather(numbers_from(0, described.size()));
  for (int index = 0; index < std::ssize(features_); ++index) {
    const Field& field = encoding.fields[index];
    Ragged& values = features_[index];
    if (field.subject != Subject::kItem) values = Ragged(0);
    if (values.ids.empty()) continue;
    UnknownTokens unknown;
    unknown.add(field, encoding.vocabulary(index), values.ids);
    std::ranges::move(unknown.warnings(field, table.string()), std::back_inserter(warnings_));
    // The special items have average numbers, as the place before a history has.
    for (Index item = 0; field.standardize && item <= kEndId; ++item) {
      std::ranges::copy(encoding.statistics.at(field.name).means,
                        &values.numbers.at(item * field.width));
    }
  }
}

const std::string& Catalog::name(Index item) const {
  return is_cold(item) ? cold_.tokens()[item - trained_.size()] : trained_.tokens()[item];
}

Index Catalog::find(std::string_view name) const {
  if (const std::optional<Index> item = trained_.find(name)) return *item;
  const std::optional<Index> item = cold_.find(name);
  return item ? trained_.size() + *item : kUnknownId;
}

void make_catalog(Encoding& encoding) {
  const auto items = std::ranges::find_if(encoding.fields, &Field::has_catalog);
  if (items == encoding.fields.end()) return;
  encoding.catalog = std::make_shared<Catalog>(encoding, encoding.index_of(items->name));
}

}  // namespace troupe::data
