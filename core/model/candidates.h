#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/model.h"

namespace troupe {

/// The items that a recommender is to choose from: the same for all users, or each user's own.
class Candidates {
 public:
  /// The file is a table with the column `item` and perhaps `user`, which may have the names that
  /// the model's data gives them, or else a list with an item on each line.
  Candidates(const Path& file, const Model& model);

  /// By rising id. It is empty for a user who has none.
  [[nodiscard]] const std::vector<Index>& of(const std::string& user) const;
  /// Whether the file has candidates for the user, even if the model knows none of them.
  [[nodiscard]] bool are_for(const std::string& user) const {
    return !has_users_ || by_user_.contains(user);
  }

  [[nodiscard]] const data::Warnings& warnings() const { return warnings_; }

 private:
  bool has_users_ = false;
  std::map<std::string, std::vector<Index>> by_user_;  ///< Without users, all are under "".
  std::vector<Index> none_;
  data::Warnings warnings_;
};

}  // namespace troupe
