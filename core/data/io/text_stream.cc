#include "core/data/io/text_stream.h"

#include <algorithm>
#include <utility>

#include "core/base/activity.h"
#include "core/base/error.h"
#include "core/data/io/guesses.h"

namespace troupe::data {
namespace {

constexpr std::size_t kPieceBytes = 1 << 16;

void refuse_other_kinds(std::string_view start) {
  constexpr std::string_view kUnpack = "unpack it, or compress it with gzip or zstd";
  struct Kind {
    std::string_view start, name, advice;
  };
  constexpr std::array<Kind, 5> kKinds{{
      {"PK\3\4", "a zip archive or an Excel workbook", "unpack it, or save it as CSV"},
      {"\xD0\xCF\x11\xE0", "an Excel or Word file", "save it as CSV or JSON Lines"},
      {"PAR1\x15", "a Parquet file",
       "it is read only as a table, from a file that is not compressed as a whole or piped"},
      {"BZh91AY&SY", "a bzip2 file", kUnpack},
      {"\3757zXZ", "an xz file", kUnpack},
  }};
  for (const Kind& kind : kKinds) {
    if (start.starts_with(kind.start)) throw InputError("this is {}; {}", kind.name, kind.advice);
  }
}

}  // namespace

bool is_utf8(std::string_view encoding) {
  const std::string name = lowercase(encoding);
  return name == "utf-8" || name == "utf8" || name == "utf-8-sig";
}

std::unique_ptr<Codec> TextStream::decoder_for(std::string_view start) const {
  refuse_other_kinds(start);
  if (start.starts_with(kUtf8Mark)) return nullptr;  // As in a browser, it beats any label.
  const std::string encoding = encoding_.empty() ? guess_encoding(start) : encoding_;
  return is_utf8(encoding) ? nullptr : Codec::decoder_of(encoding);
}

std::size_t TextStream::read_bytes(std::span<char> output) {
  note_progress();
  if (!offset_) return file_.read_some(output);
  const auto count = std::clamp<std::int64_t>(file_.size() - *offset_, 0, std::ssize(output));
  file_.read_at(*offset_, std::as_writable_bytes(output.first(count)));
  *offset_ += count;
  return count;
}

template <int kStage>
std::size_t TextStream::read_from(std::span<char> output) {
  const auto read_input = [&](std::span<char> into) {
    if constexpr (kStage == 0) {
      return read_bytes(into);
    } else {
      return read_from<0>(into);
    }
  };
  Stage& stage = stages_[kStage];
  if (!stage.codec) {
    const std::size_t count = read_input(output);
    if (count == 0 || std::exchange(stage.is_chosen, true)) return count;
    const std::string_view start(output.data(), count);
    stage.codec = kStage == 0 ? Codec::decompressor_for(start) : decoder_for(start);
    if (!stage.codec) return count;
    stage.input = start;
  }
  while (!stage.is_finished) {
    std::string_view rest = std::string_view(stage.input).substr(stage.used);
    const std::size_t written = stage.codec->convert(rest, output);
    const std::size_t used_before = std::exchange(stage.used, stage.input.size() - rest.size());
    if (written > 0) return written;
    if (stage.used > used_before) continue;
    stage.input.erase(0, std::exchange(stage.used, 0));
    const std::size_t count = read_input(output);
    stage.input.append(output.data(), count);
    stage.is_finished = count == 0;
    if (stage.is_finished) return stage.codec->finish(stage.input, output);
  }
  return 0;
}

bool TextStream::read(std::string& text) {
  std::array<char, kPieceBytes> piece;
  const std::size_t count = read_from<1>(piece);
  text.append(piece.data(), count);
  return count > 0;
}

bool TextStream::would_wait() const { return !file_.is_ready(); }

}  // namespace troupe::data
