#include "api/trace_excerpt.h"

#include <utility>

namespace troupe::api::detail {

void TraceExcerpt::add_example(NodeId first, NodeId end) {
  for (NodeId id = first; id < end; ++id) {
    if (!is_fixed(id)) copy(id);
  }
}

std::unique_ptr<BatchedGraph> TraceExcerpt::rewrite(bool merges,
                                                    std::span<const Trace::Ref> wanted) {
  std::vector<Trace::Ref> own_wanted;
  for (const Trace::Ref& ref : wanted) own_wanted.push_back(copy_of(ref));
  std::unique_ptr<BatchedGraph> batched = Autobatcher::rewrite(own_, merges, own_wanted);
  for (const auto& [number, leaf] : std::exchange(batched->leaves, {})) {
    batched->leaves[leaves_[number]] = leaf;
  }
  for (BatchedGraph::Ids& ids : batched->ids) {
    if (ids.table != kAbsent) ids.table = leaves_[ids.table];
  }
  return batched;
}

Trace::Ref TraceExcerpt::copy_of(Trace::Ref ref) {
  if (copies_[ref.node] == kAbsent) {
    if (ref.node >= first_example_ && !is_fixed(ref.node)) {
      throw InputError("in reproducible mode an example cannot use an expression of another");
    }
    copy(ref.node);
  }
  ref.node = copies_[ref.node];
  return ref;
}

void TraceExcerpt::copy(NodeId id) {
  const Trace::Signature& signature = whole_.signature(id);
  if (signature.leaf != kAbsent) {
    leaves_.push_back(signature.leaf);
    copies_[id] = own_.add_leaf(whole_.leaf(signature.leaf)).node;
    return;
  }
  std::vector<Trace::Ref> operands;
  for (const Trace::Ref& operand : whole_.operands(id)) operands.push_back(copy_of(operand));
  Trace::Call call{operands, signature.attributes};
  if (signature.recipe->data == Recipe::Data::kNumbers) {
    call.numbers = whole_.numbers(id);
  } else if (signature.recipe->data != Recipe::Data::kNone) {
    call.ids = whole_.ids(id);
  }
  copies_[id] = own_.add(signature.recipe, call).node;
}

}  // namespace troupe::api::detail
