#include <array>

#include "core/export/onnx_layers.h"
#include "core/export/onnx_recurrent.h"

namespace troupe::onnx {
namespace {

constexpr std::array<const char*, 2> kStateNames{"h", "c"};

class StatefulTranslator {
 public:
  StatefulTranslator(const LayerSite& site, Layers& group)
      : site_(site), group_(group), translation_(group.translation()), g_(group.graph()) {}

  Outputs recurrent(const config::Recurrent& options, bool is_lstm) {
    Rows x = group_.read(options.input());
    const Level& level = *x.level;
    const Index width = Index{options.hidden()} * (options.bidirectional() ? 2 : 1);
    const Index state_width = width * options.layers();
    std::vector<Name> starts{start("h", level, options.initial_h(), state_width)};
    if (is_lstm) starts.push_back(start("c", level, options.initial_c(), state_width));
    // ONNX leaves open what an empty sequence gives, so each takes a step, which is then undone.
    const Name lengths = g_.cast(g_.op("Max", {level.lengths, g_.integer(1)}), INT32);
    const Name has_any = has_positions(g_, level);

    std::vector<std::vector<Name>> lasts(starts.size());  // By state, then by layer.
    for (int layer = 0; layer < options.layers(); ++layer) {
      RecurrentPass pass = pass_of(options, is_lstm, options.hidden(), fmt::format("_l{}", layer));
      if (options.bidirectional()) pass.suffixes.push_back(pass.suffixes[0] + "_reverse");
      pass.is_reverse = options.reverse();
      std::vector<Name> firsts;
      for (const Name& all : starts) firsts.push_back(g_.columns(all, layer * width, width));
      const std::vector<Name> results = add_recurrent(
          g_, translation_.graph(), pass, g_.transpose(unfold(g_, x), {1, 0, 2}), lengths, firsts);
      x = fold(g_, g_.transpose(results[0], {2, 0, 1, 3}), &level, width);
      for (std::size_t state = 0; state < firsts.size(); ++state) {
        lasts[state].push_back(g_.op("Where", {has_any, results[state + 1], firsts[state]}));
      }
    }
    Outputs outputs{{"", x}, {".last", {lasts[0].back(), level.parent, width}}};
    for (std::size_t state = 0; state < lasts.size(); ++state) {
      const Rows last{g_.concat(lasts[state], 1), level.parent, state_width};
      outputs[fmt::format(".{}", kStateNames.at(state))] = last;
      translation_.end(site_, kStateNames.at(state), last);
    }
    return outputs;
  }

  Outputs recurrent_step(const config::RecurrentStep& options, bool is_lstm) {
    const Rows x = group_.read(options.input());
    const Rows h = group_.read(options.h());
    std::vector<Name> states{h.name};
    if (is_lstm) states.push_back(group_.read(options.c()).name);
    const std::vector<Name> results =
        add_recurrent(g_, translation_.graph(), pass_of(options, is_lstm, h.width, ""),
                      g_.unsqueeze(x.name, 0), "", states);
    Outputs outputs{{"", {results[1], h.level, h.width}}, {".h", {results[1], h.level, h.width}}};
    if (is_lstm) outputs[".c"] = {results[2], h.level, h.width};
    return outputs;
  }

  /// A Scan over time, in which padding leaves the states as they are.
  Outputs cell(const config::Cell& options) {
    const Level& level = *group_.read(options.inputs(0).from()).level;
    OnnxGraph body = g_.make_body();
    const auto add_to_body = [&](ElementType type, Index width) {
      return body.add_input(body.new_name(), type, std::array<Dimension, 2>{"", width});
    };
    Outputs names;
    std::vector<Name> operands;
    for (const config::CellState& state : options.states()) {
      const Index width = state.has_start() ? group_.read(state.start()).width : state.size();
      operands.push_back(start(state.key(), level, state.start(), width, state.fill()));
      names[state.key()] = {add_to_body(FLOAT, width), level.parent, width};
    }
    for (const config::CellInput& input : options.inputs()) {
      const Rows x = group_.read(input.from());
      operands.push_back(g_.transpose(unfold(g_, x), {1, 0, 2}));
      names[input.key()] = {add_to_body(FLOAT, x.width), level.parent, x.width};
    }
    operands.push_back(g_.transpose(level.is_real, {1, 0, 2}));
    const Name is_real = add_to_body(BOOL, 1);

    Layers step(translation_, body, options.step());
    step.enter(site_.layer, group_, names);
    std::vector<Index> widths;
    const auto give = [&](const Name& value, Index width) {
      body.add_output(body.new_name(), value, std::array<Dimension, 2>{"", width});
      widths.push_back(width);
    };
    for (const config::CellState& state : options.states()) {
      const Rows& before = names.at(state.key());
      give(body.op("Where", {is_real, step.read(state.next()).name, before.name}), before.width);
    }
    for (const std::string& output : options.outputs()) {
      const Rows value = step.read(output);
      give(value.name, value.width);
    }
    return scan(options, std::move(body).finish(), operands, widths, level);
  }

 private:
  Name start(const std::string& state, const Level& level, const std::string& reference,
             Index width, double fill = 0) {
    return translation_.start(site_, state, level,
                              reference.empty() ? "" : group_.read(reference).name, width,
                              static_cast<float>(fill));
  }

  template <class Options>
  RecurrentPass pass_of(const Options& options, bool is_lstm, Index hidden, std::string suffix) {
    return {.form = CellForm::of(options, is_lstm, hidden),
            .suffixes = {std::move(suffix)},
            .parameter = [this](const std::string& role, const std::string& ending) {
              return translation_.read(translation_.saved().find(site_, role, ending));
            }};
  }

  /// `widths` are those of the states, then those of the outputs.
  Outputs scan(const config::Cell& options, const GraphProto& body,
               const std::vector<Name>& operands, std::span<const Index> widths,
               const Level& level) {
    const Index scanned = options.inputs_size() + 1;
    const Index direction = options.reverse() ? 1 : 0;
    const std::vector<Name> results =
        g_.add_node("Scan", operands, static_cast<int>(widths.size()),
                    {{"body", &body},
                     {"num_scan_inputs", scanned},
                     {"scan_input_directions", Ints(scanned, direction)},
                     {"scan_output_directions", Ints(options.outputs_size(), direction)}});
    Outputs outputs;
    std::size_t at = 0;
    for (const config::CellState& state : options.states()) {
      const Rows& last = outputs[".last." + state.key()] = {results[at], level.parent, widths[at]};
      translation_.end(site_, state.key(), last);
      ++at;
    }
    for (const std::string& name : options.outputs()) {
      outputs["." + name] = fold(g_, g_.transpose(results[at], {1, 0, 2}), &level, widths[at]);
      ++at;
    }
    outputs[""] = outputs.at("." + options.outputs(0));
    return outputs;
  }

  const LayerSite& site_;
  Layers& group_;
  Translation& translation_;
  OnnxGraph& g_;
};

}  // namespace

Outputs translate_stateful_layer(const LayerSite& site, Layers& group) {
  const config::Layer& layer = site.layer;
  StatefulTranslator as(site, group);
  if (layer.has_lstm()) return as.recurrent(layer.lstm(), /*is_lstm=*/true);
  if (layer.has_gru()) return as.recurrent(layer.gru(), /*is_lstm=*/false);
  if (layer.has_lstm_cell()) return as.recurrent_step(layer.lstm_cell(), /*is_lstm=*/true);
  if (layer.has_gru_cell()) return as.recurrent_step(layer.gru_cell(), /*is_lstm=*/false);
  return as.cell(layer.cell());
}

}  // namespace troupe::onnx
