#include "core/model/candidates.h"

#include <algorithm>
#include <array>

#include "core/data/encode/catalog.h"
#include "core/data/formats/table_columns.h"

namespace troupe {
namespace {

/// The column of that name as the file has it, if it does.
std::optional<data::TableColumn> column_among(std::span<const data::FoundColumn> found,
                                              const std::string& name, const data::Format& format) {
  for (const std::string& heading : {name, format.heading_of(name)}) {
    const auto has_heading = [&](const data::FoundColumn& column) {
      return data::lowercase(column.name) == data::lowercase(heading);
    };
    if (std::ranges::any_of(found, has_heading)) return {{.name = name, .name_in_files = heading}};
  }
  return std::nullopt;
}

std::vector<data::FoundColumn> columns_in(const Path& file, const data::Format& of_model) {
  for (const std::string& heading : {of_model.heading_of("item"), std::string("item")}) {
    try {
      return data::find_table_columns({&file, 1}, {}, std::array{data::TableColumn{heading}});
    } catch (const InputError&) {
      continue;  // A plain list has no header, and its first line is judged next.
    }
  }
  return data::find_table_columns({&file, 1}, {}, {});
}

/// Its last column has the items, and any other the users.
std::unique_ptr<data::Format> format_of_candidates(const Path& file,
                                                   std::span<const data::FoundColumn> found,
                                                   const data::Format& of_model) {
  const auto item = column_among(found, "item", of_model);
  if (!item && found.size() > 1) {
    throw InputError("{}: expected an item on each line, or a table with the column '{}'",
                     file.string(), of_model.heading_of("item"));
  }
  std::vector<data::TableColumn> columns{item.value_or(data::TableColumn{"item"})};
  if (const auto user = column_among(found, "user", of_model); user && item) {
    columns.insert(columns.begin(), *user);
  }
  std::unique_ptr<data::Format> table = data::table_format(columns);
  if (!item) table->set_dialect({.has_header = false, .columns = {"item"}});
  return table;
}

}  // namespace

Candidates::Candidates(const Path& file, const Model& model) {
  const Head& head = model.network->output();
  if (head.form != Head::Form::kItems) {
    throw InputError("candidates are for a model that ranks the items of histories");
  }
  const data::Encoding& encoding = model.encoding;
  if (exists(file) && !is_regular_file(file)) {
    throw InputError("{}: the candidates are read twice, so they must be in a regular file",
                     file.string());
  }
  const std::vector<data::FoundColumn> found = columns_in(file, *encoding.format);
  const std::unique_ptr<data::Format> table = format_of_candidates(file, found, *encoding.format);
  has_users_ = table->columns().size() > 1;
  Index count = 0;
  Index unknown = 0;
  std::string first_unknown;
  warnings_ = table->read_files({&file, 1}, [&](const data::Example& row) {
    const std::string& cell = row.columns.back().front();
    const std::string item = encoding.fields[head.field].lowercase ? data::lowercase(cell) : cell;
    const Index id = encoding.catalog
                         ? encoding.catalog->find(item)
                         : encoding.vocabulary(head.field).find(item).value_or(data::kUnknownId);
    std::vector<Index>& own = by_user_[has_users_ ? row.columns.front().front() : ""].items;
    if (id > data::kEndId) own.push_back(id);
    if (id <= data::kEndId && unknown++ == 0) first_unknown = item;
    ++count;
  });
  if (count == 0) throw InputError("{}: there are no candidates", file.string());
  Index repeats = 0;
  for (auto& [user, list] : by_user_) {
    std::ranges::sort(list.items);
    const auto again = std::ranges::unique(list.items);
    repeats += std::ssize(again);
    list.items.erase(again.begin(), again.end());
  }
  const auto is_of_users = [](const data::FoundColumn& column) {
    return data::lowercase(column.name).starts_with("user");
  };
  if (!has_users_ && found.size() > 1 && (repeats > 0 || std::ranges::any_of(found, is_of_users))) {
    warnings_.push_back(
        format_message("{}: there is no column '{}', so all users have the same candidates",
                       file.string(), encoding.format->heading_of("user")));
  }
  if (unknown == 0) return;
  const std::string message =
      format_message("{}: the model does not know {} of the {} candidates, such as '{}'",
                     file.string(), unknown, count, first_unknown);
  if (unknown == count) throw InputError("{}", message);
  warnings_.push_back(message);
}

const std::vector<Index>& Candidates::of(const std::string& user) const {
  const auto found = by_user_.find(has_users_ ? user : "");
  return found == by_user_.end() ? none_ : found->second.items;
}

bool Candidates::meet(const std::string& user) {
  const auto found = by_user_.find(has_users_ ? user : "");
  if (found != by_user_.end()) found->second.is_met = true;
  return found != by_user_.end();
}

data::Warnings Candidates::warnings(bool has_met_all) const {
  data::Warnings all = warnings_;
  const auto is_absent = [](const auto& entry) { return !entry.second.is_met; };
  const auto first = std::ranges::find_if(by_user_, is_absent);
  if (!has_met_all || !has_users_ || first == by_user_.end()) return all;
  all.push_back(
      format_message("the log has no events of {} of the {} users with candidates, such as '{}'",
                     std::ranges::count_if(by_user_, is_absent), by_user_.size(), first->first));
  return all;
}

}  // namespace troupe
