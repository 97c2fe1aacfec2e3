#include "core/data/encode/vectors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <utility>

#include "core/base/checksum.h"
#include "core/base/parse.h"
#include "core/data/formats/rows.h"

namespace troupe::data {
namespace {

/// Goes through a file's vectors. Their numbers are parsed only on request.
class VectorReader {
 public:
  VectorReader(const Path& file, Index width) : reader_(file), width_(width) {
    if (extension_of(file) == ".bin") {
      throw InputError("{}: this is a binary file; its text form is the one to name, often .vec",
                       file.string());
    }
  }

  /// Returns false at the end of the file.
  bool next() {
    while (reader_.next(line_)) {
      cells_.clear();
      within_memory(reader_, [&] { split_words(line_, cells_); });
      if (cells_.empty()) continue;
      if (std::exchange(is_first_, false) && read_header()) continue;
      ++count_;
      check_width();
      return true;
    }
    if (count_ == 0) throw InputError("{}: there are no vectors", reader_.name());
    if (promised_.value_or(count_) != count_) {
      throw InputError("{}: the first line promises {} vectors, but there are {}", reader_.name(),
                       promised_.value_or(0), count_);
    }
    return false;
  }

  /// It may hold spaces, as ". . ." does in GloVe's, or be nothing else.
  [[nodiscard]] std::string_view word() const {
    const char* const numbers = &cells_[cells_.size() - width_].front();
    return trimmed({line_.data(), numbers});
  }

  void parse_into(std::span<float> vector) const {
    for (std::size_t at = 0; const std::string_view cell : std::span(cells_).last(width_)) {
      // As a double, since a number too small for a float is no error.
      const double number = parse<double>(cell).value_or(NAN);
      if (!(std::abs(number) <= std::numeric_limits<float>::max())) {
        reader_.fail("expected a number, got '{}'", cell);
      }
      vector[at++] = static_cast<float>(number);
    }
  }

  [[nodiscard]] Warnings warnings() const { return reader_.warnings(); }

 private:
  bool read_header() {
    if (cells_.size() != 2) return false;
    const std::optional<Index> count = parse<Index>(cells_[0]);
    const std::optional<Index> width = parse<Index>(cells_[1]);
    if (!count || !width || (width_ == 1 && width != 1)) return false;
    if (width != width_) fail_for_width(*width);
    promised_ = count;
    return true;
  }

  void check_width() const {
    // The first line decides between a wrong `dim` and a faulty line.
    if (count_ > 1 && std::ssize(cells_) == width_ + 1) return;
    // Once the file has said its width, all before the last numbers is the word, as "gate 12" is.
    if (promised_ && std::ssize(cells_) > width_ + 1 && ends_in_numbers()) return;
    const bool has_blank_word =
        count_ > 1 && line_.starts_with(' ') && std::ssize(cells_) == width_;
    Index numbers = 0;
    while (numbers < std::ssize(cells_) - (has_blank_word ? 0 : 1) &&
           parse<double>(cells_[cells_.size() - 1 - numbers])) {
      ++numbers;
    }
    if (numbers == width_) return;
    if (count_ == 1 && !promised_ && numbers > 0 && numbers + 1 == std::ssize(cells_)) {
      fail_for_width(numbers);
    }
    if (numbers + 1 < std::ssize(cells_) && numbers < width_) {
      reader_.fail("expected a word and {} numbers, but found '{}' among them", width_,
                   cells_[cells_.size() - 1 - numbers]);
    }
    reader_.fail("expected a word and {} numbers, found {}{}", width_, numbers,
                 numbers > width_ ? "; a word can end in a number only in a file whose first line "
                                    "has the count and the width of the vectors"
                                  : "");
  }

  [[nodiscard]] bool ends_in_numbers() const {
    return std::ranges::all_of(std::span(cells_).last(width_), [](std::string_view cell) {
      return parse<double>(cell).has_value();
    });
  }

  [[noreturn]] void fail_for_width(Index found) const {
    reader_.fail("the vectors have {} numbers, but the embedding's dim is {}", found, width_);
  }

  LineReader reader_;
  Index width_;
  std::string line_;
  std::vector<std::string_view> cells_;
  bool is_first_ = true;
  std::optional<Index> promised_;
  Index count_ = 0;
};

}  // namespace

Vectors::Vectors(const Path& file, const Vocabulary& vocabulary, Index width)
    : width_(width), matches_(vocabulary.size()), values_(vocabulary.size() * width) {
  std::unordered_multimap<std::string, Index> by_lower_case;
  for (Index id = 0; const std::string& token : vocabulary.tokens()) {
    by_lower_case.emplace(lowercase(token), id++);
  }
  VectorReader reader(file, width);
  while (reader.next()) {
    const std::string_view word = reader.word();
    for (auto [entry, end] = by_lower_case.equal_range(lowercase(word)); entry != end; ++entry) {
      const Index id = entry->second;
      const Match match = vocabulary.tokens()[id] == word ? Match::kExact : Match::kOtherCase;
      if (match <= matches_[id]) continue;
      matches_[id] = match;
      reader.parse_into(std::span(values_).subspan(id * width, width));
    }
  }
  warnings_ = reader.warnings();
}

std::span<const float> Vectors::of(Index id) const {
  if (id >= std::ssize(matches_) || matches_[id] == Match::kNone) return {};
  return std::span(values_).subspan(id * width_, width_);
}

Index Vectors::count_in_other_case() const {
  return std::ranges::count(matches_, Match::kOtherCase);
}

std::uint64_t Vectors::digest() const {
  Checksum sum;
  sum.add(std::as_bytes(std::span(matches_)));
  sum.add(std::as_bytes(std::span(values_)));
  return sum.value();
}

Tokens first_words(const Path& file, Index count, Index width) {
  Tokens words;
  for (VectorReader reader(file, width); std::ssize(words) < count && reader.next();) {
    words.emplace_back(reader.word());
  }
  return words;
}

}  // namespace troupe::data
