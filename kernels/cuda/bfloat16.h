#pragma once

#include "kernels/cuda/cuda_stream.h"

namespace troupe::cuda {

/// A copy of float32 rows in bfloat16, two to each element of the result. Its rows are padded with
/// zeros to the 16 bytes that the tensor cores' fastest kernels need.
ConstView round_to_bfloat16(CudaStream& stream, Scratch& scratch, ConstView rows);

}  // namespace troupe::cuda
