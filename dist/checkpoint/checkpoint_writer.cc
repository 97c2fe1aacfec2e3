#include "dist/checkpoint/checkpoint_writer.h"

#include <utility>

#include "core/base/activity.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe::checkpoint {
namespace {

/// Does the work, and notes its failure, unless there was one before.
template <class Work>
void unless_failed(std::string& failure, const Work& work) {
  try {
    if (failure.empty()) work();
  } catch (const std::runtime_error& error) {
    failure = error.what();
  }
}

}  // namespace

Answer CheckpointWriter::carry_out(const Order& order) {
  const Activity activity("the writing of a checkpoint");
  return std::visit([&](const auto& kind) { return take(kind); }, order);
}

Answer CheckpointWriter::take(const Open& order) {
  unless_failed(failure_, [&] {
    revalidate(order.draft);
    make_folder(order.draft);
    part_ = std::make_unique<PartWriter>(part_file(order.draft, order.rank));
  });
  return {};
}

Answer CheckpointWriter::take(const RowChunk& chunk) {
  unless_failed(failure_, [&] { part_->write(chunk); });
  return {};
}

Answer CheckpointWriter::take(Seal /*order*/) {
  Fingerprint info;
  unless_failed(failure_, [&] { info = part_->finish(); });
  part_.reset();
  return Receipt{info, std::exchange(failure_, "")};
}

Answer CheckpointWriter::take(const Commit& order) {
  Outcome outcome{order.manifest.state.step, order.failure};
  unless_failed(outcome.failure, [&] { order.store.commit(order.draft, order.manifest); });
  std::error_code ignored;  // What cannot be removed does no harm, and the next resume tries again.
  std::filesystem::remove_all(order.draft, ignored);
  if (!retention_) retention_.emplace(order.store);
  retention_->note(order.manifest, outcome.failure.empty());
  return outcome;
}

Answer CheckpointWriter::take(Prune order) {
  if (retention_) retention_->prune(order.kept, order.sound_step);
  return {};
}

}  // namespace troupe::checkpoint
