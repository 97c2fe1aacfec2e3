// Per-element math, written once for every back end. A back end includes the files of this folder
// inside its own namespace, having defined TROUPE_MATH (the qualifiers of a device function) and,
// for its value type V, the arithmetic operators, `<`, `select`, `max`, `exp`, `log`, `sqrt` and
// `erf`. V may be a scalar or a vector.

template <class V>
TROUPE_MATH V sigmoid(V x) {
  return V(1) / (V(1) + exp(-x));
}

template <class V>
TROUPE_MATH V hyperbolic_tangent(V x) {
  return V(2) * sigmoid(x + x) - V(1);
}

/// A back end's `exp` may saturate, which suits a sigmoid. Its square overflows where it should.
template <class V>
TROUPE_MATH V exponential(V x) {
  const V root = exp(x * V(0.5));
  return root * root;
}

/// Operands that the primitive does not have are ignored.
template <class V>
TROUPE_MATH V evaluate(expr::Primitive primitive, V a, V b, V c) {
  using expr::Primitive;
  // clang-format off
  switch (primitive) {
    case Primitive::kNegate: return -a;
    case Primitive::kExp: return exponential(a);
    case Primitive::kLog: return log(a);
    case Primitive::kSqrt: return sqrt(a);
    case Primitive::kErf: return erf(a);
    case Primitive::kSigmoid: return sigmoid(a);
    case Primitive::kTanh: return hyperbolic_tangent(a);
    case Primitive::kAdd: return a + b;
    case Primitive::kSubtract: return a - b;
    case Primitive::kMultiply: return a * b;
    case Primitive::kDivide: return a / b;
    case Primitive::kMax: return max(a, b);
    case Primitive::kLess: return select(a < b, V(1), V(0));
    case Primitive::kSelect: return select(V(0) < a, b, c);
    case Primitive::kInput:
    case Primitive::kConstant: break;
  }
  // clang-format on
  return a;
}
