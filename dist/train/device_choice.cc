#include "dist/train/device_choice.h"

#include <iostream>

#include "core/base/environment.h"
#include "core/model/model_manifest.h"
#include "core/report/console.h"
#include "kernels/check.h"

namespace troupe {
namespace {

bool has_room_to_predict(const Device& gpu, const Path& model) {
  std::error_code no_file;  // Reading the model will report it.
  const auto bytes = static_cast<Index>(std::filesystem::file_size(weights_file(model), no_file));
  return no_file || bytes <= gpu.memory_room().value_or(MemoryRoom()).free / 2;
}

/// Throws, with the reason, unless there is a GPU that works.
std::unique_ptr<Device> open_gpu(const DeviceRequest& request, int place) {
  const auto [count, why_none] = survey_gpus();
  if (count == 0) throw InputError("{}", why_none);
  CudaOptions options{.compiles = !environment("TROUPE_PLAIN_KERNELS"),
                      .checks_new_kernels = request.kind == DeviceRequest::Kind::kAuto};
  options.products = request.products;

  if (place == 0) {
    options.note = [](const std::string& text) { Console(std::cerr).print("note: " + text); };
  }
  std::unique_ptr<Device> gpu = make_cuda_device(place % count, options);
  if (request.kind == DeviceRequest::Kind::kAuto) {
    if (request.predicts_with && !has_room_to_predict(*gpu, *request.predicts_with)) {
      throw Error("the model would take over half of the GPU's free memory");
    }
    const KernelCheck step = check_tiny_step(*gpu);
    if (!step.passed) {
      throw Error("{} fails its check, {}; see `troupe doctor`", gpu->description(), step.line);
    }
  }
  return gpu;
}

}  // namespace

DeviceChoice choose_device(const DeviceRequest& request, comm::Communicator& ranks) {
  constexpr std::string_view kWhat = "the choice of a device";
  const int place = ranks.place_on_host(kWhat);
  const bool is_worker = ranks.rank() < ranks.size() - request.servers;
  std::unique_ptr<Device> gpu;
  try {
    ranks.agree(kWhat, [&] {
      if (is_worker && request.kind != DeviceRequest::Kind::kCpu) {
        gpu = open_gpu(request, place);
      }
    });
  } catch (const comm::SharedError& error) {
    if (request.kind == DeviceRequest::Kind::kCuda) {
      throw comm::SharedError(fmt::format("--device cuda: {}", error.what()),
                              error.is_input_error());
    }
    return {nullptr, fmt::format("device: CPU, as {}", error.what())};
  }
  if (!gpu || request.kind != DeviceRequest::Kind::kAuto) return {std::move(gpu)};
  std::string note =
      fmt::format("device: {}, which gives the CPU's result on a tiny step", gpu->description());
  return {std::move(gpu), std::move(note)};
}

}  // namespace troupe
