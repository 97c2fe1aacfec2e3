// Moving rows, and adding to them by id. One thread owns each sum, and finds its terms by a sort or
// a search: atomics would add in an order that changes from run to run.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/cuda/sort.cuh"

namespace troupe::cuda {
namespace {

/// Either a ScaleAdd or a GatherRows, so that the two can share a launch.
struct Move {
  kernels::ScaleAdd args;
  const Index* rows = nullptr;  ///< Of x, for each row of the result.
  bool is_wide = false;
};

template <class T>
__global__ void move_kernel(const __grid_constant__ Jobs<Move, 12> all) {
  const Turn turn(all.count);
  const Move& job = all.jobs[turn.job];
  const kernels::ScaleAdd& args = job.args;
  for_job_packs<T>(turn, job.is_wide, args.out.rows, args.out.cols,
                   [&]<class P>(P /*pack*/, Index row, Index col) {
                     const Index from = job.rows == nullptr ? row : job.rows[row];
                     P result(from < 0 ? 0 : args.factor);
                     if (args.x.data != nullptr && from >= 0) {
                       result = result * load<P>(args.x, from, col);
                     }
                     if (args.addend.data != nullptr) {
                       result = result + load<P>(args.addend, row, col);
                     }
                     store(args.out, row, col, result);
                   });
}

void move_rows(CudaStream& stream, const kernels::ScaleAdd& args, const Index* rows) {
  const bool is_wide = are_wide({args.out, args.x, args.addend});
  with_real_type(args.out.dtype, [&]<class T>() {
    submit(stream, move_kernel<T>, Move{args, rows, is_wide}, blocks_for_packs(args.out, is_wide),
           {args.x, args.addend}, {args.out});
  });
}

// Views without gaps become one row each, so that an odd width still moves in wide packs.
void scale_add(CudaStream& stream, const kernels::ScaleAdd& args) {
  const auto has_gaps = [](ConstView view) { return view.stride != view.cols; };
  if (has_gaps(args.x) || has_gaps(args.addend) || has_gaps(args.out)) {
    return move_rows(stream, args, nullptr);
  }
  move_rows(stream,
            {as_one_row(args.x), args.factor, as_one_row(args.addend), as_one_row(args.out)},
            nullptr);
}

void gather_rows(CudaStream& stream, const kernels::GatherRows& args) {
  move_rows(stream, kernels::scale(args.source, args.scale, args.out), args.rows);
}

template <class P>
__global__ void merge_rows_kernel(kernels::MergeRows args) {
  for_own_packs<P>(args.out.rows, args.out.cols, [&](Index row, Index col) {
    P sum(0);
    for (Index at = args.offsets[row]; at < args.offsets[row + 1]; ++at) {
      const std::uintptr_t address =
          __ldg(reinterpret_cast<const std::uintptr_t*>(args.addresses) + at);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): __ldg has no form for pointers.
      sum = sum + reinterpret_cast<const P*>(address)[col];
    }
    store(args.out, row, col, sum);
  });
}

// One element at a time, as the host cannot see how the terms are aligned.
void merge_rows(CudaStream& stream, const kernels::MergeRows& args) {
  with_real_type(args.out.dtype, [&]<class T>() {
    using P = Pack<T, 1>;
    launch(stream, merge_rows_kernel<P>, pack_grid<P>(args.out.rows, args.out.cols), args);
  });
}

// A frequent word has a large share of all terms. So a row's terms after its first group are summed
// group by group in parallel, and its owner adds only those sums.
constexpr Index kGroup = 64;

struct Scatter {
  ConstView source;
  /// If set, a row of the source is the term of a whole bag.
  const Index* bag_offsets;
  bool is_mean;
  SortedKeys terms;
  /// Row w is the sum of the group that starts among terms w * kGroup and the next kGroup - 1. As a
  /// whole group of its row comes before it, there is at most one.
  View group_sums;
  View out;

  [[nodiscard]] TROUPE_MATH bool is_for(Index at, Index row) const {
    if (at >= terms.count) return false;
    const Index key = terms.keys[at];
    return key == row;
  }

  template <class P>
  [[nodiscard]] TROUPE_MATH P term(Index at, Index col) const {
    if (bag_offsets == nullptr) return load<P>(source, terms.origins[at], col);
    const Index bag = terms.origins[at];
    const P whole = load<P>(source, bag, col);
    using T = P::Element;
    return is_mean ? whole * P(1 / static_cast<T>(bag_offsets[bag + 1] - bag_offsets[bag])) : whole;
  }

  /// Of the row's terms, one of which is at `first`. With the end known, a loop over them can have
  /// several loads in flight.
  [[nodiscard]] TROUPE_MATH Index end_of(Index first, Index row) const {
    Index reach = 1;
    while (is_for(first + reach, row)) reach *= 2;
    return first + count_below(terms.keys + first, std::min(reach, terms.count - first), row + 1);
  }

  template <class P>
  [[nodiscard]] TROUPE_MATH P add_group(P sum, Index first, Index end, Index col) const {
#pragma unroll 4
    for (Index at = first; at < std::min(end, first + kGroup); ++at) sum = sum + term<P>(at, col);
    return sum;
  }
};

/// Replaces the position of each term with its bag.
__global__ void find_bags_kernel(SortedKeys terms, const Index* offsets, Index bags,
                                 std::uint32_t* found) {
  for_own_packs<Pack<Index, 1>>(1, terms.count, [&](Index /*row*/, Index at) {
    found[at] = segment_of(offsets, bags, terms.origins[at]);
  });
}

template <class P>
__global__ void sum_groups_kernel(Scatter scatter) {
  for_own_packs<P>(scatter.group_sums.rows, scatter.out.cols, [&](Index window, Index col) {
    const Index edge = window * kGroup;
    const Index row = scatter.terms.keys[edge];
    if (window == 0 || row == scatter.out.rows || !scatter.is_for(edge - 1, row)) return;
    const Index start = count_below(scatter.terms.keys, edge, row);
    const Index first = start + round_up(edge - start, kGroup);
    store(scatter.group_sums, window, col,
          scatter.add_group(P(0), first, scatter.end_of(edge, row), col));
  });
}

/// The thread of a row's first term owns the row.
template <class P>
__global__ void add_to_rows_kernel(Scatter scatter) {
  for_own_packs<P>(scatter.terms.count, scatter.out.cols, [&](Index first, Index col) {
    const Index row = scatter.terms.keys[first];
    if (row == scatter.out.rows || (first > 0 && scatter.is_for(first - 1, row))) return;
    const Index end = scatter.end_of(first, row);
    P sum = scatter.add_group(load<P>(scatter.out, row, col), first, end, col);
#pragma unroll 4
    for (Index at = first + kGroup; at < end; at += kGroup) {
      sum = sum + load<P>(scatter.group_sums, at / kGroup, col);
    }
    store(scatter.out, row, col, sum);
  });
}

/// `terms` has no offsets if each is a row of the source.
void scatter_add(CudaStream& stream, ConstView source, const kernels::Bags& terms, View out) {
  if (terms.size == 0 || out.bytes() == 0) return;
  Scratch scratch(stream);
  Scatter scatter{.source = source,
                  .bag_offsets = terms.offsets,
                  .is_mean = terms.kind == PoolKind::kMean,
                  .terms = sort_keys(stream, scratch, terms.rows, terms.size, out.rows),
                  .group_sums = scratch.take(out.dtype, ceil_div(terms.size, kGroup), out.cols),
                  .out = out};
  if (terms.offsets != nullptr) {
    auto* bags = scratch.take<std::uint32_t>(terms.size);
    launch(stream, find_bags_kernel, pack_grid<Pack<Index, 1>>(1, terms.size), scatter.terms,
           terms.offsets, source.rows, bags);
    scatter.terms.origins = bags;
  }
  with_pack({out, source}, [&]<class P>(P /*pack*/) {
    if (terms.size > kGroup) {
      launch(stream, sum_groups_kernel<P>, pack_grid<P>(scatter.group_sums.rows, out.cols),
             scatter);
    }
    launch(stream, add_to_rows_kernel<P>, pack_grid<P>(terms.size, out.cols), scatter);
  });
}

struct Search {
  kernels::ScatterAddRows args;
  Index stretches = 0;  ///< Of a warp's width, in a row.
  bool is_wide = false;
};

/// Adds a group of a row's terms, as the kernels above do.
template <class P>
TROUPE_MATH void add_found(const kernels::ScatterAddRows& args, Index row, Index col,
                           const int* found, int count, bool is_first) {
  __syncwarp();
  if (col < args.out.cols) {
    const P before = load<P>(args.out, row, col);
    P sum = is_first ? before : P(0);
#pragma unroll 8
    for (int at = 0; at < count; ++at) sum = sum + load<P>(args.source, found[at], col);
    store(args.out, row, col, is_first ? sum : before + sum);
  }
  __syncwarp();
}

/// The warp reads all the ids, and lists those of its row in `found`.
template <class P>
TROUPE_MATH void search_and_add(const kernels::ScatterAddRows& args, Index row, Index stretch,
                                int* found) {
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const Index col = (stretch * kWarp + lane) * P::kLanes;
  bool is_first = true;
  int count = 0;
#pragma unroll 4
  for (int at = lane; at < args.source.rows + lane; at += kWarp) {
    const bool is_own = at < args.source.rows && args.rows[at] == row;
    const unsigned owners = __ballot_sync(kAllLanes, is_own);
    if (is_own) found[count + __popc(owners & ((1U << lane) - 1))] = at;
    count += __popc(owners);
    if (count < kGroup) continue;
    add_found<P>(args, row, col, found, kGroup, is_first);
    is_first = false;
    count -= kGroup;
    if (lane < count) found[lane] = found[kGroup + lane];
    __syncwarp();
  }
  if (count > 0) add_found<P>(args, row, col, found, count, is_first);
}

/// A warp owns a stretch of a row.
template <class T>
__global__ void search_and_add_kernel(const __grid_constant__ Jobs<Search, 8> all) {
  constexpr Index kWarps = kBlock / kWarp;
  __shared__ int lists[kWarps][kGroup + kWarp];  // NOLINT(modernize-avoid-c-arrays)
  const Turn turn(all.count);
  const Search& job = all.jobs[turn.job];
  const unsigned own = threadIdx.x / kWarp;
  int* const found = lists[own];
  with_job_pack<T>(job.is_wide, [&]<class P>(P /*pack*/) {
    for (Index warp = turn.first * kWarps + own; warp < job.args.out.rows * job.stretches;
         warp += turn.step * kWarps) {
      search_and_add<P>(job.args, warp / job.stretches, warp % job.stretches, found);
    }
  });
}

// Sorting takes eight launches or so, which for a batch of sentences costs more than searching.
void scatter_add_rows(CudaStream& stream, const kernels::ScatterAddRows& args) {
  constexpr Index kMostComparisons = Index{1} << 27;
  if (args.source.rows == 0) return;
  const bool is_wide = are_wide({args.out, args.source});
  const Index stretches = ceil_div(args.out.cols, kWarp * (is_wide ? kWideLanes : 1));
  const Index warps = args.out.rows * stretches;
  if (warps * args.source.rows > kMostComparisons || args.source.rows > kGroup * kGroup * 4) {
    return scatter_add(stream, args.source, {.size = args.source.rows, .rows = args.rows},
                       args.out);
  }
  with_real_type(args.out.dtype, [&]<class T>() {
    submit(stream, search_and_add_kernel<T>, Search{args, stretches, is_wide},
           ceil_div(warps, kBlock / kWarp), {args.source}, {args.out});
  });
}

void pooled_lookup_gradient(CudaStream& stream, const kernels::PooledLookupGradient& args) {
  scatter_add(stream, args.d_pooled, args.bags, args.d_table);
}

}  // namespace

void add_row_kernels(KernelTable& table) {
  table.add(scale_add);
  table.add(gather_rows);
  table.add(scatter_add_rows);
  table.add(merge_rows);
  table.add(pooled_lookup_gradient);
}

}  // namespace troupe::cuda
