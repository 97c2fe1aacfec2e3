#include <google/protobuf/text_format.h>
#include <yaml-cpp/yaml.h>

#include "core/config/document.h"
#include "core/config/schema.h"

namespace troupe::config {
namespace {

/// `index` is -1 for a field that is not repeated.
std::string value_text(const Message& message, const FieldDescriptor* field, int index) {
  const auto& values = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return index < 0 ? values.GetString(message, field)
                     : values.GetRepeatedString(message, field, index);
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
    return spelling_of(index < 0 ? *values.GetEnum(message, field)
                                 : *values.GetRepeatedEnum(message, field, index));
  }
  std::string text;  // Numbers come out with the digits that it takes to read them back exactly.
  google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &text);
  return text;
}

void write_text(const std::string& text, YAML::Emitter& out) {
  // The emitter leaves these plain, although its own parser then misreads them.
  if (text.find_first_of("?:#") != std::string::npos || text.starts_with("...")) {
    out << YAML::DoubleQuoted;
  }
  out << text;
}

void write_message(const Message& message, YAML::Emitter& out) {
  const auto& values = *message.GetReflection();
  if (message.ByteSizeLong() == 0) out << YAML::Flow;
  out << YAML::BeginMap;
  for (const FieldDescriptor* field : visible_fields(message)) {
    if (count_of(message, field) == 0) continue;
    out << YAML::Key << std::string(field->name()) << YAML::Value;
    if (is_mapping(*field)) {
      out << YAML::BeginMap;
      for (int index = 0; index < values.FieldSize(message, field); ++index) {
        const Message& entry = values.GetRepeatedMessage(message, field, index);
        write_text(key_of(entry), out << YAML::Key);
        write_message(entry, out << YAML::Value);
      }
      out << YAML::EndMap;
    } else if (field->is_repeated()) {
      out << YAML::Flow << YAML::BeginSeq;
      for (int index = 0; index < values.FieldSize(message, field); ++index) {
        write_text(value_text(message, field, index), out);
      }
      out << YAML::EndSeq;
    } else if (field->message_type() != nullptr) {
      write_message(values.GetMessage(message, field), out);
    } else {
      write_text(value_text(message, field, -1), out);
    }
  }
  out << YAML::EndMap;
}

void flatten(const YAML::Node& node, const std::string& key,
             std::map<std::string, std::string>& values) {
  if (!node.IsMap() || node.size() == 0) {
    values[key] = YAML::Dump(node);
    return;
  }
  for (const auto& entry : node) {
    flatten(entry.second, join_keys(key, entry.first.Scalar()), values);
  }
}

}  // namespace

std::map<std::string, std::string> flatten(const Config& config) {
  std::map<std::string, std::string> values;
  flatten(YAML::Load(to_yaml(config)), "", values);
  // The order of the layers is that of the parameters.
  for (const Layer& layer : config.model()) values[kOrderOfLayers] += layer.key() + " ";
  return values;
}

std::string to_yaml(const Config& config) {
  YAML::Emitter out;
  write_message(config, out);
  return std::string(out.c_str()) + "\n";
}

}  // namespace troupe::config
