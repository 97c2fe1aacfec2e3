#include "kernels/check_structured.h"

#include <algorithm>
#include <cmath>

#include "kernels/crf.h"
#include "kernels/ctc.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

constexpr Index kCheckedSequences = 6;

/// The work grows with the square of the tags, so the rig's widest sizes are cut down. They still
/// have more tags than a block has groups of threads.
kernels::Crf make_crf(CheckRig& rig) {
  const Index tags = std::min<Index>(rig.cols, 41);
  const View transitions = rig.matrix(tags + 1, tags + 1);
  if (tags > 2) rig.launch(kernels::fill(transitions.slice_rows(1, 1).slice_cols(0, 2), -HUGE_VAL));
  // So high that their exponentials overflow float32 unless they are shifted.
  return {rig.matrix(rig.dtype, rig.rows, tags, 100), transitions, kCheckedSequences,
          rig.stage(rig.offsets(kCheckedSequences, rig.rows))};
}

/// Some tags have no column.
kernels::CrfLoss launch_crf_loss(CheckRig& rig) {
  const kernels::Crf crf = make_crf(rig);
  const kernels::CrfLoss args{
      crf,
      rig.stage(rig.ids(rig.rows, 0, crf.edge() + 1)),
      {rig.matrix(rig.rows, crf.edge()), rig.matrix(rig.rows, crf.edge() + 1)},
      rig.matrix(rig.rows, 1)};
  rig.launch(args);
  return args;
}

}  // namespace

void run_crf_loss(CheckRig& rig) { launch_crf_loss(rig); }

void run_crf_gradient(CheckRig& rig) {
  const auto [crf, tags, sums, loss] = launch_crf_loss(rig);
  rig.launch(kernels::CrfGradient{crf,
                                  tags,
                                  {sums.outlook, sums.totals},
                                  rig.matrix(rig.rows, 1),
                                  rig.matrix(rig.rows, crf.edge()),
                                  rig.matrix(crf.edge() + 1, crf.edge() + 1)});
}

void run_crf_marginals(CheckRig& rig) {
  const kernels::Crf crf = make_crf(rig);
  rig.launch(kernels::CrfMarginals{crf, rig.matrix(rig.rows, crf.edge())});
}

void run_crf_viterbi(CheckRig& rig) {
  rig.launch(kernels::CrfViterbi{make_crf(rig), rig.matrix(DType::kInt64, rig.rows, 1)});
}

/// The labels repeat, and some targets do not fit their frames.
void run_ctc_loss(CheckRig& rig) {
  const std::vector<Index> offsets = rig.offsets(kCheckedSequences, rig.rows);
  for (const Index frames_for_a_label : {2, 4}) {
    std::vector<Index> label_offsets{0};
    Index most = 0;
    for (Index at = 0; at < kCheckedSequences; ++at) {
      const Index count = (offsets[at + 1] - offsets[at]) / frames_for_a_label + at % 2;
      label_offsets.push_back(label_offsets.back() + count);
      most = std::max(most, count);
    }
    rig.launch(kernels::CtcLoss{.logits = rig.matrix(rig.dtype, rig.rows, rig.cols, 100),
                                .offsets = rig.stage(offsets),
                                .labels = rig.stage(rig.ids(label_offsets.back(), 0, rig.cols - 1)),
                                .label_offsets = rig.stage(label_offsets),
                                .most_labels = most,
                                .loss = rig.matrix(kCheckedSequences, 1),
                                .slopes = rig.matrix()});
  }
}

}  // namespace troupe
