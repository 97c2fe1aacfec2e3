#include "core/passes/autobatch.h"

#include <algorithm>
#include <utility>

#include "core/ops/merge.h"

namespace troupe {

using Ref = Trace::Ref;
using Role = Recipe::Role;

/// Adds one batch after another to a graph.
class Autobatcher::Writer {
 public:
  Writer(Autobatcher& batcher, const BatchSchedule& schedule, BatchedGraph& out)
      : batcher_(batcher),
        trace_(batcher.trace_),
        schedule_(schedule),
        out_(out),
        graph_(out.graph),
        first_block_(std::ssize(batcher.blocks_)) {}

  void add_batch(std::span<const int> members) {
    const NodeId first = schedule_.members[members.front()].node;
    const Trace::Signature& signature = trace_.signature(first);
    const Recipe& recipe = *signature.recipe;
    const auto block = static_cast<int>(batcher_.blocks_.size());
    Index rows = 0;
    for (const int member : members) {
      batcher_.places_[schedule_.first_seat + member] = {block, static_cast<std::int32_t>(rows)};
      rows += schedule_.members[member].rows;
    }
    if (!std::in_range<std::int32_t>(rows)) {
      throw InputError("a batch of {} rows is too many", rows);
    }

    std::vector<Value> in;
    for (std::size_t input = 0; input < signature.is_shared.size(); ++input) {
      in.push_back(signature.is_shared[input] ? share(trace_.operands(first)[input], recipe)
                                              : merge(members, recipe, input));
    }
    if (recipe.data != Recipe::Data::kNone) in.push_back(add_data(members, signature, rows));
    for (const Value output : recipe.build(in, signature.attributes)) {
      out_.blocks.push_back(output);
      batcher_.blocks_.push_back({rows, output.type().width});
    }
    ++out_.batches;
  }

  Value stack(std::span<const Ref> parts) {
    Index rows = 0;
    for (const Ref& part : parts) {
      add_run(batcher_.scheduler_.seated(part));
      rows += part.rows;
    }
    return take_runs(graph_.fixed_layout(rows));
  }

 private:
  struct Run {
    int block = 0;  ///< For a leaf, its node's complement.
    std::int32_t first = 0;
    std::int32_t end = 0;
  };

  Value share(Ref ref, const Recipe& recipe) {
    const int leaf = trace_.signature(ref.node).leaf;
    if (leaf == kAbsent || ref.rows != trace_.leaf(leaf).rows) return stack({&ref, 1});
    // As it is, because a table that is only looked up keeps its sparse gradient.
    return leaf_value(leaf, recipe.data != Recipe::Data::kLookups);
  }

  Value merge(std::span<const int> members, const Recipe& recipe, std::size_t input) {
    const Role role = recipe.role(input);
    const auto rows_of = [&](int member) -> Index {
      return role == Role::kSequence ? schedule_.operands_of(member)[input].rows
                                     : schedule_.members[member].rows;
    };
    Index total = 0;
    for (const int member : members) {
      const Ref& ref = schedule_.operands_of(member)[input];
      const Index rows = rows_of(member);
      total += rows;
      if (role == Role::kStacked) {
        for (const Ref& part : schedule_.operands_of(member)) add_run(part);
      } else {
        ref.rows == rows ? add_run(ref) : add_copies(ref, rows);
      }
    }
    ++out_.merges;
    out_.copied_merges += runs_.size() > 1 ? 1 : 0;
    if (!recipe.has_sequences()) return take_runs(graph_.fixed_layout(total));
    std::vector<Index> offsets{0};
    for (const int member : members) offsets.push_back(offsets.back() + rows_of(member));
    return take_runs(sequences(offsets));
  }

  void add_copies(const Ref& row, Index count) {
    add_run(row.slice(0, 0));  // There may be no rows to stand for.
    for (Index copy = 0; copy < count; ++copy) add_run(row);
  }

  void add_run(const Ref& seated) {
    const auto [block, first] =
        seated.node < 0 ? Place{seated.node, seated.first_row} : batcher_.place_at_seat(seated);
    if (!runs_.empty() && runs_.back().block == block && runs_.back().end == first) {
      runs_.back().end += seated.rows;
    } else {
      start_run({block, first, first + seated.rows});
    }
  }

  /// A run without rows stays only if it is alone, to give the merge a type.
  void start_run(Run run) {
    if (!runs_.empty() && runs_.back().first == runs_.back().end) runs_.pop_back();
    if (runs_.empty() || run.first != run.end) runs_.push_back(run);
  }

  Value take_runs(LayoutId layout) {
    std::vector<ops::RowRun> runs;
    runs.reserve(runs_.size());
    for (const auto& [block, first, end] : runs_) {
      runs.push_back({value_of(block), first, end - first});
    }
    runs_.clear();
    return ops::merge_rows(runs, layout);
  }

  LayoutId sequences(const std::vector<Index>& offsets) {
    const auto [entry, is_new] = sequences_.try_emplace(offsets);
    if (is_new) {
      const Index count = std::ssize(offsets) - 1;
      entry->second = graph_.nested_layout(fmt::format("sequences {}", sequences_.size()),
                                           graph_.fixed_layout(count));
      out_.layouts.emplace_back(entry->second, Layout::nested(Layout::flat(count), offsets));
    }
    return entry->second;
  }

  LayoutId sequences_of_results(std::span<const int> members) {
    std::vector<Index> offsets{0};
    for (const int at : members) offsets.push_back(offsets.back() + schedule_.members[at].rows);
    return sequences(offsets);
  }

  Value add_data(std::span<const int> members, const Trace::Signature& signature, Index rows) {
    const LayoutId layout = signature.recipe->has_sequences() ? sequences_of_results(members)
                                                              : graph_.fixed_layout(rows);
    const auto node = [&](int member) { return schedule_.members[member].node; };
    if (signature.recipe->data == Recipe::Data::kNumbers) {
      auto& [leaf, numbers] = out_.numbers.emplace_back();
      for (const int member : members) {
        std::ranges::copy(trace_.numbers(node(member)), std::back_inserter(numbers));
      }
      return leaf = real_leaf("input", layout, signature.attributes.front());
    }
    auto& [leaf, ids, table] = out_.ids.emplace_back();
    for (const int member : members) {
      std::ranges::copy(trace_.ids(node(member)), std::back_inserter(ids));
    }
    if (signature.recipe->data == Recipe::Data::kLookups) {
      table = trace_.signature(trace_.operands(node(members.front())).front().node).leaf;
    }
    return leaf = graph_.leaf("ids", {.dtype = DType::kInt64, .layout = layout, .width = 1});
  }

  Value value_of(int block) {
    if (block >= first_block_) return out_.blocks[block - first_block_];
    if (block < 0) return leaf_value(trace_.signature(~block).leaf, /*is_whole=*/true);
    Value& leaf = out_.earlier_blocks[block];
    const auto [rows, width] = batcher_.blocks_[block];
    if (!leaf) leaf = real_leaf("an earlier result", graph_.fixed_layout(rows), width);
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
  const BatchSchedule& schedule_;
  BatchedGraph& out_;
  Graph& graph_;
  Index first_block_;
  std::map<std::vector<Index>, LayoutId> sequences_;  ///< By their offsets.
  std::vector<Run> runs_;                             ///< Of the input that is being merged.
};

std::unique_ptr<BatchedGraph> Autobatcher::rewrite(const Trace& trace, bool merges,
                                                   std::span<const Ref> wanted) {
  return Autobatcher(trace, merges).extend(wanted);
}

std::unique_ptr<BatchedGraph> Autobatcher::extend(std::optional<std::span<const Ref>> wanted) {
  const BatchSchedule schedule = scheduler_.schedule(wanted);
  places_.resize(schedule.first_seat + schedule.order.size());
  auto out = std::make_unique<BatchedGraph>();
  Writer writer(*this, schedule, *out);
  for (int batch = 0; batch < schedule.size(); ++batch) writer.add_batch(schedule.batch(batch));
  if (wanted && !wanted->empty()) out->wanted = writer.stack(*wanted);
  return out;
}

}  // namespace troupe
