#include <cmath>
#include <map>

#include "core/ops/ops.h"
#include "kernels/check.h"
#include "kernels/cuda/gpus.h"
#include "tests/support/device_under_test.h"
#include "tests/support/errors.h"
#include "tests/support/workbench.h"

namespace troupe::test {

std::shared_ptr<Device> device_under_test() {
  static const std::shared_ptr<Device> device = make_cuda_device(0);
  return device;
}

namespace {

TEST(Kernels, EachMatchesTheCpu) {
  for (const KernelCheck& check : check_kernels(*device_under_test())) {
    EXPECT_TRUE(check.passed) << check.line;
  }
  const KernelCheck step = check_tiny_step(*device_under_test());
  EXPECT_TRUE(step.passed) << step.line;
}

TEST(Kernels, DropoutHasTheBitsOfTheCpu) {
  const auto dropped = [](Workbench&& bench) {
    const Value x = bench.input(bench.sequences({3, 0, 40}), 36);
    return bench.run(ops::dropout(x, 0.3, "site"), {.training = true, .random = RandomKey(9)});
  };
  EXPECT_EQ(dropped(Workbench(DType::kFloat32, device_under_test())),
            dropped(Workbench(DType::kFloat32)));
}

/// The last `kept` rows of the sums. The terms are spread over many orders of magnitude.
Numbers scatter(Workbench&& bench, const std::vector<Index>& ids, Index rows, Index kept) {
  Numbers terms;
  std::map<Index, Index> seen;
  for (const Index id : ids) {
    terms.push_back(std::exp(10 * RandomKey(id).with(seen[id]++).uniform()));
  }
  Tensor source(*bench.device, bench.dtype, std::ssize(ids), 1);
  write_values(*bench.stream, terms, source.view());
  Tensor sums = Tensor::zeros(*bench.stream, bench.dtype, rows, 1);
  bench.stream->launch(kernels::ScatterAddRows{source.view(), ids, sums.view()});
  return read_values(*bench.stream, sums.view().slice_rows(rows - kept, kept));
}

TEST(Kernels, ManyRareIdsAddUpToTheBitsOfTheCpu) {
  constexpr Index kRows = 70001;
  std::vector<Index> ids(40003);
  for (std::size_t at = 0; at < ids.size(); ++at) ids[at] = RandomKey(1).with(at).below(kRows);
  EXPECT_TRUE(scatter(Workbench(DType::kFloat32, device_under_test()), ids, kRows, kRows) ==
              scatter(Workbench(DType::kFloat32), ids, kRows, kRows));
}

TEST(Kernels, ARowsSumDependsOnItsOwnTermsAlone) {
  const auto last_sum = [](Index others) {
    std::vector<Index> ids(1000, 9);
    for (Index other = 0; other < others; ++other) ids.insert(ids.begin() + 3 * other, other % 9);
    return scatter(Workbench(DType::kFloat32, device_under_test()), ids, 10, 1);
  };
  const Numbers alone = last_sum(0);
  for (const Index others : {1, 37, 64, 201}) EXPECT_EQ(last_sum(others), alone) << others;
}

}  // namespace
}  // namespace troupe::test
