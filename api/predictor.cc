#include <troupe/predictor.h>

#include "core/model/predictor.h"

#include <sstream>

#include "api/access.h"
#include "api/worker_state.h"
#include "core/config/configured_model.h"

namespace troupe::api {

struct detail::PredictorState {
  PredictorState(const Path& folder, std::span<const std::string> settings, const Worker& on)
      : worker(on),
        model(load_model(folder, settings)),
        inference(model, weights_file(folder), Runner::Purpose::kPredict,
                  Access::state(on)->device()),
        predictor(model, inference) {}

  Worker worker;  ///< It keeps the device.
  ConfiguredModel model;
  Inference inference;
  troupe::Predictor predictor;
};

Predictor::Predictor(const std::filesystem::path& folder, const std::vector<std::string>& settings,
                     const Worker& worker)
    : state_(std::make_unique<detail::PredictorState>(folder, settings, worker)) {}

Predictor::~Predictor() = default;

std::string Predictor::predict(std::string_view examples) {
  data::LineReader input(File::in_memory("the examples", examples));
  std::ostringstream answers;
  state_->predictor.predict(input, answers);
  return answers.str();
}

}  // namespace troupe::api
