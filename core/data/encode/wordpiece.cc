#include "core/data/encode/wordpiece.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <sstream>

#include "core/base/json_file.h"
#include "core/data/io/words.h"

namespace troupe::data {
namespace {
namespace wordpiece {

using Code = utf8proc_int32_t;

constexpr std::size_t kLongestWord = 100;  ///< In characters. A longer one is unknown.
constexpr std::string_view kContinues = "##";
constexpr std::array<std::string_view, 5> kSpecialTokens{"[UNK]", "[CLS]", "[SEP]", "[PAD]",
                                                         "[MASK]"};

bool is_among(Code code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

/// Control, format and private characters, and the mark of a broken one.
bool is_dropped(Code code) {
  return code == 0xFFFD || is_among(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

/// ASCII's symbols count too.
bool is_punctuation(Code code) {
  return is_among(code, UTF8PROC_CATEGORY_PC,
                  code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

/// Unless it is stated, accents go if the text is lower-cased.
WordPiece::Options options_in(const nlohmann::json& json, const char* lowercase,
                              const char* chinese) {
  const bool lowers = json.value(lowercase, true);
  const nlohmann::json strips = json.value("strip_accents", nlohmann::json());
  return {lowers, strips.is_null() ? lowers : strips.get<bool>(), json.value(chinese, true)};
}

void check_is_berts(const nlohmann::json& json) {
  const auto require = [&](const char* pointer, const nlohmann::json& wanted, bool may_lack) {
    const nlohmann::json::json_pointer key(pointer);
    const nlohmann::json found = json.contains(key) ? json.at(key) : nlohmann::json();
    if (found == wanted || (may_lack && found.is_null())) return;
    throw InputError("only BERT's WordPiece tokenizer is supported, but {} is {} rather than {}",
                     pointer + 1, found.dump(), wanted.dump());
  };
  require("/model/type", "WordPiece", /*may_lack=*/true);
  require("/normalizer/type", "BertNormalizer", /*may_lack=*/false);
  require("/pre_tokenizer/type", "BertPreTokenizer", /*may_lack=*/false);
  require("/normalizer/clean_text", true, /*may_lack=*/true);
  require("/model/continuing_subword_prefix", kContinues, /*may_lack=*/false);
  require("/model/max_input_chars_per_word", kLongestWord, /*may_lack=*/true);
  for (const nlohmann::json& added : json.at("added_tokens")) {
    const std::string token = added.at("content");
    if (std::ranges::count(kSpecialTokens, token) > 0) continue;
    throw InputError("the added token '{}' is not supported", token);
  }
}

WordPiece from_tokenizer_json(const nlohmann::json& json) {
  check_is_berts(json);
  const nlohmann::json& ids = json.at("model").at("vocab");
  std::vector<std::string> tokens(ids.size());
  for (const auto& entry : ids.items()) {
    const auto id = entry.value().get<std::size_t>();
    if (id >= tokens.size() || !tokens[id].empty()) {
      throw InputError("the ids should count from 0, but '{}' has {}", entry.key(),
                       entry.value().dump());
    }
    tokens[id] = entry.key();
  }
  return {std::move(tokens),
          options_in(json.at("normalizer"), "lowercase", "handle_chinese_chars")};
}

WordPiece from_vocab_txt(const Path& path) {
  WordPiece::Options options;
  if (const Path config = path.parent_path() / "tokenizer_config.json"; exists(config)) {
    options = read_json(config, [](const nlohmann::json& json) {
      return options_in(json, "do_lower_case", "tokenize_chinese_chars");
    });
  }
  // The tokens must keep their bytes, which a LineReader would normalise.
  std::istringstream lines(read_file(path));
  std::vector<std::string> tokens;
  for (std::string line; std::getline(lines, line);) {
    if (!is_valid_utf8(line)) {
      throw InputError("{}:{}: this is not UTF-8 text", path.string(), tokens.size() + 1);
    }
    if (line.ends_with('\r')) line.pop_back();
    if (tokens.empty() && line.starts_with("\uFEFF")) line.erase(0, 3);
    tokens.push_back(std::move(line));
  }
  // A token that is listed twice has its last id, and the earlier row gets a name that no text has.
  std::set<std::string> later;
  for (std::size_t id = tokens.size(); id-- > 0;) {
    if (!later.insert(tokens[id]).second) tokens[id] = fmt::format("[repeated{}]", id);
  }
  try {
    return {std::move(tokens), options};
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace wordpiece
}  // namespace

/// Takes a text one character at a time, and spells each word as it ends.
class WordPiece::Splitter {
 public:
  using Code = wordpiece::Code;

  Splitter(const WordPiece& model, std::vector<Index>& ids) : model_(model), ids_(ids) {}

  void split(std::string_view text) {
    while (!text.empty()) {
      if (text.front() == '[' && take_special_token(text)) continue;
      Code code = 0;
      const utf8proc_ssize_t bytes = utf8proc_iterate(
          reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
      if (bytes < 0) throw InputError("the text is not UTF-8");
      text.remove_prefix(bytes);
      take(code);
    }
    end_word();
  }

 private:
  bool take_special_token(std::string_view& text) {
    for (const std::string_view token : wordpiece::kSpecialTokens) {
      if (!text.starts_with(token) || !model_.starts_.contains(token)) continue;
      end_word();
      ids_.push_back(model_.starts_.at(token));
      text.remove_prefix(token.size());
      return true;
    }
    return false;
  }

  void take(Code code) {
    if (is_white_space(code)) return end_word();
    if (wordpiece::is_dropped(code)) return;
    const bool stands_alone = model_.options_.split_chinese && is_ideograph(code);
    if (stands_alone) end_word();
    std::array<Code, 4> parts{code};  // No canonical decomposition is longer.
    utf8proc_ssize_t count = 1;
    if (model_.options_.strip_accents && code >= 0x80) {
      count =
          utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    }
    for (const Code part : std::span(parts).first(count)) take_part(part);
    if (stands_alone) end_word();
  }

  void take_part(Code code) {
    constexpr Code kDottedCapitalI = 0x130;  // The only letter whose lower case is two.
    constexpr Code kDotAbove = 0x307;
    if (model_.options_.strip_accents && utf8proc_category(code) == UTF8PROC_CATEGORY_MN) return;
    const bool stands_alone = wordpiece::is_punctuation(code);
    if (stands_alone) end_word();
    append(model_.options_.lowercase ? utf8proc_tolower(code) : code);
    if (model_.options_.lowercase && code == kDottedCapitalI) append(kDotAbove);
    if (stands_alone) end_word();
  }

  void append(Code code) {
    if (starts_.size() > wordpiece::kLongestWord) return;
    starts_.push_back(word_.size());
    append_character(code, word_);
  }

  void end_word() {
    const std::size_t before = ids_.size();
    if (starts_.size() > wordpiece::kLongestWord || !spell()) {
      ids_.resize(before);
      ids_.push_back(model_.unknown_id_);
    }
    starts_.clear();
    word_.clear();
  }

  /// Returns false if no token fits somewhere.
  bool spell() {
    for (std::size_t first = 0, end = 0; first < starts_.size(); first = end) {
      const Ids& known = first == 0 ? model_.starts_ : model_.continuations_;
      auto found = known.end();
      for (end = starts_.size(); end > first; --end) {
        const std::string_view text = between(first, end);
        if (text.size() <= model_.longest_) found = known.find(text);
        if (found != known.end()) break;
      }
      if (found == known.end()) return false;
      ids_.push_back(found->second);
    }
    return true;
  }

  [[nodiscard]] std::string_view between(std::size_t first, std::size_t end) const {
    const std::size_t last = end < starts_.size() ? starts_[end] : word_.size();
    return std::string_view(word_).substr(0, last).substr(starts_[first]);
  }

  const WordPiece& model_;
  std::vector<Index>& ids_;
  std::string word_;                 ///< As it has been normalised.
  std::vector<std::size_t> starts_;  ///< Of its characters.
};

WordPiece WordPiece::from_folder(const Path& folder) {
  if (const Path whole = folder / "tokenizer.json"; exists(whole)) {
    return read_json(whole, wordpiece::from_tokenizer_json);
  }
  if (const Path list = folder / "vocab.txt"; exists(list)) return wordpiece::from_vocab_txt(list);
  throw InputError("{}: there is no tokenizer.json and no vocab.txt", folder.string());
}

WordPiece::WordPiece(std::vector<std::string> tokens, Options options)
    : tokens_(std::move(tokens)), options_(options) {
  for (Index id = 0; const std::string_view token : tokens_) {
    starts_[token] = id;
    if (token.starts_with(wordpiece::kContinues)) {
      continuations_[token.substr(wordpiece::kContinues.size())] = id;
    }
    longest_ = std::max(longest_, token.size());
    ++id;
  }
  for (const std::string_view needed : std::span(wordpiece::kSpecialTokens).first(3)) {
    if (!starts_.contains(needed)) throw InputError("the vocabulary has no token {}", needed);
  }
  unknown_id_ = starts_.at("[UNK]");
}

void WordPiece::split(std::string_view text, std::vector<Index>& ids) const {
  Splitter(*this, ids).split(text);
}

}  // namespace troupe::data
