#include "core/decode/choices.h"

#include <algorithm>
#include <utility>

#include "core/tensor/tensor.h"
#include "kernels/kernels.h"

namespace troupe::decode {

TopColumns top_columns(ConstView x, Index count, Stream& stream) {
  Tensor values(stream.device(), x.dtype, x.rows, count);
  Tensor columns(stream.device(), DType::kInt64, x.rows, count);
  stream.launch(kernels::TopK{x, values.view(), columns.view()});
  TopColumns top{read_values(stream, values.view()), std::vector<Index>(x.rows * count)};
  stream.download(columns.view(), top.columns.data());
  return top;
}

Choices choose(ConstView logits, Index count, Index end_token, Stream& stream) {
  const std::vector<Index> ends(logits.rows, end_token);
  Tensor sums(stream.device(), logits.dtype, logits.rows, 2);
  stream.launch(kernels::SoftmaxLoss{
      .logits = logits,
      .targets = {.classes = stream.stage<Index>(ends), .class_count = logits.cols},
      .loss = sums.view().slice_cols(0, 1),
      .log_sum_exp = sums.view().slice_cols(1, 1)});
  const std::vector<double> on_host = read_values(stream, sums.view());

  count = std::min(count, logits.cols);
  auto [values, columns] = top_columns(logits, count, stream);
  Choices choices{
      .count = count, .tokens = std::move(columns), .log_probabilities = std::move(values)};
  for (Index row = 0; row < logits.rows; ++row) {
    choices.log_probabilities_of_end.push_back(-on_host[2 * row]);
    for (double& value : std::span(choices.log_probabilities).subspan(row * count, count)) {
      value -= on_host[2 * row + 1];
    }
  }
  return choices;
}

Chooser chooser_of(ConstView logits, Index end_token, Stream& stream) {
  return [logits, end_token, &stream](std::span<const Index> rows, Index count) {
    if (std::ssize(rows) == logits.rows) return choose(logits, count, end_token, stream);
    Tensor some(stream.device(), logits.dtype, std::ssize(rows), logits.cols);
    stream.launch(kernels::GatherRows{logits, stream.stage(rows), some.view()});
    return choose(some.view(), count, end_token, stream);
  };
}

}  // namespace troupe::decode
