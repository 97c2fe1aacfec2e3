#pragma once

// A program's ranks cannot see each other's code, and a server runs none of it. So before each call
// that needs the other ranks, the workers say which call they have come to. That tells the servers
// what to do next, and finds workers whose calls differ.
//
// It also lets one worker read rows that others hold, at any point of its program. It asks for them
// in a roll call, and the ranks that have come to a call stay there and answer until none is
// asking.

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "core/report/json.h"
#include "core/tensor/tensor.h"

namespace troupe::api::detail {

class ModelState;
class WorkerState;

struct Call {
  enum class Kind : std::uint8_t {
    kRead,
    kSum,
    kDeclare,
    kSet,
    kSave,
    kTrain,
    kStep,
    kCheckpoint,
    kEnd
  };

  Kind kind{};
  double number = 0;  ///< The worker's term of a sum, or else the rate.
  Json details;       ///< What a server needs to make the same call.
  int model = -1;     ///< The job's number for the model that it is about, if any.
};

class RollCall {
 public:
  explicit RollCall(WorkerState& worker) : worker_(worker) {}

  /// On a worker. Returns each worker's call once all have come to it, and throws InputError on all
  /// of them if the calls differ.
  std::vector<Call> meet(Call mine, const std::shared_ptr<ModelState>& model = {});
  /// On a worker. The true values of some rows of a parameter that is split over the ranks.
  Tensor read(const std::shared_ptr<ModelState>& model, int parameter, std::span<const Index> rows);
  /// On a server. Rank 0's next call that all workers agree on.
  Call next();

  /// By number, the models that any worker still has. Each rank keeps its share for the others.
  std::map<int, std::shared_ptr<ModelState>>& models() { return models_; }

 private:
  [[nodiscard]] int number_of(const std::shared_ptr<ModelState>& model) const;
  /// One round.
  std::vector<Call> gather(const Call* mine);
  /// Rounds until no worker reads.
  std::vector<Call> gather_after_reads(const Call* mine);
  /// Returns the rows that this rank asked for.
  Tensor answer_reads(std::span<const Call> calls);

  WorkerState& worker_;
  std::map<int, std::shared_ptr<ModelState>> models_;
  int next_number_ = 0;
};

/// Some members of a struct as an array, and back.
template <class... Fields>
Json pack(const std::tuple<Fields&...>& fields) {
  return std::apply([](const auto&... field) { return Json::array({Json(field)...}); }, fields);
}
template <class... Fields>
void unpack(const Json& array, const std::tuple<Fields&...>& fields) {
  std::size_t at = 0;
  std::apply([&](auto&... field) { (array.at(at++).get_to(field), ...); }, fields);
}

}  // namespace troupe::api::detail
