#include "core/data/encode/catalog.h"

#include <algorithm>
#include <numeric>

#include "core/data/encode/dataset.h"

namespace troupe::data {

Catalog::Catalog(const Encoding& encoding, int items_field)
    : trained_(encoding.vocabulary(items_field)) {
  if (encoding.fields[items_field].is_keyed) {
    std::ranges::transform(trained_.tokens(), std::back_inserter(keys_), RawKey::of);
  }
  Dataset described(encoding);
  const auto add = [&](const RecordBatch& batch) { described.add(batch); };
  for (const std::string& item : encoding.format->describe_items(trained_.tokens(), add)) {
    cold_.add(item);
  }

  std::vector<Index> all(described.size());
  std::iota(all.begin(), all.end(), 0);
  features_ = described.gather(all);
  for (std::size_t field = 0; field < features_.size(); ++field) {
    if (encoding.fields[field].subject != Subject::kItem) features_[field] = Ragged(0);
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
