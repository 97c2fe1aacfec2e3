#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/device.h"

namespace troupe::decode {

/// The highest values of each row, and their columns. Ties go to the lower column.
struct TopColumns {
  std::vector<double> values;  ///< [rows, count]
  std::vector<Index> columns;  ///< [rows, count]
};

TopColumns top_columns(ConstView x, Index count, Stream& stream);

/// The likeliest next tokens of each hypothesis, best first.
struct Choices {
  Index count = 0;                        ///< For each hypothesis.
  std::vector<Index> tokens;              ///< [hypotheses, count]
  std::vector<double> log_probabilities;  ///< [hypotheses, count]
  std::vector<double> log_probabilities_of_end;
};

/// The likeliest `count` tokens, or all there are, after each row of scores.
Choices choose(ConstView logits, Index count, Index end_token, Stream& stream);

/// The same for some rows of one step's scores, which are in rising order.
using Chooser = std::function<Choices(std::span<const Index> rows, Index count)>;

Chooser chooser_of(ConstView logits, Index end_token, Stream& stream);

}  // namespace troupe::decode
