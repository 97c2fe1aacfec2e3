#pragma once

#include <fstream>
#include <string>

#include "core/base/dtype.h"

namespace troupe::test {

/// What this process reads from any file while `body` runs, whether or not a disk is involved.
template <class Body>
Index bytes_read_by(const Body& body) {
  const auto so_far = [] {
    std::string name;
    Index bytes = 0;
    std::ifstream("/proc/self/io") >> name >> bytes;
    return bytes;
  };
  const Index before = so_far();
  body();
  return so_far() - before;
}

}  // namespace troupe::test
