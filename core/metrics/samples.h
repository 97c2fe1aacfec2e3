#pragma once

// Metrics that no sum gives are computed from samples. These stay on the ranks that scored them,
// and each function here and in ranks.h is collective, with the same result for any split.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/exact_sum.h"

namespace troupe {

struct Sample {
  double predicted = 0;
  double truth = 0;
  std::uint64_t group = 0;
};

/// The holders of a data set's samples. This one is alone.
class SampleHolders {
 public:
  virtual ~SampleHolders() = default;

  [[nodiscard]] virtual int rank() const { return 0; }
  [[nodiscard]] virtual int size() const { return 1; }
  /// What each gave, by rank.
  [[nodiscard]] virtual std::vector<std::string> allgather(const std::string& bytes) const {
    return {bytes};
  }
  /// Gives each its own bytes, and returns what this one was given, by rank.
  [[nodiscard]] virtual std::vector<std::string> all_to_all(std::vector<std::string> bytes) const {
    return bytes;
  }
};

/// One holder's samples.
struct Samples {
  /// The values of all holders in turn.
  template <class T>
  [[nodiscard]] std::vector<T> allgather(const std::vector<T>& mine) const {
    std::string all;
    for (const std::string& some : holders->allgather(to_bytes(mine))) all += some;
    return from_bytes<T>(all);
  }

  template <class T>
  [[nodiscard]] std::vector<std::vector<T>> all_to_all(std::vector<std::vector<T>> lists) const {
    std::vector<std::string> bytes;
    for (std::vector<T>& list : lists) bytes.push_back(to_bytes(std::exchange(list, {})));
    bytes = holders->all_to_all(std::move(bytes));
    for (std::size_t at = 0; at < lists.size(); ++at) {
      lists[at] = from_bytes<T>(std::exchange(bytes[at], {}));
    }
    return lists;
  }

  [[nodiscard]] double total(const ExactSum& mine) const {
    ExactSum all;
    for (const ExactSum& one : allgather(std::vector{mine})) all += one;
    return all.value();
  }

  /// Over all holders' samples.
  template <class Term>
  [[nodiscard]] double sum(const Term& term) const {
    ExactSum mine;
    for (const Sample& one : own) mine.add(std::invoke(term, one));
    return total(mine);
  }
  [[nodiscard]] double count() const {
    return sum([](const Sample& /*one*/) { return 1; });
  }

  std::vector<Sample> own;
  const SampleHolders* holders = &kAlone;

 private:
  static inline const SampleHolders kAlone;

  template <class T>
  static std::string to_bytes(const std::vector<T>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
  }

  template <class T>
  static std::vector<T> from_bytes(const std::string& bytes) {
    std::vector<T> values(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
    return values;
  }
};

}  // namespace troupe
