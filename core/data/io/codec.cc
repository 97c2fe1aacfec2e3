#include "core/data/io/codec.h"

#include <iconv.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>

namespace troupe::data {
namespace {

class Gzip final : public Codec {
 public:
  Gzip() {
    constexpr int kGzipWindowBits = 15 + 16;
    if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  std::size_t convert(std::string_view& input, std::span<char> output) override {
    // Files may be joined end to end, and tapes and some archivers pad them with zeros.
    if (is_whole_) input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
    if (is_whole_ && input.empty()) return 0;
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = output.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw InputError("the gzip data is damaged: {}", stream_.msg == nullptr ? "" : stream_.msg);
    }
    input.remove_prefix(input.size() - stream_.avail_in);
    is_whole_ = status == Z_STREAM_END;
    if (is_whole_) inflateReset(&stream_);
    return output.size() - stream_.avail_out;
  }

  std::size_t finish(std::string_view /*rest*/, std::span<char> /*output*/) override {
    if (!is_whole_) throw InputError("the gzip data is cut short");
    return 0;
  }

 private:
  z_stream stream_{};
  bool is_whole_ = false;
};

class Zstd final : public Codec {
 public:
  Zstd() {
    if (stream_ == nullptr) throw std::bad_alloc();
  }
  ~Zstd() override { ZSTD_freeDStream(stream_); }

  std::size_t convert(std::string_view& input, std::span<char> output) override {
    if (is_whole_ && input.empty()) return 0;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(stream_, &to, &from);
    if (ZSTD_isError(status) != 0) {
      throw InputError("the zstd data is damaged, or needs a window of over 128 MiB: {}",
                       ZSTD_getErrorName(status));
    }
    input.remove_prefix(from.pos);
    is_whole_ = status == 0;
    return to.pos;
  }

  std::size_t finish(std::string_view /*rest*/, std::span<char> /*output*/) override {
    if (!is_whole_) throw InputError("the zstd data is cut short");
    return 0;
  }

 private:
  ZSTD_DStream* stream_ = ZSTD_createDStream();
  bool is_whole_ = false;
};

class Iconv final : public Codec {
 public:
  explicit Iconv(const std::string& encoding)
      : encoding_(encoding), state_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(state_) != -1) return;
    throw InputError("there is no encoding '{}'; `iconv --list` has their names", encoding);
  }
  ~Iconv() override { iconv_close(state_); }

  std::size_t convert(std::string_view& input, std::span<char> output) override {
    if (input.empty()) return 0;
    char* from = const_cast<char*>(input.data());
    std::size_t left = input.size();
    char* to = output.data();
    std::size_t room = output.size();
    const bool is_invalid = iconv(state_, &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ;
    // The text before a fault is given first, so that the reader comes to its line.
    if (is_invalid && room == output.size()) {
      throw EncodingError("this is not {} text; data.encoding says what it is", encoding_);
    }
    input.remove_prefix(input.size() - left);
    return output.size() - room;
  }

  std::size_t finish(std::string_view rest, std::span<char> output) override {
    if (!rest.empty()) throw EncodingError("the {} text ends within a character", encoding_);
    char* to = output.data();
    std::size_t room = output.size();
    iconv(state_, nullptr, nullptr, &to, &room);  // A letter may have waited for its accent.
    return output.size() - room;
  }

 private:
  std::string encoding_;
  iconv_t state_;
};

}  // namespace

std::unique_ptr<Codec> Codec::decompressor_for(std::string_view start) {
  if (start.starts_with('\x1F')) return std::make_unique<Gzip>();
  // pzstd starts with a skippable frame.
  if (start.starts_with("\x28\xB5\x2F\xFD") || start.starts_with("\x50\x2A\x4D\x18")) {
    return std::make_unique<Zstd>();
  }
  return nullptr;
}

std::unique_ptr<Codec> Codec::decoder_of(const std::string& encoding) {
  return std::make_unique<Iconv>(encoding);
}

}  // namespace troupe::data
