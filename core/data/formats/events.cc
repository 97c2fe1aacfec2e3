#include "core/data/formats/events.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "core/data/formats/joined_table.h"
#include "core/data/formats/packed_record.h"
#include "core/data/formats/records.h"
#include "core/data/formats/row_writer.h"
#include "core/data/formats/special_tokens.h"

namespace troupe::data {
namespace {

using Join = EventsSpec::Join;
using JoinedTables = std::vector<JoinedTable>;

const Join* join_of(const EventsSpec& spec, int column) {
  const auto found = std::ranges::find_if(
      spec.joins, [&](const Join& join) { return std::ranges::count(join.columns, column) > 0; });
  return found == spec.joins.end() ? nullptr : &*found;
}

/// The columns that the log's own files hold.
std::vector<int> log_columns(const EventsSpec& spec) {
  std::vector<int> own;
  for (int column = 0; column < std::ssize(spec.columns); ++column) {
    if (join_of(spec, column) == nullptr && spec.columns[column].name != kTimeGap) {
      own.push_back(column);
    }
  }
  return own;
}

int place_among(std::span<const int> columns, int column) {
  return static_cast<int>(std::ranges::find(columns, column) - columns.begin());
}

std::size_t record_width(const EventsSpec& spec) {
  return spec.features.size() + (spec.split.targets > 1 ? 3 : 2);
}

/// Adds one event's cell to a column of the row.
void add_cell(std::string_view packed, const TableColumn& column, int index, Row& row) {
  for (std::string_view entries = row.keep(packed); !entries.empty();) {
    row.columns[index].push_back(take_packed(entries, kEndOfEntry));
  }
  if (column.is_sequence()) row.end_list(index);
}

/// See Format::describe_items. `cells` is the item's row in the join's table, if it is to be shown.
void describe_item(const EventsSpec& spec, const Join& join, std::string_view item,
                   std::optional<std::string_view> cells, RowWriter& writer) {
  Row& row = writer.row();
  row.columns.front().push_back(row.keep(item));
  for (int index = 1; const int feature : spec.features) {
    const TableColumn& column = spec.columns[feature];
    if (cells && join_of(spec, feature) == &join) {
      add_cell(packed_cell(*cells, 1 + place_among(join.columns, feature)), column, index, row);
    } else if (column.is_sequence()) {
      row.end_list(index);
    } else {
      row.columns[index].assign(std::max<Index>(column.width, 1), kPlaceholder);
    }
    ++index;
  }
  row.columns.back().push_back(kUnknownToken);
  writer.end_row(0);
}

/// Turns histories into records.
class HistoryWriter {
 public:
  HistoryWriter(const EventsSpec& spec, std::span<const JoinedTable> tables, const Part& part,
                const RecordSource::BatchVisitor& visit)
      : spec_(spec),
        part_(part),
        name_(part.files.front().string() + (part.files.size() > 1 ? " and others" : "")),
        writer_({record_width(spec), name_, RecordBatch::Unit::kUser}, visit) {
    const std::vector<int> own = log_columns(spec);
    for (std::size_t at = 0; at < tables.size(); ++at) {
      lookups_.push_back({&spec.joins[at], &tables[at], place_among(own, spec.joins[at].key)});
    }
    for (const int column : spec.features) {
      const Join* join = join_of(spec, column);
      features_.push_back(join == nullptr ? Feature{column, nullptr, place_among(own, column)}
                                          : Feature{column, &lookups_[join - spec.joins.data()],
                                                    1 + place_among(join->columns, column)});
    }
  }

  void add(std::string_view user, std::span<const Event> history) {
    history_ = history;
    events_ += std::ssize(history);
    earliest_ = std::min(earliest_.value_or(history.front().time), history.front().time);
    for (Lookup& lookup : lookups_) lookup.look_up(history);
    if (part_.wanted) return add_record(user, {spec_.split.context(history)});
    std::vector<EventSplit::Example> examples;
    try {
      examples = spec_.split.examples(history, part_.split, part_.dropped_items);
    } catch (const InputError& error) {
      throw InputError("{}: user '{}': {}", name_, user, error.what());
    }
    for (const EventSplit::Example example : examples) add_record(user, example);
  }

  std::vector<Doubt> finish() {
    writer_.flush();
    const std::optional<Instant> end =
        spec_.split.dev_from ? spec_.split.dev_from : spec_.split.test_from;
    if (part_.split == Split::kTraining && end && earliest_ && *earliest_ >= *end) {
      throw InputError(
          "{}: no event is before the time {}, where training ends; the first is at {}. A date "
          "counts as its seconds since 1970",
          name_, end->number(), earliest_->number());
    }
    std::vector<Doubt> doubts;
    for (const Lookup& lookup : lookups_) {
      if (lookup.misses == 0) continue;
      doubts.push_back({.text = format_message("{}: there is no row for the {} '{}'; {} of {} "
                                               "events have no row, and get empty cells",
                                               lookup.join->files.front().string(),
                                               spec_.columns[lookup.join->key].name,
                                               lookup.first_miss, lookup.misses, events_)});
    }
    return doubts;
  }

 private:
  struct Lookup {
    void look_up(std::span<const Event> history) {
      rows.clear();
      for (const Event& event : history) {
        const std::string_view key = packed_entry(event.record, key_cell);
        const std::optional<std::string_view> row = table->find(key);
        if (!row && misses++ == 0) first_miss = key;
        rows.push_back(row.value_or(table->empty_row()));
      }
    }

    const Join* join;
    const JoinedTable* table;
    int key_cell;
    std::vector<std::string_view> rows;  ///< For each event of the history.
    Index misses = 0;
    std::string first_miss;
  };

  struct Feature {
    int column;
    const Lookup* lookup;  ///< Null for the log's own.
    int cell;              ///< In the event's record, or in the row that was looked up.
  };

  void add_record(std::string_view user, EventSplit::Example example) {
    Row& row = writer_.row();
    row.columns.front().push_back(row.keep(user));
    for (const Event& event : example.later) {
      row.columns[features_.size() + 1].push_back(
          row.keep(packed_entry(event.record, EventLog::kItem)));
    }
    for (const Event& event : example.events) {
      add_features(&event - history_.data());
      row.columns.back().push_back(row.keep(packed_entry(event.record, EventLog::kItem)));
    }
    // The event to be predicted needs a place. Of its features, only the user's are ever shown.
    if (part_.wanted) {
      add_features(history_.size() - 1);
      row.columns.back().push_back(kUnknownToken);
    }
    writer_.end_row(0);
  }

  void add_features(std::size_t at) {
    Row& row = writer_.row();
    const Event& event = history_[at];
    for (int index = 1; const auto& [column, lookup, cell] : features_) {
      TokenViews& tokens = row.columns[index];
      if (column == EventLog::kTime) {
        tokens.push_back(row.keep(event.time.number()));
      } else if (spec_.columns[column].name == kTimeGap) {
        Cells::Digits digits;
        const double gap = at == 0 ? 0 : event.time.since(history_[at - 1].time);
        tokens.push_back(row.keep(Cells::spell(gap, digits)));
      } else {
        add_cell(packed_cell(lookup == nullptr ? event.record : lookup->rows[at], cell),
                 spec_.columns[column], index, row);
      }
      ++index;
    }
  }

  const EventsSpec& spec_;
  const Part& part_;
  std::string name_;
  RowWriter writer_;
  std::vector<Lookup> lookups_;
  std::vector<Feature> features_;
  std::span<const Event> history_;
  Index events_ = 0;
  std::optional<Instant> earliest_;
};

/// Records that are all known before the first is given.
class HeldRows final : public Rows {
 public:
  void add(const RecordBatch& batch) {
    for (Index record = 0; record < batch.size(); ++record) {
      examples_.push_back(example_at(batch, record));
    }
  }

  bool next(Row& row) override {
    if (given_ == examples_.size()) return false;
    const Example& example = examples_[given_++];
    for (std::size_t column = 0; column < row.columns.size(); ++column) {
      row.columns[column].assign(example.columns[column].begin(), example.columns[column].end());
    }
    row.list_ends = example.list_ends;
    return true;
  }

 private:
  std::vector<Example> examples_;
  std::size_t given_ = 0;
};

class Events final : public Format {
 public:
  explicit Events(EventsSpec spec) : Format(spec.columns), spec_(std::move(spec)) {}

  [[nodiscard]] std::vector<Column> columns() const override {
    std::vector<Column> all{{"user", ""}};
    for (const int feature : spec_.features) {
      const TableColumn& column = spec_.columns[feature];
      const Join* join = join_of(spec_, feature);
      all.push_back({.name = column.name,
                     .level = "items",
                     .inner_level = column.is_sequence() ? "entries of " + column.name : "",
                     .width = std::max<Index>(column.width, 1),
                     .is_delayed = join == nullptr || join->key != EventLog::kUser});
      if (column.name == kTimeGap) all.back().subject = Subject::kTimeGap;
      if (join != nullptr && join->key == EventLog::kItem) all.back().subject = Subject::kItem;
    }
    if (spec_.split.targets > 1) {
      all.push_back({.name = kLaterItems, .level = kLaterItems, .subject = Subject::kLaterItems});
    }
    all.push_back({spec_.items_name, "items"});
    return all;
  }

  [[nodiscard]] std::vector<TableColumn> columns_to_predict(int /*wanted*/) const override {
    return columns_of_log();
  }

  [[nodiscard]] bool gathers_users() const override { return true; }
  [[nodiscard]] bool drops_items() const override { return true; }

  [[nodiscard]] std::vector<Path> other_files() const override {
    std::vector<Path> files;
    for (const Join& join : spec_.joins) std::ranges::copy(join.files, std::back_inserter(files));
    return files;
  }

  [[nodiscard]] std::span<const std::string> joined_tables() const override {
    std::call_once(has_copies_, [&] {
      const std::shared_ptr<const JoinedTables> tables = load_tables();
      for (const JoinedTable& table : *tables) copies_.push_back(table.to_json_lines());
    });
    return copies_;
  }

  void keep_joined_tables() override { kept_tables_ = load_tables(); }

  DescribedItems describe_items(const Tokens& items, const BatchVisitor& visit) const override {
    const auto join = std::ranges::find(spec_.joins, int{EventLog::kItem}, &Join::key);
    if (join == spec_.joins.end()) return {};
    const JoinedTable table = load_table(*join);
    RowWriter writer({record_width(spec_), join->files.front().string(), RecordBatch::Unit::kItem},
                     visit);
    DescribedItems found{.table = join->files.front()};
    for (const std::string& item : items) {
      std::optional<std::string_view> cells;
      if (&item - items.data() > kEndId) {
        cells = table.find(item);
        if (!cells) found.lacking.push_back(item);
        cells = cells.value_or(table.empty_row());
      }
      describe_item(spec_, *join, item, cells, writer);
    }
    const std::unordered_set<std::string_view> given(items.begin(), items.end());
    for (const std::string& cells : table.rows()) {
      const std::string_view item = packed_entry(cells, 0);
      if (item.empty() || given.contains(item)) continue;
      describe_item(spec_, *join, found.others.emplace_back(item), cells, writer);
    }
    writer.flush();
    return found;
  }

  [[nodiscard]] std::vector<Part> split(std::span<const Path> files,
                                        std::int64_t /*bytes*/) const override {
    if (files.empty()) return {};
    return {{.files = {files.begin(), files.end()}}};
  }

  PartReport read(const Part& part, const BatchVisitor& visit) const override {
    const std::shared_ptr<const JoinedTables> tables = load_tables();
    const std::unique_ptr<Format> rows = log_format();
    EventLog log;
    PartReport report;
    const auto note = [&](const std::vector<Doubt>& doubts) {
      report.doubts.insert(report.doubts.end(), doubts.begin(), doubts.end());
    };
    for (const JoinedTable& table : *tables) note(table.doubts());
    for (const Part& file : part.frame != nullptr
                                ? std::vector<Part>{{.files = part.files, .frame = part.frame}}
                                : rows->split(part.files, Part::kToTheEnd)) {
      note(rows->read(file, [&](const RecordBatch& events) { add_events(events, log); }).doubts);
    }
    note(write_histories(std::move(log), *tables, part, visit));
    return report;
  }

 private:
  [[nodiscard]] std::unique_ptr<Rows> open_rows(LineReader& reader,
                                                std::optional<int> wanted) const override {
    const std::unique_ptr<Format> table = log_format();
    const Cursor next = table->open(reader, std::nullopt);
    EventLog log;
    for (RecordBatch event(table->columns().size(), reader.name()); const auto example = next();) {
      if (example->is_blank) continue;
      event.add_record(example->columns, reader.line_number());
      add_events(event, log);
      event.clear();
    }
    auto rows = std::make_unique<HeldRows>();
    const Part part{.files = {reader.name()}, .wanted = wanted};
    const BatchVisitor hold = [&](const RecordBatch& batch) { rows->add(batch); };
    for (const Doubt& doubt : write_histories(std::move(log), *load_tables(), part, hold)) {
      reader.warn(doubt.text);
    }
    return rows;
  }

  [[nodiscard]] std::vector<TableColumn> columns_of_log() const {
    std::vector<TableColumn> own;
    for (const int column : log_columns(spec_)) own.push_back(named_columns()[column]);
    return own;
  }

  void add_events(const RecordBatch& events, EventLog& log) const {
    check_numbers_in(columns_of_log(), events);
    log.add(events);
  }

  [[nodiscard]] std::unique_ptr<Format> log_format() const {
    std::unique_ptr<Format> table = table_format(columns_of_log());
    table->set_dialect(dialect());
    return table;
  }

  [[nodiscard]] JoinedTable load_table(const Join& join) const {
    std::vector<TableColumn> own{named_columns()[join.key]};
    own.front().is_key_of_join = true;
    if (!join.key_heading.empty()) own.front().name_in_files = join.key_heading;
    for (const int column : join.columns) own.push_back(named_columns()[column]);
    return {std::move(own), join.files, join.dialect};
  }

  [[nodiscard]] std::shared_ptr<const JoinedTables> load_tables() const {
    if (kept_tables_) return kept_tables_;
    auto tables = std::make_shared<JoinedTables>();
    tables->reserve(spec_.joins.size());
    for (const Join& join : spec_.joins) tables->push_back(load_table(join));
    return tables;
  }

  [[nodiscard]] std::vector<Doubt> write_histories(EventLog log,
                                                   std::span<const JoinedTable> tables,
                                                   const Part& part,
                                                   const BatchVisitor& visit) const {
    HistoryWriter writer(spec_, tables, part, visit);
    std::move(log).for_each_history(std::bind_front(&HistoryWriter::add, &writer));
    return writer.finish();
  }

  EventsSpec spec_;  ///< Its columns lack their names in the files, which `named_columns` has.
  std::shared_ptr<const JoinedTables> kept_tables_;
  mutable std::once_flag has_copies_;
  mutable std::vector<std::string> copies_;
};

}  // namespace

std::unique_ptr<Format> events_format(EventsSpec spec) {
  return std::make_unique<Events>(std::move(spec));
}

}  // namespace troupe::data
