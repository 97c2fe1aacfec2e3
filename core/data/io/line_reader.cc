#include "core/data/io/line_reader.h"

#include <algorithm>
#include <utility>

#include "core/base/activity.h"

namespace troupe::data {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

/// A no-break space belongs to its word, as in "2 1/2". But text pasted from a web page can have
/// one in place of every space, and would be a single word. Returns whether any is left.
bool restore_spaces(std::string& line) {
  const std::size_t first = line.find(kNoBreakSpace);
  if (first == std::string::npos) return false;
  if (line.find_first_of(" \t") != std::string::npos || first == line.rfind(kNoBreakSpace)) {
    return true;
  }
  for (std::size_t at = first; (at = line.find(kNoBreakSpace, at)) != std::string::npos;) {
    std::fill_n(&line[at], kNoBreakSpace.size(), ' ');
  }
  return false;
}

}  // namespace

bool LineReader::next(std::string& line) {
  if (ahead_.empty()) return read_line(line);
  line = std::move(ahead_.front());
  ahead_.pop_front();
  return true;
}

const std::string* LineReader::peek(std::size_t skipped) {
  for (std::string line; ahead_.size() <= skipped; ahead_.push_back(std::exchange(line, {}))) {
    if (!read_line(line)) return nullptr;
  }
  return &ahead_[skipped];
}

bool LineReader::read_line(std::string& line) {
  if (is_in_refused_line_) {
    unread_ = find_line_end() + 1;
    is_in_refused_line_ = false;
  }
  const std::size_t end = find_line_end();
  if (unread_ >= text_.size()) return false;
  line.assign(text_, unread_, end - unread_);
  unread_ = end + 1;
  ++lines_read_;
  note_progress();
  clean(line);
  return true;
}

std::size_t LineReader::find_line_end() {
  for (std::size_t searched = std::min(unread_, text_.size());;) {
    const std::size_t end = std::min(text_.find('\n', searched), text_.size());
    if (is_in_refused_line_) {
      unread_ = end;
    } else if (std::string_view(text_).substr(searched, end - searched).find('\0') !=
               std::string::npos) {
      refuse_line("this is not text: it holds a NUL byte");
    } else if (end > unread_ + (longest_line_mib_ << 20)) {
      refuse_line(fmt::format("the line is longer than the limit of {} MiB", longest_line_mib_));
    }
    if (end < text_.size() || exhausted_) return end;
    text_.erase(0, std::exchange(unread_, 0));
    searched = text_.size();
    std::string chunk(kChunkBytes, '\0');
    chunk.resize(file_.read_some(chunk));
    exhausted_ = chunk.empty();
    note_progress();
    try {
      text_ += decoder_.decode(std::move(chunk));
    } catch (const InputError& error) {
      throw InputError("{}: {}", file_.name(), error.what());
    }
  }
}

void LineReader::refuse_line(std::string_view why) {
  is_in_refused_line_ = true;
  fail_at(++lines_read_, why);
}

void LineReader::clean(std::string& line) {
  line.erase(line.find_last_not_of('\r') + 1);
  if (line.find('\r') != std::string::npos) {
    warn_at(lines_read_, "a carriage return within a line is read as a space");
    std::ranges::replace(line, '\r', ' ');
  }
  // Files that were joined can have a byte-order mark on any line.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (line.starts_with("```")) last_fence_ = lines_read_;
  try {
    if (!make_canonical(line)) {
      warn_at(lines_read_, "bytes that are not UTF-8 are read as Windows-1252");
    }
  } catch (const InputError& error) {
    fail_at(lines_read_, error.what());
  }
  if (restore_spaces(line)) warn_at(lines_read_, "a no-break space is kept as part of its word");
}

bool LineReader::would_wait() const {
  return ahead_.empty() && !exhausted_ && text_.find('\n', unread_) == std::string::npos &&
         !file_.is_ready();
}

void LineReader::fail_at(Index line, std::string_view text) const {
  throw InputError("{}:{}: {}{}", file_.name(), line, text,
                   last_fence_ < 0 ? ""
                                   : fmt::format("; line {} is a Markdown fence, which is not data",
                                                 last_fence_));
}

void LineReader::warn_at(Index line, std::string_view text) {
  const auto known = std::ranges::find(warnings_, text, &Warning::text);
  if (known == warnings_.end()) return warnings_.push_back({std::string(text), line, 1});
  ++known->count;
}

Warnings LineReader::warnings() const {
  Warnings all;
  for (const auto& [text, line, count] : warnings_) {
    all.push_back(fmt::format("{}:{}: {}{}", file_.name(), line, text,
                              count == 1 ? "" : fmt::format(" ({} times in all)", count)));
  }
  return all;
}

}  // namespace troupe::data
