#pragma once

// NVRTC reads this file too, so it includes nothing.

namespace troupe::expr {

/// All that a back end or an exporter has to know of element-wise math. The functions that users
/// name are composed of these, in functions.cc.
enum class Primitive : unsigned char {
  kInput,
  kConstant,
  // Of one operand.
  kNegate,
  kExp,
  kLog,
  kSqrt,
  kErf,
  kSigmoid,
  kTanh,
  // Of two.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMax,   ///< NaN if either is.
  kLess,  ///< 1 or 0.
  // Of three.
  kSelect,  ///< The second if the first is positive, and else the third.
};

}  // namespace troupe::expr
