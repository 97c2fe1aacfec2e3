#pragma once

// The ONNX forms of attention, positions, norms and convolution. In a step graph, a cache is bound
// to [hypotheses, steps, width], with each hypothesis's own rows.

#include "core/export/onnx_ops.h"
#include "core/ops/cached.h"
#include "core/ops/convolution.h"
#include "core/ops/layer_norm.h"
#include "core/ops/positions.h"

namespace troupe::onnx {

Names lower(const ops::CachedAttention& op, const OpSite& site);
Names lower(const ops::Earlier& op, const OpSite& site);
Names lower(const ops::LayerNorm& op, const OpSite& site);
Names lower(const ops::MultiHeadAttention& op, const OpSite& site);
Names lower(const ops::Positions& op, const OpSite& site);
Names lower(const ops::Rotate& op, const OpSite& site);
Names lower(const ops::Sinusoids& op, const OpSite& site);
Names lower(const ops::Unfold& op, const OpSite& site);

}  // namespace troupe::onnx
