#include "core/config/schema.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <optional>

namespace troupe::config {
namespace {

constexpr int kDefaultBatchSize = 32;

void check_limits(double number, const FieldDescriptor& field, const std::string& key,
                  const Locations& locations) {
  const auto check = [&](const auto& option, std::string_view words, const auto& holds) {
    if (!field.options().HasExtension(option)) return;
    const double limit = field.options().GetExtension(option);
    if (!holds(number, limit)) locations.fail(key, "must be {} {}, got {}", words, limit, number);
  };
  check(at_least, "at least", std::greater_equal());
  check(above, "above", std::greater());
  check(below, "below", std::less());
  check(at_most, "at most", std::less_equal());
}

void set_to_default(Message& message, const FieldDescriptor* field) {
  const auto& values = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return values.SetInt32(&message, field, field->default_value_int32());
    case FieldDescriptor::CPPTYPE_INT64:
      return values.SetInt64(&message, field, field->default_value_int64());
    case FieldDescriptor::CPPTYPE_UINT64:
      return values.SetUInt64(&message, field, field->default_value_uint64());
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return values.SetDouble(&message, field, field->default_value_double());
    case FieldDescriptor::CPPTYPE_BOOL:
      return values.SetBool(&message, field, field->default_value_bool());
    case FieldDescriptor::CPPTYPE_ENUM:
      return values.SetEnum(&message, field, field->default_value_enum());
    default:
      return values.SetString(&message, field, std::string(field->default_value_string()));
  }
}

/// Whether an absent message means the same as one that holds only its defaults.
bool is_all_defaults(const FieldDescriptor& field) {
  const google::protobuf::Descriptor* type = field.message_type();
  if (type == nullptr || field.is_repeated() || field.containing_oneof() != nullptr) return false;
  bool has_default = false;
  for (int index = 0; index < type->field_count(); ++index) {
    if (type->field(index)->options().GetExtension(needed)) return false;
    has_default = has_default || type->field(index)->has_default_value();
  }
  return has_default;
}

void check_kind_chosen(const Message& message, const std::string& key, const Locations& locations) {
  if (message.GetDescriptor()->oneof_decl_count() == 0) return;
  const auto* kinds = message.GetDescriptor()->oneof_decl(0);
  if (message.GetReflection()->HasOneof(message, kinds)) return;
  std::vector<std::string> names(kinds->field_count());
  for (int index = 0; index < kinds->field_count(); ++index) {
    names[index] = kinds->field(index)->name();
  }
  locations.fail(key, "needs one of {}", fmt::join(names, ", "));
}

void complete_message(Message& message, const std::string& outer, const Locations& locations) {
  check_kind_chosen(message, outer, locations);
  const auto& values = *message.GetReflection();
  for (const FieldDescriptor* field : visible_fields(message)) {
    const std::string key = join_keys(outer, std::string(field->name()));
    const int count = count_of(message, field);
    if (count == 0 && field->options().GetExtension(needed)) {
      locations.fail(outer, "'{}' is missing", field->name());
    }
    if (is_mapping(*field)) {
      for (int index = 0; index < count; ++index) {
        Message& entry = *values.MutableRepeatedMessage(&message, field, index);
        complete_message(entry, join_keys(key, key_of(entry)), locations);
      }
    } else if (field->message_type() != nullptr && (count > 0 || is_all_defaults(*field))) {
      complete_message(*values.MutableMessage(&message, field), key, locations);
    } else if (count == 0 && field->has_default_value()) {
      set_to_default(message, field);
    }
    for (int index = 0; index < count; ++index) {
      if (const auto number = number_at(message, field, index)) {
        check_limits(*number, *field, key, locations);
      }
    }
  }
}

}  // namespace

bool is_mapping(const FieldDescriptor& field) {
  return field.is_repeated() && field.message_type() != nullptr;
}

std::string key_of(const Message& entry) {
  return entry.GetReflection()->GetString(entry, entry.GetDescriptor()->field(0));
}

std::vector<const FieldDescriptor*> visible_fields(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = message.GetDescriptor()->field(index);
    if (field->name() != "key") fields.push_back(field);
  }
  return fields;
}

int count_of(const Message& message, const FieldDescriptor* field) {
  const auto& values = *message.GetReflection();
  return field->is_repeated() ? values.FieldSize(message, field)
                              : static_cast<int>(values.HasField(message, field));
}

std::optional<double> number_at(const Message& message, const FieldDescriptor* field, int index) {
  const auto& values = *message.GetReflection();
  const bool repeated = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return repeated ? values.GetRepeatedInt32(message, field, index)
                      : values.GetInt32(message, field);
    case FieldDescriptor::CPPTYPE_INT64:
      return repeated ? values.GetRepeatedInt64(message, field, index)
                      : values.GetInt64(message, field);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return repeated ? values.GetRepeatedDouble(message, field, index)
                      : values.GetDouble(message, field);
    case FieldDescriptor::CPPTYPE_BOOL:
      return repeated ? values.GetRepeatedBool(message, field, index)
                      : values.GetBool(message, field);
    default:
      return std::nullopt;
  }
}

bool is_default(const Message& message, const FieldDescriptor* field) {
  if (count_of(message, field) == 0) return true;
  if (!field->has_default_value()) return false;
  const std::unique_ptr<Message> plain(message.New());
  const auto& values = *message.GetReflection();
  return field->enum_type() != nullptr
             ? values.GetEnum(message, field) == field->default_value_enum()
             : number_at(message, field, 0) == number_at(*plain, field, 0);
}

std::string spelling_of(const google::protobuf::EnumValueDescriptor& value) {
  std::string name(value.name());
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

std::string join_keys(const std::string& outer, const std::string& inner) {
  return outer.empty() ? inner : outer + "." + inner;
}

void complete(Config& config, const Locations& locations) {
  if (!config.train().has_optimizer()) config.mutable_train()->mutable_optimizer()->mutable_adam();
  if (!config.train().has_batch_size() && !config.train().has_batch_tokens()) {
    config.mutable_train()->set_batch_size(kDefaultBatchSize);
  }
  complete_message(config, "", locations);
}

}  // namespace troupe::config
