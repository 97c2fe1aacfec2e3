// A JSON object on each line.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/data/formats/records.h"

namespace troupe::data {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kDeepestNesting = 64;
constexpr std::size_t kMostLinesBefore = 10;

/// Builds a line's value with each number as it was spelt, since a double would round a long id.
class ValueBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit ValueBuilder(Json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return add(text); }
  bool string(string_t& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (open_.back()->contains(name)) throw InputError("the key '{}' is given twice", name);
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t place, const std::string& /*token*/,
                   const Json::exception& error) override {
    // The library's message starts with its own numbering, and may end with the whole line.
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    if (const std::size_t dash = reason.find(" - "); dash != std::string::npos) {
      reason.remove_prefix(dash + 3);
    }
    const bool is_cut = reason.find("surrogate") == std::string_view::npos;
    throw InputError("not valid JSON at byte {}: {}{}", place, reason,
                     is_cut ? "; JSON Lines has one whole object on each line" : "");
  }

 private:
  Json& place_for_value() {
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  bool add(Json value) {
    place_for_value() = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kDeepestNesting) {
      throw InputError("it is nested more deeply than the limit of {}", kDeepestNesting);
    }
    open_.push_back(&(place_for_value() = std::move(container)));
    return true;
  }

  Json& root_;
  std::vector<Json*> open_;
  std::string key_;
};

/// Python writes a missing number as NaN, which is not JSON.
void replace_nan_by_null(std::string& line) {
  if (line.find("NaN") == std::string::npos) return;
  std::string result;
  bool in_string = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (!in_string && line.compare(at, 3, "NaN") == 0) {
      result += "null";
      at += 2;
      continue;
    }
    result += line[at];
    if (line[at] == '"') in_string = !in_string;
    if (line[at] == '\\' && at + 1 < line.size()) result += line[++at];
  }
  line = std::move(result);
}

/// An escape can hide from the line reader what it would have cleaned.
std::string cleaned(std::string text) {
  if (text.find('\0') != std::string::npos) throw InputError("a string holds a NUL character");
  std::ranges::replace_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  make_canonical(text);
  return text;
}

/// By its key, in any case, or by a path of keys with dots between them.
const Json* find_value(const Json& object, const std::string& name) {
  if (!object.is_object()) return nullptr;
  if (const auto found = object.find(name); found != object.end()) return &*found;
  const std::string lower = lowercase(name);
  for (auto entry = object.begin(); entry != object.end(); ++entry) {
    if (lowercase(trimmed(cleaned(entry.key()))) == lower) return &*entry;
  }
  const std::size_t dot = name.find('.');
  const Json* inner = dot == std::string::npos ? nullptr : find_value(object, name.substr(0, dot));
  return inner == nullptr ? nullptr : find_value(*inner, name.substr(dot + 1));
}

Tokens tokens_of(const Json& value, const TableColumn& column) {
  if (value.is_object()) {
    throw InputError("'{0}' is an object; data.column_names.{1} can name a key of it, as {0}.KEY",
                     column.heading(), column.name);
  }
  if (!value.is_array()) {
    return tokens_of_cell(value.is_null() ? "" : cleaned(value.get<std::string>()), column.type);
  }
  if (column.type == ColumnType::kId || column.type == ColumnType::kNumber) {
    throw InputError(
        "'{}' should be one value, but is a list; the fasttext format takes several labels, and "
        "in the table format data.column_types makes a column a list",
        column.heading());
  }
  Tokens tokens;
  for (const Json& entry : value) {
    if (entry.is_structured()) throw InputError("the list '{}' is nested", column.heading());
    const std::string token = entry.is_null() ? "" : cleaned(entry.get<std::string>());
    tokens.push_back(column.type == ColumnType::kList ? plain_integer(token) : token);
  }
  return tokens;
}

Example example_of(const Records& records, const Json& object) {
  if (!object.is_object()) {
    throw InputError(
        "expected an object; JSON Lines has one on each line, with no list around them");
  }
  Example example{.columns = std::vector<Tokens>(records.columns.size())};
  for (int index = 0; index < std::ssize(records.columns); ++index) {
    if (!records.reads(index)) continue;
    const TableColumn& column = records.columns[index];
    const Json* value = find_value(object, column.heading());
    if (value == nullptr) {
      Tokens keys;
      for (const auto& entry : object.items()) keys.push_back(entry.key());
      throw InputError("the object has no key '{}'; {}", column.heading(),
                       Records::hint(column, keys));
    }
    example.columns[index] = tokens_of(*value, column);
  }
  return example;
}

bool starts_an_object(std::string_view line) {
  if (line.starts_with('[')) line = trimmed(line.substr(1));
  return line.starts_with('{') && trimmed(line.substr(1)).starts_with('"');
}

}  // namespace

bool is_json_lines(const Records& records, LineReader& reader) {
  if (records.columns.empty()) return false;
  const std::set<std::string_view> extensions{".json", ".jsonl", ".ndjson"};
  if (extensions.contains(extension_of(reader.name()))) return true;
  const std::string* line = reader.peek();
  for (std::size_t skipped = 1; line != nullptr && trimmed(*line).empty(); ++skipped) {
    if (records.wanted || skipped > kMostLinesBefore) return false;
    line = reader.peek(skipped);
  }
  if (line == nullptr || !starts_an_object(trimmed(*line))) return false;
  // Where any text may stand, it takes a key as well.
  if (!records.wanted && records.columns.size() > 1) return true;
  const std::string text = lowercase(*line);
  for (const TableColumn& column : records.columns) {
    const std::string key = lowercase(column.heading());
    if (text.find('"' + key.substr(0, key.find('.'))) != std::string::npos) return true;
  }
  reader.warn_at(1, "this looks like JSON, but names no column, and is read as text");
  return false;
}

Format::Cursor open_json_lines(const Records& records, LineReader& reader) {
  return [records, &reader]() -> std::optional<Example> {
    std::string line;
    if (!reader.next(line)) return std::nullopt;
    if (trimmed(line).empty()) return Example{.is_blank = true, .reply = ""};
    replace_nan_by_null(line);
    Example example;
    reader.blame([&] {
      Json value;
      ValueBuilder builder(value);
      Json::sax_parse(line, &builder);
      example = example_of(records, value);
    });
    records.complete(example, reader);
    example.is_blank = std::ranges::all_of(example.columns, &Tokens::empty);
    return example;
  };
}

}  // namespace troupe::data
