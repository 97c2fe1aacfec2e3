#include "launcher/doctor.h"

#include <unistd.h>

#include "core/base/environment.h"
#include "core/data/io/text.h"
#include "dist/comm/mpi_transport.h"
#include "kernels/check.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "launcher/machine.h"

namespace troupe::launcher {
namespace {

void say(std::ostream& out, std::string_view subject, std::string_view finding) {
  out << fmt::format("{:8}{}\n", subject, finding) << std::flush;
}

std::string find_mpirun() {
  for (const std::string& folder : data::split_at(environment("PATH").value_or(""), ':')) {
    std::string program = folder + "/mpirun";
    if (::access(program.c_str(), X_OK) == 0) return program;
  }
  return "not on the path, so only one rank can be started";
}

/// Returns the number of checks that failed.
int check_gpu(int index, std::ostream& out) {
  try {
    const std::unique_ptr<Device> gpu = make_cuda_device(index);
    say(out, "GPU", gpu->description());
    const std::unique_ptr<Fabric> fabric = gpu->open_fabric();
    say(out, "NCCL",
        fabric ? fabric->description()
               : "not found or too old, so tensors will pass through host memory");
    int failures = 0;
    for (const KernelCheck& check : check_kernels(*gpu)) {
      say(out, check.passed ? "  ok" : "  FAILED", " " + check.line);
      failures += check.passed ? 0 : 1;
    }
    return failures;
  } catch (const Error& error) {
    say(out, "GPU", error.what());
    return 1;
  }
}

}  // namespace

void run_doctor(std::ostream& out) {
  say(out, "CPU",
      fmt::format("{}, with vectors of {} bits; {} usable cores",
                  make_cpu_device(default_threads())->description(), cpu_vector_bits(),
                  usable_cores()));
  say(out, "MPI", comm::mpi_version());
  say(out, "mpirun", find_mpirun());
  const auto [count, why_none] = survey_gpus();
  if (count == 0) {
    say(out, "GPU", "none: " + why_none);
    say(out, "NCCL", "not looked for without a GPU");
  }
  int failures = 0;
  for (int index = 0; index < count; ++index) failures += check_gpu(index, out);
  if (failures > 0) {
    throw Error("{} of the checks failed; `--device cpu` does without the GPUs", failures);
  }
}

}  // namespace troupe::launcher
