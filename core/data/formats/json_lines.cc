// A JSON object on each line. simdjson looks into only those values that are asked for, so whatever
// a program wrote under other keys, such as Python's Infinity, does no harm.

#include <simdjson.h>

#include <algorithm>
#include <unordered_map>

#include "core/base/parse.h"
#include "core/data/formats/records.h"
#include "core/data/io/guesses.h"

namespace troupe::data {
namespace {

namespace json = simdjson::ondemand;

void check_json(simdjson::error_code error) {
  if (error == simdjson::SUCCESS) return;
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::STRING_ERROR) {
    throw InputError("not valid JSON: a string has a bad escape, or half a surrogate pair");
  }
  const std::string_view reason = simdjson::error_message(error);
  throw InputError("not valid JSON ({}); JSON Lines has one whole object on each line",
                   reason.substr(0, reason.find_last_not_of('.') + 1));
}

template <class Value>
Value take(simdjson::simdjson_result<Value> result) {
  Value value;
  check_json(std::move(result).get(value));
  return value;
}

void check_is_object(std::string_view line) {
  if (line.starts_with('{')) return;
  throw InputError("expected an object; JSON Lines has one on each line, with no list around them");
}

Tokens keys_of_object(std::string_view line) {
  check_is_object(line);
  const simdjson::padded_string text(line);
  json::parser parser;
  json::document document = take(parser.iterate(text));
  Tokens keys;
  for (auto field : take(document.get_object())) {
    keys.push_back(composed(trimmed(take(field.unescaped_key()))));
  }
  return keys;
}

constexpr std::size_t kNullList = std::string_view::npos;

/// What a line has under a column's name.
struct JsonCell {
  enum class Kind : std::uint8_t { kScalar, kList, kObject };

  int match = 0;  ///< How well the key matches the name. It is 0 if there is none.
  Kind kind{};
  TokenViews texts;
  // Of a list.
  int depth = 0;                       ///< It is 0 while all entries are null.
  bool is_irregular = false;           ///< It holds objects, or both lists and values.
  std::vector<std::size_t> list_ends;  ///< Among the texts, for each entry that is a list or null.
};

class JsonRows final : public LineRows {
 public:
  JsonRows(const Records& records, LineReader& lines)
      : LineRows(lines),
        records_(records),
        cells_(records.columns.size()),
        spellings_(LabelSpellings::for_columns(records.columns.size())) {
    for (int column = 0; column < std::ssize(records.columns); ++column) {
      if (!records.reads(column)) continue;
      const std::string path = lowercase(records.columns[column].heading());
      wanted_[path].columns.push_back(column);
      for (std::size_t dot = 0; (dot = path.find('.', dot)) != std::string::npos; ++dot) {
        wanted_[path.substr(0, dot)].leads_further = true;
      }
    }
  }

 private:
  /// A key in lower case, or a path of keys with dots between them.
  struct Wanted {
    std::vector<int> columns;
    bool leads_further = false;
  };

  void parse(std::string_view line, Row& row) override {
    line = trimmed(line);
    if (line.empty()) return row.set_reply("");
    row.has_escapes = line.find('\\') != std::string::npos;
    line_.reserve(line.size() + simdjson::SIMDJSON_PADDING);
    line_ = line;
    for (JsonCell& cell : cells_) cell.match = 0;
    reader().blame([&] {
      check_is_object(line);
      json::document document = take(parser_.iterate(line_, line_.capacity()));
      read_object(take(document.get_object()), "", row);
      if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) {
        check_json(simdjson::TRAILING_CONTENT);
      }
      for (int column = 0; column < std::ssize(cells_); ++column) {
        if (records_.reads(column)) take_cell(column, row);
      }
      records_.complete(row);
    });
    row.is_blank = row.list_ends.empty() && std::ranges::all_of(row.columns, &TokenViews::empty);
  }

  /// `outer` is the path of the object, with a dot at its end.
  void read_object(json::object object, const std::string& outer, Row& row) {
    std::string path;
    for (auto result : object) {
      json::field field = take(std::move(result));
      path.assign(outer).append(trimmed(take(field.unescaped_key())));
      if (!is_surely_composed(path)) path = composed(path);
      lower_.clear();
      append_lowercase(path, lower_);
      const auto wanted = wanted_.find(lower_);
      if (wanted == wanted_.end()) continue;
      read_value(field.value(), row);
      // A key that is spelt like the name beats one in another case, and both beat a path.
      for (const int column : wanted->second.columns) {
        const bool is_exact = path == records_.columns[column].heading();
        value_.match = (outer.empty() ? 3 : 1) + (is_exact ? 1 : 0);
        if (value_.match == cells_[column].match) {
          throw InputError("the key '{}' is given twice", path);
        }
        if (value_.match > cells_[column].match) cells_[column] = value_;
      }
      if (!wanted->second.leads_further) continue;
      if (value_.kind == JsonCell::Kind::kObject) {
        read_object(take(field.value().get_object()), path + '.', row);
      } else if (value_.kind == JsonCell::Kind::kScalar && value_.texts.front().empty()) {
        give_null_to_members(wanted->first + '.');
      }
    }
  }

  void give_null_to_members(const std::string& outer) {
    value_.match = 1;
    for (const auto& [path, wanted] : wanted_) {
      for (const int column : wanted.columns) {
        if (path.starts_with(outer) && cells_[column].match == 0) cells_[column] = value_;
      }
    }
  }

  /// Into `value_`. It leaves an object unread.
  void read_value(json::value value, Row& row) {
    using enum JsonCell::Kind;
    value_.texts.clear();
    const char first = value.raw_json_token().front();
    value_.kind = first == '{' ? kObject : first == '[' ? kList : kScalar;
    if (value_.kind == kScalar) value_.texts.push_back(text_of(value, row));
    if (value_.kind == kList) read_list(value, row);
  }

  void read_list(json::value list, Row& row) {
    value_.depth = 0;
    value_.is_irregular = false;
    value_.list_ends.clear();
    for (auto result : take(list.get_array())) {
      json::value entry = take(result);
      const int depth = entry.raw_json_token().front() == '[' ? 2 : 1;
      const bool is_null = trimmed(entry.raw_json_token()) == "null";
      if (!is_null) {
        value_.is_irregular = value_.is_irregular || (value_.depth != 0 && value_.depth != depth);
        value_.depth = depth;
      }
      if (depth == 1) {
        read_entry(entry, row);
      } else {
        for (auto inner : take(entry.get_array())) read_entry(take(inner), row);
      }
      if (is_null) value_.list_ends.push_back(kNullList);
      if (depth == 2) value_.list_ends.push_back(value_.texts.size());
    }
  }

  void read_entry(json::value entry, Row& row) {
    const char start = entry.raw_json_token().front();
    value_.is_irregular = value_.is_irregular || start == '{' || start == '[';
    if (!value_.is_irregular) value_.texts.push_back(text_of(entry, row));
    check_room_for_tokens(2 * value_.texts.size());
  }

  /// A number keeps its digits, since a double would round a long id.
  std::string_view text_of(json::value scalar, Row& row) {
    const std::string_view token = trimmed(scalar.raw_json_token());
    if (token == "null" || token == "NaN") return {};  // NaN is how Python writes a missing number.
    if (token == "-0") return "0";
    if (!token.starts_with('"')) {
      if (token == "true" || token == "false" || is_number(token)) return row.keep(token);
      throw InputError("not valid JSON: '{}' is no value; a string needs double quotes", token);
    }
    const std::string_view text = take(scalar.get_string());
    if (!row.has_escapes) return row.keep(text);
    if (text.find('\0') != std::string::npos) throw InputError("a string holds a NUL character");
    if (!is_valid_utf8(text)) check_json(simdjson::STRING_ERROR);
    unescaped_ = text;
    std::ranges::replace_if(
        unescaped_, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
    return row.keep(reader().dialect().as_released ? composed(unescaped_) : unescaped_);
  }

  static bool is_number(std::string_view token) {
    const auto is_digit = [](char byte) { return byte >= '0' && byte <= '9'; };
    return (!token.empty() && std::ranges::all_of(token, is_digit)) || troupe::parse<double>(token);
  }

  void take_cell(int index, Row& row) {
    using enum JsonCell::Kind;
    const TableColumn& column = records_.columns[index];
    const JsonCell& cell = cells_[index];
    TokenViews& tokens = row.columns[index];
    if (cell.match == 0) {
      throw InputError("the object has no key '{}'; {}", column.heading(),
                       Records::hint(column, keys_of_object(line_)));
    }
    if (cell.kind == kObject) {
      throw InputError("'{0}' is an object; data.column_names.{1} can name a key of it, as {0}.KEY",
                       column.heading(), column.name);
    }
    if (cell.kind == kScalar) {
      append_cell(cell.texts.front(), column.type, index, row);
      if (column.is_target && column.type == ColumnType::kId) {
        spellings_[index].note(trimmed(cell.texts.front()), tokens.front(), reader());
      }
      return;
    }
    take_list(cell, index, row);
  }

  void take_list(const JsonCell& cell, int index, Row& row) const {
    const TableColumn& column = records_.columns[index];
    if (cell.is_irregular) {
      throw InputError("the list '{}' is nested too deeply or unevenly, or holds objects",
                       column.heading());
    }
    check_depth(column, cell.depth > 0 ? cell.depth : std::max(column.list_depth(), 1));
    std::size_t at = 0;
    const auto take_until = [&](std::size_t end) {
      for (; at < end; ++at) append_entry(cell.texts[at], column.type, row.columns[index]);
    };
    if (column.list_depth() == 1) return take_until(cell.texts.size());
    for (const std::size_t end : cell.list_ends) {
      if (end == kNullList) {
        ++at;  // The null's own text.
      } else {
        take_until(end);
      }
      row.end_list(index);
    }
  }

  Records records_;
  std::unordered_map<std::string, Wanted> wanted_;
  std::vector<JsonCell> cells_;  ///< By column.
  std::vector<LabelSpellings> spellings_;
  json::parser parser_;
  // Only their memory is kept from line to line.
  std::string line_;
  std::string lower_;
  std::string unescaped_;
  JsonCell value_;
};

}  // namespace

bool is_json_lines(const Records& records, LineReader& reader) {
  const Dialect& dialect = reader.dialect();
  if (dialect.is_plain) return false;
  const std::string extension = extension_of(reader.name());
  if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson") return true;
  const bool predicts = records.wanted.has_value();
  return (predicts || !dialect.describes_table()) &&
         guess_if_json(records.headings(), predicts, reader);
}

std::unique_ptr<Rows> open_json_lines(const Records& records, LineReader& reader) {
  return std::make_unique<JsonRows>(records, reader);
}

Tokens keys_of_first_object(LineReader& reader) {
  Tokens keys;
  const std::unique_ptr<Rows> lines =
      rows_of_lines(reader, [&](std::string_view line, Row& /*row*/) {
        if (!trimmed(line).empty()) reader.blame([&] { keys = keys_of_object(trimmed(line)); });
      });
  RecordBatch text(0, reader.name());
  for (Row row(text); keys.empty() && lines->next(row);) text.clear();
  return keys;
}

}  // namespace troupe::data
