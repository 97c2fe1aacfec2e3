#include "core/data/io/line_reader.h"

#include <algorithm>
#include <utility>

#include "core/data/io/guesses.h"

namespace troupe::data {
namespace {

constexpr std::string_view kHoldsNul = "this is not text: it holds a NUL byte";

/// ASCII without a NUL or a CR. It has no branch, so that the compiler makes vectors of it.
bool needs_no_cleaning(std::string_view line) {
  unsigned char odd = 0;
  for (const char byte : line) {
    odd |= static_cast<unsigned char>(static_cast<signed char>(byte) <= 0) |
           static_cast<unsigned char>(byte == '\r');
  }
  return odd == 0;
}

}  // namespace

void LineReader::set_dialect(const Dialect& dialect) {
  dialect_ = dialect;
  is_data_ = true;
  stream_.set_encoding(dialect.encoding);
}

bool LineReader::next(std::string& line) {
  std::string_view verbatim;
  if (!next_verbatim(verbatim)) return false;
  blame([&] { line = composed(verbatim); });
  return true;
}

bool LineReader::next_verbatim(std::string_view& line) {
  std::int64_t offset = 0;
  Flaws flaws;
  if (ahead_.empty()) {
    if (!read_line(line, offset, flaws)) return false;
  } else {
    line = mended_ = std::move(ahead_.front().text);
    offset = ahead_.front().offset;
    flaws = std::move(ahead_.front().flaws);
    ahead_.pop_front();
  }
  if (offset >= range_end_) ++lines_past_range_;
  if (line.starts_with("```")) last_fence_ = line_number();
  for (const std::string_view mark : {"#", "//", "%"}) {
    if (line.starts_with(mark)) last_remark_ = {line_number(), mark};
  }
  report(flaws);
  if (dialect_.as_released && may_be_decomposed_) blame([&] { line = mended_ = composed(line); });
  return true;
}

const std::string* LineReader::peek(std::size_t skipped) {
  for (std::size_t at = 0;; ++at) {
    if (at == ahead_.size()) {
      Peeked peeked;
      std::string_view line;
      if (!read_line(line, peeked.offset, peeked.flaws)) return nullptr;
      peeked.text = line;
      ahead_.push_back(std::move(peeked));
    }
    if (!ahead_[at].flaws.refusal.empty()) return nullptr;
    if (!is_comment(ahead_[at].text) && skipped-- == 0) return &ahead_[at].text;
  }
}

Index LineReader::number_of(const std::string* peeked) const {
  const auto is_it = [&](const Peeked& line) { return &line.text == peeked; };
  return line_number() + 1 + (std::ranges::find_if(ahead_, is_it) - ahead_.begin());
}

bool LineReader::read_line(std::string_view& line, std::int64_t& offset, Flaws& flaws) {
  if (std::exchange(is_in_refused_line_, false)) {
    drop_rest_of_line(std::numeric_limits<std::int64_t>::max());
  }
  const std::optional<std::size_t> end = find_line_end(flaws);
  if (unread_ >= text_.size()) return false;
  offset = text_offset_ + static_cast<std::int64_t>(unread_);
  ++lines_read_;
  is_in_refused_line_ = !end;
  if (!end) {
    line = {};
    return true;
  }
  line = std::string_view(text_).substr(unread_, *end - unread_);
  unread_ = std::min(*end + 1, text_.size());
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (!needs_no_cleaning(line)) line = clean(line, flaws);
  return true;
}

std::optional<std::size_t> LineReader::find_line_end(Flaws& flaws) {
  for (std::size_t searched = unread_;;) {
    const std::size_t end = std::min(text_.find('\n', searched), text_.size());
    if (end > unread_ + (longest_line_mib_ << 20)) {
      flaws.refusal = fmt::format("the line is longer than the limit of {} MiB", longest_line_mib_);
      return std::nullopt;
    }
    if (end < text_.size() || exhausted_) return end;
    // Binary data need not ever come to the end of a line.
    if (text_.find('\0', searched) != std::string::npos) {
      flaws.refusal = kHoldsNul;
      return std::nullopt;
    }
    searched = text_.size() - unread_;
    read_more();
  }
}

void LineReader::drop_rest_of_line(std::int64_t give_up_at) {
  for (;; read_more()) {
    const std::size_t end = text_.find('\n', unread_);
    unread_ = end == std::string::npos ? text_.size() : end + 1;
    if (end != std::string::npos) return;
    exhausted_ = exhausted_ || text_offset_ + std::ssize(text_) >= give_up_at;
    if (exhausted_) return;
  }
}

void LineReader::read_more() {
  text_offset_ += static_cast<std::int64_t>(unread_);
  text_.erase(0, std::exchange(unread_, 0));
  const std::size_t start = text_.size();
  try {
    exhausted_ = !stream_.read(text_);
  } catch (const EncodingError& error) {
    fail_at(lines_read_ + 1, error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", name(), error.what());
  }
  if (!cr_ends_lines_) {
    cr_ends_lines_ = guess_if_cr_ends_lines(std::string_view(text_).substr(start));
  }
  if (cr_ends_lines_ != true) return;
  std::size_t kept = start;
  for (const char byte : std::span(text_).subspan(start)) {
    if (std::exchange(is_after_cr_, byte == '\r') && byte == '\n') continue;
    text_[kept++] = byte == '\r' ? '\n' : byte;
  }
  text_.resize(kept);
}

std::string_view LineReader::clean(std::string_view line, Flaws& flaws) {
  if (line.find('\0') != std::string::npos) {
    flaws.refusal = kHoldsNul;
    return {};
  }
  // Files that were joined can have a byte-order mark on any line.
  if (line.starts_with(kUtf8Mark)) line.remove_prefix(kUtf8Mark.size());
  flaws.has_stray_bytes = !is_valid_utf8(line);
  if (flaws.has_stray_bytes && !dialect_.encoding.empty()) {
    flaws.refusal = "this is not UTF-8 text; data.encoding says what it is";
    return {};
  }
  mended_ = flaws.has_stray_bytes ? with_stray_bytes_as_windows_1252(line) : line;
  flaws.has_stray_cr = mended_.find('\r') != std::string::npos;
  if (flaws.has_stray_cr) std::ranges::replace(mended_, '\r', ' ');
  if (restores_spaces_) restore_spaces(mended_);
  flaws.has_no_break_space = mended_.find(kNoBreakSpace) != std::string::npos;
  may_be_decomposed_ = may_be_decomposed_ || !is_surely_composed(mended_);
  return mended_;
}

void LineReader::report(const Flaws& flaws) {
  if (!flaws.refusal.empty()) fail_at(line_number(), flaws.refusal);
  if (flaws.has_stray_cr) warn("a carriage return within a line is read as a space");
  if (flaws.has_stray_bytes) {
    warn(is_data_ ? "bytes that are not UTF-8 are read as Windows-1252; data.encoding can name "
                    "another encoding"
                  : "bytes that are not UTF-8 are read as Windows-1252");
  }
  if (flaws.has_no_break_space) {
    warn("a no-break space is kept, and a field of words is not split at it");
  }
}

bool LineReader::would_wait() const {
  return ahead_.empty() && !exhausted_ && text_.find('\n', unread_) == std::string::npos &&
         stream_.would_wait();
}

bool LineReader::can_seek() {
  if (text_.empty() && !exhausted_) read_more();
  return stream_.is_verbatim() && cr_ends_lines_ == false;
}

void LineReader::seek(std::int64_t offset) {
  // From one byte earlier, so that a line that starts right at the offset is not dropped.
  stream_.seek(offset - 1);
  text_offset_ = offset - 1;
  text_.clear();
  unread_ = 0;
  ahead_.clear();
  exhausted_ = is_in_refused_line_ = false;
  cr_ends_lines_ = false;
  lines_past_range_ = 0;
  drop_rest_of_line(range_end_);
}

void LineReader::count_from(Index line) {
  lines_read_ = line + std::ssize(ahead_);
  last_fence_ = -1;
  last_remark_ = {};
  doubts_.clear();
}

void LineReader::fail_at(Index line, std::string_view text) const {
  std::string hint;
  if (last_fence_ >= 0) {
    hint = fmt::format("; line {} is a Markdown fence, which is not data", last_fence_);
  } else if (const auto& [number, mark] = last_remark_;
             number > 0 && number >= line - 1 && is_data_ && dialect_.comment.empty()) {
    hint = fmt::format("; if line {} is a comment, set data.comment to '{}'", number, mark);
  }
  throw InputError("{}:{}: {}{}", name(), line, text, hint);
}

void LineReader::warn_at(Index line, std::string_view text) {
  const auto known = std::ranges::find(doubts_, text, &Doubt::text);
  if (known == doubts_.end()) return doubts_.push_back({name(), line, std::string(text)});
  ++known->count;
}

Warnings LineReader::warnings() const {
  Warnings all;
  for (const Doubt& doubt : doubts_) all.push_back(doubt.message());
  return all;
}

}  // namespace troupe::data
