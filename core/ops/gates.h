#pragma once

// The element-wise halves of the built-in cells. They are kinds of their own so that a pass can
// tell which cell a loop holds. Each has a last output that only its gradient reads.

#include "core/ops/elementwise.h"
#include "core/ops/ops.h"

namespace troupe::ops {

std::string to_string(const GateOptions& options);

template <class Self>
struct Gates : OpKind<Self, Elementwise> {
  GateOptions options;
  static constexpr std::tuple kAttributes{Attribute("options", &Gates::options)};

 private:
  friend Self;
  explicit Gates(const GateOptions& given) : options(given) {}
};

/// Inputs: the four gates before their activations, and c. Outputs: h and c.
struct LstmGates final : Gates<LstmGates> {
  explicit LstmGates(const GateOptions& given);
};

/// The cuDNN form. Inputs: the input's and the state's products for r, u and n, and h. Output: h.
struct GruGates final : Gates<GruGates> {
  explicit GruGates(const GateOptions& given);
};

/// The basic form up to the candidate's product. Inputs: r and u before their activations, and h.
/// Outputs: r * h, and u.
struct GruReset final : Gates<GruReset> {
  explicit GruReset(const GateOptions& given);
};

/// The rest of it. Inputs: the candidate before its activation, u and h. Output: h.
struct GruBlend final : Gates<GruBlend> {
  explicit GruBlend(const GateOptions& given);
};

}  // namespace troupe::ops
