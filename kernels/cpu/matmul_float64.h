#pragma once

#include "kernels/cpu/cpu_stream.h"
#include "kernels/kernels.h"

namespace troupe::cpu {

/// out += a * b, leaving the addend to the caller.
void add_product_float64(CpuStream& stream, const kernels::MatMul& args);

}  // namespace troupe::cpu
