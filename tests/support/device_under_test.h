#pragma once

#include <memory>

#include "kernels/device.h"

namespace troupe::test {

/// For the suites that every back end must pass. It is the CPU, unless the test program defines
/// this function itself, in which case the linker leaves the library's out.
std::shared_ptr<Device> device_under_test();

}  // namespace troupe::test
