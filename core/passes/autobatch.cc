#include "core/passes/autobatch.h"

#include <algorithm>

#include "core/ops/merge.h"
#include "core/passes/batch_schedule.h"

namespace troupe {

using Ref = Trace::Ref;
using Role = Recipe::Role;

/// Adds one batch after another to a graph.
class Autobatcher::Writer {
 public:
  Writer(Autobatcher& batcher, BatchedGraph& out)
      : batcher_(batcher),
        trace_(batcher.trace_),
        out_(out),
        graph_(out.graph),
        first_block_(std::ssize(batcher.block_rows_)) {}

  void add_batch(std::span<const NodeId> members) {
    const Trace::Signature& signature = trace_.signature(members.front());
    const Recipe& recipe = *signature.recipe;
    Index rows = 0;
    for (const NodeId id : members) {
      batcher_.places_[id] = {static_cast<int>(batcher_.block_rows_.size()),
                              static_cast<std::int32_t>(rows)};
      rows += trace_.node(id).rows;
    }

    std::vector<Value> in;
    for (std::size_t input = 0; input < signature.is_shared.size(); ++input) {
      in.push_back(signature.is_shared[input] ? share(members.front(), input)
                                              : merge(members, recipe, input));
    }
    if (recipe.data != Recipe::Data::kNone) in.push_back(add_data(members, signature, rows));
    for (const Value output : recipe.build(in, signature.attributes)) {
      out_.blocks.push_back(output);
      batcher_.block_rows_.push_back(rows);
    }
    ++out_.batches;
  }

  Value stack(std::span<const Ref> parts) {
    runs_.clear();
    Index rows = 0;
    for (const Ref part : parts) {
      add_run(part);
      rows += part.rows;
    }
    return ops::merge_rows(runs_, graph_.fixed_layout(rows));
  }

 private:
  Value share(NodeId id, std::size_t input) {
    const Ref ref = trace_.operands(id)[input];
    const int leaf = trace_.signature(ref.node).leaf;
    if (leaf == kAbsent || ref.rows != trace_.leaf(leaf).rows) return stack({&ref, 1});
    // As it is, because a table that is only looked up keeps its sparse gradient.
    return leaf_value(leaf, trace_.signature(id).recipe->data != Recipe::Data::kLookups);
  }

  Value merge(std::span<const NodeId> members, const Recipe& recipe, std::size_t input) {
    const Role role = recipe.role(input);
    runs_.clear();
    offsets_.assign(1, 0);
    for (const NodeId id : members) {
      const Ref ref = trace_.operands(id)[input];
      const Index rows = role == Role::kSequence ? ref.rows : trace_.node(id).rows;
      if (role == Role::kStacked) {
        for (const Ref part : trace_.operands(id)) add_run(part);
      } else if (ref.rows == rows) {
        add_run(ref);
      } else {
        add_run(ref.slice(0, 0));  // There may be no rows to stand for.
        for (Index copy = 0; copy < rows; ++copy) add_run(ref);
      }
      offsets_.push_back(offsets_.back() + rows);
    }
    ++out_.merges;
    out_.copied_merges += runs_.size() > 1 ? 1 : 0;
    const bool has_sequences = std::ranges::count(recipe.roles, Role::kSequence) > 0;
    return ops::merge_rows(runs_,
                           has_sequences ? sequences() : graph_.fixed_layout(offsets_.back()));
  }

  void add_run(Ref ref) {
    const Place place = batcher_.place_of(ref);
    const Value source = place.block >= first_block_ ? out_.blocks[place.block - first_block_]
                                                     : outside_value(ref, place.block);
    if (!runs_.empty()) {
      ops::RowRun& last = runs_.back();
      if (last.source == source && last.first + last.count == place.first_row) {
        last.count += ref.rows;
        return;
      }
      if (ref.rows == 0) return;
      if (last.count == 0) runs_.pop_back();
    }
    runs_.push_back({source, place.first_row, ref.rows});
  }

  /// A sequence for each member, from `offsets_`.
  LayoutId sequences() {
    const auto [entry, is_new] = sequences_.try_emplace(offsets_);
    if (is_new) {
      const Index count = std::ssize(offsets_) - 1;
      entry->second = graph_.nested_layout(fmt::format("sequences {}", sequences_.size()),
                                           graph_.fixed_layout(count));
      out_.layouts.emplace_back(entry->second, Layout::nested(Layout::flat(count), offsets_));
    }
    return entry->second;
  }

  Value add_data(std::span<const NodeId> members, const Trace::Signature& signature, Index rows) {
    const LayoutId layout = graph_.fixed_layout(rows);
    if (signature.recipe->data == Recipe::Data::kNumbers) {
      auto& [leaf, numbers] = out_.numbers.emplace_back();
      for (const NodeId id : members) {
        std::ranges::copy(trace_.numbers(id), std::back_inserter(numbers));
      }
      return leaf = real_leaf("input", layout, signature.attributes.front());
    }
    auto& [leaf, ids, table] = out_.ids.emplace_back();
    for (const NodeId id : members) std::ranges::copy(trace_.ids(id), std::back_inserter(ids));
    if (signature.recipe->data == Recipe::Data::kLookups) {
      table = trace_.signature(trace_.operands(members.front()).front().node).leaf;
    }
    return leaf = graph_.leaf("ids", {.dtype = DType::kInt64, .layout = layout, .width = 1});
  }

  /// A leaf of the trace, or a block of an earlier graph.
  Value outside_value(Ref ref, int block) {
    if (block == kAbsent) return leaf_value(trace_.signature(ref.node).leaf, /*is_whole=*/true);
    Value& leaf = out_.earlier_blocks[block];
    if (!leaf) {
      leaf = real_leaf("an earlier result", graph_.fixed_layout(batcher_.block_rows_[block]),
                       trace_.width(ref));
    }
    return leaf;
  }

  Value leaf_value(int number, bool is_whole) {
    BatchedGraph::Leaf& leaf = out_.leaves[number];
    leaf.is_read_whole |= is_whole;
    if (!leaf.value) {
      const auto& [name, rows, width, is_table] = trace_.leaf(number);
      leaf.value = real_leaf(
          name,
          is_table ? graph_.table_layout(std::to_string(number), rows) : graph_.fixed_layout(rows),
          width);
    }
    return leaf.value;
  }

  Value real_leaf(std::string name, LayoutId layout, Index width) {
    return graph_.leaf(std::move(name),
                       {.dtype = trace_.dtype(), .layout = layout, .width = width});
  }

  Autobatcher& batcher_;
  const Trace& trace_;
  BatchedGraph& out_;
  Graph& graph_;
  Index first_block_;
  std::map<std::vector<Index>, LayoutId> sequences_;  ///< By their offsets.

  // Of the input that is being merged.
  std::vector<ops::RowRun> runs_;
  std::vector<Index> offsets_;
};

std::unique_ptr<BatchedGraph> Autobatcher::rewrite(const Trace& trace, bool merges,
                                                   std::span<const Ref> wanted) {
  return Autobatcher(trace, merges).extend(wanted);
}

std::unique_ptr<BatchedGraph> Autobatcher::extend(std::optional<std::span<const Ref>> wanted) {
  const BatchSchedule schedule =
      schedule_batches(trace_, static_cast<NodeId>(places_.size()), wanted, merges_);
  places_.resize(trace_.node_count());
  auto out = std::make_unique<BatchedGraph>();
  Writer writer(*this, *out);
  for (int batch = 0; batch < schedule.size(); ++batch) writer.add_batch(schedule.batch(batch));
  if (wanted && !wanted->empty()) out->wanted = writer.stack(*wanted);
  return out;
}

}  // namespace troupe
