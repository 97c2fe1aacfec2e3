#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "core/base/error.h"

namespace troupe::test {

/// The message of the `Kind` of error that `body` throws.
template <class Kind = InputError, class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Kind& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

}  // namespace troupe::test
