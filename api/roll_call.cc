#include "api/roll_call.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "api/model_state.h"
#include "api/remote_rows.h"

namespace troupe::api::detail {
namespace {

using Kind = Call::Kind;

std::string_view doing(Kind kind) {
  constexpr std::array kPhrases{"reads a value",    "takes a sum",        "declares a parameter",
                                "sets a parameter", "saves a model",      "makes a Trainer",
                                "takes a step",     "takes a checkpoint", "has come to its end"};
  return kPhrases.at(static_cast<std::size_t>(kind));
}

/// Empty if the workers make the same call.
std::string disagreement(std::span<const Call> calls) {
  const Call& first = calls.front();
  const bool has_same_details = first.kind == Kind::kDeclare || first.kind == Kind::kSet;
  for (int rank = 0; const Call& call : calls) {
    if (call.kind != first.kind) {
      return fmt::format("rank 0 {} while rank {} {}, but all workers must do so together",
                         doing(first.kind), rank, doing(call.kind));
    }
    if (call.model != first.model || (has_same_details && call.details != first.details)) {
      return fmt::format("rank {} {}, but its model or parameter differs from rank 0's", rank,
                         doing(call.kind));
    }
    ++rank;
  }
  const auto [least, most] = std::ranges::minmax_element(calls, {}, &Call::number);
  if (first.kind == Kind::kSum || least->number == most->number) return "";
  return fmt::format("the ranks' rates differ, from {} to {}", least->number, most->number);
}

}  // namespace

std::vector<Call> RollCall::meet(Call mine, const std::shared_ptr<ModelState>& model) {
  if (worker_.ranks().size() == 1) return {std::move(mine)};
  if (model) mine.model = number_of(model);
  std::vector<Call> calls = gather_after_reads(&mine);
  if (const std::string found = disagreement(calls); !found.empty()) throw InputError("{}", found);
  if (model && models_.emplace(mine.model, model).second) ++next_number_;
  return calls;
}

Tensor RollCall::read(const std::shared_ptr<ModelState>& model, int parameter,
                      std::span<const Index> rows) {
  const Call mine{.kind = Kind::kRead,
                  .details = Json::array({parameter, std::vector(rows.begin(), rows.end())}),
                  .model = number_of(model)};
  return answer_reads(gather(&mine));
}

Call RollCall::next() {
  while (true) {
    std::vector<Call> calls = gather_after_reads(nullptr);
    if (disagreement(calls).empty()) return std::move(calls.front());
  }
}

int RollCall::number_of(const std::shared_ptr<ModelState>& model) const {
  for (const auto& [number, known] : models_) {
    if (known == model) return number;
  }
  return next_number_;
}

std::vector<Call> RollCall::gather(const Call* mine) {
  std::string text;
  if (mine != nullptr) {
    std::vector<int> in_use;
    for (const auto& [number, model] : models_) {
      if (model.use_count() > 1) in_use.push_back(number);
    }
    Json::to_cbor(pack(std::tie(mine->kind, mine->number, mine->details, mine->model, in_use)),
                  text);
  }
  // Those that have nothing to do wait for as long as the others work.
  comm::Communicator& ranks = worker_.ranks();
  const Seconds timeout = ranks.timeout();
  if (mine == nullptr || mine->kind == Kind::kEnd) {
    ranks.set_timeout(comm::Communicator::kNoTimeout);
  }
  const std::vector<std::string> texts = ranks.allgather_text(text, "the program's next call");
  ranks.set_timeout(timeout);

  std::vector<Call> calls(worker_.cluster().workers);
  std::set<int> kept;
  for (std::size_t rank = 0; auto& [kind, number, details, model] : calls) {
    std::vector<int> in_use;
    unpack(Json::from_cbor(texts[rank++]), std::tie(kind, number, details, model, in_use));
    kept.insert(in_use.begin(), in_use.end());
  }
  std::erase_if(models_, [&](const auto& entry) { return !kept.contains(entry.first); });
  return calls;
}

std::vector<Call> RollCall::gather_after_reads(const Call* mine) {
  while (true) {
    std::vector<Call> calls = gather(mine);
    if (std::ranges::count(calls, Kind::kRead, &Call::kind) == 0) return calls;
    answer_reads(calls);
  }
}

Tensor RollCall::answer_reads(std::span<const Call> calls) {
  std::vector<RowRequest> requests;
  for (int rank = 0; const Call& call : calls) {
    if (call.kind == Kind::kRead) {
      RowRequest& request = requests.emplace_back(RowRequest{rank, models_.at(call.model).get()});
      unpack(call.details, std::tie(request.parameter, request.rows));
    }
    ++rank;
  }
  return exchange_rows(requests, worker_);
}

}  // namespace troupe::api::detail
