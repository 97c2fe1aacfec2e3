#pragma once

// A binary Tree-LSTM (Tai, Socher and Manning, 2015) that labels every phrase of a parsed sentence.

#include <troupe/troupe.h>

#include <sstream>
#include <stdexcept>

namespace sentiment {

using troupe::Expr;
using troupe::Index;

constexpr Index kLabels = 5;

struct Tree {
  Index label = 0;
  Index word = 0;              // Of a leaf.
  std::vector<Tree> children;  // None, or two.
};

/// Reads such as "(3 (2 a) (4 gem))".
inline Tree parse_tree(std::istream& text, troupe::Vocabulary& words) {
  Tree tree;
  char bracket = 0;
  text >> bracket >> tree.label >> std::ws;
  if (!text || bracket != '(') throw std::runtime_error("a tree should start with ( and a label");
  if (text.peek() == '(') {
    tree.children.push_back(parse_tree(text, words));
    tree.children.push_back(parse_tree(text, words));
    text >> bracket;
    if (!text || bracket != ')') throw std::runtime_error("a phrase should have two parts");
  } else {
    std::string word;
    std::getline(text, word, ')');
    tree.word = words.add(word);
  }
  return tree;
}

inline std::vector<Tree> read_trees(const std::string& file, troupe::Vocabulary words) {
  std::vector<Tree> trees;
  for (const std::string& line : troupe::read_lines(file)) {
    std::istringstream text(line);
    if (!line.empty()) trees.push_back(parse_tree(text, words));
  }
  return trees;
}

class TreeLstm {
 public:
  struct State {
    Expr h;
    Expr c;
  };

  TreeLstm(troupe::Model& model, Index words, Index size)
      : embedding_(model.table("embedding", words, size)),
        leaf_(model.matrix("leaf", 3 * size, size)),
        join_(model.matrix("join", 3 * size, 2 * size)),
        bias_(model.vector("bias", 3 * size)),
        forget_left_(model.matrix("forget_left", size, size)),
        forget_right_(model.matrix("forget_right", size, size)),
        forget_bias_(model.vector("forget_bias", size)),
        output_(model.matrix("output", kLabels, size)) {}

  /// Adds a loss for each phrase of the tree.
  State encode(troupe::Graph& graph, const Tree& tree, std::vector<Expr>& losses) const {
    State state;
    if (tree.children.empty()) {
      const auto [i, o, u] =
          troupe::split<3>(linear(graph.lookup(embedding_, tree.word), leaf_, bias_));
      state.c = sigmoid(i) * tanh(u);
      state.h = sigmoid(o) * tanh(state.c);
    } else {
      const State left = encode(graph, tree.children[0], losses);
      const State right = encode(graph, tree.children[1], losses);
      const Expr both = troupe::concat({left.h, right.h});
      const auto [i, o, u] = troupe::split<3>(linear(both, join_, bias_));
      const Expr keep_left = sigmoid(linear(left.h, forget_left_, forget_bias_));
      const Expr keep_right = sigmoid(linear(right.h, forget_right_, forget_bias_));
      state.c = keep_left * left.c + keep_right * right.c + sigmoid(i) * tanh(u);
      state.h = sigmoid(o) * tanh(state.c);
    }
    losses.push_back(softmax_cross_entropy(scores(state), tree.label));
    return state;
  }

  [[nodiscard]] Expr scores(const State& state) const { return linear(state.h, output_); }

 private:
  troupe::Parameter embedding_;
  troupe::Parameter leaf_;
  troupe::Parameter join_;
  troupe::Parameter bias_;
  troupe::Parameter forget_left_;
  troupe::Parameter forget_right_;
  troupe::Parameter forget_bias_;
  troupe::Parameter output_;
};

}  // namespace sentiment
