#pragma once

#include <troupe/worker.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::api {

namespace detail {
struct PredictorState;
}  // namespace detail

/// A model that `troupe train` made, at work as in `troupe predict`.
class Predictor {
 public:
  /// `settings` change the stored config, as KEY=VALUE.
  explicit Predictor(const std::filesystem::path& folder,
                     const std::vector<std::string>& settings = {},
                     const Worker& worker = Worker());
  Predictor(Predictor&&) = delete;
  ~Predictor();

  /// The answers to unlabelled examples in the model's format, which for most is a line each.
  std::string predict(std::string_view examples);

 private:
  std::unique_ptr<detail::PredictorState> state_;
};

}  // namespace troupe::api
