#pragma once

// ONNX has no ragged tensors, so sequences are padded at their ends. A value is still a matrix,
// with a row for each position, padding included, and only the layers over sequences unfold it.

#include <map>
#include <string>

#include "core/data/encode/dataset.h"
#include "core/export/onnx_graph.h"

namespace troupe::onnx {

/// A ragged level as N sequences of T positions.
struct Level {
  const Level* parent = nullptr;  ///< Null if each example has one sequence.
  std::string dimension;          ///< What T is called.
  Name extent;                    ///< The numbers N and T.
  Name lengths;                   ///< [N]
  Name is_real;                   ///< [N, T, 1], false for padding.
  Name is_first;                  ///< The same, true for at most one position of each.
  Name is_last;
};

struct Rows {
  Name name;
  const Level* level = nullptr;  ///< Null for a row for each example.
  Index width = 0;
};

/// [N, T, width]
Name unfold(OnnxGraph& graph, const Rows& x);
Rows fold(OnnxGraph& graph, const Name& sequences, const Level* level, Index width);

/// [N, 1], false for an empty sequence.
Name has_positions(OnnxGraph& graph, const Level& level);

/// The graph's inputs: each field that is read, and the lengths of each ragged level.
class Inputs {
 public:
  Inputs(const data::Encoding& encoding, OnnxGraph& graph) : encoding_(encoding), graph_(graph) {}

  /// A vector of ids, numbers or raw keys.
  const Rows& read(const std::string& field);

 private:
  const Level& level(const std::string& name, const Level* parent, const Name& values);

  const data::Encoding& encoding_;
  OnnxGraph& graph_;
  std::map<std::string, Rows> fields_;
  std::map<std::string, Level> levels_;
};

}  // namespace troupe::onnx
