#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/data/encode/encoding.h"
#include "core/data/encode/ragged.h"

namespace troupe::data {

/// The items that a model with an item tower can rank, with their features. Those of the vocabulary
/// keep their ids. After them come the cold ones, which only the table of items lists.
class Catalog {
 public:
  Catalog(const Encoding& encoding, int items_field);

  [[nodiscard]] Index size() const { return trained_.size() + cold_.size(); }
  [[nodiscard]] bool is_cold(Index item) const { return item >= trained_.size(); }
  [[nodiscard]] const std::string& name(Index item) const;
  /// kUnknownId if it has no such item.
  [[nodiscard]] Index find(std::string_view name) const;
  /// Of an item of the vocabulary, if the field is keyed.
  [[nodiscard]] RawKey key(Index item) const { return keys_[item]; }

  /// For a field whose subject is the item: an example of one event for each item.
  [[nodiscard]] Ragged features(int field, std::span<const Index> items) const {
    return features_[field].select(items);
  }

  [[nodiscard]] const Warnings& warnings() const { return warnings_; }

 private:
  Vocabulary trained_;
  Vocabulary cold_;
  std::vector<RawKey> keys_;
  std::vector<Ragged> features_;  ///< By field.
  Warnings warnings_;
};

/// Gives the encoding its catalog, if it is to have one, once its vocabularies are there.
void make_catalog(Encoding& encoding);

}  // namespace troupe::data
