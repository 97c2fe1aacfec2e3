#pragma once

#include <span>
#include <vector>

#include "core/passes/program.h"
#include "kernels/loop.h"

namespace troupe {

struct DescribedLoop {
  LoopBody body;
  std::vector<ValueId> values;  ///< For each of the body's that is given or kept. Else absent.
};

/// One of a program's loops, for a device to compile. The program must outlive it.
DescribedLoop describe_loop(const Graph& graph, std::span<const Value> outputs,
                            const Program& program, const Program::Block& loop);

}  // namespace troupe
