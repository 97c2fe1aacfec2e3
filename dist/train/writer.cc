#include "dist/train/writer.h"

#include <cmath>
#include <utility>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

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
  for (const TensorLoan& tensor : tensors) check_finite(tensor);

  std::filesystem::create_directories(folder_);
  write_safetensors(weights_file(folder_), tensors, *stream_);
  if (!std::exchange(has_saved_, true)) save_model(model_, folder_);
  dense.release();
  tables.release();
  return true;
}

// A finite gradient times a huge rate can still overflow.
void Writer::check_finite(const TensorLoan& tensor) {
  Tensor squares = Tensor::zeros(*stream_, DType::kFloat64, 1, 1);
  stream_->launch(kernels::AddSquares{tensor.values, squares.view()});
  if (!std::isfinite(read_values(*stream_, squares.view()).front())) {
    throw Error("training diverged: '{}' has overflowed, and was not saved. Try a lower rate",
                tensor.name);
  }
}

}  // namespace troupe
