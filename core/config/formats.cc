#include "core/config/formats.h"

#include <algorithm>

#include "core/base/suggest.h"

namespace troupe::config {
namespace {

static_assert(Data::NONE == static_cast<int>(data::Quoting::kNone));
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

void check_dialect(const Document& document) {
  const Data& options = document.config.data();
  const auto refuse_if = [&](bool is_wrong, const std::string& key, std::string_view message) {
    if (is_wrong) document.locations.fail("data." + key, "{}", message);
  };
  const bool is_fixed = options.format() == Data::CONLLU || options.format() == Data::LIBSVM;
  const bool has_no_table = is_fixed || options.format() == Data::CONLL;
  refuse_if(is_fixed && options.columns_size() > 0, "columns", "this format's columns are fixed");
  refuse_if(is_fixed && options.has_delimiter(), "delimiter", "this format's delimiter is fixed");
  refuse_if(has_no_table && options.has_quoting() && options.quoting() != Data::NONE, "quoting",
            "this format has no quoting");
  refuse_if(has_no_table && options.header(), "header",
            "this format has no header; data.comment can skip a line by how it starts");
  if (options.format() == Data::TABLE) {
    refuse_if(options.plain(), "plain", "for a table without a header, set data.columns instead");
    refuse_if(options.has_header() && !options.header() && options.columns().empty(), "header",
              "a table without a header needs the names of its columns in data.columns");
  }
  const std::string_view quote = options.quoting() == Data::SINGLE ? "'" : "\"";
  refuse_if(
      options.has_delimiter() && (options.delimiter().empty() ||
                                  options.delimiter().find_first_of("\r\n") != std::string::npos ||
                                  options.delimiter().find(quote) != std::string::npos),
      "delimiter", "expected tab, space, or some text without quotes and line ends");
  refuse_if(options.has_comment() && options.comment().empty(), "comment",
            "expected the text that a comment starts with, such as '#' in quotes");
  if (!options.has_encoding() || data::is_utf8(options.encoding())) return;
  // After a slash, iconv takes options that drop what it cannot decode.
  refuse_if(options.encoding().empty() || options.encoding().find('/') != std::string::npos,
            "encoding", "expected the name of an encoding, such as utf-8 or shift_jis");
  document.locations.blame("data.encoding", [&] { data::Codec::decoder_of(options.encoding()); });
}

void check_own_options(const Document& document) {
  const Data& options = document.config.data();
  const auto only_for = [&](Data::Format format, bool is_given, const std::string& key,
                            std::string_view message) {
    if (is_given && options.format() != format) document.locations.fail(key, "{}", message);
  };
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

data::Dialect dialect_of(const Document& document) {
  check_dialect(document);
  const Data& options = document.config.data();
  data::Dialect dialect{.encoding = options.encoding(),
                        .comment = options.comment(),
                        .delimiter = options.delimiter(),
                        .columns = {options.columns().begin(), options.columns().end()},
                        .is_plain = options.plain(),
                        .as_released = options.as_released()};
  if (dialect.delimiter == "tab" || dialect.delimiter == "\\t") dialect.delimiter = "\t";
  if (dialect.delimiter == "space") dialect.delimiter = " ";
  if (options.has_quoting()) dialect.quoting = static_cast<data::Quoting>(options.quoting());
  if (options.has_header()) dialect.has_header = options.header();
  return dialect;
}

std::unique_ptr<data::Format> make_format(const Document& document,
                                          std::span<const FieldUse> uses) {
  check_own_options(document);
  std::unique_ptr<data::Format> format = chosen_format(document, uses);
  for (const ColumnName& column : document.config.data().column_names()) {
    document.locations.blame("data.column_names." + column.key(),
                             [&] { format->rename_in_files(column.key(), column.name()); });
  }
  format->set_dialect(dialect_of(document));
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
