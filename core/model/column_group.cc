#include "core/model/column_group.h"

#include <algorithm>

#include "core/model/builder.h"
#include "core/ops/ops.h"

namespace troupe {
namespace {

/// The fields of a group, by how they are read.
struct GroupedFields {
  std::vector<int> ids;  ///< Those with a vocabulary, hashes or quantile buckets.
  std::vector<int> keys;
  std::vector<int> numbers;
};

GroupedFields sort_by_reading(const nn::Options& options, const data::Encoding& encoding) {
  GroupedFields all;
  for (const FieldUse& use : fields_of_column_group(options)) {
    const int index = encoding.index_of(use.field);
    const data::Field& field = encoding.fields[index];
    const bool is_number = field.content == data::Content::kNumbers && field.quantiles == 0;
    if (field.levels().size() > (is_number ? 0U : 1U)) {
      throw InputError(
          "a column of a group holds a number, a vector, an id or a list of ids, unlike '{}'",
          field.name);
    }
    (is_number                               ? all.numbers
     : field.content == data::Content::kKeys ? all.keys
                                             : all.ids)
        .push_back(index);
  }
  return all;
}

/// Where each field's rows start, and the number of all. Fields of one vocabulary have the same.
std::pair<std::vector<Index>, Index> stack_tables(std::span<const int> fields,
                                                  const data::Encoding& encoding) {
  std::map<std::pair<std::string, Index>, Index> starts;
  std::vector<Index> first_rows;
  Index rows = 0;
  for (const int field : fields) {
    const Index count = encoding.id_count(field);
    const auto [start, is_new] =
        starts.try_emplace({encoding.fields[field].vocabulary, count}, rows);
    if (is_new) rows += count;
    first_rows.push_back(start->second);
  }
  return {std::move(first_rows), rows};
}

/// The embeddings of all single ids, and then that of each list.
std::vector<Value> look_up_columns(Value table, std::span<const int> fields,
                                   std::span<const Index> first_rows, PoolKind pooling,
                                   ModelBuilder& model) {
  const auto look_up = [&](std::span<const ModelBuilder::Member> members) {
    return ops::lookup(table, model.read_fields(members, Network::Reading::kIds, table));
  };
  std::vector<Value> parts;
  std::vector<ModelBuilder::Member> singles;
  for (std::size_t at = 0; at < fields.size(); ++at) {
    const ModelBuilder::Member member{fields[at], first_rows[at]};
    if (model.encoding().fields[member.field].levels().empty()) {
      singles.push_back(member);
    } else {
      parts.push_back(ops::pool(look_up(std::span(&member, 1)), pooling));
    }
  }
  if (!singles.empty()) parts.insert(parts.begin(), look_up(singles));
  return parts;
}

}  // namespace

LayerOutputs build_column_group(const nn::Options& options, nn::Scope& scope, ModelBuilder& model) {
  const auto [ids, keys, numbers] = sort_by_reading(options, model.encoding());
  if (keys.empty() && (options.has("admit_after") || options.has("capacity"))) {
    throw InputError("admit_after and capacity are for columns with `raw: true`");
  }
  const Index dim = options.integer("dim");
  const PoolKind pooling = options.text("pooling") == "sum" ? PoolKind::kSum : PoolKind::kMean;
  std::vector<Value> parts;
  if (!ids.empty()) {
    const auto [first_rows, rows] = stack_tables(ids, model.encoding());
    parts = look_up_columns(scope.table("weight", rows, dim), ids, first_rows, pooling, model);
  }
  if (!keys.empty()) {
    const Value table = scope.keyed_table(
        ids.empty() ? "weight" : "raw_weight", dim,
        {std::max<Index>(options.integer("admit_after"), 1), options.integer("capacity")});
    std::ranges::copy(look_up_columns(table, keys, std::vector<Index>(keys.size()), pooling, model),
                      std::back_inserter(parts));
  }

  LayerOutputs outputs;
  if (!parts.empty()) outputs[".ids"] = ops::concat(parts);
  if (!numbers.empty()) {
    std::vector<ModelBuilder::Member> members;
    for (const int field : numbers) members.push_back({field});
    outputs[".numbers"] =
        parts.emplace_back(model.read_fields(members, Network::Reading::kNumbers));
  }
  outputs[""] = ops::concat(parts);
  return outputs;
}

std::vector<FieldUse> fields_of_column_group(const nn::Options& options) {
  std::vector<FieldUse> uses;
  for (const std::string& column : options.texts("id_columns")) {
    uses.push_back({.field = column,
                    .key = "ids",
                    .may_be_raw = true,
                    .is_grouped = true,
                    .shares_rows = options.flag("shared")});
  }
  for (const std::string& column : options.texts("number_columns")) {
    uses.push_back({.field = column,
                    .key = "numbers",
                    .content = data::Content::kNumbers,
                    .is_grouped = true});
  }
  return uses;
}

}  // namespace troupe
