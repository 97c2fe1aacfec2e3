#include "core/config/tables.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/base/suggest.h"
#include "core/config/formats.h"

namespace troupe::config {
namespace {

static_assert(ColumnType::VECTORS == static_cast<int>(data::ColumnType::kVectors));

using TableColumns = std::vector<data::TableColumn>;

/// The column's place. It is added unless it is there.
int add_column(data::TableColumn column, TableColumns& columns) {
  const auto place = std::ranges::find(columns, column.name, &data::TableColumn::name);
  if (place != columns.end()) return static_cast<int>(place - columns.begin());
  columns.push_back(std::move(column));
  return static_cast<int>(columns.size()) - 1;
}

int place_of_column(const TableColumns& columns, const std::string& name) {
  std::vector<std::string> names;
  for (const data::TableColumn& column : columns) {
    if (column.name == name) return static_cast<int>(names.size());
    names.push_back(column.name);
  }
  throw InputError("no layer reads the column '{}'; {}", name, suggest(name, names));
}

bool is_of_vectors(const ColumnType& given) {
  return given.type() == ColumnType::VECTOR || given.type() == ColumnType::VECTORS;
}

/// Of the columns that take their type from this entry. A pattern passes over the targets.
std::vector<int> places_typed_by(const Data& options, const ColumnType& given,
                                 const TableColumns& columns) {
  if (!is_pattern(given.key()) ||
      std::ranges::count(columns, given.key(), &data::TableColumn::name) > 0) {
    return {place_of_column(columns, given.key())};
  }
  if (given.has_aligned_with() || (is_of_vectors(given) && !given.has_width())) {
    throw InputError("a pattern cannot be aligned, and needs the width of its vectors");
  }
  std::vector<int> places;
  for (int place = 0; place < std::ssize(columns); ++place) {
    const data::TableColumn& column = columns[place];
    if (!column.is_target && given_type(options, column.name) == &given) places.push_back(place);
  }
  if (places.empty()) throw InputError("no layer reads a column that this pattern is for");
  return places;
}

void set_column_type(const ColumnType& given, data::TableColumn& column) {
  column.type = static_cast<data::ColumnType>(given.type());
  column.width = given.width();
  if (given.has_width() && !is_of_vectors(given)) throw InputError("only a vector has a width");
  if (column.is_target && (is_of_vectors(given) || given.type() == ColumnType::LISTS)) {
    throw InputError("a target cannot be a vector or a list of lists");
  }
}

void align_column(const Data& options, const ColumnType& given, TableColumns& columns) {
  const int leader = place_of_column(columns, given.aligned_with());
  data::TableColumn& column = columns[place_of_column(columns, given.key())];
  if (!column.is_sequence() || !columns[leader].is_sequence() ||
      given_type(options, given.aligned_with())->has_aligned_with()) {
    throw InputError("only a list or a text can be aligned, with one that is not itself");
  }
  column.aligned_with = leader;
}

void check_event_column(const ColumnType& given, const TableColumns& columns, int place) {
  if (place <= data::EventLog::kTime || columns[place].name == data::kTimeGap) {
    throw InputError("the type of this column is fixed");
  }
  if (given.type() == ColumnType::LISTS || given.type() == ColumnType::VECTORS ||
      given.has_aligned_with()) {
    throw InputError(
        "an event's column is an id, a number, a vector, a list or a text, and is aligned with the "
        "items by itself");
  }
}

void add_join(const Join& given, data::EventsSpec& spec, std::set<int>& joined) {
  if (given.files().empty()) throw InputError("`files` should name the table");
  if (given.columns().empty()) {
    throw InputError(
        "the model reads no column of this table; `columns` names those that it does, or a group "
        "takes them by a pattern in training");
  }
  data::EventsSpec::Join& join = spec.joins.emplace_back(
      data::EventsSpec::Join{.key = add_column({.name = given.key()}, spec.columns),
                             .key_heading = given.key_column(),
                             .files = {given.files().begin(), given.files().end()}});
  for (const std::string& name : given.columns()) {
    const int column = join.columns.emplace_back(place_of_column(spec.columns, name));
    if (column <= data::EventLog::kTime || name == data::kTimeGap) {
      throw InputError("'{}' comes from the log, and cannot be joined to it", name);
    }
    if (!joined.insert(column).second) throw InputError("'{}' is in another table too", name);
  }
}

data::EventSplit event_split(const Document& document) {
  const Data& options = document.config.data();
  const auto instant = [&](const std::string& key, const std::string& text) {
    return document.locations.blame(key, [&] { return data::Instant::of(text); });
  };
  data::EventSplit split;
  if (options.dev().has_from()) split.dev_from = instant("data.dev.from", options.dev().from());
  if (options.has_test_from()) split.test_from = instant("data.test_from", options.test_from());
  if (options.has_longest_history()) split.longest = options.longest_history();
  split.targets = options.targets();
  if (options.test_items() > 0 && options.test_items() < options.targets()) {
    document.locations.fail("data.test_items",
                            "should be at least data.targets, or training sees some of the test");
  }
  if (split.test_from && options.test_items() > 0) {
    document.locations.fail("data.test_from", "set data.test_items to 0 for a test by time");
  }
  if (split.test_from && split.dev_from >= split.test_from) {
    document.locations.fail("data.dev.from", "should be before data.test_from");
  }
  return split;
}

/// Of the first vector in the files, or 0 if they have none.
Index first_width(const data::Format& table, std::span<const Path> files) {
  struct Found : std::exception {};
  Index width = 0;
  const auto look = [&](const data::RecordBatch& batch) {
    const data::Cells& cells = batch.column(0);
    for (Index record = 0; record < batch.size(); ++record) {
      const Index vectors = cells.first_list(record + 1) - cells.first_list(record);
      width = vectors > 0 ? cells.start_of_list(1) : cells.start(record + 1);
      if (width > 0) throw Found();
    }
  };
  try {
    for (const data::Part& part : table.split(files, data::Part::kToTheEnd)) table.read(part, look);
  } catch (const Found&) {
    return width;
  }
  return 0;
}

Index find_width(const Document& document, const ColumnType& given) {
  const Data& options = document.config.data();
  const std::unique_ptr<data::Format> table = data::table_format(
      {{.name = given.key(), .type = static_cast<data::ColumnType>(given.type())}});
  for (const ColumnName& name : options.column_names()) {
    if (name.key() == given.key()) table->rename_in_files(name.key(), name.name());
  }
  for (const Join& join : options.join()) {
    if (std::ranges::count(join.columns(), given.key()) == 0) continue;
    table->set_dialect(dialect_of(document, join));
    return first_width(*table, std::vector<Path>(join.files().begin(), join.files().end()));
  }
  table->set_dialect(dialect_of(document));
  return first_width(*table, std::vector<Path>(options.train().begin(), options.train().end()));
}

}  // namespace

bool is_pattern(std::string_view name) { return name.find_first_of("*?[") != std::string::npos; }

bool matches_pattern(const std::string& pattern, const std::string& column) {
  return ::fnmatch(data::lowercase(pattern).c_str(), data::lowercase(column).c_str(), 0) == 0;
}

const ColumnType* given_type(const Data& options, const std::string& column) {
  const auto& all = options.column_types();
  auto found = std::ranges::find(all, column, &ColumnType::key);
  if (found != all.end()) return &*found;
  found = std::ranges::find_if(all, [&](const ColumnType& given) {
    return is_pattern(given.key()) && matches_pattern(given.key(), column);
  });
  return found == all.end() ? nullptr : &*found;
}

TableColumns table_columns(const Document& document, std::span<const FieldUse> uses,
                           TableColumns columns) {
  for (const FieldUse& use : uses) {  // The inputs come first.
    const bool is_number =
        use.content == data::Content::kNumbers || use.content == data::Content::kTruths;
    const data::ColumnType of_tokens =
        use.encoder ? data::ColumnType::kText : data::ColumnType::kId;
    add_column({.name = column_of_use(document.config, use),
                .type = is_number ? data::ColumnType::kNumber : of_tokens,
                .is_target = use.is_target},
               columns);
    if (!use.pair.empty()) add_column({.name = use.pair, .type = of_tokens}, columns);
  }
  const Data& options = document.config.data();
  for (const ColumnType& given : options.column_types()) {
    document.locations.blame("data.column_types." + given.key(), [&] {
      for (const int place : places_typed_by(options, given, columns)) {
        if (options.format() == Data::EVENTS) check_event_column(given, columns, place);
        set_column_type(given, columns[place]);
      }
    });
  }
  for (const ColumnType& given : options.column_types()) {
    if (!given.has_aligned_with()) continue;
    document.locations.blame("data.column_types." + given.key() + ".aligned_with",
                             [&] { align_column(options, given, columns); });
  }
  return columns;
}

data::EventsSpec events_spec(const Document& document, std::span<const FieldUse> uses) {
  const auto column_of = std::bind_front(column_of_use, std::cref(document.config));
  const auto is_of_item = [&](const FieldUse& use) {
    return use.is_generated && column_of(use) == "item";
  };
  data::EventsSpec spec{.items_name = std::ranges::any_of(uses, is_of_item) ? "item" : "items",
                        .split = event_split(document)};
  std::vector<FieldUse> features;
  std::ranges::copy_if(uses, std::back_inserter(features), [&](const FieldUse& use) {
    return column_of(use) != "user" && column_of(use) != spec.items_name;
  });
  spec.columns = table_columns(document, features, {{"user"}, {"item"}, {"timestamp"}});
  for (const FieldUse& use : features) {
    const int column = place_of_column(spec.columns, column_of(use));
    if (std::ranges::count(spec.features, column) == 0) spec.features.push_back(column);
  }

  std::set<int> joined;
  const auto& joins = document.config.data().join();
  for (const Join& join : joins) {
    document.locations.blame("data.join." + join.key(), [&] { add_join(join, spec, joined); });
    spec.joins.back().dialect = dialect_of(document, join);
  }
  for (const data::EventsSpec::Join& join : spec.joins) {
    const data::TableColumn& key = spec.columns[join.key];
    if (!joined.contains(join.key) && key.name != data::kTimeGap && key.list_depth() == 0) continue;
    document.locations.fail("data.join." + key.name,
                            "a key should be a column of the log that holds one value");
  }
  return spec;
}

void find_vector_widths(Document& document) {
  constexpr Index kWidestVector = 1 << 16;
  Data& options = *document.config.mutable_data();
  if (options.format() != Data::TABLE && options.format() != Data::EVENTS) return;
  for (ColumnType& given : *options.mutable_column_types()) {
    if (!is_of_vectors(given) || given.has_width()) continue;
    const Index width = find_width(document, given);
    if (width < 1 || width > kWidestVector) {
      document.locations.fail("data.column_types." + given.key(),
                              "a vector should have 1 to {} numbers, but the data's first has {}",
                              kWidestVector, width);
    }
    given.set_width(static_cast<int>(width));
  }
}

}  // namespace troupe::config
