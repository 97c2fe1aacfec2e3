#include "tests/dist/train/toy_models.h"

#include <fmt/ranges.h>

#include <span>

#include "core/base/random.h"

namespace troupe::test {

std::string toy_sentences(int count, int seed) {
  std::string text;
  for (int sentence = 0; sentence < count; ++sentence) {
    const RandomKey key = RandomKey(seed).with(sentence);
    bool after_noun = false;
    for (std::uint64_t token = 0; token <= key.below(7); ++token) {
      const std::uint64_t word = key.with(token).below(40);
      const bool is_noun = word % 2 == 0;
      const char* noun_tag = after_noun ? "I-NP" : "B-NP";
      text += fmt::format("w{} {} {}\n", word, word % 3, is_noun ? noun_tag : "O");
      after_noun = is_noun;
    }
    text += "\n";
  }
  return text;
}

std::string counting_lines(int count, int seed, bool twice) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    const RandomKey key = RandomKey(seed).with(line);
    std::vector<std::uint64_t> words;
    for (std::uint64_t at = 0; at <= key.below(6); ++at) {
      words.push_back((key.with(0).below(7) + at) % 7);
    }
    const std::string sentence = fmt::format("{}", fmt::join(words, " "));
    text += twice ? fmt::format("{0}\t{0}\n", sentence) : sentence + "\n";
  }
  return text;
}

std::vector<std::vector<std::string>> histories(int count) {
  std::vector<std::vector<std::string>> all(count);
  for (int user = 0; user < count; ++user) {
    const RandomKey key(user);
    all[user].push_back(fmt::format("u{}", user));
    for (std::uint64_t at = 0, item = key.below(61); at < 3 + key.with(0).below(6); ++at) {
      item = (item + (key.with(at).uniform() < 0.7 ? 1 : key.with(at).below(61))) % 61;
      all[user].push_back(fmt::format("i{}", item));
    }
  }
  return all;
}

std::string lines_of(const std::vector<std::vector<std::string>>& all, std::size_t dropped) {
  std::string text;
  for (const auto& words : all) {
    text += fmt::format("{}\n", fmt::join(std::span(words).first(words.size() - dropped), " "));
  }
  return text;
}

std::string clicks(int count, int seed) {
  std::string text = "item,clicked,past,age,price\n";
  for (int row = 0; row < count; ++row) {
    const RandomKey key = RandomKey(seed).with(row);
    const std::uint64_t item = key.below(12);
    text += fmt::format("{},{},a-rather-long-name-{}|{},1|0.5,{}\n", item << 60, item % 2,
                        key.with(1).below(40), key.with(2).below(40),
                        row % 5 == 0 ? "" : std::to_string(row));
  }
  return text;
}

}  // namespace troupe::test
