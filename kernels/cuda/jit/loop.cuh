#pragma once

// The parts of a loop's kernel, which loop_source.cc puts together. A cluster of blocks takes a
// group of sequences through all their time steps. Each block holds some columns of each product's
// weights, in registers or shared memory, and gives its share of the product to every block. All
// blocks do all the element-wise work, so that only products are exchanged.

#include "kernels/cuda/jit/scalars.cuh"

namespace troupe::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no standard library.

#ifdef __CUDACC__
TROUPE_MATH void* shared_memory() {
  extern __shared__ __align__(32) char all[];
  return all;
}

/// To the same place in the shared memory of a block of the cluster. CUDA's own way takes a pointer
/// of 64 bits.
template <class T>
TROUPE_MATH void store_in_block(T* place, int block, T value) {
  auto address = static_cast<unsigned>(__cvta_generic_to_shared(place));
  asm volatile("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  if constexpr (sizeof(T) == 4) {
    asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
  } else {
    asm volatile("st.shared::cluster.f64 [%0], %1;" ::"r"(address), "d"(value) : "memory");
  }
}
#endif

/// A time step of a group.
struct Step {
  unsigned first;  ///< The packed row of the group's first sequence. Those of the others follow it.
  int rows;        ///< How many of its sequences have this step.
};

template <class T, int kRows, int kBlocks, int kThreads>
struct Cluster {
  using Quad = Lanes<T, 4>;

  TROUPE_MATH static int rank() { return static_cast<int>(blockIdx.x % kBlocks); }
  TROUPE_MATH static int thread() { return static_cast<int>(threadIdx.x); }

  TROUPE_MATH static void sync() {
    if constexpr (kBlocks == 1) {
      __syncthreads();
    } else {
#if __CUDA_ARCH__ >= 900
      __cluster_barrier_arrive();
      __cluster_barrier_wait();
#endif
    }
  }

  /// The groups are sorted by length, so a cluster that starts with a long one goes on with a
  /// short one.
  TROUPE_MATH static unsigned first_sequence(const Turn& turn, int round) {
    const unsigned place = round % 2 == 0 ? turn.first : turn.step - 1 - turn.first;
    return (round * turn.step + place) * kRows;
  }

  /// It has no rows if `time` is not below the length of the first sequence.
  TROUPE_MATH static Step step_at(const long* offsets, unsigned sequence, int length, int time) {
    if (time < 0 || time >= length) return {0, 0};
    const auto first = static_cast<unsigned>(offsets[time]) + sequence;
    if (kRows == 1) return {first, 1};
    const auto left = static_cast<int>(static_cast<unsigned>(offsets[time + 1]) - first);
    return {first, left < kRows ? left : kRows};
  }

  /// Offsets of 32 bits save a register for each matrix.
  TROUPE_MATH static T& element(const Matrix<T>& matrix, const Step& step, int row, int col) {
    return matrix.data[(step.first + row) * static_cast<unsigned>(matrix.stride) + col];
  }

  TROUPE_MATH static T read(const Matrix<T>& from, const Step& step, int row, int col) {
    return row < step.rows ? element(from, step, row, col) : T(0);
  }

  TROUPE_MATH static void write(const Matrix<T>& to, const Step& step, int row, int col, T value) {
    if (row < step.rows) element(to, step, row, col) = value;
  }

  /// For a value that every block has. They take a warp's columns in turn.
  TROUPE_MATH static void write_once(const Matrix<T>& to, const Step& step, int row, int col,
                                     T value) {
    if (col / 32 % kBlocks == rank()) write(to, step, row, col, value);
  }

  /// Deals the group's rows of `kWidth` columns to the threads. A thread gets the same elements of
  /// any value of that width, so such work needs no barrier between.
  template <int kWidth>
  struct Elements {
    static constexpr int kEach = (kRows * kWidth + kThreads - 1) / kThreads;

    /// Calls body(number, row, col), with numbers below kEach.
    template <class Body>
    TROUPE_MATH static void each(const Body& body) {
#pragma unroll
      for (int number = 0; number < kEach; ++number) {
        const int at = number * kThreads + thread();
        if (at < kRows * kWidth) body(number, kRows == 1 ? 0 : at / kWidth, at % kWidth);
      }
    }
  };

  /// Calls store(row, mean of value(row, col)) for each of the group's rows. A warp takes a row.
  template <int kWidth, class Value, class Store>
  TROUPE_MATH static void row_means(const Value& value, const Store& store) {
    for (int row = thread() / 32; row < kRows; row += kThreads / 32) {
      T sum = 0;
#pragma unroll 4
      for (int col = thread() % 32; col < kWidth; col += 32) sum += value(row, col);
#pragma unroll
      for (int distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(0xFFFFFFFF, sum, distance);
      }
      if (thread() % 32 == 0) store(row, sum / kWidth);
    }
  }

  /// [kRows, kDepth] times [kDepth, kWidth]. A thread has `kCols` columns, and `kSplit`
  /// neighbouring lanes share their depth, a quad each in turn, so that they read x with no bank
  /// conflict. It keeps its first `kHeld` quads of each column in registers, and the others in
  /// `stored`.
  template <int kDepth, int kWidth, int kCols, int kSplit, int kHeld>
  class Product {
    static constexpr int kQuads = (kDepth + 4 * kSplit - 1) / (4 * kSplit);
    static constexpr int kColsOfBlock = (kWidth + kBlocks * kCols - 1) / (kBlocks * kCols) * kCols;
    static constexpr int kSums = kRows * kCols;
    // The lanes halve their sums as they add them up, for as long as the number is even.
    static constexpr int kHolders = (kSums & -kSums) < kSplit ? (kSums & -kSums) : kSplit;
    static constexpr int kCopies = kSplit / kHolders;

   public:
    /// The results that a thread ends up with.
    static constexpr int kEach = kSums / kHolders;

    /// `stored` is [(kQuads - kHeld) * kCols, kThreads].
    TROUPE_MATH Product(const Matrix<T>& weights, bool is_transposed, T* stored)
        : stored_(reinterpret_cast<Quad*>(stored) + thread()) {
      const bool is_aligned = reinterpret_cast<unsigned long>(weights.data) % sizeof(Quad) == 0 &&
                              weights.stride % 4 == 0;
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        Quad tile[kCols];
        const int depth = 4 * (quad * kSplit + part());
        if (is_transposed) {
          load_along_depth(weights, is_aligned, depth, tile);
        } else {
          load_along_columns(weights, is_aligned && kCols % 4 == 0, depth, tile);
        }
#pragma unroll
        for (int col = 0; col < kCols; ++col) {
          if (quad < kHeld) held_[quad < kHeld ? quad : 0][col] = tile[col];
          if (quad >= kHeld) stored_[((quad - kHeld) * kCols + col) * kThreads] = tile[col];
        }
      }
    }

    /// Calls body(number, row, col) for this thread's results, with numbers below kEach.
    template <class Body>
    TROUPE_MATH static void each(const Body& body) {
#pragma unroll
      for (int number = 0; number < kEach; ++number) {
        const int at = part() / kCopies * kEach + number;
        if (at % kCols < own_cols()) body(number, at / kCols, first_col() + at % kCols);
      }
    }

    /// Whether this is the first of the threads that have the same results.
    TROUPE_MATH static bool is_first_copy() { return part() % kCopies == 0; }

    /// Writes a result to its place in every block.
    TROUPE_MATH static void share(T* place, T result) {
      if constexpr (kBlocks == 1) {
        if (is_first_copy()) *place = result;
      } else {
#pragma unroll
        for (int first = 0; first < kBlocks; first += kCopies) {
          const int block = first + part() % kCopies;
          if (block < kBlocks) store_in_block(place, block, result);
        }
      }
    }

    /// The rows of x hold zeros from kDepth to the end of the last quad. The first kEach of `sums`
    /// become the results.
    TROUPE_MATH void multiply(const T* x, int stride, T (&sums)[kSums]) const {
#pragma unroll
      for (T& sum : sums) sum = 0;
      if (thread() / 32 * 32 / kSplit * kCols >= kColsOfBlock) return;
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        Quad left[kRows];
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          left[row] = reinterpret_cast<const Quad*>(x + row * stride)[quad * kSplit + part()];
        }
#pragma unroll
        for (int col = 0; col < kCols; ++col) {
          const Quad right = quad < kHeld ? held_[quad < kHeld ? quad : 0][col]
                                          : stored_[((quad - kHeld) * kCols + col) * kThreads];
#pragma unroll
          for (int at = 0; at < 4 * kRows; ++at) {
            sums[at % kRows * kCols + col] +=
                left[at % kRows].at[at / kRows] * right.at[at / kRows];
          }
        }
      }
      add_across_lanes<kSplit / 2, kSums>(sums);
    }

   private:
    TROUPE_MATH static int part() { return thread() % kSplit; }
    TROUPE_MATH static int first_col() { return rank() * kColsOfBlock + thread() / kSplit * kCols; }
    /// From this thread's first, to the end of its block's.
    TROUPE_MATH static int own_cols() {
      const int end = (rank() + 1) * kColsOfBlock;
      return (end < kWidth ? end : kWidth) - first_col();
    }

    /// Zeros stand for the elements from `count` on.
    TROUPE_MATH static Quad load(const T* from, bool is_aligned, int count) {
      if (is_aligned && count >= 4) return *reinterpret_cast<const Quad*>(from);
      Quad quad;
#pragma unroll
      for (int at = 0; at < 4; ++at) quad.at[at] = at < count ? from[at] : T(0);
      return quad;
    }

    TROUPE_MATH static void load_along_depth(const Matrix<T>& weights, bool is_aligned, int depth,
                                             Quad (&tile)[kCols]) {
#pragma unroll
      for (int col = 0; col < kCols; ++col) {
        tile[col] = load(weights.data + (first_col() + col) * weights.stride + depth, is_aligned,
                         col < own_cols() ? kDepth - depth : 0);
      }
    }

    TROUPE_MATH static void load_along_columns(const Matrix<T>& weights, bool is_aligned, int depth,
                                               Quad (&tile)[kCols]) {
      const int cols = own_cols() < kCols ? own_cols() : kCols;
#pragma unroll
      for (int at = 0; at < 4; ++at) {
#pragma unroll
        for (int first = 0; first < kCols; first += 4) {
          const Quad quad = load(weights.data + (depth + at) * weights.stride + first_col() + first,
                                 is_aligned, depth + at < kDepth ? cols - first : 0);
#pragma unroll
          for (int col = first; col < first + 4 && col < kCols; ++col) {
            tile[col].at[at] = quad.at[col - first];
          }
        }
      }
    }

    /// Each sum is the same tree over the lanes, whichever lane ends up with it. So a sequence's
    /// results do not depend on kRows.
    template <int kDistance, int kCount>
    TROUPE_MATH static void add_across_lanes(T (&sums)[kSums]) {
      if constexpr (kDistance > 0) {
        constexpr int kLeft = kCount % 2 == 0 ? kCount / 2 : kCount;
        const bool takes_upper = (thread() & kDistance) != 0;
#pragma unroll
        for (int at = 0; at < kLeft; ++at) {
          const T lower = sums[at];
          const T upper = sums[kCount - kLeft + at];
          sums[at] = (takes_upper ? upper : lower) +
                     __shfl_xor_sync(0xFFFFFFFF, takes_upper ? lower : upper, kDistance);
        }
        add_across_lanes<kDistance / 2, kLeft>(sums);
      }
    }

    Quad held_[kHeld > 0 ? kHeld : 1][kCols];
    Quad* stored_;
  };
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace troupe::cuda
