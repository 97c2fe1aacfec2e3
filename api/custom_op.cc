#include <troupe/custom_op.h>

#include <deque>

#include "api/recording.h"
#include "core/graph/op.h"
#include "kernels/kernels.h"

namespace troupe::api {
namespace {

using Definition = std::shared_ptr<const detail::OpDefinition>;

/// A call's views as the host sees them. Those on a GPU are copied there and back.
template <class T>
class HostViews {
 public:
  explicit HostViews(Stream& stream) : stream_(stream) {}

  MatrixView<const T> read(ConstView view) {
    if (stream_.device().is_host()) return {view.row<T>(0), view.rows, view.cols, view.stride};
    std::vector<T>& copy = copies_.emplace_back(view.rows * view.cols);
    stream_.download(view, copy.data());
    return {copy.data(), view.rows, view.cols, view.cols};
  }

  std::vector<MatrixView<const T>> read(std::span<const troupe::Operand> operands) {
    std::vector<MatrixView<const T>> matrices;
    for (const troupe::Operand& operand : operands) matrices.push_back(read(operand.view));
    return matrices;
  }

  /// Zeros, which are in the view after `write_back`.
  MatrixView<T> write(View view) {
    if (stream_.device().is_host()) {
      stream_.launch(kernels::fill(view, 0));
      return {view.row<T>(0), view.rows, view.cols, view.stride};
    }
    T* copy = copies_.emplace_back(view.rows * view.cols).data();
    results_.emplace_back(copy, view);
    return {copy, view.rows, view.cols, view.cols};
  }

  void write_back() {
    for (const auto& [copy, view] : results_) stream_.upload(copy, view);
  }

 private:
  Stream& stream_;
  std::deque<std::vector<T>> copies_;
  std::vector<std::pair<const T*, View>> results_;
};

/// Runs the kernel for the call's dtype on the arguments that `gather` makes.
template <template <class> class Call, class Gather>
void run_on_host(const detail::Kernel<Call>& kernel, const OpCall& call, const Gather& gather) {
  with_real_type(call.out[0].view.dtype, [&]<class T>() {
    HostViews<T> host(call.stream);
    if constexpr (std::is_same_v<T, float>) {
      kernel.float32(gather(host));
    } else {
      kernel.float64(gather(host));
    }
    host.write_back();
  });
}

/// Inputs: the output's gradient, the output, and then the inputs of the op.
class CustomGradient final : public Op {
 public:
  explicit CustomGradient(Definition definition)
      : definition_(std::move(definition)), name_(definition_->name + "_gradient") {}

  [[nodiscard]] std::string_view name() const override { return name_; }

  [[nodiscard]] std::vector<Type> infer(const troupe::Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    return {in.begin() + 2, in.end()};
  }

  void run(const OpCall& call) const override {
    run_on_host(definition_->backward, call, [&]<class T>(HostViews<T>& host) {
      BackwardCall<T> arguments{host.read(call.in.subspan(2)), host.read(call.in[1].view),
                                host.read(call.in[0].view)};
      for (const Result& result : call.out) arguments.d_in.push_back(host.write(result.view));
      return arguments;
    });
  }

 private:
  Definition definition_;
  std::string name_;
};

class Custom final : public Op {
 public:
  explicit Custom(Definition definition) : definition_(std::move(definition)) {}

  [[nodiscard]] std::string_view name() const override { return definition_->name; }

  [[nodiscard]] std::vector<Type> infer(const troupe::Graph& /*graph*/,
                                        std::span<const Type> in) const override {
    std::vector<Index> widths;
    for (const Type& type : in) widths.push_back(type.width);
    Index width = 0;
    try {
      width = definition_->infer(widths);
    } catch (const std::exception& refusal) {
      throw InputError("{}", refusal.what());
    }
    if (width < 1) throw InputError("its result needs a width of at least 1, got {}", width);
    return {in[0].with_width(width)};
  }

  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override {
    std::vector<Value> inputs{call.d_out[0], call.out[0]};
    for (const Value input : call.in) inputs.push_back(input);
    return call.out[0].graph().add(std::make_shared<CustomGradient>(definition_), inputs);
  }

  void run(const OpCall& call) const override {
    run_on_host(definition_->forward, call, [&]<class T>(HostViews<T>& host) {
      return ForwardCall<T>{host.read(call.in), host.write(call.out[0].view)};
    });
  }

 private:
  Definition definition_;
};

}  // namespace

struct detail::OpState {
  std::shared_ptr<const Recipe> recipe;
};

void CustomOp::define(detail::OpDefinition definition) {
  const auto op =
      std::make_shared<Custom>(std::make_shared<detail::OpDefinition>(std::move(definition)));
  state_ = std::make_shared<detail::OpState>(detail::OpState{recipe_of(op, {Recipe::Role::kRows})});
}

Expr CustomOp::operator()(const std::vector<Expr>& inputs, Where where) const {
  return detail::record_list(state_->recipe, inputs, where);
}

}  // namespace troupe::api
