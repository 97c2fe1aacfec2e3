#pragma once

#include "kernels/cuda/cuda_stream.h"
#include "kernels/kernels.h"

namespace troupe::cuda {

using RunElementwise = void (*)(CudaStream& stream, const kernels::Elementwise& args);

/// Runs the function as a kernel of its own, or through `plain` if NVRTC is missing or the operands
/// are more than a kernel can take.
void run_compiled(CudaStream& stream, const kernels::Elementwise& args, RunElementwise plain);

}  // namespace troupe::cuda
