#include "core/export/input_order.h"

#include <algorithm>
#include <set>

#include "core/model/layers.h"

namespace troupe {
namespace {

/// The options that name other layers, in the order of the walk.
std::vector<std::string_view> reference_keys(const LayerSpec& layer) {
  static const std::map<std::string, std::vector<std::string_view>> keys{
      {"linear", {"input"}},
      {"activation", {"input"}},
      {"concat", {"inputs"}},
      {"add", {"inputs"}},
      {"multiply", {"inputs"}},
      {"split", {"input"}},
      {"dropout", {"input"}},
      {"layer_norm", {"input"}},
      {"pool", {"input", "weights"}},
      {"expand", {"input", "like"}},
      {"attention", {"query", "memory"}},
      {"lstm_cell", {"input", "h", "c"}},
      {"gru_cell", {"input", "h"}},
      {"softmax", {"input"}},
      {"logistic", {"input"}},
  };
  const auto found = keys.find(layer.kind);
  return found == keys.end() ? std::vector<std::string_view>() : found->second;
}

class LayerWalk {
 public:
  LayerWalk(const ModelSpec& spec, const std::string& stepped_field)
      : spec_(spec), stepped_field_(stepped_field) {}

  /// A reference within a `cell` may name a layer of its step, an input or a state of it too.
  void visit(const std::string& reference, const LayerSpec* cell = nullptr) {
    const std::string name = reference.substr(0, reference.find('.'));
    const std::vector<LayerSpec>& group = cell == nullptr ? spec_.layers : cell->step;
    const auto layer = std::ranges::find(group, name, &LayerSpec::name);
    if (layer == group.end()) {
      if (cell != nullptr && !declares(*cell, name)) visit(name);
      return;
    }
    if (!seen_.insert(&*layer).second) return;
    for (const FieldUse& use : fields_read_by(*layer)) add(use.field);
    for (const std::string_view key : reference_keys(*layer)) {
      for (const std::string& other : layer->options.texts(key)) visit(other, cell);
    }
    if (layer->kind == "lstm" || layer->kind == "gru") visit_recurrent(*layer);
    if (layer->kind == "cell") visit_cell(*layer);
    if (cell == nullptr) order.layers.push_back(name);
  }

  InputOrder order;

 private:
  static bool declares(const LayerSpec& cell, const std::string& name) {
    const auto has_name = [&](const nn::Options& part) { return part.text("key") == name; };
    return std::ranges::any_of(cell.options.parts("inputs"), has_name) ||
           std::ranges::any_of(cell.options.parts("states"), has_name);
  }

  void add(const std::string& input) {
    if (std::ranges::count(order.inputs, input) == 0) order.inputs.push_back(input);
  }

  void visit_state(const LayerSpec& layer, const std::string& state, const std::string& start) {
    if (!start.empty()) visit(start);
    if (stepped_field_.empty()) return;
    add(stepped_field_);
    add(layer.name + "." + state);
  }

  void visit_recurrent(const LayerSpec& layer) {
    visit(layer.options.text("input"));
    visit_state(layer, "h", layer.options.text("initial_h"));
    if (layer.kind == "lstm") visit_state(layer, "c", layer.options.text("initial_c"));
  }

  void visit_cell(const LayerSpec& cell) {
    const std::vector<nn::Options>& inputs = cell.options.parts("inputs");
    const std::vector<nn::Options>& states = cell.options.parts("states");
    visit(inputs.front().text("from"));
    for (const nn::Options& one : states) visit_state(cell, one.text("key"), one.text("start"));
    for (const nn::Options& one : inputs) visit(one.text("from"));
    for (const nn::Options& one : states) visit(one.text("next"), &cell);
    for (const std::string& output : cell.options.texts("outputs")) visit(output, &cell);
  }

  const ModelSpec& spec_;
  const std::string& stepped_field_;
  std::set<const LayerSpec*> seen_;
};

}  // namespace

InputOrder input_order(const ModelSpec& spec, const std::string& last_head,
                       const std::string& stepped_field) {
  LayerWalk walk(spec, stepped_field);
  walk.visit(last_head);
  return std::move(walk.order);
}

}  // namespace troupe
