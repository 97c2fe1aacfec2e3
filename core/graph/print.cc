#include "core/graph/print.h"

#include <fmt/format.h>

#include "core/graph/op.h"

namespace troupe {
namespace {

/// What both forms say of a node.
struct Caption {
  Caption(const Graph& graph, const Graph::Node& node)
      : title(node.op ? node.op->name() : graph.leaf_name(node.first_output)) {
    for (ValueId id = node.first_output; id < node.first_output + node.output_count; ++id) {
      const std::string_view comma = id == node.first_output ? "" : ", ";
      values += fmt::format("{}%{}", comma, id);
      types += fmt::format("{}{}", comma, graph.describe(graph.type(id)));
    }
    if (!node.op) return;
    const std::vector<std::string> all = node.op->describe_attributes(graph);
    if (!all.empty()) attributes = fmt::format(" {{{}}}", fmt::join(all, ", "));
  }

  std::string title;
  std::string attributes;
  std::string values;
  std::string types;
};

std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

}  // namespace

std::string to_text(const Graph& graph, std::span<const Value> outputs) {
  const std::vector<bool> needed = graph.ancestors(outputs);
  std::string text;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!needed[id]) continue;
    const auto [title, attributes, values, types] = Caption(graph, graph.node(id));
    const std::string call =
        graph.node(id).op ? fmt::format("{}({}{})", title, graph.inputs(id).empty() ? "" : "%",
                                        fmt::join(graph.inputs(id), ", %"))
                          : in_quotes(title);
    text += fmt::format("{} = {}{} : {}\n", values, call, attributes, types);
  }
  return text;
}

std::string to_graphviz(const Graph& graph, std::span<const Value> outputs) {
  const std::vector<bool> needed = graph.ancestors(outputs);
  std::string text = "digraph troupe {\n  node [shape=box];\n";
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!needed[id]) continue;
    const Graph::Node& node = graph.node(id);
    const auto [title, attributes, values, types] = Caption(graph, node);
    text += fmt::format("  n{} [label={}{}];\n", id,
                        in_quotes(fmt::format("{} = {}{}\n{}", values, title, attributes, types)),
                        node.op ? "" : ", style=rounded");
    for (int index = 0; const ValueId input : graph.inputs(id)) {
      const NodeId source = graph.producer(input);
      std::vector<std::string> styles;
      if (graph.node(source).output_count > 1) {
        styles.push_back(fmt::format("label=\"%{}\"", input));
      }
      if (index++ == 0 && node.op->carries()) styles.emplace_back("style=dashed, constraint=false");
      text += fmt::format("  n{} -> n{}", source, id);
      text += styles.empty() ? ";\n" : fmt::format(" [{}];\n", fmt::join(styles, ", "));
    }
  }
  return text + "}\n";
}

}  // namespace troupe
