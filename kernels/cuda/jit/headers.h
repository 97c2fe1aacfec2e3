#pragma once

#include <span>

namespace troupe::cuda {

// The headers that generated kernels include, which the build puts into the plug-in.

std::span<const char* const> jit_header_names();
std::span<const char* const> jit_header_texts();

}  // namespace troupe::cuda
