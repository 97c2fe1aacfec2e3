#include "dist/shard/step_sums.h"

#include <algorithm>
#include <cmath>

#include "core/base/exact_sum.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

constexpr std::string_view kLossOfAStep = "the loss of a step";
constexpr Index kDigitsOfASum = std::tuple_size_v<ExactSum::Digits>;

}  // namespace

StepSums::StepSums(const RouteContext& context)
    : context_(context),
      sums_(context.stream.device(), DType::kFloat64, context.lanes(),
            2 + (context.options.is_reproducible() ? kDigitsOfASum : 0)),
      clip_factor_(context.stream.device(), DType::kFloat64, 1, 1) {}

View StepSums::begin(int lane) {
  const View sums = sums_.view().slice_rows(lane, 1);
  context_.stream.launch(kernels::fill(sums, 0));
  return sums.slice_cols(0, 1);
}

void StepSums::agree(int lane, std::span<const ConstView> gradients, std::span<double> counts,
                     std::span<double> votes) {
  Stream& stream = context_.stream;
  const double clip_norm = context_.options.clip_norm;
  const View sums = sums_.view().slice_rows(lane, 1);
  if (context_.options.is_reproducible()) {
    stream.launch(kernels::ExactSquares{gradients, sums.slice_cols(2, kDigitsOfASum)});
  } else {
    stream.launch(kernels::AddUp{gradients, sums.slice_cols(1, 1), /*squares=*/true});
  }

  if (context_.ranks.stays_on_devices(stream)) {
    context_.ranks.allreduce(sums, stream, kLossOfAStep);
    context_.ranks.allreduce({counts, votes}, kLossOfAStep);
    terms_ = counts.front();
    stream.launch(kernels::ClipFactor{sums, terms_, clip_norm, clip_factor_.view()});
    on_the_way_ = stream.start_download(sums.slice_cols(0, 2));
    return;
  }
  std::vector<double> all = read_values(stream, sums);
  context_.ranks.allreduce({all, counts, votes}, kLossOfAStep);
  ExactSum::Digits digits{};
  std::ranges::copy(std::span(all).subspan(2), digits.begin());
  const double squares = all.size() > 2 ? ExactSum(digits).value() : all[1];
  summary_ = summarize_gradient(all[0], counts.front(), std::sqrt(squares), clip_norm);
}

const double* StepSums::clip_factor() const {
  return on_the_way_ ? clip_factor_.view().row<double>(0) : nullptr;
}

const GradientSummary& StepSums::summary() {
  if (on_the_way_) {
    const auto* sums = on_the_way_().row<double>(0);
    summary_ = summarize_gradient(sums[0], terms_, std::sqrt(sums[1]), context_.options.clip_norm);
    on_the_way_ = nullptr;
  }
  return summary_;
}

}  // namespace troupe
