#include "core/config/formats.h"

#include <algorithm>

#include "core/base/suggest.h"

namespace troupe::config {
namespace {

static_assert(ColumnType::NUMBER == static_cast<int>(data::ColumnType::kNumber));

/// The columns that the model reads. A file may have others.
std::vector<data::TableColumn> table_columns(const Document& document,
                                             std::span<const FieldUse> uses) {
  std::vector<data::TableColumn> columns;
  std::vector<std::string> names;
  for (const FieldUse& use : uses) {
    const Field& options = field_options(document.config, use.field);
    const std::string& name = options.has_column() ? options.column() : use.field;
    if (std::ranges::count(names, name) > 0) continue;  // The inputs come first.
    const bool is_number =
        use.content == data::Content::kNumbers || use.content == data::Content::kTruths;
    columns.push_back({.name = name,
                       .type = is_number ? data::ColumnType::kNumber : data::ColumnType::kId,
                       .is_target = use.is_target});
    names.push_back(name);
  }
  const auto place_of = [&](const std::string& name, const std::string& key) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      document.locations.fail(key, "no layer reads the column '{}'; {}", name,
                              suggest(name, names));
    }
    return static_cast<int>(found - names.begin());
  };
  const auto& types = document.config.data().column_types();
  for (const ColumnType& given : types) {
    const std::string key = "data.column_types." + given.key();
    data::TableColumn& column = columns[place_of(given.key(), key)];
    column.type = static_cast<data::ColumnType>(given.type());
    if (!given.has_aligned_with()) continue;
    column.aligned_with = place_of(given.aligned_with(), key + ".aligned_with");
    const auto leader = std::ranges::find(types, given.aligned_with(), &ColumnType::key);
    const auto is_sequence = [](const ColumnType& one) {
      return one.type() == ColumnType::LIST || one.type() == ColumnType::TEXT;
    };
    if (leader == types.end() || leader->has_aligned_with() || !is_sequence(*leader) ||
        !is_sequence(given)) {
      document.locations.fail(key,
                              "only a list or a text can be aligned, with one that is not itself");
    }
  }
  return columns;
}

void check_own_options(const Document& document) {
  const Data& options = document.config.data();
  const auto only_for = [&](Data::Format format, bool is_given, const std::string& key,
                            std::string_view message) {
    if (is_given && options.format() != format) document.locations.fail(key, "{}", message);
  };
  only_for(Data::CONLL, options.columns_size() > 0, "data.columns",
           "only the conll format has columns to name");
  if (options.plain() && options.format() == Data::TABLE) {
    document.locations.fail("data.plain", "a table has a header, or is JSON Lines");
  }
  only_for(Data::TABLE, options.column_types_size() > 0, "data.column_types",
           "is for the table format");
  only_for(Data::HISTORIES, options.test_items() > 0, "data.test_items",
           "is for the histories format");
  only_for(Data::HISTORIES, options.dev().last_item(), "data.dev.last_item",
           "is for the histories format");
}

std::unique_ptr<data::Format> chosen_format(const Document& document,
                                            std::span<const FieldUse> uses) {
  const Data& options = document.config.data();
  switch (options.format()) {
    case Data::FASTTEXT:
      return data::fasttext_format();
    case Data::CONLL:
      return document.locations.blame("data.columns", [&] {
        return data::conll_format(std::vector(options.columns().begin(), options.columns().end()),
                                  options.column_count());
      });
    case Data::CONLLU:
      return data::conllu_format();
    case Data::TEXT:
      return data::running_text_format();
    case Data::ALIGNED:
      return data::aligned_format();
    case Data::LEXICON:
      return data::lexicon_format();
    case Data::HISTORIES:
      return data::histories_format();
    case Data::TABLE:
      return data::table_format(table_columns(document, uses));
    case Data::LIBSVM:
      return data::libsvm_format();
    case Data::LABELLED_TEXT:
      break;
  }
  return data::labelled_text_format();
}

}  // namespace

std::unique_ptr<data::Format> make_format(const Document& document,
                                          std::span<const FieldUse> uses) {
  check_own_options(document);
  std::unique_ptr<data::Format> format = chosen_format(document, uses);
  for (const ColumnName& column : document.config.data().column_names()) {
    document.locations.blame("data.column_names." + column.key(),
                             [&] { format->rename_in_files(column.key(), column.name()); });
  }
  if (document.config.data().plain()) format->forget_named_columns();
  return format;
}

void check_format(const Document& document, bool generates) {
  const Data::Format format = document.config.data().format();
  if (generates != (format == Data::TEXT || format == Data::ALIGNED || format == Data::LEXICON ||
                    format == Data::HISTORIES)) {
    document.locations.fail(
        "data.format",
        "the formats text, aligned, lexicon and histories are for models that generate, "
        "and those alone: models with an embedding that has `previous: true`");
  }
  const Train& train = document.config.train();
  if (train.has_window() &&
      (format != Data::TEXT || train.has_batch_tokens() || train.sort_by_length())) {
    document.locations.fail("train.window",
                            "is for the text format, without batch_tokens or sort_by_length");
  }
}

}  // namespace troupe::config
