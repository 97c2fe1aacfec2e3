#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/passes/batch_schedule.h"
#include "core/tensor/layout.h"

namespace troupe {

/// Part of a trace as an ordinary graph, and what to bind to that.
struct BatchedGraph {
  /// Stands for one of the trace's leaves.
  struct Leaf {
    Value value;
    bool is_read_whole = false;  ///< Rather than only by lookups.
  };

  struct Ids {
    Value leaf;
    std::vector<Index> ids;
    int table = kAbsent;  ///< The trace's leaf whose rows they are, if any.
  };

  struct Numbers {
    Value leaf;
    std::vector<double> numbers;
  };

  Graph graph;
  std::map<int, Leaf> leaves;  ///< By their numbers in the trace.
  std::vector<Ids> ids;
  std::vector<Numbers> numbers;
  std::vector<std::pair<LayoutId, LayoutPtr>> layouts;

  /// A block is an output of a batch. They are numbered on from those of the graphs before.
  std::vector<Value> blocks;
  std::map<int, Value> earlier_blocks;  ///< Leaves for those that this graph reads.

  Value wanted;  ///< The rows that were asked for, one below another.

  Index batches = 0;
  Index merges = 0;         ///< Inputs of batches, other than shared ones.
  Index copied_merges = 0;  ///< Those that could not be read in place.
};

/// Rewrites a trace as a graph in which the nodes of a batch are one, on all their rows.
class Autobatcher {
 public:
  struct Place {
    int block = kAbsent;
    std::int32_t first_row = 0;
  };

  /// Unless it `merges`, each node is a batch.
  Autobatcher(const Trace& trace, bool merges) : trace_(trace), scheduler_(trace, merges) {}

  /// A graph for some values of one width, and for nothing else.
  static std::unique_ptr<BatchedGraph> rewrite(const Trace& trace, bool merges,
                                               std::span<const Trace::Ref> wanted);

  /// A graph for all the nodes that were recorded since the last call.
  std::unique_ptr<BatchedGraph> rewrite_new_nodes() { return extend(std::nullopt); }

  [[nodiscard]] bool has_rewritten(NodeId id) const { return scheduler_.has_seen(id); }
  /// For a node that was rewritten, and is not a leaf.
  [[nodiscard]] Place place_of(Trace::Ref ref) const {
    return place_at_seat(scheduler_.seated(ref));
  }

 private:
  class Writer;

  struct Shape {
    Index rows = 0;
    Index width = 0;
  };

  [[nodiscard]] Place place_at_seat(const Trace::Ref& seated) const {
    const Place& first = places_[seated.node];
    return {first.block + seated.output, first.first_row + seated.first_row};
  }
  std::unique_ptr<BatchedGraph> extend(std::optional<std::span<const Trace::Ref>> wanted);

  const Trace& trace_;
  BatchScheduler scheduler_;
  std::vector<Place> places_;  ///< By seat, of the first output.
  std::vector<Shape> blocks_;
};

}  // namespace troupe
