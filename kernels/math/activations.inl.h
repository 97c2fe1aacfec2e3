// Per-element math, written once for every back end. A back end includes these files inside its own
// namespace, having defined TROUPE_MATH (the qualifiers of a device function) and, for its value
// type V, the arithmetic operators, `<`, `exp`, `sqrt` and `select`. V may be a scalar or a vector.
// Every activation carries NaN through, so that a diverged step is noticed.

template <class V>
TROUPE_MATH V sigmoid(V x) {
  return V(1) / (V(1) + exp(-x));
}

template <class V>
TROUPE_MATH V activate(Activation activation, V x) {
  switch (activation) {
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kTanh:
      return V(2) * sigmoid(x + x) - V(1);
    case Activation::kRelu:
      return select(x < V(0), V(0), x);
    case Activation::kElu:
      return select(x < V(0), exp(x) - V(1), x);
    case Activation::kHardSigmoid:
      return select(x < V(-3), V(0), select(V(3) < x, V(1), x * V(1.0 / 6) + V(0.5)));
    case Activation::kIdentity:
      break;
  }
  return x;
}

/// The derivative of an activation where its output is y.
template <class V>
TROUPE_MATH V slope(Activation activation, V y) {
  switch (activation) {
    case Activation::kSigmoid:
      return y * (V(1) - y);
    case Activation::kTanh:
      return V(1) - y * y;
    case Activation::kRelu:
      return select(V(0) < y, V(1), V(0));
    case Activation::kElu:
      return select(y < V(0), y + V(1), V(1));
    case Activation::kHardSigmoid:
      return select(V(0) < y * (V(1) - y), V(1.0 / 6), V(0));
    case Activation::kIdentity:
      break;
  }
  return V(1);
}
