#include "dist/comm/halving.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/kernels.h"

namespace troupe::comm {
namespace {

Index end_of(RowRange range) { return range.first + range.count; }

/// The border between two hosts that is nearest to the middle, or else the middle.
Index place_to_split(RowRange places, std::span<const int> members, std::span<const int> hosts) {
  const Index middle = places.first + (places.count + 1) / 2;
  for (Index distance = 0; distance < places.count; ++distance) {
    for (const Index place : {middle + distance, middle - distance}) {
      const bool is_inside = place > places.first && place < end_of(places);
      if (is_inside && hosts[members[place]] != hosts[members[place - 1]]) return place;
    }
  }
  return middle;
}

/// Adds what slice `number` of `count` shares with the slice of each of the holders.
void add_overlaps(Index cols, Index number, Index count, std::span<const int> holders,
                  bool is_of_own_half, std::vector<Halving::Piece>& pieces) {
  const RowRange own = RowRange::cut(cols, number, count);
  const Index others = std::ssize(holders);
  for (Index at = number * others / count; at < ceil_div((number + 1) * others, count); ++at) {
    const RowRange other = RowRange::cut(cols, at, others);
    const Index first = std::max(own.first, other.first);
    const Index end = std::min(end_of(own), end_of(other));
    if (first < end) pieces.push_back({holders[at], {first, 1, end - first}, is_of_own_half});
  }
}

/// The partial sums of one member. In the tree's order a run of terms cannot always be added up, so
/// it is kept as its largest whole subtrees. There are at most 2 log2 of the terms of those.
class PartialSums {
 public:
  PartialSums(View terms, Index members, SumOrder order, Stream& stream)
      : terms_(terms), count_(terms.rows * members), order_(order), stream_(stream) {}

  /// The runs of terms that the members at these places hold together.
  [[nodiscard]] std::vector<RowRange> runs_of(RowRange places) const {
    const Index end = end_of(places) * terms_.rows;
    std::vector<RowRange> runs;
    for (Index first = places.first * terms_.rows; first < end; first = end_of(runs.back())) {
      Index size = end - first;
      if (order_ == SumOrder::kTree) {
        const Index aligned = first == 0 ? count_ : first & -first;
        size = end == count_ && size <= aligned
                   ? size
                   : std::min(aligned, static_cast<Index>(std::bit_floor<std::uint64_t>(size)));
      }
      runs.push_back({first, 1, size});
    }
    return runs;
  }

  void begin(Index place) {
    std::vector<Sum> all;
    for (Index row = 0; row < terms_.rows; ++row) {
      all.push_back({{place * terms_.rows + row, 1, 1}, terms_.slice_rows(row, 1)});
    }
    add_up(all, RowRange::all(terms_.cols));
  }

  [[nodiscard]] Index size() const { return std::ssize(sums_); }
  [[nodiscard]] View at(Index sum, RowRange cols) const {
    return sums_[sum].row.slice_cols(cols.first, cols.count);
  }

  /// `received` has the other half's sums of the slice.
  void merge(const Halving::Merge& merge, ConstView received) {
    std::vector<Sum> all;
    for (const RowRange run : runs_of(merge.other_half)) {
      all.push_back({run, {}, received.slice_rows(std::ssize(all), 1)});
    }
    const bool comes_first = merge.own_half.first < merge.other_half.first;
    all.insert(comes_first ? all.begin() : all.end(), sums_.begin(), sums_.end());
    add_up(all, merge.slice);
  }

 private:
  struct Sum {
    RowRange run;
    View row;            ///< With all the columns. It has no rows while the sum is in `received`.
    ConstView received;  ///< Only the slice.
  };

  [[nodiscard]] bool are_siblings(RowRange left, RowRange right) const {
    if (order_ == SumOrder::kAny) return true;
    return std::has_single_bit<std::uint64_t>(left.count) && left.first % (2 * left.count) == 0 &&
           (right.count == left.count || (right.count < left.count && end_of(right) == count_));
  }

  View free_row() {
    if (free_rows_.empty()) {
      const Index cols = terms_.cols;
      extra_.push_back(stream_.device().allocate(terms_.row_bytes()));
      return {extra_.back().get(), terms_.dtype, 1, cols, cols};
    }
    const View row = free_rows_.back();
    free_rows_.pop_back();
    return row;
  }

  void add_up(std::span<const Sum> all, RowRange slice) {
    const auto cut = [&](View row) { return row.slice_cols(slice.first, slice.count); };
    const auto values = [&](const Sum& sum) {
      return sum.row.rows > 0 ? ConstView(cut(sum.row)) : sum.received;
    };
    sums_.clear();
    for (Sum right : all) {
      // Received sums are never siblings of each other, so one of the two has a row.
      for (; !sums_.empty() && are_siblings(sums_.back().run, right.run); sums_.pop_back()) {
        const Sum& left = sums_.back();
        const View row = left.row.rows > 0 ? left.row : right.row;
        stream_.launch(kernels::add(values(left), values(right), cut(row)));
        if (left.row.rows > 0 && right.row.rows > 0) free_rows_.push_back(right.row);
        right = {{left.run.first, 1, left.run.count + right.run.count}, row};
      }
      sums_.push_back(right);
    }
    for (Sum& sum : sums_) {
      if (sum.row.rows > 0) continue;
      sum.row = free_row();
      stream_.launch(kernels::copy(sum.received, cut(sum.row)));
    }
  }

  View terms_;
  Index count_;
  SumOrder order_;
  Stream& stream_;
  std::vector<Sum> sums_;
  std::vector<View> free_rows_;
  std::vector<Memory> extra_;
};

/// The way back of a merge, with the finished sum in the first row.
Round doubling_of(const Halving::Merge& merge, View terms) {
  const auto sum_at = [&](RowRange cols) {
    return terms.slice_rows(0, 1).slice_cols(cols.first, cols.count);
  };
  Round round;
  for (const Halving::Piece& piece : merge.in) round.send(piece.peer, sum_at(piece.cols));
  for (const Halving::Piece& piece : merge.out) round.receive(piece.peer, sum_at(piece.cols));
  return round;
}

}  // namespace

Halving::Halving(std::span<const int> hosts, SumOrder order)
    : order_(order), leaves_(hosts.size()), slices_(hosts.size()) {
  std::vector<int> members(hosts.size());
  std::iota(members.begin(), members.end(), 0);
  if (order == SumOrder::kAny) {
    std::ranges::stable_sort(members, {}, [&](int m) { return hosts[m]; });
  }
  add_group(RowRange::all(std::ssize(members)), members, hosts);
}

int Halving::add_group(RowRange places, std::span<const int> members, std::span<const int> hosts) {
  Group group{places};
  if (places.count == 1) {
    group.holders = {members[places.first]};
    leaves_[members[places.first]] = static_cast<int>(groups_.size());
  } else {
    const Index split = place_to_split(places, members, hosts);
    const int left = add_group({places.first, 1, split - places.first}, members, hosts);
    const int right = add_group({split, 1, end_of(places) - split}, members, hosts);
    groups_[left].sibling = right;
    groups_[right].sibling = left;
    groups_[left].parent = groups_[right].parent = static_cast<int>(groups_.size());
    // By the middles of their slices, so that each keeps a part of the columns that it has.
    const std::vector<int>& a = groups_[left].holders;
    const std::vector<int>& b = groups_[right].holders;
    for (std::size_t i = 0, j = 0; i + j < a.size() + b.size();) {
      const bool takes_a = (2 * i + 1) * b.size() <= (2 * j + 1) * a.size();
      group.holders.push_back(takes_a ? a[i++] : b[j++]);
    }
  }
  for (int slice = 0; const int member : group.holders) slices_[member].push_back(slice++);
  groups_.push_back(std::move(group));
  return static_cast<int>(groups_.size()) - 1;
}

std::vector<Halving::Merge> Halving::merges_of(int member, Index cols) const {
  std::vector<Merge> merges;
  for (const Group* own = &groups_[leaves_[member]]; own->parent >= 0;
       own = &groups_[own->parent]) {
    const Group& whole = groups_[own->parent];
    const Group& other = groups_[own->sibling];
    const Index before = slices_[member][merges.size()];
    const Index after = slices_[member][merges.size() + 1];
    Merge& merge = merges.emplace_back(own->places, other.places,
                                       RowRange::cut(cols, after, whole.places.count));
    add_overlaps(cols, before, own->places.count, whole.holders, false, merge.out);
    add_overlaps(cols, after, whole.places.count, own->holders, true, merge.in);
    add_overlaps(cols, after, whole.places.count, other.holders, false, merge.in);
  }
  return merges;
}

void Halving::sum(int member, View terms, Stream& stream,
                  const std::function<std::byte*(Index)>& room,
                  const std::function<void(Round)>& run,
                  const std::function<void(View)>& on_summed) const {
  const std::vector<Merge> merges = merges_of(member, terms.cols);
  PartialSums sums(terms, std::ssize(leaves_), order_, stream);
  sums.begin(groups_[leaves_[member]].places.first);
  for (const Merge& merge : merges) {
    const Index runs = std::ssize(sums.runs_of(merge.other_half));
    const Index width = merge.slice.count;
    const View received{room(runs * width * size_of(terms.dtype)), terms.dtype, runs, width, width};
    Round round;
    for (const auto& [peer, cols, unused] : merge.out) {
      for (Index sum = 0; sum < sums.size(); ++sum) round.send(peer, sums.at(sum, cols));
    }
    for (const auto& [peer, cols, is_of_own_half] : merge.in) {
      const View theirs = received.slice_cols(cols.first - merge.slice.first, cols.count);
      for (Index sum = 0; sum < (is_of_own_half ? sums.size() : runs); ++sum) {
        round.receive(peer, is_of_own_half ? sums.at(sum, cols) : theirs.slice_rows(sum, 1));
      }
    }
    run(std::move(round));
    sums.merge(merge, received);
  }

  const RowRange last = merges.empty() ? RowRange::all(terms.cols) : merges.back().slice;
  const View total = terms.slice_rows(0, 1).slice_cols(last.first, last.count);
  if (sums.at(0, last).data != total.data) stream.launch(kernels::copy(sums.at(0, last), total));
  on_summed(total);
  for (auto merge = std::ssize(merges); merge-- > 0;) run(doubling_of(merges[merge], terms));
}

}  // namespace troupe::comm
