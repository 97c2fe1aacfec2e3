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
  /// Notes that a user has come. Returns whether the file has candidates for them, even if the
  /// model knows none of those.
  bool meet(const std::string& user);

  /// With `has_met_all`, also of the users who have not come.
  [[nodiscard]] data::Warnings warnings(bool has_met_all) const;

 private:
  struct List {
    std::vector<Index> items;
    bool is_met = false;
  };

  bool has_users_ = false;
  std::map<std::string, List> by_user_;  ///< Without users, all are under "".
  std::vector<Index> none_;
  data::Warnings warnings_;
};

}  // namespace troupe
