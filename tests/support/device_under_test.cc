#include "tests/support/device_under_test.h"

#include "kernels/cpu/cpu_device.h"

namespace troupe::test {

std::shared_ptr<Device> device_under_test() { return make_cpu_device(2); }

}  // namespace troupe::test
