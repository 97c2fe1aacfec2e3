#pragma once

// A sum over ranks by recursive halving and doubling (Thakur, Rabenseifner and Gropp, 2005), for
// any number of ranks. Groups merge in pairs, and each member of a group holds one slice of the
// group's sum. Of n bytes a rank sends about 2n(P - 1)/P, in 2 log2(P) rounds.
//
// The ranks of a host merge first, while the slices are long. So only the host's sum crosses its
// link, and not each rank's term.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/tensor/row_range.h"
#include "dist/comm/round.h"
#include "kernels/device.h"

namespace troupe::comm {

/// The order in which `allreduce` may add the terms of a tensor.
enum class SumOrder : std::uint8_t {
  kTree,  ///< ((0 + 1) + (2 + 3)) + ..., whoever holds the terms.
  /// It follows from the ranks, their hosts and the size, and may be MPI's or NCCL's own.
  kAny,
};

class Halving {
 public:
  /// Some columns, and the member that they go to or come from.
  struct Piece {
    int peer = 0;
    RowRange cols;
    bool is_of_own_half = false;
  };

  /// One merge of two halves, as a member sees it.
  struct Merge {
    RowRange own_half;  ///< Places in the order of the members.
    RowRange other_half;
    RowRange slice;  ///< What the member holds afterwards.
    std::vector<Piece> out;
    std::vector<Piece> in;
  };

  /// `hosts` is by member.
  Halving(std::span<const int> hosts, SumOrder order);

  /// See Communicator::allreduce_rows. `room` gives memory of so many bytes, until it returns.
  void sum(int member, View terms, Stream& stream, const std::function<std::byte*(Index)>& room,
           const std::function<void(Round)>& run, const std::function<void(View)>& on_summed) const;

 private:
  struct Group {
    RowRange places;
    std::vector<int> holders;  ///< The member that has each slice.
    int parent = -1;           ///< The group of all has none.
    int sibling = -1;
  };

  int add_group(RowRange places, std::span<const int> members, std::span<const int> hosts);
  /// From the first to the last.
  [[nodiscard]] std::vector<Merge> merges_of(int member, Index cols) const;

  SumOrder order_;
  std::vector<Group> groups_;
  std::vector<int> leaves_;               ///< By member, its group of one.
  std::vector<std::vector<int>> slices_;  ///< By member, the slice that it holds after each merge.
};

}  // namespace troupe::comm
