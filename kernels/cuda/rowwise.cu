// The kernels that reduce along a row: normalization, the softmax, its loss and the top k.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

template <class P>
__global__ void normalize_kernel(kernels::Normalize args) {
  using T = P::Element;
  const Index row = own_row();
  const Index cols = args.x.cols;
  if (row >= args.x.rows) return;
  const P mean(row_sum<P>(cols, [&](Index col) { return load<P>(args.x, row, col); }) / cols);
  const auto centred = [&](Index col) { return load<P>(args.x, row, col) - mean; };
  const T variance =
      row_sum<P>(cols, [&](Index col) { return centred(col) * centred(col); }) / cols;
  const T inverse = 1 / std::sqrt(variance + static_cast<T>(args.epsilon));
  for_team_packs<P>(cols, [&](Index col) { store(args.out, row, col, centred(col) * P(inverse)); });
  if (threadIdx.x == 0) element<T>(args.inverse_deviation, row) = inverse;
}

void normalize(CudaStream& stream, const kernels::Normalize& args) {
  with_pack({args.x, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, normalize_kernel<P>, team_grid(args.x.rows, args.x.cols), args);
  });
}

template <class P>
__global__ void normalize_gradient_kernel(kernels::NormalizeGradient args) {
  const Index row = own_row();
  const Index cols = args.out.cols;
  if (row >= args.out.rows) return;
  const auto d_y = [&](Index col) { return load<P>(args.d_out, row, col); };
  const auto y = [&](Index col) { return load<P>(args.out, row, col); };
  const P mean(row_sum<P>(cols, d_y) / cols);
  const P along_y(row_sum<P>(cols, [&](Index col) { return d_y(col) * y(col); }) / cols);
  const P inverse(element<typename P::Element>(args.inverse_deviation, row));
  for_team_packs<P>(cols, [&](Index col) {
    store(args.d_x, row, col, (d_y(col) - mean - y(col) * along_y) * inverse);
  });
}

void normalize_gradient(CudaStream& stream, const kernels::NormalizeGradient& args) {
  with_pack({args.out, args.d_out, args.d_x}, [&]<class P>(P /*pack*/) {
    launch(stream, normalize_gradient_kernel<P>, team_grid(args.out.rows, args.out.cols), args);
  });
}

template <class P>
__global__ void softmax_kernel(kernels::Softmax args) {
  using T = P::Element;
  const Index row = own_row();
  const Index cols = args.x.cols;
  if (row >= args.x.rows) return;
  T largest = lowest<T>();
  for_team_packs<P>(cols, [&](Index col) {
    for (const T value : load<P>(args.x, row, col).lanes) largest = larger(largest, value);
  });
  const P shift(team_max(largest));
  const auto power = [&](Index col) { return exp(load<P>(args.x, row, col) - shift); };
  const P factor(1 / row_sum<P>(cols, power));
  for_team_packs<P>(cols, [&](Index col) { store(args.out, row, col, power(col) * factor); });
}

void softmax(CudaStream& stream, const kernels::Softmax& args) {
  with_pack({args.x, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, softmax_kernel<P>, team_grid(args.x.rows, args.x.cols), args);
  });
}

/// The classes that one row should put its probability on.
template <class T>
struct RowTargets {
  TROUPE_MATH RowTargets(const kernels::Targets& targets, Index row)
      : first(targets.classes + (targets.offsets == nullptr ? row : targets.offsets[row])),
        end(targets.classes + (targets.offsets == nullptr ? row + 1 : targets.offsets[row + 1])),
        floor(static_cast<T>(targets.smoothing) / static_cast<T>(targets.class_count)) {
    for (const Index* id = first; id < end; ++id) {
      known += *id >= 0 && *id < targets.class_count ? 1 : 0;
    }
    if (known > 0) share = (1 - static_cast<T>(targets.smoothing)) / static_cast<T>(known);
  }

  const Index* first;
  const Index* end;
  T floor;  ///< What smoothing gives to every class.
  int known = 0;
  T share = 0;  ///< What a target has above the floor.
};

template <class P>
__global__ void softmax_loss_kernel(kernels::SoftmaxLoss args) {
  using T = P::Element;
  const Index row = own_row();
  const Index cols = args.logits.cols;
  if (row >= args.logits.rows) return;
  const auto logits = [&](Index col) { return load<P>(args.logits, row, col); };
  // Thread 0 alone touches the outputs, and so brings in the blocks before this one.
  const bool continues = threadIdx.x == 0 && args.first_class > 0;
  const T before = continues ? element<T>(args.log_sum_exp, row) : lowest<T>();

  T largest = before;
  P sums(0);
  for_team_packs<P>(cols, [&](Index col) {
    const P pack = logits(col);
    for (const T logit : pack.lanes) largest = larger(largest, logit);
    sums = sums + pack;
  });
  const T shift = team_max(largest);
  const T total = row_sum<P>(cols, [&](Index col) { return exp(logits(col) - P(shift)); });
  const T sum = args.targets.smoothing > 0 ? team_sum(sums.sum()) : 0;
  if (threadIdx.x != 0) return;

  const T normalizer = shift + std::log(total + std::exp(before - shift));
  const RowTargets<T> targets(args.targets, row);
  T loss = continues ? element<T>(args.loss, row) : 0;
  if (targets.known > 0) {
    for (const Index* id = targets.first; id < targets.end; ++id) {
      const Index col = *id - args.first_class;
      if (col >= 0 && col < cols) loss -= targets.share * element<T>(args.logits, row, col);
    }
    loss -= targets.floor * sum;
    if (args.first_class + cols == args.targets.class_count) loss += normalizer;
  }
  element<T>(args.log_sum_exp, row) = normalizer;
  element<T>(args.loss, row) = loss;
}

void softmax_loss(CudaStream& stream, const kernels::SoftmaxLoss& args) {
  with_pack({args.logits}, [&]<class P>(P /*pack*/) {
    launch(stream, softmax_loss_kernel<P>, team_grid(args.logits.rows, args.logits.cols), args);
  });
}

template <class P>
__global__ void softmax_loss_gradient_kernel(kernels::SoftmaxLossGradient args) {
  using T = P::Element;
  const Index row = own_row();
  if (row >= args.logits.rows) return;
  const RowTargets<T> targets(args.targets, row);
  const P d_loss(targets.known == 0 ? 0 : element<T>(args.d_loss, row));
  const P normalizer(element<T>(args.log_sum_exp, row));
  for_team_packs<P>(args.logits.cols, [&](Index col) {
    P wanted(targets.floor);
    for (const Index* id = targets.first; id < targets.end; ++id) {
      const Index lane = *id - args.first_class - col;
      wanted = wanted + P::of([&](int at) { return at == lane ? targets.share : 0; });
    }
    store(args.d_logits, row, col,
          d_loss * (exp(load<P>(args.logits, row, col) - normalizer) - wanted));
  });
}

void softmax_loss_gradient(CudaStream& stream, const kernels::SoftmaxLossGradient& args) {
  with_pack({args.logits, args.d_logits}, [&]<class P>(P /*pack*/) {
    launch(stream, softmax_loss_gradient_kernel<P>, team_grid(args.logits.rows, args.logits.cols),
           args);
  });
}

template <class T>
struct Candidate {
  T value;
  Index col;

  [[nodiscard]] TROUPE_MATH bool beats(const Candidate& other) const {
    return value > other.value || (value == other.value && col < other.col);
  }
};

template <class T>
TROUPE_MATH Candidate<T> candidate_at(ConstView x, Index row, Index col) {
  const T value = element<T>(x, row, col);
  return {std::isnan(value) ? lowest<T>() : value, col};
}

/// One thread's columns of a row, with the best on top. Its slots are those of its columns in
/// `room`, so that neighbouring threads use neighbouring memory.
template <class T>
class ColumnHeap {
 public:
  TROUPE_MATH ColumnHeap(ConstView x, Index row, Index* room) : x_(x), row_(row), room_(room) {}

  /// Removes the best, and returns the one after it. The first call builds the heap.
  TROUPE_MATH Candidate<T> pop() {
    if (size_ < 0) {
      size_ = 0;
      for_team_packs<Pack<T, 1>>(x_.cols, [&](Index col) { slot(size_++) = col; });
      for (Index place = size_ / 2; place-- > 0;) sink(place, at(place));
    }
    if (--size_ == 0) return {lowest<T>(), x_.cols};
    sink(0, at(size_));
    return at(0);
  }

 private:
  TROUPE_MATH Index& slot(Index place) {
    return room_[row_ * x_.cols + place * blockDim.x + threadIdx.x];
  }
  TROUPE_MATH Candidate<T> at(Index place) { return candidate_at<T>(x_, row_, slot(place)); }

  TROUPE_MATH void sink(Index place, Candidate<T> sinking) {
    for (Index child = 2 * place + 1; child < size_; child = 2 * place + 1) {
      if (child + 1 < size_ && at(child + 1).beats(at(child))) ++child;
      if (!at(child).beats(sinking)) break;
      slot(place) = slot(child);
      place = child;
    }
    slot(place) = sinking.col;
  }

  ConstView x_;
  Index row_;
  Index* room_;
  Index size_ = -1;
};

/// Each thread offers the best of its columns, and only the winner of a place looks for its next.
template <class T>
__global__ void top_k_kernel(kernels::TopK args, Index* heaps) {
  const Index row = own_row();
  if (row >= args.x.rows) return;
  Candidate<T> own{lowest<T>(), args.x.cols};
  for_team_packs<Pack<T, 1>>(args.x.cols, [&](Index col) {
    if (const Candidate<T> next = candidate_at<T>(args.x, row, col); next.beats(own)) own = next;
  });
  ColumnHeap<T> heap(args.x, row, heaps);
  for (Index place = 0; place < args.values.cols; ++place) {
    const T value = team_max(own.value);
    const Index col = team_reduce(own.value == value ? own.col : args.x.cols,
                                  [](Index a, Index b) { return a < b ? a : b; });
    if (col != own.col) continue;
    element<T>(args.values, row, place) = value;
    element<Index>(args.columns, row, place) = col;
    if (place + 1 < args.values.cols) own = heap.pop();
  }
}

template <class T>
__global__ void count_ahead_kernel(kernels::CountAhead args) {
  const Index row = own_row();
  if (row >= args.logits.rows) return;
  const T bar = element<T>(args.target_scores, row);
  const Index lower = args.lower[row] - args.first_class;
  const Index higher = args.higher[row] - args.first_class;
  double count = 0;
  for_team_packs<Pack<T, 1>>(args.logits.cols, [&](Index col) {
    const T x = element<T>(args.logits, row, col);
    if (col < lower ? !(x < bar) : col >= higher && !(x <= bar)) count += 1;
  });
  count = team_sum(count);
  if (threadIdx.x == 0) element<double>(args.counts, row) += count;
}

void count_ahead(CudaStream& stream, const kernels::CountAhead& args) {
  with_real_type(args.logits.dtype, [&]<class T>() {
    launch(stream, count_ahead_kernel<T>, team_grid(args.logits.rows, args.logits.cols), args);
  });
}

void top_k(CudaStream& stream, const kernels::TopK& args) {
  Scratch scratch(stream);
  auto* heaps = scratch.take<Index>(args.values.cols == 1 ? 0 : args.x.rows * args.x.cols);
  with_real_type(args.x.dtype, [&]<class T>() {
    launch(stream, top_k_kernel<T>, team_grid(args.x.rows, args.x.cols), args, heaps);
  });
}

}  // namespace

void add_rowwise_kernels(KernelTable& table) {
  table.add(normalize);
  table.add(normalize_gradient);
  table.add(softmax);
  table.add(softmax_loss);
  table.add(softmax_loss_gradient);
  table.add(top_k);
  table.add(count_ahead);
}

}  // namespace troupe::cuda
