#pragma once

// How the protobuf schema looks from YAML.

#include <google/protobuf/message.h>

#include <optional>
#include <string>
#include <vector>

#include "core/config/document.h"

namespace troupe::config {

using Message = google::protobuf::Message;
using FieldDescriptor = google::protobuf::FieldDescriptor;

/// Whether the field is a repeated message that is written as a mapping.
bool is_mapping(const FieldDescriptor& field);

/// The name of an entry of a mapping.
std::string key_of(const Message& entry);

/// The fields that a user can write, which leaves out an entry's `key`.
std::vector<const FieldDescriptor*> visible_fields(const Message& message);

/// How many values the field has. One that is not repeated has 0 or 1.
int count_of(const Message& message, const FieldDescriptor* field);
/// Nothing unless the field holds numbers or truth values. `index` counts in a repeated field.
std::optional<double> number_at(const Message& message, const FieldDescriptor* field, int index);

/// Whether the field is absent, or has the default that the schema states.
bool is_default(const Message& message, const FieldDescriptor* field);

std::string spelling_of(const google::protobuf::EnumValueDescriptor& value);

std::string join_keys(const std::string& outer, const std::string& inner);

/// Checks that needed keys are there and numbers within their limits, and fills in the defaults.
void complete(Config& config, const Locations& locations);

}  // namespace troupe::config
