#include "dist/shard/checkpointer.h"

#include <algorithm>
#include <array>

namespace troupe {
namespace {

// The rows that were changed and are not yet written may take this much memory, or this share of
// their table if that is more. Past that, training waits for the disk.
constexpr Index kBacklogBytes = 64 << 20;
constexpr Index kBacklogShare = 8;

}  // namespace

void Checkpointer::build_on(const checkpoint::Checkpoint& resumed) {
  if (context_.options.checkpoints.deltas == 0) return;
  if (resumed.base() != nullptr) {
    build_on(*resumed.base());
  } else {
    track_changes(shard_.lend());
  }
  extend_chain(resumed.manifest());
}

void Checkpointer::extend_chain(const checkpoint::Manifest& manifest) {
  Index bytes = 0;
  for (const checkpoint::Fingerprint& part : manifest.parts) bytes += part.bytes;
  const auto last = checkpoint::Base::of(manifest.state.step, manifest.parts);
  chain_ = manifest.base && chain_ ? Chain{last, chain_->deltas + 1, chain_->spare_bytes - bytes}
                                   : Chain{last, 0, bytes};
}

// A whole checkpoint compacts the chain, before that takes twice as long to read as one.
std::optional<checkpoint::Base> Checkpointer::choose_base() {
  if (!chain_) return std::nullopt;
  std::array lost{std::exchange(has_lost_commit_, false) ? 1.0 : 0.0};
  context_.ranks.allreduce(lost, "the start of a checkpoint");
  const bool is_delta = lost.front() == 0 && chain_->spare_bytes > 0 &&
                        chain_->deltas < context_.options.checkpoints.deltas;
  return is_delta ? std::optional(chain_->last) : std::nullopt;
}

void Checkpointer::track_changes(std::span<const Loan> loans) const {
  if (context_.options.checkpoints.deltas == 0) return;
  for (const Loan& loan : loans) loan.visit([](auto& share, Stream&) { share.track_changes(); });
}

void Checkpointer::take(const checkpoint::Outcome& outcome) {
  awaits_outcome_ = false;
  has_lost_commit_ = !outcome.failure.empty();
}

void Checkpointer::begin(const checkpoint::RunState& state, std::vector<RowChunk> extras) {
  state_ = state;
  base_ = choose_base();
  const auto rows = base_ ? Snapshot::Rows::kChanged : Snapshot::Rows::kAll;
  owes_seal_ = true;
  orders_.emplace_back(
      checkpoint::Open{target_.store.draft_of(state.step, target_.attempt), context_.rank()});
  for (RowChunk& chunk : extras) orders_.emplace_back(std::move(chunk));

  const std::vector<Loan> loans = shard_.lend();
  for (int parameter = 0; parameter < std::ssize(loans); ++parameter) {
    const Snapshot::Portion portion =
        context_.plan.is_replicated(parameter)
            ? Snapshot::Portion{context_.rank(), context_.plan.cluster.workers}
            : Snapshot::Portion();
    loans[parameter].visit([&](auto& share, Stream& stream) {
      sources_.push_back({std::make_unique<Snapshot>(share, portion, stream, rows),
                          context_.inventory[parameter].is_sparse});
    });
  }
  track_changes(loans);
  std::ranges::stable_sort(sources_, {}, &Source::is_sparse);
}

std::optional<checkpoint::Order> Checkpointer::next_order() {
  if (!orders_.empty()) {
    checkpoint::Order order = std::move(orders_.front());
    orders_.pop_front();
    return order;
  }
  std::erase_if(sources_, [](const Source& source) { return !source.snapshot->has_chunk(); });
  if (sources_.empty()) {
    if (!std::exchange(owes_seal_, false)) return std::nullopt;
    return checkpoint::Seal();
  }
  // The first, unless another has rows waiting in memory.
  const auto backlog = [](const Source& source) { return source.snapshot->backlog_bytes(); };
  return std::ranges::max_element(sources_, {}, backlog)->snapshot->next_chunk();
}

bool Checkpointer::holds_update(double rate) const {
  return std::ranges::any_of(sources_, [&](const Source& source) {
    const Snapshot& snapshot = *source.snapshot;
    const Weights& weights = snapshot.weights();
    if (!snapshot.reads_weights() || weights.spec().frozen) return false;
    return !source.is_sparse ||
           weights.would_fold(context_.options.optimizer_of(weights.spec()), rate) ||
           snapshot.backlog_bytes() >
               std::max(kBacklogBytes, snapshot.resident_bytes() / kBacklogShare);
  });
}

void Checkpointer::commit() {
  constexpr std::string_view kWhat = "the parts of a checkpoint";
  if (!state_ || !receipt_) throw Error("a checkpoint was committed before it was sealed");
  const checkpoint::RunState state = *state_;
  const checkpoint::Receipt mine = *receipt_;
  state_.reset();
  receipt_.reset();
  auto parts = context_.ranks.allgather<checkpoint::Fingerprint>(std::array{mine.part}, kWhat);
  const std::vector<std::string> failures = context_.ranks.allgather_text(mine.failure, kWhat);
  checkpoint::Manifest manifest{state, target_.identity, std::move(parts), base_};
  if (context_.options.checkpoints.deltas > 0) extend_chain(manifest);
  if (context_.rank() != 0) return;
  awaits_outcome_ = chain_.has_value();
  const auto failure = std::ranges::find_if_not(failures, &std::string::empty);
  orders_.emplace_back(
      checkpoint::Commit{target_.store, target_.store.draft_of(state.step, target_.attempt),
                         std::move(manifest), failure == failures.end() ? "" : *failure});
  unconfirmed_.push_back(state.step);
  confirm(sound_step_);
}

void Checkpointer::confirm(Index step) {
  sound_step_ = std::max(sound_step_, step);
  if (std::erase_if(unconfirmed_, [&](Index one) { return one <= sound_step_; }) == 0) return;
  orders_.emplace_back(checkpoint::Prune{context_.options.checkpoints.keep, sound_step_});
}

}  // namespace troupe
