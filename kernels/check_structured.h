#pragma once

// The cases of check.cc for CRF and CTC.

#include "kernels/check_rig.h"

namespace troupe {

void run_crf_loss(CheckRig& rig);
void run_crf_gradient(CheckRig& rig);
void run_crf_marginals(CheckRig& rig);
void run_crf_viterbi(CheckRig& rig);
void run_ctc_loss(CheckRig& rig);

}  // namespace troupe
