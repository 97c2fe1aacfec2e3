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

/// In a log of events, the first level is that of the events.
Index levels_in_cell(const data::Field& field, const data::Encoding& encoding) {
  return std::ssize(field.levels()) - (encoding.format->gathers_users() ? 1 : 0);
}

/// Adds each embedding in the parts, and a projection of the numbers, to `sum`.
Value add_columns(Value sum, std::span<const Value> parts, Value numbers, nn::Scope& scope) {
  const Index dim = sum.type().width;
  for (const Value part : parts) {
    for (const Value one : ops::split(part, std::vector(part.type().width / dim, dim))) {
      sum = ops::add(sum, one);
    }
  }
  if (!numbers) return sum;
  // The embeddings that it is added to are often far smaller than a usual matrix's outputs.
  scope.set_defaults("number_weight", {.initializer = Initializer::constant(0)});
  return ops::linear(numbers, scope.matrix("number_weight", dim, numbers.type().width), sum);
}

GroupedFields sort_by_reading(const nn::Options& options, const data::Encoding& encoding) {
  GroupedFields all;
  for (const FieldUse& use : fields_of_column_group(options)) {
    const int index = encoding.index_of(use.field);
    const data::Field& field = encoding.fields[index];
    const bool is_number = field.content == data::Content::kNumbers && field.quantiles == 0;
    if (levels_in_cell(field, encoding) > (is_number ? 0 : 1)) {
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
    if (levels_in_cell(model.encoding().fields[member.field], model.encoding()) <= 0) {
      singles.push_back(member);
    } else {
      parts.push_back(ops::pool(look_up(std::span(&member, 1)), pooling));
    }
  }
  if (!singles.empty()) parts.insert(parts.begin(), look_up(singles));
  return parts;
}

/// The wide part of a Wide & Deep model: the sum of a weight for each pair of single ids.
Value sum_of_crosses(const nn::Options& options, std::span<const int> fields, Type type,
                     nn::Scope& scope, ModelBuilder& model) {
  constexpr Index kMostIds = Index{1} << 31;  // Their hash then fits in 63 bits.
  const data::Encoding& encoding = model.encoding();
  std::vector<ModelBuilder::Member> singles;
  for (const int field : fields) {
    if (encoding.id_count(field) > kMostIds) {
      throw InputError("'{}' has too many ids for crosses", encoding.fields[field].name);
    }
    if (levels_in_cell(encoding.fields[field], encoding) <= 0) singles.push_back({field});
  }
  scope.pass_over("cross_weight");
  if (singles.empty()) return ops::constant(model.parameters().graph(), type, 0);
  const ColumnCrosses crosses(std::ssize(singles), options.integer("most"),
                              options.integer("buckets"));
  scope.set_defaults("cross_weight", {.initializer = Initializer::constant(0)});
  const Value table = scope.table("cross_weight", crosses.buckets, 1);
  const Value weights =
      ops::lookup(table, model.read_fields(singles, Network::Reading::kIds, table, crosses));
  return ops::sum_columns(weights);
}

}  // namespace

Admission admission_of(const nn::Options& options) {
  return {std::max<Index>(options.integer("admit_after"), 1), options.integer("capacity")};
}

LayerOutputs build_column_group(const nn::Options& options, nn::Scope& scope, ModelBuilder& model,
                                Value base) {
  const auto [ids, keys, numbers] = sort_by_reading(options, model.encoding());
  if (keys.empty() && (options.has("admit_after") || options.has("capacity"))) {
    throw InputError("admit_after and capacity are for columns with `raw: true`");
  }
  const Index dim = base ? base.type().width : options.integer("dim");
  const PoolKind pooling = options.text("pooling") == "sum" ? PoolKind::kSum : PoolKind::kMean;
  std::vector<Value> parts;
  if (!ids.empty()) {
    const auto [first_rows, rows] = stack_tables(ids, model.encoding());
    parts = look_up_columns(scope.table("weight", rows, dim), ids, first_rows, pooling, model);
  }
  if (!keys.empty()) {
    const Value table =
        scope.keyed_table(ids.empty() ? "weight" : "raw_weight", dim, admission_of(options));
    std::ranges::copy(look_up_columns(table, keys, std::vector<Index>(keys.size()), pooling, model),
                      std::back_inserter(parts));
  }

  LayerOutputs outputs;
  if (!parts.empty()) outputs[".ids"] = ops::concat(parts);
  Value all_numbers;
  if (!numbers.empty()) {
    std::vector<ModelBuilder::Member> members;
    for (const int field : numbers) members.push_back({field});
    all_numbers = outputs[".numbers"] = model.read_fields(members, Network::Reading::kNumbers);
  }
  if (base) {
    if (options.has("crosses")) throw InputError("a group with add_to has no crosses");
    if (parts.empty()) scope.pass_over("weight");
    return {{"", add_columns(base, parts, all_numbers, scope)}};
  }
  if (all_numbers) parts.push_back(all_numbers);
  const Type type = (outputs[""] = ops::concat(parts)).type();
  for (const nn::Options& crosses : options.parts("crosses")) {
    outputs[".crosses"] = sum_of_crosses(crosses, ids, type.with_width(1), scope, model);
  }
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
