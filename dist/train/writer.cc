#include "dist/train/writer.h"

#include <utility>

namespace troupe {

Writer::Writer(actor::System& system, int stage, const Model& model, Path folder, Device& device)
    : Actor(system, stage, "writer"),
      model_(model),
      folder_(std::move(folder)),
      stream_(device.create_stream()) {}

bool Writer::fire() {
  if (!dense.has_message() || !tables.has_message()) return false;
  Loans tensors = dense.front();
  tensors.insert(tensors.end(), tables.front().begin(), tables.front().end());

  std::filesystem::create_directories(folder_);
  write_safetensors(weights_file(folder_), tensors, *stream_);
  if (!std::exchange(has_saved_, true)) save_model(model_, folder_);
  dense.release();
  tables.release();
  return true;
}

}  // namespace troupe
