#include "core/export/onnx_padding.h"

namespace troupe::onnx {

Level Level::of(OnnxGraph& onnx, Shape dimensions, const Name& values, const Name& lengths) {
  const Index rank = std::ssize(dimensions);
  const Name positions = onnx.size(values, rank - 1);
  Level level{.dimensions = std::move(dimensions),
              .sizes = onnx.op("Shape", {values}, {{"end", rank}}),
              .lengths = onnx.reshape(lengths, {-1})};
  level.count = onnx.size(level.lengths, 0);
  level.extent = onnx.concat({level.count, positions}, 0);
  level.is_filled = onnx.op("Greater", {onnx.unsqueeze(level.lengths, 1), onnx.integer(0)});

  const Name places = onnx.reshape(onnx.range(positions), {1, -1, 1});
  const Name ends = onnx.reshape(level.lengths, {-1, 1, 1});
  level.is_real = onnx.op("Less", {places, ends});
  level.is_first = onnx.op("And", {level.is_real, onnx.op("Equal", {places, onnx.integer(0)})});
  level.is_last = onnx.op("Equal", {places, onnx.op("Sub", {ends, onnx.integer(1)})});
  return level;
}

Name Level::unfold(OnnxGraph& onnx, const Name& rows, Index width) const {
  return onnx.op("Reshape", {rows, onnx.concat({extent, onnx.ints({width})}, 0)});
}

}  // namespace troupe::onnx
