// A name that starts with z is a gate before its activation.

#include "core/ops/gates.h"

#include "kernels/expr/functions.h"

namespace troupe::ops {
namespace {

using expr::activate;
using expr::Expr;
using expr::Exprs;

template <class Kind>
std::vector<Value> add_gates(std::initializer_list<Value> inputs, const GateOptions& options) {
  // An imperative graph adds the same gates many times in every step.
  thread_local std::shared_ptr<const Kind> last;
  if (!last || last->options != options) last = make_op<Kind>(options);
  return inputs.begin()->graph().add(last, inputs);
}

}  // namespace

std::string to_string(const GateOptions& options) {
  return fmt::format("{} gates, {} cell{}{}", name_of(options.gate), name_of(options.cell),
                     options.candidate_second ? ", candidate second" : "",
                     options.forget_bias == 0 ? "" : fmt::format(", bias {}", options.forget_bias));
}

LstmGates::LstmGates(const GateOptions& given) : Gates(given) {
  expr::Trace trace;
  const Exprs z = trace.inputs(4);
  const Expr c_before = trace.input();
  const Expr z_f = z[options.candidate_second ? 2 : 1];
  const Expr i = activate(options.gate, z[0]);
  const Expr f = activate(options.gate, options.forget_bias == 0 ? z_f : z_f + options.forget_bias);
  const Expr g = activate(options.cell, z[options.candidate_second ? 1 : 2]);
  const Expr o = activate(options.gate, z[3]);
  const Expr c = f * c_before + i * g;
  define_with_gradient("lstm_gates", trace, {z, {c_before}},
                       {{o * activate(options.cell, c)}, {c}});
}

GruGates::GruGates(const GateOptions& given) : Gates(given) {
  expr::Trace trace;
  const Exprs of_x = trace.inputs(3);
  const Exprs of_h = trace.inputs(3);
  const Expr h = trace.input();
  const Expr r = activate(options.gate, of_x[0] + of_h[0]);
  const Expr u = activate(options.gate, of_x[1] + of_h[1]);
  const Expr n = activate(options.cell, of_x[2] + r * of_h[2]);
  define_with_gradient("gru_gates", trace, {of_x, of_h, {h}}, {{n + u * (h - n)}});
}

GruReset::GruReset(const GateOptions& given) : Gates(given) {
  expr::Trace trace;
  const Exprs z = trace.inputs(2);
  const Expr h = trace.input();
  define_with_gradient("gru_reset", trace, {z, {h}},
                       {{activate(options.gate, z[0]) * h}, {activate(options.gate, z[1])}});
}

GruBlend::GruBlend(const GateOptions& given) : Gates(given) {
  expr::Trace trace;
  const Expr z_n = trace.input();
  const Expr u = trace.input();
  const Expr h = trace.input();
  const Expr n = activate(options.cell, z_n);
  define_with_gradient("gru_blend", trace, {{z_n}, {u}, {h}}, {{n + u * (h - n)}});
}

LstmState lstm_gates(Value gates, Value c, const GateOptions& options) {
  const std::vector<Value> out = add_gates<LstmGates>({gates, c}, options);
  return {.h = out[0], .c = out[1]};
}

Value gru_gates(Value input_product, Value state_product, Value h, const GateOptions& options) {
  return add_gates<GruGates>({input_product, state_product, h}, options).front();
}

ResetState gru_reset(Value gates, Value h, const GateOptions& options) {
  const std::vector<Value> out = add_gates<GruReset>({gates, h}, options);
  return {.reset_h = out[0], .update = out[1]};
}

Value gru_blend(Value candidate, Value update, Value h, const GateOptions& options) {
  return add_gates<GruBlend>({candidate, update, h}, options).front();
}

}  // namespace troupe::ops
