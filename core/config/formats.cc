#include "core/config/formats.h"

#include "core/config/model_spec.h"
#include "core/config/tables.h"

namespace troupe::config {
namespace {

static_assert(Data::NONE == static_cast<int>(data::Quoting::kNone));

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
  if (options.format() == Data::TABLE || options.format() == Data::EVENTS) {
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
  const auto only_for = [&](bool is_allowed, bool is_given, const std::string& key,
                            std::string_view formats) {
    if (is_given && !is_allowed) document.locations.fail("data." + key, "is for the {}", formats);
  };
  const bool is_events = options.format() == Data::EVENTS;
  const bool has_histories = is_events || options.format() == Data::HISTORIES;
  only_for(is_events || options.format() == Data::TABLE, options.column_types_size() > 0,
           "column_types", "table format, or events");
  only_for(has_histories, options.test_items() > 0, "test_items", "histories format, or events");
  only_for(has_histories, options.dev().last_item(), "dev.last_item",
           "histories format, or events");
  only_for(is_events, options.dev().has_from(), "dev.from", "events format");
  only_for(is_events, options.has_test_from(), "test_from", "events format");
  only_for(is_events, options.has_longest_history(), "longest_history", "events format");
  only_for(is_events, options.targets() > 1, "targets", "events format");
  only_for(has_histories, options.skip_unknown_items(), "skip_unknown_items",
           "histories format, or events");
  only_for(is_events, options.join_size() > 0, "join", "events format");
}

/// Inputs come first, so a column that is both is found as an input.
std::vector<data::TableColumn> used_columns(const Config& config, std::span<const FieldUse> uses) {
  std::vector<data::TableColumn> used;
  for (const FieldUse& use : uses) {
    used.push_back({.name = column_of_use(config, use), .is_target = use.is_target});
    if (!use.pair.empty()) used.push_back({.name = use.pair});
  }
  return used;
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
                                  options.column_count(), used_columns(document.config, uses));
      });
    case Data::CONLLU:
      return data::conllu_format(used_columns(document.config, uses));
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
    case Data::EVENTS:
      return data::events_format(events_spec(document, uses));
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

data::Dialect dialect_of(const Document& document, const Join& join) {
  Document own{.locations = document.locations};
  Data& options = *own.config.mutable_data() = document.config.data();
  options.clear_header();
  *options.mutable_columns() = join.all_columns();
  if (join.has_delimiter()) options.set_delimiter(join.delimiter());
  if (join.has_quoting()) options.set_quoting(join.quoting());
  if (join.has_comment()) options.set_comment(join.comment());
  if (join.has_encoding()) options.set_encoding(join.encoding());
  const std::string key = "data.join." + join.key();
  data::Dialect dialect = document.locations.blame(key, [&] { return dialect_of(own); });
  dialect.key_of_columns = key + ".all_columns";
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
                    format == Data::HISTORIES || format == Data::EVENTS)) {
    document.locations.fail(
        "data.format",
        "the formats text, aligned, lexicon, histories and events are for models that generate, "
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
