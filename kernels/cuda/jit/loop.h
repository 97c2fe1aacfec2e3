#pragma once

#include <memory>

#include "kernels/cuda/jit/jit.h"
#include "kernels/loop.h"

namespace troupe::cuda {

/// See Device::compile. NVRTC runs only when the loop first does.
std::shared_ptr<CompiledLoop> compile_loop(const LoopBody& body, Jit& jit);

}  // namespace troupe::cuda
