#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/base/dtype.h"
#include "core/export/onnx.pb.h"

namespace troupe::onnx {

/// Of a tensor. An empty one stands for an optional input that is left out.
using Name = std::string;
using Names = std::vector<Name>;
using Ints = std::vector<Index>;
/// A size, or the name of one that varies, which may be empty.
using Dimension = std::variant<Index, std::string>;
using Shape = std::vector<Dimension>;

struct Attribute {
  std::string name;
  std::variant<Index, float, std::string, Ints, std::vector<float>, std::vector<std::string>,
               const TensorProto*, const GraphProto*>
      value;
};

/// An initializer. Its values are read only when the file is written, and a piece at a time, so
/// that no table has to fit in memory.
struct Weights {
  using Sink = std::function<void(std::span<const float>)>;

  Name name;
  Ints shape;
  std::function<void(const Sink&)> read;
};

struct FinishedGraph {
  GraphProto proto;  ///< Without initializers.
  std::vector<Weights> weights;
};

/// Builds an ONNX graph, each node after those that it reads.
class OnnxGraph {
 public:
  OnnxGraph() { proto_.set_name("troupe"); }

  /// For the body of a loop, which may read this graph's tensors.
  [[nodiscard]] OnnxGraph make_body() const;

  Name new_name() { return "troupe/" + std::to_string(shared_->names++); }

  /// Throws InputError if the name is taken.
  Name add_input(const Name& name, ElementType type, const Shape& shape);
  void add_output(const Name& name, const Name& value, const Shape& shape,
                  ElementType type = FLOAT);
  /// They belong to the outermost graph.
  Name add_weights(Weights weights);
  Name add_weights(const Ints& shape, std::vector<float> values);

  Names add_node(const std::string& type, const Names& inputs, int outputs,
                 const std::vector<Attribute>& attributes = {});
  /// A node with one output.
  Name op(const std::string& type, const Names& inputs,
          const std::vector<Attribute>& attributes = {}) {
    return add_node(type, inputs, 1, attributes).front();
  }

  Name real(float value);
  Name integer(Index value);
  Name ints(const Ints& values);

  Name reshape(const Name& x, const Ints& shape) { return op("Reshape", {x, ints(shape)}); }
  Name unsqueeze(const Name& x, Index axis) { return op("Unsqueeze", {x, ints({axis})}); }
  Name transpose(const Name& x, const Ints& order) {
    return op("Transpose", {x}, {{"perm", order}});
  }
  Name concat(const Names& parts, Index axis);
  Name cast(const Name& x, ElementType type) { return op("Cast", {x}, {{"to", Index{type}}}); }
  Name slice(const Name& x, Index axis, Index first, Index count);
  /// The size of one axis, as a vector of one number.
  Name size(const Name& x, Index axis) {
    return op("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
  }
  /// 0, 1, ... below such a size.
  Name range(const Name& size);
  /// Broadcasts x to a matrix with such a size for its number of rows.
  Name spread(const Name& x, const Name& rows, Index width);
  Name zero_unless(const Name& condition, const Name& x) {
    return op("Where", {condition, x, real(0)});
  }

  /// Without the nodes and weights that no output needs.
  FinishedGraph finish() &&;

 private:
  /// What a graph has in common with the bodies of its loops.
  struct Shared {
    Index names = 0;  ///< Given so far.
    std::vector<Weights> weights;
  };

  Name constant(ElementType type, const Ints& shape, std::span<const std::byte> bytes);
  void check_free(const Name& name) const;

  GraphProto proto_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// The operators of this domain are beside the usual ones.
inline constexpr const char* kMlDomain = "ai.onnx.ml";

}  // namespace troupe::onnx
