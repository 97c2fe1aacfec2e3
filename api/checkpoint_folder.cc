#include "api/checkpoint_folder.h"

#include <iostream>

#include "core/base/differences.h"
#include "core/base/host.h"
#include "dist/train/rendezvous.h"
#include "dist/train/resumption.h"

namespace troupe::api::detail {
namespace {

constexpr std::string_view kTheFolder = "the folder of checkpoints";

}  // namespace

CheckpointFolder::CheckpointFolder(const Path& folder, checkpoint::Identity identity,
                                   comm::Communicator& ranks)
    : ranks_(ranks),
      target_{checkpoint::Store(folder), std::move(identity),
              ranks.broadcast_text(random_word(), kTheFolder)} {
  ranks.agree(kTheFolder, [&] {
    if (ranks.rank() == 0) lock_.emplace(RunPaths{folder}, RunFolder::kTimeToLetGo);
  });
  check_shared({folder}, ranks);

  Console warnings(std::cerr);
  found_ = find_checkpoint(target_.store, ranks, warnings);
  ranks.agree(kTheFolder, [&] {
    if (!found_ || !lock_) return;
    const checkpoint::Identity& before = found_->manifest().identity;
    const std::string changes =
        before.contains("config")
            ? "it is of `troupe train`"
            : differences(target_.identity, "now", before, "in the checkpoint");
    if (changes.empty()) return;
    throw InputError("{} cannot be resumed: {}", found_->folder().string(), changes);
  });
}

checkpoint::RunState CheckpointFolder::start() const {
  return found_ ? found_->manifest().state : checkpoint::RunState();
}

void CheckpointFolder::restore(Shard& shard) {
  if (!found_) return;
  ranks_.agree(kTheFolder, [&] {
    for (const Loan& loan : shard.lend()) {
      loan.visit([&](auto& share, Stream& stream) { found_->restore(share, stream); });
    }
  });
  ranks_.agree(kTheFolder, [&] {
    if (lock_) target_.store.rewind(start(), /*weights=*/{});
  });
  saved_step_ = start().step;
  found_.reset();
}

void CheckpointFolder::write(TrainingStep& step) {
  if (saved_step_ == step.state().step) return;
  CheckpointSchedule& schedule = step.checkpoints();
  std::string failure;
  const auto carry_out_orders = [&] {
    while (const auto order = schedule.next_order(/*all_wait=*/true)) {
      const checkpoint::Answer answer = writer_.carry_out(*order);
      schedule.take(answer);
      if (const auto* outcome = std::get_if<checkpoint::Outcome>(&answer)) {
        failure = outcome->failure;
      }
    }
  };
  ranks_.agree(kTheFolder, [&] {
    if (lock_) lock_->check_held();
  });
  schedule.insist();
  carry_out_orders();
  ranks_.agree(kTheFolder, [&] {
    if (!failure.empty()) throw Error("step {} was not saved: {}", step.state().step, failure);
    schedule.trust_weights();
    carry_out_orders();
  });
  saved_step_ = step.state().step;
}

}  // namespace troupe::api::detail
