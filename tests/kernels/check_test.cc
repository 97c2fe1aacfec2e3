#include "kernels/check.h"

#include <dlfcn.h>

#include <fstream>

#include "core/base/environment.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "kernels/kernels.h"
#include "tests/support/errors.h"

namespace troupe::test {
namespace {

/// The CPU, but for two kernels.
std::unique_ptr<Device> make_faulty_device() {
  std::unique_ptr<Device> device = make_cpu_device(2);
  auto& table = const_cast<KernelTable&>(device->kernels());
  table.add(+[](Stream& stream, const kernels::GatherRows& args) {
    stream.launch(kernels::fill(args.out, 0));
  });
  table.add(+[](Stream& /*stream*/, const kernels::TopK& /*args*/) { throw Error("it broke"); });
  return device;
}

TEST(KernelChecks, CoverEveryKernelAndFailOnlyTheFaultyOnes) {
  const std::unique_ptr<Device> device = make_faulty_device();
  std::vector<std::string> checked;
  std::vector<std::string> failures;
  for (const KernelCheck& check : check_kernels(*device)) {
    checked.push_back(check.name);
    if (!check.passed) failures.push_back(check.line);
  }
  EXPECT_THAT(checked, ::testing::UnorderedElementsAreArray(device->kernels().names()));
  EXPECT_THAT(failures,
              ElementsAre(HasSubstr("gather_rows: FAILED, off by"), "top_k: FAILED, it broke"));
  EXPECT_FALSE(check_tiny_step(*device).passed);
  EXPECT_TRUE(check_tiny_step(*make_cpu_device()).passed);
}

TEST(Gpus, WithoutADriverThereAreNoneAndCudaIsNotLoaded) {
  if (environment("TROUPE_CUDA_PLUGIN") || dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
    GTEST_SKIP() << "there is a driver";
  }
  EXPECT_EQ(survey_gpus().count, 0);
  EXPECT_THAT(error_of([] { make_cuda_device(0); }), HasSubstr("there is no NVIDIA driver"));
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    EXPECT_THAT(line, ::testing::Not(::testing::ContainsRegex("lib(cublas|nccl|troupe_cuda)")));
  }
}

}  // namespace
}  // namespace troupe::test
