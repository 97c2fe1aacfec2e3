#pragma once

#include <string>

#include "kernels/cuda/jit/loop_plan.h"

namespace troupe::cuda {

/// The kernel `whole_loop` takes so many jobs. Each has, in words of 8 bytes: the addresses of a
/// LoopCall's three arrays, the number of sequences, a matrix for each value, the constants of all
/// functions in order, and one constant more.
std::string loop_source(const LoopBody& body, const LoopPlan& plan, Index jobs);

}  // namespace troupe::cuda
