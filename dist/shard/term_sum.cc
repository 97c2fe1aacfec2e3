#include "dist/shard/term_sum.h"

#include <bit>
#include <cstdint>

#include "kernels/kernels.h"

namespace troupe {
namespace {

/// So many terms make one whole subtree for each bit of their number.
Index subtrees_in(Index terms) { return std::popcount(static_cast<std::uint64_t>(terms)); }

}  // namespace

View TermSum::free_place(Index number, View total) {
  const bool starts_a_sum = is_tree_ ? number % 2 == 0 : number == 0;
  return starts_a_sum ? partial(subtrees_in(number), total) : View();
}

void TermSum::add(Index number, bool is_last, View total, const Put& put) {
  if (!is_tree_) return put(total, number == 0);
  const bool is_left = number % 2 == 0;
  Index depth = subtrees_in(number) - (is_left ? 0 : 1);
  put(partial(depth, total), is_left);
  for (const Index left = is_last ? 1 : subtrees_in(number + 1); depth >= left; --depth) {
    const View sibling = partial(depth - 1, total);
    stream_.launch(kernels::add(sibling, partial(depth, total), sibling));
  }
}

void TermSum::add(Index number, bool is_last, View total, ConstView term) {
  add(number, is_last, total, [&](View sum, bool is_new) {
    if (!is_new) {
      stream_.launch(kernels::add(sum, term, sum));
    } else if (term.data != sum.data) {
      stream_.launch(kernels::copy(term, sum));
    }
  });
}

View TermSum::partial(Index depth, View total) {
  if (depth == 0) return total;
  if (depth > std::ssize(partials_)) {
    partials_.emplace_back(stream_.device(), total.dtype, total.rows, total.cols);
  }
  partials_[depth - 1].resize(total.rows);
  return partials_[depth - 1].view();
}

}  // namespace troupe
