#include "core/data/io/csv_splitter.h"

#include <csv.h>

#include <algorithm>

namespace troupe::data {
namespace {

char quote_of(Quoting quoting) {
  if (quoting == Quoting::kNone) return '\0';
  return quoting == Quoting::kSingle ? '\'' : '"';
}

/// libcsv knows only the doubling of quotes.
std::string without_backslashes(std::string_view text) {
  std::string doubled;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\\\"")) {
      doubled += '"';
      ++at;
    } else if (text.substr(at).starts_with("\\\\")) {
      ++at;
    }
    doubled += text[at];
  }
  return doubled;
}

}  // namespace

CsvSplitter::CsvSplitter(std::string_view delimiter, Quoting quoting, std::size_t width)
    : delimiter_(delimiter),
      quoting_(quoting),
      width_(width),
      parser_(std::make_unique<csv_parser>()) {
  constexpr std::size_t kBufferGrowth = 1 << 16;
  csv_init(parser_.get(), CSV_STRICT);
  csv_set_delim(parser_.get(), delimiter_.front());
  csv_set_quote(parser_.get(), quote_of(quoting));
  csv_set_blk_size(parser_.get(), kBufferGrowth);
}

CsvSplitter::~CsvSplitter() { csv_free(parser_.get()); }

CsvSplitter::Fault CsvSplitter::split(std::string_view line, const More& more) {
  const bool takes_runs = delimiter_ == " ";
  const char quote = quote_of(quoting_);
  row_ = takes_runs ? trimmed(line) : line;
  spans_.clear();
  count_ = 0;
  has_text_beyond_ = false;
  Fault fault = Fault::kNone;
  for (std::size_t start = 0; start <= row_.size();) {
    while (takes_runs && row_[start] == ' ') ++start;
    const std::size_t end = takes_runs && count_ + 1 == width_ ? row_.size() : end_from(start);
    const std::string_view cell = trimmed(std::string_view(row_).substr(start, end - start));
    std::optional<std::size_t> quoted_end;
    if (cell.starts_with(quote)) {
      const auto open = static_cast<std::size_t>(cell.data() - row_.data());
      quoted_end = read_quoted(open, more, fault);
      if (more && fault == Fault::kOpenQuote) break;
    }
    if (!quoted_end) add_cell(cell);
    start = quoted_end.value_or(end) + delimiter_.size();
  }
  cells_.clear();
  for (const auto& [offset, size] : spans_) cells_.emplace_back(row_.data() + offset, size);
  return fault;
}

std::size_t CsvSplitter::end_from(std::size_t at) const {
  const std::string_view row = row_;
  return std::min(delimiter_.size() == 1 ? row.find(delimiter_[0], at) : row.find(delimiter_, at),
                  row.size());
}

void CsvSplitter::add_cell(std::string_view cell) {
  if (count_++ < width_) {
    spans_.emplace_back(cell.data() - row_.data(), cell.size());
  } else if (!cell.empty()) {
    has_text_beyond_ = true;
  }
}

std::optional<std::size_t> CsvSplitter::read_quoted(std::size_t open, const More& more,
                                                    Fault& fault) {
  const std::string_view delimiter = delimiter_;
  Fault found = Fault::kTextAfterQuote;
  parsed_.reset();
  for (std::size_t at = open;;) {
    const std::size_t end = end_from(at);
    const bool ends_line = end == row_.size();
    if (!feed(std::string_view(row_).substr(at, end - at)) || parsed_) break;
    feed(ends_line ? "\n" : delimiter.substr(0, 1));
    if (parsed_) {
      std::ranges::replace_copy(*parsed_, &row_[open], '\n', ' ');
      add_cell(trimmed(std::string_view(row_).substr(open, parsed_->size())));
      return end;
    }
    if (!ends_line) {
      feed(delimiter.substr(1));
      at = end + delimiter.size();
      continue;
    }
    found = Fault::kOpenQuote;
    std::string_view line;
    if (!more || !more(line)) break;
    row_.append(1, '\n').append(line);
    at = end + 1;
  }
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);
  fault = std::max(fault, found);
  return std::nullopt;
}

bool CsvSplitter::feed(std::string_view text) {
  std::string rewritten;
  if (quoting_ == Quoting::kBackslash) text = rewritten = without_backslashes(text);
  const auto take = [](void* cell, std::size_t size, void* self) {
    static_cast<CsvSplitter*>(self)->parsed_ = {static_cast<const char*>(cell), size};
  };
  if (csv_parse(parser_.get(), text.data(), text.size(), take, nullptr, this) == text.size()) {
    return true;
  }
  if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
  return false;
}

std::optional<std::string> unquoted(std::string_view text, Quoting quoting) {
  if (!trimmed(text).starts_with(quote_of(quoting))) return std::nullopt;
  CsvSplitter splitter(CsvSplitter::kNoDelimiter, quoting);
  if (splitter.split(text) != CsvSplitter::Fault::kNone) return std::nullopt;
  return std::string(splitter.cells().front());
}

}  // namespace troupe::data
