#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/base/locations.h"
#include "core/heads/head_kinds.h"
#include "core/model/layer_spec.h"
#include "core/model/network.h"

namespace troupe {

/// The fields that the layers read: the inputs first, then the targets, each in the layers' order.
/// An encoding is made from these, and its vocabularies give the sizes that building needs.
std::vector<FieldUse> field_uses(const ModelSpec& spec);

/// Throws InputError, naming the layer and its place, if the layers do not fit together.
std::unique_ptr<Network> build_network(const ModelSpec& spec, const data::Encoding& encoding,
                                       const Locations& locations);

/// What a layer can ask of the model around it while that is being built.
class ModelBuilder {
 public:
  ModelBuilder(const ModelSpec& spec, const data::Encoding& encoding, const Locations& locations)
      : spec_(spec), encoding_(encoding), locations_(locations) {}

  std::unique_ptr<Network> build() &&;

  [[nodiscard]] const Locations& locations() const { return locations_; }
  [[nodiscard]] const data::Encoding& encoding() const { return encoding_; }
  [[nodiscard]] ParameterRegistry& parameters() { return network_->parameters; }
  [[nodiscard]] DType dtype() const { return spec_.dtype; }

  /// Notes that, once all layers are built, another must have declared one of these parameters too.
  void expect_shared(const std::string& key, std::vector<std::string> names) {
    shares_[key] = std::move(names);
  }

  /// A new leaf for a field, whose ids are looked up in `table` if it is given.
  Value read_field(const std::string& field, Network::Reading reading, Value table = {});
  struct Member {
    int field = 0;
    Index first_row = 0;  ///< In the table.
  };
  /// One leaf for several fields of one layout, side by side, or for the crosses of their ids.
  Value read_fields(std::span<const Member> members, Network::Reading reading, Value table = {},
                    std::optional<ColumnCrosses> crosses = std::nullopt);
  /// Returns its logits.
  Value add_head(const HeadKind& kind, const LayerSpec& layer, nn::Scope& scope, Value input);

  /// Where these sequences are windows of running text, a leaf for a state as the window before
  /// left it, which `carry` must then supply. Otherwise `start`, the user's own, which may be null.
  Value carried_state(LayoutId sequences, Value start, Index width, double fill = 0);
  /// Does nothing unless `start` is such a leaf.
  void carry(Value start, Value last, std::string suffix);

 private:
  [[nodiscard]] Network::Input input_for(int field, Network::Reading reading) const;
  [[nodiscard]] Type type_for(const Network::Input& input);
  Value add_input(Type type, Network::Input input, Value table);
  LayoutId layout_of(int field);
  [[nodiscard]] int table_for(int field, Value table) const;

  Value build_item_tower(const LayerSpec& head, nn::Scope& scope, int field, Index width);
  void build_layers();
  void check_shares() const;
  void weigh_losses();
  [[nodiscard]] std::vector<Value*> computed_values() const;
  void find_uses_in_scoring();

  const ModelSpec& spec_;
  const data::Encoding& encoding_;
  const Locations& locations_;
  std::unique_ptr<Network> network_ = std::make_unique<Network>();
  std::map<std::string, std::vector<std::string>> shares_;
  std::map<std::string, std::unique_ptr<Head>> heads_;  ///< By name, until all are built.
  /// While the item tower is built, what takes the place of the examples.
  std::optional<LayoutId> tower_layout_;
  std::set<std::string> tower_layers_;
};

}  // namespace troupe
