#include "api/checkpoints.h"

#include <iostream>

#include "core/base/differences.h"
#include "core/base/host.h"
#include "dist/train/rendezvous.h"
#include "dist/train/resumption.h"

namespace troupe::api::detail {
namespace {

constexpr std::string_view kWhat = "the folder of checkpoints";

}  // namespace

Checkpoints::Checkpoints(const Path& folder, checkpoint::Identity identity,
                         const RouteContext& context, Shard& shard)
    : context_(context),
      shard_(shard),
      target_{checkpoint::Store(folder), std::move(identity),
              context.ranks.broadcast_text(random_word(), kWhat)} {
  context.ranks.agree(kWhat, [&] {
    if (context.rank() == 0) lock_.emplace(RunPaths{folder}, RunFolder::kTimeToLetGo);
  });
  Rendezvous rendezvous{.attempt = target_.attempt};
  for (const std::string& host : context.ranks.allgather_text(host_name(), kWhat)) {
    rendezvous.processes.push_back({host});
  }
  check_shared({folder}, rendezvous, context.ranks);
}

checkpoint::RunState Checkpoints::resume() {
  Console warnings(std::cerr);
  const std::unique_ptr<checkpoint::Checkpoint> found =
      find_checkpoint(target_.store, context_.ranks, warnings);
  if (!found) return {};
  const checkpoint::Manifest& manifest = found->manifest();
  context_.ranks.agree(kWhat, [&] {
    const std::string changes =
        manifest.identity.contains("config")
            ? "it is of `troupe train`"
            : differences(target_.identity, "now", manifest.identity, "in the checkpoint");
    if (!changes.empty()) {
      throw InputError("{} cannot be resumed: {}", found->folder().string(), changes);
    }
    for (const Loan& loan : shard_.lend()) {
      loan.visit([&](auto& share, Stream& stream) { found->restore(share, stream); });
    }
  });
  context_.ranks.agree(kWhat, [&] {
    if (context_.rank() == 0) target_.store.rewind(manifest.state, /*weights=*/{});
  });
  saved_step_ = manifest.state.step;
  return manifest.state;
}

void Checkpoints::save(const checkpoint::RunState& state, bool is_sound) {
  if (saved_step_ == state.step) return;
  Checkpointer checkpointer(context_, shard_, target_);
  checkpoint::CheckpointWriter writer;
  const auto carry_out_orders = [&] {
    checkpoint::Answer last;
    while (const auto order = checkpointer.next_order()) last = writer.carry_out(*order);
    return last;
  };
  context_.ranks.agree(kWhat, [&] {
    if (lock_) lock_->check_held();
  });
  checkpointer.begin(state);
  checkpointer.take(std::get<checkpoint::Receipt>(carry_out_orders()));
  checkpointer.commit();
  context_.ranks.agree(kWhat, [&] {
    if (context_.rank() != 0) return;
    const std::string failure = std::get<checkpoint::Outcome>(carry_out_orders()).failure;
    if (!failure.empty()) throw Error("step {} was not saved: {}", state.step, failure);
    if (is_sound) checkpointer.confirm(state.step);
    carry_out_orders();
  });
  saved_step_ = state.step;
}

}  // namespace troupe::api::detail
