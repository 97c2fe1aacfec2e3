#pragma once

#include <vector>

#include "core/base/random.h"
#include "dist/comm/round.h"
#include "kernels/device.h"

namespace troupe::comm {

/// Lets the float32 rows of a round's narrow messages travel as bfloat16. The rounding is
/// stochastic, so sums have no bias, and it leaves a value that is bfloat16 already as it is.
class NarrowRows {
 public:
  /// Replaces those rows by packed ones.
  NarrowRows(Round& round, Stream& stream, RandomKey rounding);

  /// Once the messages have arrived.
  void deliver();

  /// Gives rows, which have no gaps, the values that they would arrive with.
  static void round_in_place(View rows, Stream& stream, RandomKey rounding);

 private:
  Stream& stream_;
  Memory memory_;
  std::vector<std::pair<ConstView, View>> incoming_;  ///< Packed, and where they belong.
};

}  // namespace troupe::comm
