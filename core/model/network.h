#pragma once

#include <memory>
#include <vector>

#include "core/heads/head.h"
#include "core/heads/head_site.h"
#include "core/model/column_crosses.h"
#include "core/optim/parameter.h"

namespace troupe {

/// A model as a graph, with its gradients. See builder.h.
struct Network {
  enum class Reading : std::uint8_t {
    kIds,
    kPrevious,  ///< At each position of a generated field, the id before.
    kNumbers,   ///< The field's numbers rather than ids.
    kDerived,   ///< What a head works out from a batch, for its loss.
  };

  /// A leaf that takes a field's data. Each use of a field has its own, because the ids of a lookup
  /// are renumbered to count in the rows pulled from its table.
  struct Input {
    /// Its members, or else itself.
    [[nodiscard]] std::span<const Input> parts() const {
      return members.empty() ? std::span(this, 1) : members;
    }

    int field = 0;
    Reading reading{};
    Value leaf;
    int table = kAbsent;           ///< The parameter that the ids are looked up in.
    bool is_for_training = false;  ///< Scoring and predicting do not read it.
    DeriveFeed derive;
    /// If the field's numbers are to be standardized, or turned into the ids of their buckets.
    std::optional<data::NumberStatistics> statistics;
    /// If the field's ids are places in each example of this field, they are fed as rows of it.
    std::optional<int> counts_in;
    /// In a group of columns, the fields that lie side by side in the leaf. `field` is the first.
    std::vector<Input> members;
    Index first_row = 0;                   ///< Of a member's own rows in the table.
    std::optional<ColumnCrosses> crosses;  ///< If set, the leaf has these in place of the members.
    bool is_of_tower = false;    ///< It is the item tower's, and so reads MicroBatch::items.
    const Head* head = nullptr;  ///< The one that derives it.
  };

  /// A recurrent state that goes on from one window of running text to the next.
  struct CarriedState {
    Value before;  ///< A leaf, so no gradient goes back through it.
    Value after;
    double fill = 0;     ///< At the start of a stream.
    std::string suffix;  ///< After its layer's name, as an output: ".h", or a cell's ".last.h".
  };

  /// An output of a layer, as the layer wrote it: before any pass.
  struct LayerOutput {
    std::string name;  ///< Such as "states" or "states.last".
    Value value;
    bool is_main = false;  ///< It goes by the layer's plain name, or the layer has no such output.
  };

  Graph graph;
  ParameterRegistry parameters{graph};
  std::vector<Input> inputs;
  std::vector<LayerOutput> layer_outputs;    ///< In the order of the layers, as are the heads.
  std::vector<std::unique_ptr<Head>> heads;  ///< At least one.
  std::vector<Value> gradients;  ///< Of the sum of all training losses, for each parameter.
  std::vector<CarriedState> carried;
  /// If the losses are weighted: for each head, the input that multiplies each row of its loss.
  std::vector<std::size_t> loss_scales;

  /// For each parameter, whether scoring reads rows of it that nobody knows before it runs.
  std::vector<bool> is_searched;

  /// The last head, whose answers and metrics go by plain names.
  [[nodiscard]] const Head& output() const { return *heads.back(); }
  /// All, but in a model that generates or ranks only the output.
  [[nodiscard]] std::span<const std::unique_ptr<Head>> answering_heads() const {
    return std::span(heads).last(output().step || output().queries ? 1 : heads.size());
  }

  /// Throws InputError if no layer has such an output.
  [[nodiscard]] Value layer_output(const std::string& name) const;

  /// From a state for each head.
  [[nodiscard]] Metrics metrics(std::span<const MetricState> states) const;

  /// Whether the output's queries are scored against rows that a job may spread over its ranks:
  /// those of a sparse table, or an item tower's.
  [[nodiscard]] bool has_sharded_output() const {
    const Head& head = output();
    return head.queries && (head.item_vectors || is_sparse(parameters.index_of(head.weight)));
  }

  /// Whether the parameter is only ever looked up, so that it can be pulled and trained by rows.
  [[nodiscard]] bool is_sparse(int parameter) const {
    return gradients[parameter].type().kind == Kind::kSparseRows;
  }
};

}  // namespace troupe
