#include "core/config/yaml_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/base/dtype.h"
#include "core/base/parse.h"
#include "core/base/suggest.h"
#include "core/config/schema.h"
#include "core/config/yaml_documents.h"
#include "core/data/io/text.h"

namespace troupe::config {
namespace {

// A layer is built within the one that reads it, so their number bounds the stack.
constexpr int kMostNames = 1000;
constexpr std::size_t kLongestKey = 256;

std::string hint_for_key(const std::string& name, std::span<const std::string> known) {
  if (name == "<<") return "YAML's merge key is not supported; `extends` merges configs";
  if (parse<Index>(name)) return "a comma ends a value, so write a number with a decimal point";
  if (name.find(':') != std::string::npos) return "a colon needs a space after it";
  return suggest(name, known);
}

/// Moves YAML nodes into messages, over what they hold already, and notes where each key was.
class Reader {
 public:
  /// `source` is a file's name if `has_lines`, and otherwise the whole place.
  Reader(Locations& locations, std::string source, bool has_lines)
      : locations_(locations), source_(std::move(source)), has_lines_(has_lines) {}

  void read_message(const YAML::Node& node, Message& message, const std::string& key) {
    if (node.IsNull()) return;
    if (!node.IsMap()) return read_shorthand(node, message, key);
    const FieldDescriptor* kind = nullptr;
    for_entries(node, key, [&](const std::string& name, const YAML::Node& value) {
      const FieldDescriptor* field = field_named(message, name, key);
      if (field->containing_oneof() != nullptr) {
        if (kind != nullptr) {
          locations_.fail(key, "'{}' and '{}' exclude each other", kind->name(), name);
        }
        kind = field;
      }
      read_field(value, message, field, join_keys(key, name));
    });
  }

  /// Replaces whatever `path` names below the message. A null value removes it.
  void set(Message& message, const std::string& outer, std::span<const std::string> path,
           const YAML::Node& value) {
    const std::string key = note(outer, path.front(), path.size() == 1);
    const FieldDescriptor* field = field_named(message, path.front(), outer);
    const auto& values = *message.GetReflection();
    if (path.size() == 1) {
      values.ClearField(&message, field);
      if (!value.IsNull()) read_field(value, message, field, key);
    } else if (is_mapping(*field)) {
      set_entry(message, field, key, path.subspan(1), value);
    } else if (field->message_type() != nullptr) {
      const bool turns_on = !value.IsNull() && value.as<bool>(true);
      if (field->options().GetExtension(indivisible) && turns_on) {
        values.ClearField(&message, field);
      }
      set(*values.MutableMessage(&message, field), key, path.subspan(1), value);
    } else {
      note(key, path[1], true);
      locations_.fail(join_keys(key, path[1]), "{} is a plain value and has no keys", key);
    }
  }

  /// The key of an entry that `set` was to remove, but did not find.
  [[nodiscard]] const std::optional<std::string>& removed_in_vain() const {
    return removed_in_vain_;
  }

 private:
  void set_entry(Message& message, const FieldDescriptor* field, const std::string& outer,
                 std::span<const std::string> path, const YAML::Node& value) {
    const bool is_new = find_entry(message, field, path[0]) == nullptr;
    const std::string key = note(outer, path[0], path.size() == 1 || is_new);
    if (is_new && path.size() == 1 && value.IsNull()) removed_in_vain_ = key;
    Message& entry = entry_named(message, field, outer, path[0]);
    if (path.size() > 1) return set(entry, key, path.subspan(1), value);
    if (value.IsNull()) return remove_entry(message, field, path[0]);
    clear(entry);
    read_message(value, entry, key);
  }

  /// An entry of a mapping keeps its name.
  static void clear(Message& message) {
    for (const FieldDescriptor* part : visible_fields(message)) {
      message.GetReflection()->ClearField(&message, part);
    }
  }

  static Message* find_entry(Message& message, const FieldDescriptor* field,
                             const std::string& name) {
    const auto& values = *message.GetReflection();
    for (int index = 0; index < values.FieldSize(message, field); ++index) {
      Message* entry = values.MutableRepeatedMessage(&message, field, index);
      if (key_of(*entry) == name) return entry;
    }
    return nullptr;
  }

  /// It is there. The others keep their order.
  static void remove_entry(Message& message, const FieldDescriptor* field,
                           const std::string& name) {
    const auto& values = *message.GetReflection();
    for (int index = 0; index + 1 < values.FieldSize(message, field); ++index) {
      if (key_of(values.GetRepeatedMessage(message, field, index)) != name) continue;
      values.SwapElements(&message, field, index, index + 1);
    }
    values.RemoveLast(&message, field);
  }

  /// Returns the inner key, whose place becomes this setting if `replaced`.
  std::string note(const std::string& outer, const std::string& name, bool replaced) {
    std::string key = join_keys(outer, name);
    if (replaced) locations_.record(key, source_);
    return key;
  }

  template <class Visit>
  void for_entries(const YAML::Node& mapping, const std::string& outer, const Visit& visit) {
    std::set<std::string> seen;
    for (const auto& entry : mapping) {
      const std::string name = entry.first.Scalar();
      if (name.size() > kLongestKey) {
        locations_.fail(outer, "a key is longer than the limit of {} bytes", kLongestKey);
      }
      const std::string key = join_keys(outer, name);
      locations_.record(
          key, has_lines_ ? fmt::format("{}:{}", source_, entry.first.Mark().line + 1) : source_);
      if (!seen.insert(name).second) locations_.fail(key, "is given twice");
      visit(name, entry.second);
    }
  }

  const FieldDescriptor* field_named(const Message& message, const std::string& name,
                                     const std::string& outer) {
    std::vector<std::string> names;
    for (const FieldDescriptor* field : visible_fields(message)) {
      if (field->name() == name) return field;
      names.emplace_back(field->name());
    }
    locations_.fail(note(outer, name, !has_lines_), "unknown key; {}", hint_for_key(name, names));
  }

  void read_shorthand(const YAML::Node& node, Message& message, const std::string& key) {
    clear(message);
    std::vector<std::string> kinds;
    for (const FieldDescriptor* field : visible_fields(message)) {
      if (field->options().GetExtension(shorthand)) return read_field(node, message, field, key);
      if (field->containing_oneof() == nullptr || field->message_type() == nullptr) continue;
      if (node.IsScalar() && node.Scalar() == field->name()) {
        return read_field({}, message, field, key);
      }
      kinds.emplace_back(field->name());
    }
    if (kinds.empty() || !node.IsScalar()) locations_.fail(key, "expected keys with values");
    locations_.fail(key, "unknown kind '{}'; {}", node.Scalar(), suggest(node.Scalar(), kinds));
  }

  /// It is added after the others, unless it is there.
  Message& entry_named(Message& message, const FieldDescriptor* field, const std::string& outer,
                       const std::string& name) {
    if (Message* found = find_entry(message, field, name)) return *found;
    if (message.GetReflection()->FieldSize(message, field) == kMostNames) {
      locations_.fail(outer, "it has more names than the limit of {}", kMostNames);
    }
    const bool is_plain = name.find_first_of(". \t=") == std::string::npos;
    if (name.empty() || (!is_plain && !field->options().GetExtension(any_names))) {
      locations_.fail(join_keys(outer, name),
                      "a name cannot be empty or hold a dot, a space or '='");
    }
    Message& entry = *message.GetReflection()->AddMessage(&message, field);
    entry.GetReflection()->SetString(&entry, entry.GetDescriptor()->field(0), name);
    return entry;
  }

  void read_field(const YAML::Node& node, Message& message, const FieldDescriptor* field,
                  const std::string& key) {
    // What another config gave is kept only where this one has keys to merge into it.
    if (!node.IsMap() || field->options().GetExtension(indivisible)) {
      message.GetReflection()->ClearField(&message, field);
    }
    // Naming a kind chooses it, even with nothing after the name.
    if (node.IsNull() &&
        (field->containing_oneof() == nullptr || field->message_type() == nullptr)) {
      return;
    }
    if (is_mapping(*field)) {
      if (!node.IsMap()) locations_.fail(key, "expected names with values");
      for_entries(node, key, [&](const std::string& name, const YAML::Node& value) {
        if (value.IsNull() && find_entry(message, field, name) != nullptr) {
          return remove_entry(message, field, name);
        }
        read_message(value, entry_named(message, field, key, name), join_keys(key, name));
      });
    } else if (field->message_type() != nullptr) {
      read_message(node, *message.GetReflection()->MutableMessage(&message, field), key);
    } else if (field->is_repeated() && node.IsSequence()) {
      for (const YAML::Node& element : node) read_value(element, message, field, key);
    } else {
      read_value(node, message, field, key);
    }
  }

  /// Sets a plain field, or adds to a repeated one.
  void read_value(const YAML::Node& node, Message& message, const FieldDescriptor* field,
                  const std::string& key) {
    if (!node.IsScalar()) locations_.fail(key, "expected a single value");
    using Values = google::protobuf::Reflection;
    const auto store =
        [&]<class T>(void (Values::*assign)(Message*, const FieldDescriptor*, T) const,
                     void (Values::*add)(Message*, const FieldDescriptor*, T) const, T value) {
          (message.GetReflection()->*(field->is_repeated() ? add : assign))(&message, field,
                                                                            std::move(value));
        };
    const std::string& text = node.Scalar();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return store(&Values::SetInt32, &Values::AddInt32, whole_number<std::int32_t>(text, key));
      case FieldDescriptor::CPPTYPE_INT64:
        return store(&Values::SetInt64, &Values::AddInt64, whole_number<std::int64_t>(text, key));
      case FieldDescriptor::CPPTYPE_UINT64:
        return store(&Values::SetUInt64, &Values::AddUInt64,
                     whole_number<std::uint64_t>(text, key));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return store(&Values::SetDouble, &Values::AddDouble, real_number(text, key));
      case FieldDescriptor::CPPTYPE_BOOL:
        return store(&Values::SetBool, &Values::AddBool, truth(node, key));
      case FieldDescriptor::CPPTYPE_ENUM:
        return store(&Values::SetEnumValue, &Values::AddEnumValue, choice(text, *field, key));
      default:
        if (field->is_repeated()) return message.GetReflection()->AddString(&message, field, text);
        return message.GetReflection()->SetString(&message, field, text);
    }
  }

  template <class Integer>
  Integer whole_number(const std::string& text, const std::string& key) const {
    if (const auto number = parse<Integer>(text)) return *number;
    constexpr auto kLargest = std::numeric_limits<Integer>::max();
    const double real = parse<double>(text).value_or(0.5);  // Such as 1e6.
    if (real != std::floor(real) || real < 0 || real >= static_cast<double>(kLargest)) {
      locations_.fail(key, "expected a whole number from 0 to {}, got '{}'", kLargest, text);
    }
    return static_cast<Integer>(real);
  }

  [[nodiscard]] double real_number(const std::string& text, const std::string& key) const {
    const std::optional<double> number = parse<double>(text);
    if (!number || !std::isfinite(*number)) {
      locations_.fail(key, "expected a number, got '{}'", text);
    }
    return *number;
  }

  [[nodiscard]] bool truth(const YAML::Node& node, const std::string& key) const {
    bool value = false;
    if (!YAML::convert<bool>::decode(node, value)) {
      locations_.fail(key, "expected true or false, got '{}'", node.Scalar());
    }
    return value;
  }

  [[nodiscard]] int choice(const std::string& text, const FieldDescriptor& field,
                           const std::string& key) const {
    std::vector<std::string> names;
    for (int index = 0; index < field.enum_type()->value_count(); ++index) {
      const auto& value = *field.enum_type()->value(index);
      if (names.emplace_back(spelling_of(value)) == data::lowercase(text)) return value.number();
    }
    const std::set<std::string_view> containers{"csv", "tsv", "json", "jsonl", "json_lines"};
    if (field.enum_type() == Data::Format_descriptor() && containers.contains(text)) {
      locations_.fail(key,
                      "a {} file is recognised by itself; the format says what its columns are: "
                      "labelled_text for a label and a text, table for any others, and so on",
                      text);
    }
    locations_.fail(key, "unknown value '{}'; {}", text, suggest(text, names));
  }

  Locations& locations_;
  std::string source_;
  bool has_lines_;
  std::optional<std::string> removed_in_vain_;
};

}  // namespace

void read_yaml(const YAML::Node& root, const std::string& file_name, Document& document) {
  Reader(document.locations, file_name, /*has_lines=*/true).read_message(root, document.config, "");
}

void apply_setting(const std::string& setting, Document& document) {
  const std::string place = "--set " + setting;
  const std::size_t equals = setting.find('=');
  if (equals == std::string::npos || equals == 0) throw InputError("{}: expected KEY=VALUE", place);
  if (std::ranges::count(setting.substr(0, equals), '.') >= Index{kDeepestNesting}) {
    throw InputError("{}: it is nested too deeply; the limit is {}", place, kDeepestNesting);
  }
  const std::string text = setting.substr(equals + 1);
  // Anything but a list or a mapping is taken as it stands, so paths and globs need no quotes.
  YAML::Node value;
  try {
    if (!text.empty()) {
      value = text.starts_with('[') || text.starts_with('{') ? load_yaml_documents(text).at(0)
                                                             : YAML::Node(text);
    }
  } catch (const YAML::Exception& error) {
    throw InputError("{}: not valid YAML: {}", place, error.msg);
  }
  Reader reader(document.locations, place, /*has_lines=*/false);
  reader.set(document.config, "", data::split_at(setting.substr(0, equals), '.'), value);
  if (const auto& key = reader.removed_in_vain()) document.removed_in_vain.push_back(*key);
  if (!text.empty()) document.set_keys.push_back(setting.substr(0, equals));
}

}  // namespace troupe::config
