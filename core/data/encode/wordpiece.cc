#include "core/data/encode/wordpiece.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>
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

/// What a tokenizer's files state. Unless they say otherwise, accents go if text is lower-cased.
struct Stated {
  std::vector<std::string> tokens;
  bool lowercase = true;
  std::optional<bool> strip_accents;
  bool split_chinese = true;

  void take_options(const nlohmann::json& json, const char* lowers, const char* chinese) {
    lowercase = json.value(lowers, lowercase);
    split_chinese = json.value(chinese, split_chinese);
    const nlohmann::json strips = json.value("strip_accents", nlohmann::json());
    if (!strips.is_null()) strip_accents = strips.get<bool>();
  }
};

/// A token that is listed twice has its last id, and the earlier row gets a name that no text has.
std::string name_of_repeated(std::size_t id) { return fmt::format("[repeated{}]", id); }

void check_is_special(const std::string& added_token) {
  if (std::ranges::count(kSpecialTokens, added_token) > 0) return;
  throw InputError("the added token '{}' is not supported", added_token);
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
  for (const nlohmann::json& added : json.at("added_tokens")) check_is_special(added.at("content"));
}

/// Without a tokenizer.json, only the class tells how words are found.
void check_is_berts_class(const nlohmann::json& config) {
  std::string name = config.value("tokenizer_class", "BertTokenizer");
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  if (name != "BertTokenizer" && name != "DistilBertTokenizer") {
    throw InputError("only BERT's WordPiece tokenizer is supported, but this is a {}", name);
  }
  if (!config.value("do_basic_tokenize", true)) {
    throw InputError("`do_basic_tokenize: false` is not supported");
  }
}

Stated from_tokenizer_json(const nlohmann::json& json) {
  check_is_berts(json);
  const nlohmann::json& ids = json.at("model").at("vocab");
  Stated stated;
  std::vector<std::string>& tokens = stated.tokens;
  for (const auto& entry : ids.items()) {
    const auto id = entry.value().get<std::size_t>();
    if (id >= 2 * ids.size() || (id < tokens.size() && !tokens[id].empty())) {
      throw InputError("the ids should count from 0, but '{}' has {}", entry.key(),
                       entry.value().dump());
    }
    if (id >= tokens.size()) tokens.resize(id + 1);
    tokens[id] = entry.key();
  }
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty()) tokens[id] = name_of_repeated(id);
  }
  stated.take_options(json.at("normalizer"), "lowercase", "handle_chinese_chars");
  return stated;
}

Stated from_vocab_txt(const Path& path) {
  if (const Path added = path.parent_path() / "added_tokens.json"; exists(added)) {
    read_json(added, [](const nlohmann::json& json) {
      for (const auto& entry : json.items()) check_is_special(entry.key());
    });
  }
  // The tokens must keep their bytes, which a LineReader would normalise.
  std::istringstream lines(read_file(path));
  Stated stated;
  std::vector<std::string>& tokens = stated.tokens;
  for (std::string line; std::getline(lines, line);) {
    if (!is_valid_utf8(line)) {
      throw InputError("{}:{}: this is not UTF-8 text", path.string(), tokens.size() + 1);
    }
    if (line.ends_with('\r')) line.pop_back();
    if (tokens.empty() && line.starts_with("\uFEFF")) line.erase(0, 3);
    tokens.push_back(std::move(line));
  }
  std::set<std::string> later;
  for (std::size_t id = tokens.size(); id-- > 0;) {
    if (!later.insert(tokens[id]).second) tokens[id] = name_of_repeated(id);
  }
  return stated;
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
  const bool is_whole = exists(folder / "tokenizer.json");
  const Path path = folder / (is_whole ? "tokenizer.json" : "vocab.txt");
  if (!exists(path)) {
    throw InputError("{}: there is no tokenizer.json and no vocab.txt", folder.string());
  }
  wordpiece::Stated stated =
      is_whole ? read_json(path, wordpiece::from_tokenizer_json) : wordpiece::from_vocab_txt(path);
  // As in `transformers`, this file has the last word.
  if (const Path config = folder / "tokenizer_config.json"; exists(config)) {
    read_json(config, [&](const nlohmann::json& json) {
      if (!is_whole) wordpiece::check_is_berts_class(json);
      stated.take_options(json, "do_lower_case", "tokenize_chinese_chars");
    });
  }
  try {
    return {
        std::move(stated.tokens),
        {stated.lowercase, stated.strip_accents.value_or(stated.lowercase), stated.split_chinese}};
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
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
