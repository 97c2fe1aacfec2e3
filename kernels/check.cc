#include "kernels/check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/exact_sum.h"
#include "kernels/check_rig.h"
#include "kernels/check_structured.h"
#include "kernels/check_transformer.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/crf.h"
#include "kernels/ctc.h"
#include "kernels/expr/functions.h"
#include "kernels/kernels.h"
#include "kernels/norm.h"
#include "kernels/packed_rows.h"
#include "kernels/pairwise_dots.h"

namespace troupe {
namespace {

using namespace kernels;
using enum PoolKind;

/// Every named function, and its gradient, on positive numbers where it needs them.
expr::Function all_functions() {
  expr::Trace trace;
  const expr::Exprs in = trace.inputs(3);
  expr::Exprs out{in[0], trace.constant(0.7)};
  for (const expr::NamedFunction& function : expr::named_functions()) {
    const bool needs_positive = function.name == "log" || function.name == "sqrt";
    out.push_back(function.body({needs_positive ? in[0] + 2 : in[0] * 4, in[1] / (in[2] + 2)}));
  }
  const expr::Exprs gradients = trace.gradient(out, expr::Exprs(out.size(), in[2]), in);
  out.insert(out.end(), gradients.begin(), gradients.end());
  return trace.function(in, out);
}

void run_elementwise(CheckRig& rig) {
  static const expr::Function function = all_functions();
  std::array<ConstView, 3> inputs{rig.matrix(), rig.matrix(), rig.matrix()};
  if (rig.rows % 2 == 0) inputs[1] = rig.matrix(1, rig.cols).broadcast(rig.rows);
  if (rig.rows % 3 == 0) inputs[2] = rig.matrix(rig.rows, 1);
  std::vector<View> outputs(function.outputs.size());
  std::ranges::generate(outputs, [&] { return rig.matrix(); });
  rig.launch(Elementwise{&function, inputs, outputs});
}

/// Of a step that is taken, and of one that is skipped.
std::array<const double*, 2> clip_factors(CheckRig& rig) {
  const View both = rig.matrix(DType::kFloat64, 2, 1, 0.1);
  rig.launch(fill(both.slice_rows(1, 1), 0));
  return {both.row<double>(0), both.row<double>(1)};
}

void run_scale_add(CheckRig& rig) {
  const View sum = rig.matrix();
  rig.launch(fill(rig.matrix(), 0.7));
  rig.launch(scale(rig.matrix(1, rig.cols).broadcast(rig.rows), 0.7, rig.matrix()));
  rig.launch(add(rig.matrix(), sum, sum));
  for (const double* factor : clip_factors(rig)) {
    rig.launch(ScaleAdd{.factor = 2, .out = rig.matrix(), .only_if_skipped = factor});
  }
}

void run_matmul(CheckRig& rig) {
  constexpr Index kDepth = 9;
  const View a = rig.matrix(rig.rows, kDepth);
  const View b = rig.matrix(kDepth, rig.cols);
  const View sum = rig.matrix();
  rig.launch(MatMul{.a = a, .b = b, .out = rig.matrix()});
  rig.launch(MatMul{.a = a, .b = b, .addend = sum, .out = sum});
  rig.launch(MatMul{.a = rig.matrix(1, kDepth).broadcast(rig.rows),
                    .b = rig.matrix(rig.cols, kDepth),
                    .transpose_b = true,
                    .addend = rig.matrix(1, rig.cols).broadcast(rig.rows),
                    .out = rig.matrix()});
  rig.launch(
      MatMul{.a = a, .transpose_a = true, .b = rig.matrix(), .out = rig.matrix(kDepth, rig.cols)});
}

void run_gather_rows(CheckRig& rig) {
  const auto [taken, skipped] = clip_factors(rig);
  for (const double* factor : {taken, skipped, static_cast<const double*>(nullptr)}) {
    rig.launch(GatherRows{rig.matrix(11, rig.cols), rig.stage(rig.ids(rig.rows, -1, 11)),
                          rig.matrix(), 0.3, factor});
  }
}

std::vector<Index> odd_rows(const CheckRig& rig) {
  std::vector<Index> rows(rig.rows);
  for (Index at = 0; at < rig.rows; ++at) rows[at] = 2 * (rig.rows - at) - 1;
  return rows;
}

void run_scatter_rows(CheckRig& rig) {
  rig.launch(
      ScatterRows{rig.matrix(), rig.stage(odd_rows(rig)), rig.matrix(2 * rig.rows, rig.cols)});
}

void run_pack_rows(CheckRig& rig) {
  const View packed = rig.matrix(DType::kFloat32, 2 * rig.rows, packed_width(rig.cols));
  const std::vector<Index> rows = odd_rows(rig);
  rig.launch(PackRows{rig.matrix(DType::kFloat32, rig.rows, rig.cols), rig.stage(rows),
                      rig.row_keys(), packed});
  // The lower half of a word weighs too little in a comparison of words.
  rig.launch(UnpackRows{packed, rig.stage(rows), rig.matrix(DType::kFloat32, rig.rows, rig.cols)});
}

void run_unpack_rows(CheckRig& rig) {
  const View packed = rig.matrix(DType::kFloat32, 3, packed_width(rig.cols));
  rig.launch(fill(packed.slice_rows(0, 1), std::bit_cast<float>(pack(0.75, -3, 0))));
  rig.launch(fill(packed.slice_rows(1, 2), std::bit_cast<float>(pack(-2, 0.5, 0))));
  rig.launch(UnpackRows{packed, rig.stage(rig.ids(rig.rows, -1, 3)),
                        rig.matrix(DType::kFloat32, rig.rows, rig.cols), 0.5});
}

void run_scatter_add_rows(CheckRig& rig) {
  for (const Index height : {Index{3}, rig.rows + 1}) {
    for (const bool overwrites : {false, true}) {
      rig.launch(ScatterAddRows{rig.matrix(), rig.ids(rig.rows, 0, height),
                                rig.matrix(height, rig.cols), overwrites});
    }
  }
  rig.launch(ScatterAddRows{rig.matrix(rig.rows, 1), rig.ids(rig.rows, 0, 20 * rig.rows),
                            rig.matrix(20 * rig.rows, 1)});
}

void run_merge_rows(CheckRig& rig) {
  const std::array<ConstView, 2> sources{rig.matrix(11, rig.cols), rig.matrix(11, rig.cols)};
  std::vector<const std::byte*> addresses;
  for (const Index row : rig.ids(2 * rig.rows, 0, 22)) {
    addresses.push_back(sources[row % 2].slice_rows(row / 2, 1).data);
  }
  const Index* offsets = rig.stage(rig.offsets(rig.rows + 1, 2 * rig.rows));
  rig.launch(
      MergeRows{rig.stage_addresses(addresses), offsets, rig.matrix(rig.rows + 1, rig.cols)});
}

/// One long segment, a few, and many short ones.
std::array<Index, 3> segment_counts(const CheckRig& rig) { return {1, 5, rig.rows}; }

template <bool kWithGradient>
void run_pool(CheckRig& rig) {
  const View x = rig.matrix();
  for (const Index segments : segment_counts(rig)) {
    const Index* offsets = rig.stage(rig.offsets(segments, rig.rows));
    for (const PoolKind kind : {kSum, kMean, kMax, kFirst, kLast}) {
      const View pooled = rig.matrix(segments, rig.cols);
      rig.launch(Pool{kind, x, offsets, pooled});
      if (!kWithGradient) continue;
      rig.launch(
          PoolGradient{kind, rig.matrix(segments, rig.cols), x, pooled, offsets, rig.matrix()});
    }
  }
}

template <class Args>
void run_on_bags(CheckRig& rig) {
  for (const Index count : segment_counts(rig)) {
    for (const PoolKind kind : {kSum, kMean}) {
      const View table = rig.matrix(rig.rows + 1, rig.cols);
      const View pooled = rig.matrix(count, rig.cols);
      const std::vector<Index> rows = rig.ids(rig.rows, 0, table.rows);
      const std::vector<Index> offsets = rig.offsets(count, rig.rows);
      if constexpr (std::is_same_v<Args, PooledLookup>) {
        rig.launch(Args{table, {kind, rig.rows, rig.stage(rows), rig.stage(offsets)}, pooled});
      } else {
        rig.launch(Args{pooled, kind, rows, offsets, table});
      }
    }
  }
}

void run_dropout(CheckRig& rig) {
  rig.launch(Dropout{rig.matrix(), 0.4, RandomKey(7), rig.row_keys(), rig.matrix()});
}

void run_normalize(CheckRig& rig) {
  rig.launch(Normalize{rig.matrix(), 0.01, rig.matrix(), rig.matrix(rig.rows, 1)});
}

void run_normalize_gradient(CheckRig& rig) {
  rig.launch(NormalizeGradient{rig.matrix(), rig.matrix(), rig.matrix(rig.rows, 1), rig.matrix()});
}

void run_softmax(CheckRig& rig) {
  rig.launch(Softmax{rig.matrix(rig.dtype, rig.rows, rig.cols, 100), rig.matrix()});
}

/// For two blocks of classes. Some targets lie outside both.
std::array<Targets, 2> targets_for(CheckRig& rig) {
  const Index classes = 2 * rig.cols;
  return {Targets{rig.stage(rig.ids(rig.rows, 0, classes + 1)), nullptr, classes},
          Targets{rig.stage(rig.ids(2 * rig.rows, 0, classes + 1)),
                  rig.stage(rig.offsets(rig.rows, 2 * rig.rows)), classes, 0.2}};
}

void run_softmax_loss(CheckRig& rig) {
  for (const Targets& targets : targets_for(rig)) {
    const View loss = rig.matrix(rig.rows, 1);
    const View log_sum_exp = rig.matrix(rig.rows, 1);
    for (const Index first : {Index{0}, rig.cols}) {
      // So high that their exponentials overflow float32 unless they are shifted.
      rig.launch(SoftmaxLoss{rig.matrix(rig.dtype, rig.rows, rig.cols, 100), first, targets, loss,
                             log_sum_exp});
    }
  }
}

void run_softmax_loss_gradient(CheckRig& rig) {
  for (const Targets& targets : targets_for(rig)) {
    for (const Index first : {Index{0}, rig.cols}) {
      const View logits = rig.matrix();
      rig.launch(SoftmaxLossGradient{rig.matrix(rig.rows, 1), logits, first,
                                     rig.matrix(rig.rows, 1), targets, logits});
    }
  }
}

// Five vectors make ten pairs.

void run_pairwise_dots(CheckRig& rig) {
  rig.launch(PairwiseDots{rig.matrix(rig.rows, 5 * rig.cols), rig.cols, rig.matrix(rig.rows, 10)});
}

void run_pairwise_dots_gradient(CheckRig& rig) {
  rig.launch(PairwiseDotsGradient{rig.matrix(rig.rows, 10), rig.matrix(rig.rows, 5 * rig.cols),
                                  rig.cols, rig.matrix(rig.rows, 5 * rig.cols)});
}

void run_top_k(CheckRig& rig) {
  const View x = rig.matrix();
  rig.launch(fill(x.slice_cols(0, 1), NAN));
  // All of the first row, so that each thread gives up every column that it has.
  for (const auto& [rows, count] : {std::pair(rig.rows, std::min<Index>(rig.cols, 5)),
                                    {std::min<Index>(rig.rows, 1), rig.cols}}) {
    rig.launch(TopK{x.slice_rows(0, rows), rig.matrix(rows, count),
                    rig.matrix(DType::kInt64, rows, count)});
  }
}

void run_count_ahead(CheckRig& rig) {
  const View logits = rig.matrix();
  const View bars = rig.matrix(rig.rows, 1);
  rig.launch(copy(bars, logits.slice_cols(0, 1)));  // A tie.
  const std::vector<Index> lower = rig.ids(rig.rows, 0, rig.cols + 4);
  std::vector<Index> higher = lower;
  for (Index row = 0; row < rig.rows; row += 2) ++higher[row];
  rig.launch(CountAhead{logits, 2, bars, rig.stage(lower), rig.stage(higher),
                        rig.matrix(DType::kFloat64, rig.rows, 1)});
}

/// Calls launch(inputs, owners) for both scores, with and without owners.
template <class Launch>
void for_attention_inputs(CheckRig& rig, const Launch& launch) {
  constexpr Index kSequences = 6;
  for (const int variant : {0, 1, 2, 3}) {
    const bool has_owners = variant % 2 == 1;
    const Index queries = has_owners ? std::min<Index>(rig.rows, 40) : kSequences;
    const std::vector<Index> offsets = rig.offsets(kSequences, rig.rows);
    std::vector<Index> lengths(offsets.size());
    std::adjacent_difference(offsets.begin(), offsets.end(), lengths.begin());
    const std::vector<Index> owners = rig.ids(has_owners ? queries : 0, 0, kSequences);
    launch(AttentionInputs{.queries = rig.matrix(queries, rig.cols),
                           .keys = rig.matrix(),
                           .values = rig.matrix(rig.rows, has_owners ? rig.cols + 4 : 4),
                           .scorer = variant < 2 ? View() : rig.matrix(1, rig.cols),
                           .sequences = kSequences,
                           .offsets = rig.stage(offsets),
                           .owners = has_owners ? rig.stage(owners) : nullptr,
                           .longest = std::ranges::max(lengths)},
           owners);
  }
}

View like_output(CheckRig& rig, const AttentionInputs& in) {
  return rig.matrix(in.queries.rows, in.values.cols);
}

void run_attention(CheckRig& rig) {
  for_attention_inputs(rig, [&](const AttentionInputs& in, std::span<const Index> /*owners*/) {
    rig.launch(Attention{in, like_output(rig, in)});
  });
}

void run_attention_query_gradient(CheckRig& rig) {
  for_attention_inputs(rig, [&](const AttentionInputs& in, std::span<const Index> /*owners*/) {
    rig.launch(AttentionQueryGradient{
        in, like_output(rig, in), like_output(rig, in), rig.matrix(in.queries.rows, rig.cols),
        in.scorer.data == nullptr ? View() : rig.matrix(in.queries.rows, rig.cols)});
  });
}

void run_attention_memory_gradient(CheckRig& rig) {
  for_attention_inputs(rig, [&](const AttentionInputs& in, std::span<const Index> owners) {
    rig.launch(AttentionMemoryGradient{in, like_output(rig, in), like_output(rig, in), rig.matrix(),
                                       rig.matrix(rig.rows, in.values.cols), owners});
  });
}

void run_add_up(CheckRig& rig) {
  for (const bool squares : {false, true}) {
    for (const int count : {1, 2, 40}) {
      std::vector<ConstView> matrices(count, rig.matrix(1, rig.cols));
      matrices.front() = rig.matrix();
      rig.launch(AddUp{matrices, rig.matrix(DType::kFloat64, 1, 1), squares});
    }
  }
}

// The digits are checked through their value, as the rows' sums may differ in their last bits.
void run_exact_squares(CheckRig& rig) {
  const View sums = rig.matrix(DType::kFloat64, 1, 2 + std::tuple_size_v<ExactSum::Digits>);
  const View digits = sums.slice_cols(2, sums.cols - 2);
  rig.launch(ExactSquares{std::array<ConstView, 2>{rig.matrix(), rig.matrix(3, 5)}, digits});
  rig.launch(ClipFactor{sums, 3, 0.5, rig.matrix(DType::kFloat64, 1, 1)});
  rig.launch(fill(digits, 0));
}

// Steps that are clipped, not clipped and skipped.
void run_clip_factor(CheckRig& rig) {
  for (const double squares : {90.0, 0.1, HUGE_VAL}) {
    const View sums = rig.matrix(DType::kFloat64, 1, 2);
    rig.launch(fill(sums.slice_cols(1, 1), squares));
    rig.launch(ClipFactor{sums, 3, 0.5, rig.matrix(DType::kFloat64, 1, 1)});
  }
}

void run_update(CheckRig& rig) {
  using enum UpdateRule;
  for (const Index* rows : {rig.stage(odd_rows(rig)), static_cast<const Index*>(nullptr)}) {
    for (const UpdateRule rule : {kSgd, kMomentum, kAdagrad, kRowAdagrad, kAdam, kFtrl}) {
      const Index height = 2 * rig.rows;
      rig.launch(Update{rule,
                        {0.9, 0.1, 0.5, 0.8, 0.7, 1.5, 1e-3, 2, 0.3},
                        rig.matrix(),
                        rows,
                        rig.matrix(height, rig.cols),
                        rig.matrix(height, rig.cols),
                        rig.matrix(rig.dtype, height, rule == kRowAdagrad ? 1 : rig.cols, 0.5)});
    }
  }
  rig.launch(Update{.rule = kMomentum,
                    .factors = {.rate = 0.1, .first_decay = 0.8},
                    .gradient = rig.matrix(),
                    .rows = rig.stage(odd_rows(rig)),
                    .weights = rig.matrix(),
                    .first_moment = rig.matrix(2 * rig.rows, rig.cols),
                    .are_weights_gathered = true});
  for (const double* factor : clip_factors(rig)) {
    rig.launch(Update{.rule = kRowAdagrad,
                      .factors = {.keep = 0.9, .rate = 0.1},
                      .gradient = rig.matrix(),
                      .weights = rig.matrix(),
                      .second_moment = rig.matrix(rig.dtype, rig.rows, 1, 0.5),
                      .clip_factor = factor});
  }
}

void run_tiny_step(CheckRig& rig) {
  const View table = rig.matrix();
  const View weights = rig.matrix(rig.cols, rig.cols);
  const View x = rig.matrix();
  const View logits = rig.matrix();
  const View loss = rig.matrix(rig.rows, 1);
  const View log_sum_exp = rig.matrix(rig.rows, 1);
  const std::vector<Index> ids = rig.ids(rig.rows, 0, rig.rows);
  const Targets targets{rig.stage(rig.ids(rig.rows, 0, rig.cols)), nullptr, rig.cols};
  rig.launch(GatherRows{table, rig.stage(ids), x});
  const View bias = rig.matrix(1, rig.cols).broadcast(rig.rows);
  rig.launch(MatMul{.a = x, .b = weights, .addend = bias, .out = logits});
  rig.launch(SoftmaxLoss{logits, 0, targets, loss, log_sum_exp});
  rig.launch(SoftmaxLossGradient{loss, logits, 0, log_sum_exp, targets, logits});
  rig.launch(ScatterAddRows{logits, ids, x});
  rig.launch(Update{.factors = {.rate = 0.1}, .gradient = x, .weights = table});
}

using Case = void (*)(CheckRig&);

/// The largest difference in any matrix, as a share of its largest value or of 1. It is infinite
/// where only one side is finite.
double difference(const std::vector<std::vector<double>>& found,
                  const std::vector<std::vector<double>>& expected) {
  double largest = 0;
  for (std::size_t matrix = 0; matrix < expected.size(); ++matrix) {
    double size = 1;
    double gap = 0;
    for (std::size_t at = 0; at < expected[matrix].size(); ++at) {
      const double a = found[matrix][at];
      const double b = expected[matrix][at];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (!std::isfinite(a - b)) return HUGE_VAL;
      size = std::max(size, std::abs(b));
      gap = std::max(gap, std::abs(a - b));
    }
    largest = std::max(largest, gap / size);
  }
  return largest;
}

class Checker {
 public:
  explicit Checker(Device& device) : device_(device) {}

  KernelCheck check(std::string_view name, Case run, std::span<const CheckRig::Size> sizes,
                    std::initializer_list<DType> dtypes) {
    const auto result = [&](bool passed, const std::string& verdict) {
      return KernelCheck{std::string(name), passed, fmt::format("{}: {}", name, verdict)};
    };
    double largest = 0;
    try {
      if (!stream_) stream_ = device_.create_stream();
      for (const DType dtype : dtypes) {
        for (const CheckRig::Size& size : sizes) {
          const double gap = difference(results_of(run, *stream_, dtype, size),
                                        results_of(run, *cpu_stream_, dtype, size));
          if (gap > (dtype == DType::kFloat32 ? 1e-4 : 1e-11)) {
            return result(false, fmt::format("FAILED, off by {:.1e} in {} [{}, {}]", gap,
                                             name_of(dtype), size.rows, size.cols));
          }
          largest = std::max(largest, gap);
        }
      }
    } catch (const Error& error) {
      return result(false, fmt::format("FAILED, {}", error.what()));
    }
    return result(true, fmt::format("within {:.1e} of the CPU", largest));
  }

 private:
  static std::vector<std::vector<double>> results_of(Case run, Stream& stream, DType dtype,
                                                     CheckRig::Size size) {
    CheckRig rig(stream, dtype, size);
    run(rig);
    return rig.read_all();
  }

  Device& device_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Device> cpu_ = make_cpu_device();
  std::unique_ptr<Stream> cpu_stream_ = cpu_->create_stream();
};

}  // namespace

std::vector<KernelCheck> check_kernels(Device& device, std::string_view only) {
  // A width and a margin that are multiples of 4 allow 16-byte accesses.
  constexpr std::array<CheckRig::Size, 8> kSizes{{{0, 4, 0},
                                                  {1, 1, 0},
                                                  {8, 5, 1},
                                                  {39, 36, 4},
                                                  {10, 8, 1},
                                                  {605, 4, 0},
                                                  {9, 1028, 0},
                                                  {2, 1031, 2}}};
  std::vector<std::pair<std::string_view, Case>> cases{
      {Elementwise::kName, run_elementwise},
      {ScaleAdd::kName, run_scale_add},
      {MatMul::kName, run_matmul},
      {GatherRows::kName, run_gather_rows},
      {ScatterRows::kName, run_scatter_rows},
      {UnpackRows::kName, run_unpack_rows},
      {PackRows::kName, run_pack_rows},
      {ScatterAddRows::kName, run_scatter_add_rows},
      {MergeRows::kName, run_merge_rows},
      {Pool::kName, run_pool<false>},
      {PoolGradient::kName, run_pool<true>},
      {PooledLookup::kName, run_on_bags<PooledLookup>},
      {PooledLookupGradient::kName, run_on_bags<PooledLookupGradient>},
      {Dropout::kName, run_dropout},
      {Normalize::kName, run_normalize},
      {NormalizeGradient::kName, run_normalize_gradient},
      {Softmax::kName, run_softmax},
      {SoftmaxLoss::kName, run_softmax_loss},
      {SoftmaxLossGradient::kName, run_softmax_loss_gradient},
      {TopK::kName, run_top_k},
      {CountAhead::kName, run_count_ahead},
      {PairwiseDots::kName, run_pairwise_dots},
      {PairwiseDotsGradient::kName, run_pairwise_dots_gradient},
      {Attention::kName, run_attention},
      {AttentionQueryGradient::kName, run_attention_query_gradient},
      {AttentionMemoryGradient::kName, run_attention_memory_gradient},
      {CrfLoss::kName, run_crf_loss},
      {CrfGradient::kName, run_crf_gradient},
      {CrfMarginals::kName, run_crf_marginals},
      {CrfViterbi::kName, run_crf_viterbi},
      {CtcLoss::kName, run_ctc_loss},
      {AddUp::kName, run_add_up},
      {ExactSquares::kName, run_exact_squares},
      {ClipFactor::kName, run_clip_factor},
      {Update::kName, run_update}};
  std::ranges::copy(transformer_cases(), std::back_inserter(cases));
  Checker checker(device);
  std::vector<KernelCheck> checks;
  for (const auto& [name, run] : cases) {
    if (!only.empty() && name != only) continue;
    checks.push_back(checker.check(name, run, kSizes, {DType::kFloat32, DType::kFloat64}));
  }
  return checks;
}

KernelCheck check_tiny_step(Device& device) {
  constexpr std::array<CheckRig::Size, 1> kSize{{{6, 8, 0}}};
  return Checker(device).check("a tiny step", run_tiny_step, kSize, {DType::kFloat32});
}

}  // namespace troupe
