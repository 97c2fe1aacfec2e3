#include "core/config/column_groups.h"

#include <algorithm>
#include <set>

#include "core/base/suggest.h"
#include "core/config/formats.h"
#include "core/config/model_spec.h"
#include "core/config/schema.h"
#include "core/config/tables.h"
#include "core/data/formats/table_columns.h"

namespace troupe::config {
namespace {

// Each is a field, and fields are checked in pairs.
constexpr std::size_t kMostColumnsInGroup = 1000;

bool is_same_name(std::string_view one, std::string_view other) {
  return data::lowercase(one) == data::lowercase(other);
}

/// Chooses among the columns of the training data.
class ColumnChooser {
 public:
  explicit ColumnChooser(const Document& document) : options_(document.config.data()) {
    std::vector<data::TableColumn> targets;
    for (const FieldUse& use : field_uses(document.config)) {
      const std::string& column = column_of_use(document.config, use);
      if (use.is_target) {
        targets.push_back({.name = column, .name_in_files = name_in_files(column)});
      }
      // What a metric is grouped by may be a feature too.
      if (use.column.empty()) taken_.insert({data::lowercase(column), data::lowercase(use.pair)});
    }
    if (options_.format() == Data::EVENTS) {
      find_columns_of_items(document);
    } else {
      const std::vector<Path> files(options_.train().begin(), options_.train().end());
      found_ = data::find_table_columns(files, dialect_of(document), targets);
      if (found_.empty()) {
        document.locations.fail("data.train", "there are no examples to train on");
      }
    }
    for (data::FoundColumn& column : found_) column.name = name_in_config(column.name);
    // The order of a file's columns then changes nothing.
    std::ranges::sort(found_, {}, [](const auto& column) { return data::lowercase(column.name); });
  }

  /// In the order of the patterns.
  [[nodiscard]] std::vector<data::FoundColumn> choose(const ColumnGroup& group) const {
    std::set<std::string> passed;
    for (const std::string& pattern : group.except()) {
      for (const auto& column : matching(pattern)) passed.insert(data::lowercase(column.name));
    }
    std::vector<data::FoundColumn> chosen;
    const auto take = [&](data::FoundColumn column) {
      if (passed.insert(data::lowercase(column.name)).second) chosen.push_back(std::move(column));
    };
    for (const std::string& pattern : group.select()) {
      // A name may also be that of a nested key, or of a folder's column. The reader checks it.
      if (const data::FoundColumn* named = find(pattern);
          named != nullptr || !is_pattern(pattern)) {
        take({pattern, named != nullptr && named->is_real});
        continue;
      }
      if (found_.empty() && group.has_add_to()) continue;
      for (const data::FoundColumn& column : matching(pattern)) {
        if (!taken_.contains(data::lowercase(column.name))) take(column);
      }
    }
    if ((chosen.empty() && !group.has_add_to()) || chosen.size() > kMostColumnsInGroup) {
      throw InputError("a group has 1 to {} columns, but this one has {}", kMostColumnsInGroup,
                       chosen.size());
    }
    return chosen;
  }

  [[nodiscard]] bool holds_numbers(const data::FoundColumn& column) const {
    const ColumnType* given = given_type(options_, column.name);
    if (given == nullptr) return column.is_real;
    return data::TableColumn{.type = static_cast<data::ColumnType>(given->type())}.holds_numbers();
  }

  [[nodiscard]] bool has(const std::string& column) const { return find(column) != nullptr; }

 private:
  void find_columns_of_items(const Document& document) {
    const auto join = std::ranges::find(options_.join(), "item", &Join::key);
    if (join == options_.join().end()) return;
    const data::TableColumn key{
        .name = "item",
        .name_in_files = join->has_key_column() ? join->key_column() : name_in_files("item"),
        .is_key_of_join = true};
    const std::vector<Path> files(join->files().begin(), join->files().end());
    found_ = data::find_table_columns(files, dialect_of(document, *join), {&key, 1});
    std::erase_if(found_,
                  [&](const auto& column) { return is_same_name(column.name, key.heading()); });
    taken_.insert(
        {"item", "user", "timestamp", std::string(data::kTimeGap)});  // These come from the log.
  }

  [[nodiscard]] std::string name_in_files(const std::string& column) const {
    const auto given = std::ranges::find(options_.column_names(), column, &ColumnName::key);
    return given == options_.column_names().end() ? "" : given->name();
  }

  /// Files may have a name in any case, but the config's keys are compared as they are spelt.
  [[nodiscard]] std::string name_in_config(const std::string& heading) const {
    for (const ColumnName& given : options_.column_names()) {
      if (is_same_name(given.name(), heading)) return given.key();
    }
    for (const ColumnType& given : options_.column_types()) {
      if (is_same_name(given.key(), heading)) return given.key();
    }
    for (const Field& given : options_.fields()) {
      if (is_same_name(given.key(), heading)) return given.key();
    }
    return heading;
  }

  [[nodiscard]] const data::FoundColumn* find(const std::string& name) const {
    const auto found = std::ranges::find_if(
        found_, [&](const data::FoundColumn& column) { return is_same_name(column.name, name); });
    return found == found_.end() ? nullptr : &*found;
  }

  /// At least one.
  [[nodiscard]] std::vector<data::FoundColumn> matching(const std::string& pattern) const {
    if (const data::FoundColumn* named = find(pattern)) return {*named};
    std::vector<data::FoundColumn> matches;
    std::vector<std::string> names;
    for (const data::FoundColumn& column : found_) {
      if (matches_pattern(pattern, names.emplace_back(column.name))) matches.push_back(column);
    }
    if (!matches.empty()) return matches;
    throw InputError("no column of the training data matches '{}'; {}", pattern,
                     suggest(pattern, names));
  }

  const Data& options_;
  std::vector<data::FoundColumn> found_;
  std::set<std::string> taken_;  ///< By the other layers, in lower case.
};

/// A column is one field, however many groups it is in.
void check_group_options(const Config& config, const Field& own, const std::string& column) {
  if (own.has_column() || own.has_subword_model()) {
    throw InputError("`column` and `subword_model` are for single fields, in data.fields");
  }
  const Field* earlier = options_in_group(config, column);
  const auto is_plain = [&](const FieldDescriptor* key) { return is_default(own, key); };
  if (earlier == nullptr || earlier->SerializeAsString() == own.SerializeAsString() ||
      std::ranges::all_of(visible_fields(own), is_plain)) {
    return;
  }
  throw InputError("'{}' is in an earlier group too, and has its options from there", column);
}

/// Unless it is given a type, a cell of a table of items is a list, of which one id is a case.
void join_to_events(const std::string& column, bool is_number, Data& options) {
  Join& join = *std::ranges::find(*options.mutable_join(), "item", &Join::key);
  if (std::ranges::count(join.columns(), column) == 0) join.add_columns(column);
  if (is_number || given_type(options, column) != nullptr) return;
  ColumnType& type = *options.add_column_types();
  type.set_key(column);
  type.set_type(ColumnType::LIST);
}

}  // namespace

void find_grouped_columns(Document& document) {
  Config& config = document.config;
  if (std::ranges::none_of(config.model(), &Layer::has_columns)) return;
  const bool is_events = config.data().format() == Data::EVENTS;
  if (config.data().format() != Data::TABLE && !is_events) {
    document.locations.fail("data.format", "a group of columns needs the table format, or events");
  }
  for (Layer& layer : *config.mutable_model()) {
    if (!layer.has_columns()) continue;
    layer.mutable_columns()->clear_id_columns();
    layer.mutable_columns()->clear_number_columns();
  }
  const ColumnChooser chooser(document);
  for (Layer& layer : *config.mutable_model()) {
    if (!layer.has_columns()) continue;
    ColumnGroup& group = *layer.mutable_columns();
    document.locations.blame("model." + layer.key() + ".columns", [&] {
      for (const data::FoundColumn& column : chooser.choose(group)) {
        const bool is_number = chooser.holds_numbers(column);
        check_group_options(config, is_number ? group.numbers() : group.ids(), column.name);
        is_number ? group.add_number_columns(column.name) : group.add_id_columns(column.name);
        if (is_events && chooser.has(column.name)) {
          join_to_events(column.name, is_number, *config.mutable_data());
        }
      }
    });
  }
}

const Field* options_in_group(const Config& config, const std::string& column) {
  for (const Layer& layer : config.model()) {
    const ColumnGroup& group = layer.columns();
    if (std::ranges::count(group.id_columns(), column) > 0) return &group.ids();
    if (std::ranges::count(group.number_columns(), column) > 0) return &group.numbers();
  }
  return nullptr;
}

}  // namespace troupe::config
