#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/passes/hoist.h"

namespace troupe {

/// A graph as an executor runs it: in order, with its loops found and its element-wise work fused.
/// Its values are the graph's, so they keep their types, though fusion leaves some of them out.
struct Program {
  struct Instruction {
    const Op* op = nullptr;
    std::span<const ValueId> in;
    std::span<const ValueId> out;
  };

  /// One instruction on all its rows, or the body of a loop, which runs for each time step.
  struct Block {
    std::vector<Instruction> instructions;
    std::optional<Loop> loop;
    /// It never falls from one block to the next. The blocks of a stage do not depend on one
    /// another, and share no memory that they write.
    int stage = 0;
    /// 0 or 1, if its stage has a twin of it, which does as much work, on the other side.
    int side = kAbsent;
  };

  Program() = default;
  Program(Program&&) = default;  // A copy would point into the original.

  std::vector<Block> blocks;
  // What the instructions point to, besides the graph's ops.
  std::vector<std::shared_ptr<const Op>> fused_ops;
  std::vector<std::vector<ValueId>> value_lists;
};

enum class Order : std::uint8_t {
  /// Each block is a stage, and comes soon after what it reads, while that is in cache.
  kDepthFirst,
  /// Each block is in the first stage that it can be in, so that a GPU can join their launches.
  kBreadthFirst,
  /// Breadth first if that gives a loop a twin, as a layer's two directions are. Two threads then
  /// take a side each, and need not meet in every time step.
  kSideBySide,
};

/// Fusing costs more than one run gains from it.
enum class Runs : std::uint8_t { kMany, kOnce };

/// What the outputs need, leaves and ids aside. The graph must outlive it.
Program lower(const Graph& graph, std::span<const Value> outputs, Order order,
              Runs runs = Runs::kMany);

}  // namespace troupe
