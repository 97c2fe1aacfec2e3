#pragma once

#include <map>
#include <string>

#include "core/data/io/line_reader.h"

namespace troupe {

/// Counts the raw keys that a prediction looks up and the model has no row for. Many of them mean
/// that ids are spelt otherwise than in training.
class UnknownKeys {
 public:
  void count(const std::string& table, bool is_known) {
    Counts& counts = tables_[table];
    ++counts.all;
    if (!is_known) ++counts.unknown;
  }

  [[nodiscard]] data::Warnings warnings() const {
    data::Warnings all;
    for (const auto& [table, counts] : tables_) {
      if (counts.unknown == 0) continue;
      all.push_back(fmt::format("{} of the {} keys looked up in {} have no row, and read as zeros",
                                counts.unknown, counts.all, table));
    }
    return all;
  }

 private:
  struct Counts {
    Index all = 0;
    Index unknown = 0;
  };

  std::map<std::string, Counts> tables_;
};

}  // namespace troupe
