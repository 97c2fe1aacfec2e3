#pragma once

#include <span>
#include <vector>

#include "core/base/dtype.h"

namespace troupe {

/// Which rows have changed since some moment. Before the first `restart`, all count as changed.
class ChangedRows {
 public:
  [[nodiscard]] bool are_all() const { return are_all_; }
  /// Unless all are. Each is there once.
  [[nodiscard]] const std::vector<Index>& places() const { return places_; }

  void add(std::span<const Index> places) {
    if (are_all_) return;
    for (const Index place : places) {
      if (place >= std::ssize(is_listed_)) is_listed_.resize(place + 1);
      if (!is_listed_[place]) places_.push_back(place);
      is_listed_[place] = true;
    }
  }

  void add_all() { are_all_ = true; }

  void restart() {
    for (const Index place : places_) is_listed_[place] = false;
    places_.clear();
    are_all_ = false;
  }

 private:
  bool are_all_ = true;
  std::vector<Index> places_;
  std::vector<bool> is_listed_;  ///< By place.
};

}  // namespace troupe
