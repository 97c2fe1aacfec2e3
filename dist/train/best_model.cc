#include "dist/train/best_model.h"

#include "core/config/configured_model.h"
#include "dist/checkpoint/checkpoint.h"

namespace troupe {

void BestModel::take_up() {
  stamp_ = weights_.emplace(File::open(weights_file(folder_))).stamp();
  save_model(job_.model(), job_.document(), folder_);
}

void BestModel::check_loads(const checkpoint::SavedModel& saved) {
  const Path weights = weights_file(folder_);
  try {
    if (revalidate(weights) != stamp_ && !checkpoint::is_whole(weights, saved.weights)) {
      put_back(saved);
    }
    save_model(job_.model(), job_.document(), folder_);
    load_model(folder_);
  } catch (const std::exception& error) {
    throw Error("the model of step {} is no longer in {}: {}", saved.step, folder_.string(),
                error.what());
  }
}

void BestModel::put_back(const checkpoint::SavedModel& saved) {
  if (!weights_) throw Error("its weights are gone");
  make_folder(folder_);
  FileReplacement copy(weights_file(folder_));
  copy.file().write(*weights_);
  copy.file().sync();
  if (!checkpoint::is_whole(copy.draft(), saved.weights)) {
    throw Error("its weights were changed after they were saved");
  }
  copy.commit();
  sync_folder(folder_);
}

}  // namespace troupe
