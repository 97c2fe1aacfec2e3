// The formulas of the Pointwise kernel; see activations.inl.h for how this file is included.
// A name that starts with z is a gate before its activation, and d_x is the loss's gradient by x.

template <class V, std::size_t kCount>
using Operands = std::array<V, kCount>;

template <std::size_t kInputCount, std::size_t kOutputCount>
struct Arity {
  static constexpr std::size_t kInputs = kInputCount;
  static constexpr std::size_t kOutputs = kOutputCount;
};

struct Constant : Arity<0, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 0>& /*in*/,
                                          const FormulaOptions& with) {
    return {V(with.scalar)};
  }
};

struct Scale : Arity<1, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 1>& in, const FormulaOptions& with) {
    return {in[0] * V(with.scalar)};
  }
};

struct Add : Arity<2, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 2>& in,
                                          const FormulaOptions& /*with*/) {
    return {in[0] + in[1]};
  }
};

struct Multiply : Arity<2, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 2>& in,
                                          const FormulaOptions& /*with*/) {
    return {in[0] * in[1]};
  }
};

struct Activate : Arity<1, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 1>& in, const FormulaOptions& with) {
    return {activate(with.activation, in[0])};
  }
};

struct ActivateGradient : Arity<2, 1> {
  template <class V>
  TROUPE_MATH static Operands<V, 1> apply(const Operands<V, 2>& in, const FormulaOptions& with) {
    const auto& [d_y, y] = in;
    return {d_y * slope(with.activation, y)};
  }
};

/// Gives h and c, then what the gradient needs.
struct Lstm : Arity<5, 7> {
  template <class V>
  TROUPE_MATH static Operands<V, 7> apply(const Operands<V, 5>& in, const FormulaOptions& with) {
    const auto& [z_i, z_second, z_third, z_o, c_before] = in;
    // Copies, because a choice between references would put the operands in a GPU's local memory.
    V z_f = z_second;
    V z_g = z_third;
    if (with.candidate_second) std::swap(z_f, z_g);
    const V i = activate(with.gate, z_i);
    const V f = activate(with.gate, z_f + V(with.scalar));
    const V g = activate(with.activation, z_g);
    const V o = activate(with.gate, z_o);
    const V c = f * c_before + i * g;
    const V squashed = activate(with.activation, c);
    return {o * squashed, c, i, f, g, o, squashed};
  }
};

/// Gives the gradients of the four gates in their stored order, and of the c before.
struct LstmGradient : Arity<8, 5> {
  template <class V>
  TROUPE_MATH static Operands<V, 5> apply(const Operands<V, 8>& in, const FormulaOptions& with) {
    const auto& [d_h, d_c_after, i, f, g, o, squashed, c_before] = in;
    const V d_c = d_c_after + d_h * o * slope(with.activation, squashed);
    const V d_i = d_c * g * slope(with.gate, i);
    const V d_f = d_c * c_before * slope(with.gate, f);
    const V d_g = d_c * i * slope(with.activation, g);
    const V d_o = d_h * squashed * slope(with.gate, o);
    if (with.candidate_second) return {d_i, d_g, d_f, d_o, d_c * f};
    return {d_i, d_f, d_g, d_o, d_c * f};
  }
};

/// The cuDNN form, from the input's and the state's products. Gives h, then what the gradient
/// needs.
struct Gru : Arity<7, 5> {
  template <class V>
  TROUPE_MATH static Operands<V, 5> apply(const Operands<V, 7>& in, const FormulaOptions& with) {
    const auto& [x_r, x_u, x_n, h_r, h_u, h_n, h_before] = in;
    const V r = activate(with.gate, x_r + h_r);
    const V u = activate(with.gate, x_u + h_u);
    const V n = activate(with.activation, x_n + r * h_n);
    return {n + u * (h_before - n), r, u, n, h_n};
  }
};

struct GruGradient : Arity<6, 7> {
  template <class V>
  TROUPE_MATH static Operands<V, 7> apply(const Operands<V, 6>& in, const FormulaOptions& with) {
    const auto& [d_h, r, u, n, h_n, h_before] = in;
    const V d_n = d_h * (V(1) - u) * slope(with.activation, n);
    const V d_r = d_n * h_n * slope(with.gate, r);
    const V d_u = d_h * (h_before - n) * slope(with.gate, u);
    return {d_r, d_u, d_n, d_r, d_u, d_n * r, d_h * u};
  }
};

/// The basic GRU up to the candidate's product. Gives r * h, u and r.
struct GruReset : Arity<3, 3> {
  template <class V>
  TROUPE_MATH static Operands<V, 3> apply(const Operands<V, 3>& in, const FormulaOptions& with) {
    const auto& [z_r, z_u, h_before] = in;
    const V r = activate(with.gate, z_r);
    return {r * h_before, activate(with.gate, z_u), r};
  }
};

struct GruResetGradient : Arity<5, 3> {
  template <class V>
  TROUPE_MATH static Operands<V, 3> apply(const Operands<V, 5>& in, const FormulaOptions& with) {
    const auto& [d_reset_h, d_u, u, r, h_before] = in;
    return {d_reset_h * h_before * slope(with.gate, r), d_u * slope(with.gate, u), d_reset_h * r};
  }
};

/// The basic GRU after the candidate's product. Gives h and n.
struct GruBlend : Arity<3, 2> {
  template <class V>
  TROUPE_MATH static Operands<V, 2> apply(const Operands<V, 3>& in, const FormulaOptions& with) {
    const auto& [z_n, u, h_before] = in;
    const V n = activate(with.activation, z_n);
    return {n + u * (h_before - n), n};
  }
};

struct GruBlendGradient : Arity<4, 3> {
  template <class V>
  TROUPE_MATH static Operands<V, 3> apply(const Operands<V, 4>& in, const FormulaOptions& with) {
    const auto& [d_h, n, u, h_before] = in;
    return {d_h * (V(1) - u) * slope(with.activation, n), d_h * (h_before - n), d_h * u};
  }
};

/// Calls `body` with the struct that computes a formula.
template <class Body>
void with_formula(Formula formula, const Body& body) {
  // clang-format off
  switch (formula) {
    case Formula::kConstant: return body(Constant{});
    case Formula::kScale: return body(Scale{});
    case Formula::kAdd: return body(Add{});
    case Formula::kMultiply: return body(Multiply{});
    case Formula::kActivate: return body(Activate{});
    case Formula::kActivateGradient: return body(ActivateGradient{});
    case Formula::kLstm: return body(Lstm{});
    case Formula::kLstmGradient: return body(LstmGradient{});
    case Formula::kGru: return body(Gru{});
    case Formula::kGruGradient: return body(GruGradient{});
    case Formula::kGruReset: return body(GruReset{});
    case Formula::kGruResetGradient: return body(GruResetGradient{});
    case Formula::kGruBlend: return body(GruBlend{});
    case Formula::kGruBlendGradient: return body(GruBlendGradient{});
  }
  // clang-format on
}
