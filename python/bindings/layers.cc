// The layers that declare their own parameters, and the search over a step.

#include <troupe/pretrained.h>

#include "python/bindings/casters.h"
#include "python/bindings/gil.h"

namespace troupe::python {
namespace {

using api::Expr;
using api::Operand;

void bind_cell(nb::module_& module) {
  using api::Cell;
  nb::class_<Cell::State>(module, "CellState", "A cell's state between two steps.")
      .def(
          "__init__",
          [](Cell::State* place, const Expr& h, const std::optional<Expr>& c) {
            new (place) Cell::State{h, c.value_or(Expr())};
          },
          "h"_a, "c"_a = nb::none())
      .def_prop_ro(
          "h", [](const Cell::State& self) { return self.h; }, "The output.")
      .def_prop_ro(
          "c",
          [](const Cell::State& self) { return self.c ? std::optional(self.c) : std::nullopt; },
          "An LSTM's memory, or None.");

  nb::class_<Cell>(module, "Cell", "A built-in recurrent cell.")
      .def(
          "__init__",
          [](Cell* place, api::Model& model, const std::string& name, Index input, Index hidden,
             std::string_view kind, std::string_view gate, std::string_view cell,
             double forget_bias) {
            new (place) Cell(
                model, name, input, hidden,
                {choose<api::CellKind>("cell", kind, {"lstm", "basic_lstm", "gru", "basic_gru"}),
                 activation_named(gate), activation_named(cell), forget_bias},
                kHere);
          },
          "model"_a, "name"_a, "input"_a, "hidden"_a, nb::kw_only(), "kind"_a = "lstm",
          "gate_activation"_a = "sigmoid", "cell_activation"_a = "tanh", "forget_bias"_a = 1.0,
          "Declares its parameters. `kind` is 'lstm', 'basic_lstm', 'gru' or 'basic_gru'.")
      .def(
          "start", [](const Cell& self, OpenGraph& graph) { return self.start(graph, kHere); },
          "graph"_a, "A state of zeros.")
      .def("step", &Cell::step, "state"_a, "x"_a, "The state after this input.")
      .def(
          "run",
          [](const Cell& self, const std::vector<Expr>& inputs, bool reverse) {
            return self.run(inputs, reverse, kHere);
          },
          "inputs"_a, nb::kw_only(), "reverse"_a = false,
          "From zeros, the output at each input. If `reverse`, the last input is read first.");
}

void make_transformer(api::Transformer* place, api::Model& model, const std::string& name,
                      Index width, Index layers, Index heads, Index key_heads, bool causal,
                      Index window, double attention_dropout, Index memory_width, Index inner,
                      const std::string& activation, bool gated, std::string_view norm,
                      bool norm_first, std::string_view positions, Index max_length, double dropout,
                      bool bias) {
  using Options = api::TransformerOptions;
  const Options options{
      .layers = layers,
      .attention = {heads, key_heads, causal, window, attention_dropout},
      .memory_width = memory_width,
      .inner = inner,
      .activation = activation,
      .gated = gated,
      .norm = choose<Options::Norm>("norm", norm, {"layer", "rms"}),
      .norm_first = norm_first,
      .positions = choose<Options::Positions>("kind of positions", positions,
                                              {"learned", "sinusoidal", "rotary", "none"}),
      .max_length = max_length,
      .dropout = dropout,
      .bias = bias};
  new (place) api::Transformer(model, name, width, options, kHere);
}

void bind_transformer(nb::module_& module) {
  using api::Transformer;
  const api::TransformerOptions usual;
  nb::class_<Transformer>(module, "Transformer", "A stack of Transformer blocks.")
      .def("__init__", make_transformer, "model"_a, "name"_a, "width"_a, nb::kw_only(),
           "layers"_a = usual.layers, "heads"_a = 1, "key_heads"_a = 0, "causal"_a = false,
           "window"_a = 0, "attention_dropout"_a = 0.0, "memory_width"_a = 0, "inner"_a = 0,
           "activation"_a = usual.activation, "gated"_a = usual.gated, "norm"_a = "layer",
           "norm_first"_a = usual.norm_first, "positions"_a = "rotary",
           "max_length"_a = usual.max_length, "dropout"_a = 0.0, "bias"_a = usual.bias,
           "Declares its parameters. The options are those of a config's `transformer` layer.")
      .def("__call__", nb::overload_cast<const Operand&>(&Transformer::operator(), nb::const_),
           "x"_a, "The rows of x are one sequence.")
      .def("__call__",
           nb::overload_cast<const Operand&, const Operand&>(&Transformer::operator(), nb::const_),
           "x"_a, "memory"_a);
}

void bind_pretrained(nb::module_& module) {
  using api::EncodedText;
  nb::class_<EncodedText>(module, "EncodedText", "A text as a pretrained encoder takes it.")
      .def_ro("ids", &EncodedText::ids, "Of its pieces, with the special ones.")
      .def_ro("word_starts", &EncodedText::word_starts, "The place of each word's first piece.");

  using Encoder = api::PretrainedEncoder;
  using Self = const Encoder&;
  nb::class_<Encoder>(module, "PretrainedEncoder", "An encoder of BERT's family.")
      .def(
          "__init__",
          [](Encoder* place, api::Model& model, const std::string& name,
             const std::filesystem::path& folder, std::optional<Index> max_length, bool windows,
             std::optional<double> dropout, std::optional<Index> freeze, double rate_decay) {
            new (place) Encoder(model, name, folder,
                                {max_length, windows, dropout, freeze, rate_decay}, kHere);
          },
          "model"_a, "name"_a, "folder"_a, nb::kw_only(), "max_length"_a = nb::none(),
          "windows"_a = true, "dropout"_a = nb::none(), "freeze"_a = nb::none(),
          "rate_decay"_a = 1.0,
          "Declares its parameters, with the values of a folder in Hugging Face's layout.")
      .def_prop_ro("width", &Encoder::width, "Of its rows.")
      .def(
          "tokenize",
          [](Self self, std::string_view text, std::optional<std::string_view> pair) {
            return pair ? self.tokenize_pair(text, *pair, kHere) : self.tokenize(text, kHere);
          },
          "text"_a, "pair"_a = nb::none(), "Of a text, of two texts, or of a list of words.")
      .def(
          "tokenize",
          [](Self self, const std::vector<std::string>& words) {
            return self.tokenize_words(words, kHere);
          },
          "words"_a)
      .def(
          "__call__",
          [](Self self, OpenGraph& graph, const EncodedText& text) {
            return self(graph, text, kHere);
          },
          "graph"_a, "text"_a, "A row for each of the text's ids.")
      .def("pooler", &Encoder::pooler, "rows"_a, "BERT's own summary of those rows.")
      .def(
          "save", [](Self self, const std::filesystem::path& to) { self.save(to, kHere); },
          "folder"_a, "Writes it in Hugging Face's layout. All workers call this.");
}

using Step = nb::typed<nb::callable, std::pair<Expr, api::NamedExprs>(api::NamedExprs, Index)>;
using Found = std::vector<std::vector<std::pair<std::vector<Index>, double>>>;

/// A step of Python's as a state cell.
void take_step(const Step& step, const api::NamedExprs& first, Index token, api::CellStep& cell) {
  api::NamedExprs states;
  for (const auto& [name, value] : first) states[name] = cell.state(name, kHere);
  std::pair<Expr, api::NamedExprs> result;
  if (!nb::try_cast(call(step, states, token), result)) {
    throw InputError("a step should return the scores and a dict of the new states");
  }
  cell.output("scores", result.first, kHere);
  for (const auto& [name, value] : result.second) cell.set(name, value, kHere);
}

Found search(const Step& step, const std::vector<api::NamedExprs>& starts, Index max_length,
             Index end_token, Index beam, Index n_best, double length_penalty, Index min_length) {
  Index token = 0;  // The search feeds it just before each step.
  const auto feed = [&](Index before) {
    token = before;
    return api::NamedExprs();
  };
  std::vector<api::SearchSource> sources;
  for (const api::NamedExprs& first : starts) {
    const auto advance = [&](api::CellStep& cell) { take_step(step, first, token, cell); };
    sources.push_back({{.states = first, .step = advance}, max_length, min_length});
  }
  Found all;
  for (const auto& best : api::beam_search(
           sources, {feed, "scores", end_token, beam, n_best, length_penalty}, kHere)) {
    all.emplace_back();
    for (const api::Hypothesis& one : best) all.back().emplace_back(one.tokens, one.score);
  }
  return all;
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_cell(module);
  bind_transformer(module);
  bind_pretrained(module);
  module.def("beam_search", search, "step"_a, "starts"_a, nb::kw_only(), "max_length"_a,
             "end_token"_a = 0, "beam"_a = 1, "n_best"_a = 1, "length_penalty"_a = 0.0,
             "min_length"_a = 0,
             "For each dict of first states, the `n_best` pairs of tokens and their score.\n"
             "`step(states, token)` returns the next token's scores, before the softmax, and the\n"
             "states that change. `end_token` also stands before the first token.");
}

}  // namespace troupe::python
