#include "kernels/check_transformer.h"

#include <algorithm>

#include "kernels/layer_norm.h"
#include "kernels/multi_head.h"
#include "kernels/positions.h"

namespace troupe {
namespace {

/// A head is as wide as the rig's matrices, up to a width that takes several tiles.
Index checked_head_size(const CheckRig& rig) {
  return std::min<Index>(rig.cols, 68 + rig.cols % 4);
}

/// Calls launch(inputs) for a memory of other lengths, and for both masks with dropout.
template <class Launch>
void for_multi_head_inputs(CheckRig& rig, const Launch& launch) {
  constexpr Index kSequences = 3;
  const Index size = checked_head_size(rig);
  const Index rows = std::min<Index>(rig.rows, 150);
  for (const AttentionPattern pattern :
       {AttentionPattern{2, 2}, {2, 1, /*causal=*/true}, {1, 1, /*causal=*/false, /*window=*/5}}) {
    const bool is_cross = pattern.key_heads == 2;
    const Index keys = is_cross ? rows / 2 : rows;
    const Index* offsets = rig.stage(rig.offsets(kSequences, rows));
    launch(kernels::MultiHeadInputs{
        .queries = rig.matrix(rows, pattern.heads * size),
        .keys = rig.matrix(keys, pattern.key_heads * size),
        .values = rig.matrix(keys, pattern.key_heads * size),
        .pattern = pattern,
        .sequences = {kSequences, offsets,
                      is_cross ? rig.stage(rig.offsets(kSequences, keys)) : offsets},
        .dropout = {is_cross ? 0 : 0.3, RandomKey(7), rig.row_keys()}});
  }
}

View matrix_like(CheckRig& rig, ConstView other) { return rig.matrix(other.rows, other.cols); }

void run_multi_head_attention(CheckRig& rig) {
  for_multi_head_inputs(rig, [&](const kernels::MultiHeadInputs& in) {
    rig.launch(kernels::MultiHeadAttention{in, matrix_like(rig, in.queries),
                                           rig.matrix(in.queries.rows, in.pattern.heads)});
  });
}

void run_multi_head_gradient(CheckRig& rig) {
  for_multi_head_inputs(rig, [&](const kernels::MultiHeadInputs& in) {
    rig.launch(kernels::MultiHeadGradient{
        in, matrix_like(rig, in.queries), matrix_like(rig, in.queries),
        rig.matrix(in.queries.rows, in.pattern.heads), matrix_like(rig, in.queries),
        matrix_like(rig, in.keys), matrix_like(rig, in.values)});
  });
}

void run_cached_attention(CheckRig& rig) {
  constexpr Index kCached = 11;
  const Index size = checked_head_size(rig);
  const Index rows = std::min<Index>(rig.rows, 5);
  for (const auto& [steps, window] : {std::pair<Index, Index>(0, 0), {40, 0}, {9, 3}}) {
    rig.launch(
        kernels::CachedAttention{.queries = rig.matrix(rows, 4 * size),
                                 .keys = rig.matrix(rows, 2 * size),
                                 .values = rig.matrix(rows, 2 * size),
                                 .cached_keys = rig.matrix(kCached, 2 * size),
                                 .cached_values = rig.matrix(kCached, 2 * size),
                                 .pattern = {4, 2, /*causal=*/true, window},
                                 .ancestry = {rig.stage(rig.ids(rows * steps, 0, kCached)), steps},
                                 .out = rig.matrix(rows, 4 * size)});
  }
}

void run_layer_norm(CheckRig& rig) {
  for (const bool centers : {true, false}) {
    rig.launch(kernels::LayerNorm{rig.matrix(), rig.matrix(1, rig.cols),
                                  centers ? rig.matrix(1, rig.cols) : View(), 0.01, centers,
                                  rig.matrix(), rig.matrix(rig.rows, 2)});
  }
}

void run_layer_norm_gradient(CheckRig& rig) {
  for (const bool centers : {true, false}) {
    rig.launch(kernels::LayerNormGradient{rig.matrix(), rig.matrix(), rig.matrix(rig.rows, 2),
                                          rig.matrix(1, rig.cols), centers, rig.matrix()});
  }
}

void run_layer_norm_weight_gradient(CheckRig& rig) {
  rig.launch(kernels::LayerNormWeightGradient{rig.matrix(), rig.matrix(), rig.matrix(rig.rows, 2),
                                              rig.matrix(1, rig.cols), rig.matrix(1, rig.cols)});
}

void run_sinusoids(CheckRig& rig) {
  rig.launch(kernels::Sinusoids{rig.stage(rig.ids(rig.rows, 0, 4000)), 10'000,
                                rig.matrix(rig.rows, 2 * rig.cols)});
}

void run_rotate(CheckRig& rig) {
  for (const bool backward : {false, true}) {
    rig.launch(kernels::Rotate{rig.matrix(rig.rows, 6 * rig.cols),
                               rig.matrix(rig.rows, 2 * rig.cols), 2, backward,
                               rig.matrix(rig.rows, 6 * rig.cols)});
  }
}

}  // namespace

std::vector<std::pair<std::string_view, void (*)(CheckRig&)>> transformer_cases() {
  return {{kernels::MultiHeadAttention::kName, run_multi_head_attention},
          {kernels::MultiHeadGradient::kName, run_multi_head_gradient},
          {kernels::CachedAttention::kName, run_cached_attention},
          {kernels::LayerNorm::kName, run_layer_norm},
          {kernels::LayerNormGradient::kName, run_layer_norm_gradient},
          {kernels::LayerNormWeightGradient::kName, run_layer_norm_weight_gradient},
          {kernels::Sinusoids::kName, run_sinusoids},
          {kernels::Rotate::kName, run_rotate}};
}

}  // namespace troupe
