#include "core/data/formats/delimited_row.h"

#include <algorithm>
#include <utility>

namespace troupe::data {
namespace {

class Splitter : public DelimitedRow {
 public:
  using More = std::function<bool(std::string&)>;

  Splitter(std::string line, char delimiter, More more)
      : record_(std::move(line)), delimiter_(delimiter), more_(std::move(more)) {
    for (std::size_t start = 0; start <= record_.size();) start = end_from(read_cell(start)) + 1;
  }

 private:
  /// Returns a place in the cell's end.
  std::size_t read_cell(std::size_t start) {
    std::size_t at = std::min(record_.find_first_not_of(' ', start), record_.size());
    if (record_[at] == '"') {
      const std::optional<std::string> quoted = read_quoted(at);
      if (quoted && trimmed(record_.substr(at, end_from(at) - at)).empty()) {
        cells.emplace_back(trimmed(*quoted));
        return at;
      }
      has_open_quote = has_open_quote || !quoted || record_.find('\n', start) != std::string::npos;
    }
    cells.emplace_back(trimmed(record_.substr(start, end_from(start) - start)));
    return start;
  }

  /// Moves `at` from an opening quote to after the closing one, and returns what lies between.
  std::optional<std::string> read_quoted(std::size_t& at) {
    std::string cell;
    for (++at;; ++at) {
      if (at == record_.size()) {
        std::string line;
        if (!more_ || !more_(line)) return std::nullopt;
        record_ += "\n" + line;
      }
      if (record_[at] == '"') {
        ++at;
        if (record_[at] != '"') return cell;  // Two in a row stand for one.
      }
      cell += record_[at] == '\n' ? ' ' : record_[at];
    }
  }

  [[nodiscard]] std::size_t end_from(std::size_t at) const {
    return std::min(record_.find(delimiter_, at), record_.size());
  }

  std::string record_;
  char delimiter_;
  More more_;
};

}  // namespace

DelimitedRow split_cells(std::string line, char delimiter,
                         const std::function<bool(std::string&)>& more) {
  Splitter splitter(std::move(line), delimiter, more);
  return {std::move(splitter.cells), splitter.has_open_quote};
}

std::optional<std::string> unquoted(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('"')) return std::nullopt;
  DelimitedRow row = split_cells(std::string(text), '\n');
  return row.cells.front() == text ? std::nullopt : std::optional(std::move(row.cells.front()));
}

std::string unescaped(std::string_view text) {
  std::optional<std::string> inside = unquoted(text);
  return inside && inside->find('"') != std::string::npos ? std::move(*inside) : std::string(text);
}

}  // namespace troupe::data
