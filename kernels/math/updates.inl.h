// The optimizers' rules; see primitives.inl.h for how this file is included.

/// FTRL-Proximal (McMahan et al., 2013). `linear` is their z times the rate, so a schedule weighs
/// each step's gradient.
template <class V>
TROUPE_MATH V follow_leader(const UpdateFactors& with, V weight, V gradient, V& linear,
                            V& squares) {
  // Beta holds a weight near its first value, which the paper takes to be 0.
  linear = select(V(0) < squares, linear, V(-with.epsilon) * weight);
  const V old_root = sqrt(squares);
  squares = squares + gradient * gradient;
  const V root = sqrt(squares);
  linear = linear + V(with.rate) * gradient - (root - old_root) * weight;
  const V shrunk = max(-linear - V(with.l1), V(0)) - max(linear - V(with.l1), V(0));
  return select(V(0) < squares, shrunk / (root + V(with.epsilon + with.l2)), weight);
}

/// Advances the moments that the rule has, and returns the new weight. For row Adagrad, `second` is
/// the row's moment and has been advanced already.
template <UpdateRule kRule, class V>
TROUPE_MATH V update(const UpdateFactors& with, V weight, V raw_gradient, V& first, V& second) {
  const V gradient = raw_gradient * V(with.gradient_scale);
  V direction = gradient;
  if constexpr (kRule == UpdateRule::kFtrl) {
    return follow_leader(with, weight, gradient, first, second);
  } else if constexpr (kRule == UpdateRule::kMomentum) {
    first = V(with.first_decay) * first + gradient;
    direction = first;
  } else if constexpr (kRule == UpdateRule::kAdagrad || kRule == UpdateRule::kRowAdagrad) {
    if constexpr (kRule == UpdateRule::kAdagrad) second = second + gradient * gradient;
    direction = gradient / (sqrt(second) + V(with.epsilon));
  } else if constexpr (kRule == UpdateRule::kAdam) {
    first = V(with.first_decay) * first + V(1 - with.first_decay) * gradient;
    second = V(with.second_decay) * second + V(1 - with.second_decay) * gradient * gradient;
    direction = first / (sqrt(second * V(with.second_correction)) + V(with.epsilon));
  }
  return weight * V(with.keep) - V(with.rate) * direction;
}
