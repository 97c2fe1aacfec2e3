#include "core/data/io/text_decoder.h"

#include <zlib.h>

#include <array>
#include <utility>

#include "core/base/error.h"

namespace troupe::data {
namespace {

void refuse_other_kinds(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::string_view kUnpack = "unpack it, or compress it with gzip";
  constexpr std::string_view kConvert = "save it as CSV or JSON Lines";
  struct Kind {
    std::string_view start, name, advice;
  };
  constexpr std::array<Kind, 8> kKinds{{
      {"PK\3\4", "a zip archive or an Excel workbook", "unpack it, or save it as CSV"},
      {"\xD0\xCF\x11\xE0", "an Excel or Word file", kConvert},
      {"PAR1\x15", "a Parquet file", kConvert},
      {"BZh91AY&SY", "a bzip2 file", kUnpack},
      {"\3757zXZ", "an xz file", kUnpack},
      {"\x28\xB5\x2F\xFD", "a zstd file", kUnpack},
      {"\xFF\xFE\0\0"sv, "UTF-32", "save it as UTF-8"},
      {"\0\0\xFE\xFF"sv, "UTF-32", "save it as UTF-8"},
  }};
  for (const Kind& kind : kKinds) {
    if (start.starts_with(kind.start)) throw InputError("this is {}; {}", kind.name, kind.advice);
  }
}

}  // namespace

/// Inflates gzip, and several gzip files joined end to end, as the bytes arrive.
class TextDecoder::Inflater {
 public:
  Inflater() {
    constexpr int kGzipWindowBits = 15 + 16;
    if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw Error("zlib could not start");
  }
  Inflater(Inflater&&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string inflate(std::string compressed) {
    stream_.next_in = reinterpret_cast<Bytef*>(compressed.data());
    stream_.avail_in = compressed.size();
    std::string text;
    std::array<char, 1 << 16> piece{};
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = piece.size();
      const int status = ::inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) break;  // It needs more input.
      if (status != Z_OK && status != Z_STREAM_END) {
        throw InputError("the gzip data is damaged: {}", stream_.msg == nullptr ? "" : stream_.msg);
      }
      text.append(piece.data(), piece.size() - stream_.avail_out);
      is_complete_ = status == Z_STREAM_END;
      if (is_complete_) inflateReset(&stream_);
    } while (stream_.avail_in > 0 || stream_.avail_out == 0);
    return text;
  }

  [[nodiscard]] bool is_complete() const { return is_complete_; }

 private:
  z_stream stream_{};
  bool is_complete_ = false;
};

TextDecoder::TextDecoder() = default;

TextDecoder::~TextDecoder() = default;

std::string TextDecoder::decode(std::string chunk) {
  const bool is_last = chunk.empty();
  if (std::exchange(is_first_chunk_, false) && chunk.starts_with('\x1F')) {
    gzip_ = std::make_unique<Inflater>();
  }
  if (gzip_) {
    chunk = gzip_->inflate(std::move(chunk));
    if (is_last && !gzip_->is_complete()) throw InputError("the gzip data is cut short");
  }
  if (!has_text_ && !chunk.empty()) {
    has_text_ = true;
    refuse_other_kinds(chunk);
    utf16_ = Utf16Decoder::detect(chunk);
  }
  if (utf16_) chunk = utf16_->decode(chunk, is_last);
  // Only where there is no LF does a CR end a line. Elsewhere it is stray, and splitting there
  // would shift one of two aligned files.
  if (!cr_ends_lines_ && chunk.find_first_of("\r\n") != std::string::npos) {
    cr_ends_lines_ = chunk.find('\n') == std::string::npos;
  }
  if (cr_ends_lines_.value_or(false)) unify_line_ends(chunk);
  return chunk;
}

void TextDecoder::unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  for (const char byte : text) {
    if (std::exchange(after_cr_, byte == '\r') && byte == '\n') continue;
    text[kept++] = byte == '\r' ? '\n' : byte;
  }
  text.resize(kept);
}

}  // namespace troupe::data
