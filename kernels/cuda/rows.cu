// Reading rows by id, and adding to them. Adding sorts the terms by row, so that one thread owns
// each sum: atomics would add in an order that changes from run to run.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/cuda/sort.cuh"

namespace troupe::cuda {
namespace {

template <class P>
__global__ void gather_rows_kernel(kernels::GatherRows args) {
  for_own_packs<P>(args.out.rows, args.out.cols, [&](Index row, Index col) {
    const Index from = args.rows[row];
    store(args.out, row, col, from < 0 ? P(0) : load<P>(args.source, from, col) * P(args.scale));
  });
}

void gather_rows(CudaStream& stream, const kernels::GatherRows& args) {
  with_pack({args.out, args.source}, [&]<class P>(P /*pack*/) {
    launch(stream, gather_rows_kernel<P>, pack_grid<P>(args.out.rows, args.out.cols), args);
  });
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

void scatter_add_rows(CudaStream& stream, const kernels::ScatterAddRows& args) {
  scatter_add(stream, args.source, {.size = args.source.rows, .rows = args.rows}, args.out);
}

void pooled_lookup_gradient(CudaStream& stream, const kernels::PooledLookupGradient& args) {
  scatter_add(stream, args.d_pooled, args.bags, args.d_table);
}

}  // namespace

void add_row_kernels(KernelTable& table) {
  table.add(gather_rows);
  table.add(scatter_add_rows);
  table.add(merge_rows);
  table.add(pooled_lookup_gradient);
}

}  // namespace troupe::cuda
