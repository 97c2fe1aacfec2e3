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

Level Level::strided(OnnxGraph& onnx, Index stride) const {
  const auto shortened = [&](const Name& counts) {
    return onnx.op("Div",
                   {onnx.op("Add", {counts, onnx.integer(stride - 1)}), onnx.integer(stride)});
  };
  const Index outer = std::ssize(dimensions) - 1;
  const Name shape =
      onnx.concat({onnx.slice(sizes, 0, 0, outer), shortened(onnx.slice(sizes, 0, outer, 1))}, 0);
  Shape shown = dimensions;
  shown.back() = std::get<std::string>(shown.back()) + "_over_" + std::to_string(stride);
  return of(onnx, std::move(shown), onnx.op("Expand", {onnx.real(0), shape}), shortened(lengths));
}

Name Level::unfold(OnnxGraph& onnx, const Name& rows, Index width) const {
  return onnx.op("Reshape", {rows, onnx.concat({extent, onnx.ints({width})}, 0)});
}

}  // namespace troupe::onnx
