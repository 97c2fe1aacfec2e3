#pragma once

#include <sys/types.h>

#include <map>
#include <memory>

#include "core/config/configured_model.h"
#include "core/model/predictor.h"
#include "dist/train/device_choice.h"

namespace troupe::python {

/// A saved model that serves any number of threads. They share its graph, its vocabularies and its
/// mapped weights, and each borrows an Inference for the time of a request.
class LoadedModel {
 public:
  /// What a request borrows.
  struct Lease {
    std::string layer;
    std::unique_ptr<Inference> inference;  ///< Null until `predict` makes it.
  };

  LoadedModel(const Path& folder, std::vector<std::string> settings, DeviceRequest::Kind device,
              int threads);
  LoadedModel(LoadedModel&&) = delete;
  ~LoadedModel();

  [[nodiscard]] const ConfiguredModel& model() const { return model_; }
  [[nodiscard]] const Device& device() const { return gpu_ ? *gpu_ : *host_; }

  /// The columns that a table must have for a layer's rows, or with "" for the answers.
  [[nodiscard]] std::vector<data::TableColumn> columns_for(const std::string& layer) const;
  /// See data::Frame. They stand for the other columns.
  [[nodiscard]] std::map<std::string, std::string> constants_for(const std::string& layer) const;

  // These two need the GIL, which is the one lock that a fork cannot leave taken.
  Lease borrow(const std::string& layer);
  void give_back(Lease lease);

  /// `read` gives the predictor its input. Returns all the warnings.
  data::Warnings predict(Lease& lease, const PredictOptions& options,
                         const std::function<data::Warnings(Predictor&)>& read);

  /// As `troupe eval` does, with its warnings as the second. The folder has this model's files.
  [[nodiscard]] std::pair<std::string, std::string> evaluate(const Path& folder,
                                                             const std::vector<std::string>& files,
                                                             const std::string& cache,
                                                             bool by_class) const;

 private:
  /// A child process cannot use its parent's CUDA, not even to free memory.
  void leave_inherited_gpu();

  std::vector<std::string> settings_;
  ConfiguredModel model_;
  std::shared_ptr<const SafetensorsReader> weights_;
  int threads_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<Device> gpu_;
  pid_t owner_of_gpu_;
  std::map<std::string, std::vector<std::unique_ptr<Inference>>> idle_;  ///< By layer.
};

}  // namespace troupe::python
