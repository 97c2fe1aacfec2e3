#include "dist/train/best_model.h"

#include "core/config/configured_model.h"
#include "dist/checkpoint/saved_weights.h"

namespace troupe {

void BestModel::take_up(const checkpoint::SavedModel& saved) {
  stamp_ = weights_.emplace(File::open(weights_file(folder_))).stamp();
  describe(saved);
}

void BestModel::check_loads(const checkpoint::SavedModel& saved) {
  const Path weights = weights_file(folder_);
  try {
    if (revalidate(weights) != stamp_ && !checkpoint::are_whole_weights(weights, saved.weights)) {
      put_back(saved);
    }
    describe(saved);
    load_model(folder_);
  } catch (const std::exception& error) {
    throw Error("the model of step {} is no longer in {}: {}", saved.step, folder_.string(),
                error.what());
  }
}

/// Writes all but the weights. The evaluation that chose them also found their temperatures.
void BestModel::describe(const checkpoint::SavedModel& saved) const {
  Temperatures temperatures;
  for (const auto& [whole, value] : saved.dev) {
    const MetricName name(whole);
    if (!name.head.empty() && name.metric == "temperature") temperatures[name.head] = value;
  }
  save_model(job_.model(), job_.document(), temperatures, folder_);
}

void BestModel::put_back(const checkpoint::SavedModel& saved) {
  if (!weights_) throw Error("its weights are gone");
  make_folder(folder_);
  FileReplacement copy(weights_file(folder_));
  copy.file().write(*weights_);
  copy.file().sync();
  if (!checkpoint::are_whole_weights(copy.draft(), saved.weights)) {
    throw Error("its weights were changed after they were saved");
  }
  copy.commit();
  sync_folder(folder_);
}

}  // namespace troupe
