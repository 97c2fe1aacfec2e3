#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/passes/program.h"
#include "kernels/expr/expression.h"
#include "kernels/loop.h"

namespace troupe {

struct DescribedLoop {
  /// A dropout in the loop is a product with a given value: what the op makes of ones.
  struct Mask {
    const Program::Instruction* dropout = nullptr;
    int value = 0;
  };

  LoopBody body;
  std::vector<ValueId> values;  ///< For each of the body's that is given or kept. Else absent.
  std::vector<Mask> masks;
  std::vector<std::unique_ptr<expr::Function>> functions;  ///< Those of the body that no op has.
};

/// One of a program's loops, for a device to compile. The program must outlive it.
DescribedLoop describe_loop(const Graph& graph, std::span<const Value> outputs,
                            const Program& program, const Program::Block& loop);

}  // namespace troupe
