#include "launcher/devices.h"

#include <algorithm>
#include <csignal>
#include <iostream>

#include "core/base/environment.h"
#include "core/model/model.h"
#include "core/report/console.h"
#include "kernels/check.h"
#include "kernels/cuda/gpus.h"

namespace troupe::launcher {
namespace {

using DeviceKind = Arguments::DeviceKind;

constexpr std::string_view kWhat = "the choice of a device";

/// `predict` may need all of a model on its device, where `train` and `eval` leave a table behind.
bool has_room_to_predict(const Device& gpu, const Path& model) {
  std::error_code no_file;  // Reading the model will report it.
  const auto bytes = static_cast<Index>(std::filesystem::file_size(weights_file(model), no_file));
  return no_file || bytes <= gpu.memory_room().value_or(MemoryRoom()).free / 2;
}

/// Throws, with the reason, unless there is a GPU that works.
std::unique_ptr<Device> open_gpu(const Arguments& arguments, int place) {
  const auto [count, why_none] = survey_gpus();
  if (count == 0) throw InputError("{}", why_none);
  CudaOptions options{.compiles = !environment("TROUPE_PLAIN_KERNELS"),
                      .checks_new_kernels = arguments.device == DeviceKind::kAuto};
  if (arguments.tf32) options.products = ProductPrecision::kTf32;
  if (arguments.bf16) options.products = ProductPrecision::kBfloat16;
  if (place == 0) {
    options.note = [](const std::string& text) { Console(std::cerr).print("note: " + text); };
  }
  std::unique_ptr<Device> gpu = make_cuda_device(place % count, options);
  if (arguments.device == DeviceKind::kAuto) {
    if (arguments.command == Arguments::Command::kPredict &&
        !has_room_to_predict(*gpu, arguments.subject)) {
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

int default_workers(const Arguments& arguments) {
  if (arguments.device == DeviceKind::kCpu) return 1;
  // The driver starts threads, which must not take the signals that the launcher waits for.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  const int gpus = survey_gpus().count;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return std::max(gpus, 1);
}

DeviceChoice choose_device(const Arguments& arguments, comm::Communicator& ranks) {
  const int place = ranks.place_on_host(kWhat);
  const bool is_worker = ranks.rank() < ranks.size() - arguments.servers;
  std::unique_ptr<Device> gpu;
  try {
    ranks.agree(kWhat, [&] {
      if (is_worker && arguments.device != DeviceKind::kCpu) {
        gpu = open_gpu(arguments, place);
      }
    });
  } catch (const comm::SharedError& error) {
    if (arguments.device == DeviceKind::kCuda) {
      throw comm::SharedError(fmt::format("--device cuda: {}", error.what()),
                              error.is_input_error());
    }
    return {nullptr, fmt::format("device: CPU, as {}", error.what())};
  }
  if (!gpu || arguments.device != DeviceKind::kAuto) return {std::move(gpu)};
  std::string note =
      fmt::format("device: {}, which gives the CPU's result on a tiny step", gpu->description());
  return {std::move(gpu), std::move(note)};
}

}  // namespace troupe::launcher
