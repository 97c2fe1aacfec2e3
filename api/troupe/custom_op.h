#pragma once

#include <troupe/graph.h>

namespace troupe::api {

/// A matrix in host memory, not owned.
template <class T>
struct MatrixView {
  T& operator()(Index row, Index column) const { return data[row * stride + column]; }

  T* data = nullptr;
  Index rows = 0;
  Index width = 0;
  Index stride = 0;  ///< Elements from one row to the next.
};

// All matrices of a call have the rows of all the nodes in its batch.

template <class T>
struct ForwardCall {
  std::vector<MatrixView<const T>> in;
  MatrixView<T> out;
};

template <class T>
struct BackwardCall {
  std::vector<MatrixView<const T>> in;
  MatrixView<const T> out;
  MatrixView<const T> d_out;
  std::vector<MatrixView<T>> d_in;  ///< Zeros at first.
};

namespace detail {
struct OpState;

template <template <class> class Call>
struct Kernel {
  std::function<void(const Call<float>&)> float32;
  std::function<void(const Call<double>&)> float64;
};

struct OpDefinition {
  std::string name;
  std::function<Index(const std::vector<Index>&)> infer;
  Kernel<ForwardCall> forward;
  Kernel<BackwardCall> backward;
};
}  // namespace detail

/// An op of the user's own. Each row of its result must follow from the same row of its inputs, so
/// that its nodes can be batched.
class CustomOp {
 public:
  /// The definition has these const members, with T both float and double:
  ///
  ///     Index infer(const std::vector<Index>& widths);  // The result's; it throws to refuse.
  ///     template <class T> void forward(const ForwardCall<T>& call);
  ///     template <class T> void backward(const BackwardCall<T>& call);
  template <class Definition>
  CustomOp(std::string name, const Definition& definition) {
    const auto infer = [definition](const auto& widths) { return definition.infer(widths); };
    const auto forward = [definition](const auto& call) { definition.forward(call); };
    const auto backward = [definition](const auto& call) { definition.backward(call); };
    define({std::move(name), infer, {forward, forward}, {backward, backward}});
  }

  Expr operator()(const std::vector<Expr>& inputs, Where where = Where::current()) const;

 private:
  void define(detail::OpDefinition definition);

  std::shared_ptr<const detail::OpState> state_;
};

}  // namespace troupe::api
