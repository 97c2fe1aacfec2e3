#pragma once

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
using Ints = std::vector<Index>;
/// A size, or the name of one that varies, which may be empty.
using Dimension = std::variant<Index, std::string>;

struct Attribute {
  std::string name;
  std::variant<Index, float, std::string, Ints, std::vector<float>, std::vector<std::string>,
               const TensorProto*, const GraphProto*>
      value;
};

/// Builds an ONNX graph, each node after those that it reads.
class OnnxGraph {
 public:
  OnnxGraph() { proto_.set_name("troupe"); }

  /// For the body of a loop, which may read this graph's tensors.
  [[nodiscard]] OnnxGraph make_body() const;

  Name new_name() { return "troupe/" + std::to_string((*names_)++); }

  /// Throws InputError if the name is taken.
  Name add_input(const Name& name, ElementType type, std::span<const Dimension> shape);
  void add_output(const Name& name, const Name& value, std::span<const Dimension> shape);
  Name add_weights(const Name& name, const Ints& shape, std::span<const float> values);

  std::vector<Name> add_node(const std::string& type, const std::vector<Name>& inputs, int outputs,
                             const std::vector<Attribute>& attributes = {});
  /// A node with one output.
  Name op(const std::string& type, const std::vector<Name>& inputs,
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
  Name concat(const std::vector<Name>& parts, Index axis);
  Name cast(const Name& x, ElementType type) { return op("Cast", {x}, {{"to", Index{type}}}); }
  /// Of a matrix.
  Name columns(const Name& x, Index first, Index count);
  /// A matrix with as many rows as the first dimension of `like`.
  Name filled(const Name& like, Index width, float value);

  /// Without the nodes and weights that no output needs.
  GraphProto finish() &&;

 private:
  Name constant(ElementType type, const Ints& shape, std::span<const std::byte> bytes);
  void check_free(const Name& name) const;

  GraphProto proto_;
  std::shared_ptr<Index> names_ = std::make_shared<Index>();  ///< Given so far, in bodies too.
};

/// The operators of this domain are beside the usual ones.
inline constexpr const char* kMlDomain = "ai.onnx.ml";

}  // namespace troupe::onnx
