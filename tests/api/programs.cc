#include "tests/api/programs.h"

#include <troupe/custom_op.h>

#include <cmath>

#include "core/base/random.h"
#include "examples/tree_lstm.h"

namespace troupe::test {
namespace {

using api::Expr;

constexpr Index kWidth = 4;
constexpr Index kTableRows = 7;

/// a * sin(b)
struct Wave {
  static Index infer(const std::vector<Index>& widths) { return widths[0]; }

  template <class T>
  static void forward(const api::ForwardCall<T>& call) {
    for (Index at = 0; at < call.out.rows * kWidth; ++at) {
      const auto [row, col] = std::div(at, kWidth);
      call.out(row, col) = call.in[0](row, col) * std::sin(call.in[1](row, col));
    }
  }

  template <class T>
  static void backward(const api::BackwardCall<T>& call) {
    for (Index at = 0; at < call.out.rows * kWidth; ++at) {
      const auto [row, col] = std::div(at, kWidth);
      const T b = call.in[1](row, col);
      call.d_in[0](row, col) += call.d_out(row, col) * std::sin(b);
      call.d_in[1](row, col) += call.d_out(row, col) * call.in[0](row, col) * std::cos(b);
    }
  }
};

std::string random_tree(RandomKey key, Index words) {
  std::ostringstream text;
  text << '(' << key.below(5) << ' ';
  if (words == 1) {
    text << 'w' << key.with(0).below(12);
  } else {
    const auto left = 1 + static_cast<Index>(key.with(0).below(words - 1));
    text << random_tree(key.with(1), left) << ' ' << random_tree(key.with(2), words - left);
  }
  return text.str() + ')';
}

/// Each example has a random graph, and uses "words" in one of all the ways that there are.
class Mixture {
 public:
  Mixture(api::Model& model, const Spread& spread)
      : program_(model),
        words_(model.table("words", 11, 3, {.placement = spread.table})),
        fixed_(model.table("fixed", 2, 3, {.frozen = true, .placement = spread.table})),
        mixer_(model.matrix("mixer", 3, 3, {.placement = spread.dense})) {}

  Expr loss(api::Graph& graph, Index example) const {
    const Expr rows = graph.lookup(words_, {example % 11, example * example % 11, 0});
    Expr x = tanh(linear(dropout(pool(rows, api::Pooling::kSum), 0.2), mixer_));
    if (example % 3 == 0) x = x * graph.constant_lookup(words_, (example + 5) % 11);
    if (example % 4 == 0) x = x + graph.lookup(fixed_, example % 2);
    const Expr own = example % 7 == 0 ? softmax_cross_entropy(linear(x, words_), 2) : dot(x, x);
    return own + program_.loss_of_example(graph, example);
  }

 private:
  RandomProgram program_;
  api::Parameter words_;
  api::Parameter fixed_;
  api::Parameter mixer_;
};

}  // namespace

std::vector<double> all_weights(const api::Model& model) {
  std::vector<double> all;
  for (const api::Parameter& parameter : model.parameters()) {
    for (const double value : parameter.values()) all.push_back(value);
  }
  return all;
}

/// Every value is kWidth wide, and has from no rows to a few.
class RandomProgram::Builder {
 public:
  Builder(const RandomProgram& program, api::Graph& graph, std::uint64_t seed)
      : program_(program), graph_(graph), seed_(seed) {}

  std::vector<Expr> build(bool peeks, bool begins_examples) {
    for (Index example = 0; example < 6; ++example) {
      if (begins_examples) graph_.begin_example(example);
      values_.push_back(leaf());
      // Examples of one kind take the same ops, each on its own choice of operands.
      const RandomKey kind = seed_.with("kind").with(draw(2));
      for (Index step = 0, steps = 6 + draw(10); step < steps; ++step) {
        values_.push_back(apply(static_cast<int>(kind.with(step).below(22))));
        if (draw(7) == 0 && peeks) std::ignore = values_.back().values();
      }
    }
    std::vector<Expr> losses;
    for (const Expr& value : values_) {
      if (draw(3) > 0) losses.push_back(softmax_cross_entropy(value, ids(value.rows(), kWidth)));
    }
    values_.push_back(sum(losses));
    return values_;
  }

 private:
  Index draw(Index bound) { return static_cast<Index>(seed_.with(draws_++).below(bound)); }

  std::vector<Index> ids(Index count, Index bound) {
    std::vector<Index> drawn(count);
    for (Index& id : drawn) id = draw(bound);
    return drawn;
  }

  /// Most often the latest.
  Expr any() { return values_[draw(2) == 0 ? values_.size() - 1 : draw(std::ssize(values_))]; }

  /// With `count` rows, or one.
  Expr any_for(Index count) {
    Expr x = any();
    if (x.rows() == count || x.rows() == 1) return x;
    return x.rows() > count ? rows(x, x.rows() - count, count) : pool(x, api::Pooling::kMean);
  }

  Expr leaf() {
    const Index kind = draw(6);
    if (kind == 0) return graph_.parameter(program_.bias_);
    if (kind == 1) return graph_.sparse_input(kWidth, draw(kWidth), {0.7}, -0.2);
    if (kind == 2) return graph_.input({0.1, -0.9, 0.4, 0.2, 1, 0.3, -0.5, 0.6}, kWidth);
    if (kind == 3) return rows(graph_.parameter(program_.square_), 1, 2);
    return graph_.lookup(program_.table_, ids(draw(4), kTableRows));
  }

  Expr apply(int op) {
    static const api::CustomOp wave("wave", Wave());
    const Expr x = any();
    const Expr y = any_for(x.rows());
    // clang-format off
    switch (op) {
      case 0: return x + y;
      case 1: return tanh(y * x);
      case 2: return program_.bias_ - x * 0.5;
      case 3: return sigmoid(1 - x) * program_.bias_;
      case 4: return tanh(linear(x, program_.square_, program_.bias_));
      case 5: return tanh(linear(api::concat({x, y}), program_.wide_, y));
      case 6: return api::split<2>(matmul(x, program_.wide_))[1];
      case 7: return api::stack({pool(x, api::Pooling::kLast), any_for(1), any_for(2)});
      case 8: return pool(x, static_cast<api::Pooling>(draw(5)));
      case 9: return attend(any(), x, tanh(x));
      case 10: return dropout(x, 0.3);
      case 11: return normalize(x, 0.5);
      case 12: return wave({x, y});
      case 13: return tanh(linear(x, shared_result()));
      case 14: return tanh(matmul(linear(x, program_.table_), program_.table_));
      case 15: return tanh(linear(x, tanh(graph_.parameter(program_.square_)) + program_.bias_));
      case 16: return tanh(api::concat(std::vector(kWidth, dot(x, y))));
      case 17: return program_.cells_[draw(4)].step({y, y}, x).h;
      case 18: return api::formula("(1 - f) * x + f * gelu(y + b)",
          {{"f", sigmoid(dot(x, y))}, {"x", x}, {"y", y}, {"b", program_.bias_}});
      case 19: return softmax(x) / (1 + softplus(y));
      case 20: return log(2 / (1 + exp(-x * x))) + silu(y);
      default: return leaf();
    }
    // clang-format on
  }

  /// Weights that are themselves rows of batches, and that several examples share.
  Expr shared_result() {
    if (!shared_ || draw(3) == 0) {
      shared_ = api::stack({any_for(1), any_for(1), any_for(1), any_for(1)});
    }
    return shared_;
  }

  const RandomProgram& program_;
  api::Graph& graph_;
  RandomKey seed_;
  std::uint64_t draws_ = 0;
  std::vector<Expr> values_;
  Expr shared_;
};

RandomProgram::RandomProgram(api::Model& model)
    : table_(model.table("table", kTableRows, kWidth)),
      square_(model.matrix("square", kWidth, kWidth)),
      wide_(model.matrix("wide", kWidth, 2 * kWidth)),
      bias_(model.vector("bias", kWidth, {.init = api::Initializer::uniform(1)})) {
  using enum api::CellKind;
  for (const api::CellKind kind : {kLstm, kBasicLstm, kGru, kBasicGru}) {
    cells_.emplace_back(model, std::to_string(cells_.size()), kWidth, kWidth,
                        api::CellOptions{kind});
  }
}

std::vector<Expr> RandomProgram::build(api::Graph& graph, std::uint64_t seed, bool peeks) const {
  return Builder(*this, graph, seed).build(peeks, /*begins_examples=*/true);
}

Expr RandomProgram::loss_of_example(api::Graph& graph, std::uint64_t seed) const {
  return Builder(*this, graph, seed).build(/*peeks=*/false, /*begins_examples=*/false).back();
}

std::vector<double> train_tree_lstm(const api::Worker& worker, const api::GraphOptions& options) {
  api::Model model(worker);
  api::Vocabulary words = model.vocabulary("words");
  std::vector<sentiment::Tree> trees;
  for (Index length = 1; length <= 12; ++length) {
    std::istringstream text(random_tree(RandomKey().with(length), length));
    trees.push_back(sentiment::parse_tree(text, words));
  }
  const sentiment::TreeLstm network(model, words.size(), 8);

  api::Trainer trainer(model, api::Optimizer::momentum(0.5));
  std::vector<double> results;
  while (trainer.steps() < 3) {
    api::Graph graph(trainer, options);
    std::vector<Expr> losses;
    for (const Index tree : trainer.next_batch(12, 6)) network.encode(graph, trees[tree], losses);
    results.push_back(trainer.step(losses).loss);
  }
  for (const double weight : all_weights(model)) results.push_back(weight);
  return results;
}

void run_on(const Spread& spread, const std::function<void(const api::Worker&)>& body) {
  api::run_on_threads(spread.workers + spread.servers, body,
                      {.device = spread.device, .timeout_s = 60, .servers = spread.servers});
}

std::vector<double> train_mixture(const Spread& spread, Index steps,
                                  const api::TrainerOptions& options, api::Precision precision,
                                  const std::filesystem::path& saved) {
  std::vector<double> weights;
  run_on(spread, [&](const api::Worker& worker) {
    api::Model model(worker, {.precision = precision});
    const Mixture mixture(model, spread);
    api::Optimizer adam = api::Optimizer::adam(0.01);
    adam.weight_decay = 0.5;
    adam.epsilon = 1e-4;
    api::TrainerOptions own = options;
    own.clip_norm = 1;
    api::Trainer trainer(model, adam, own);
    while (trainer.steps() < steps) {
      api::Graph graph(trainer);
      std::vector<Expr> losses;
      // An epoch's last batch has two examples, so some micro-batches and workers have none.
      for (const Index example : trainer.next_batch(22, 20)) {
        graph.begin_example(example);
        losses.push_back(mixture.loss(graph, example));
      }
      trainer.step(losses);
    }
    if (!saved.empty()) model.save(saved);
    if (worker.rank() == worker.ranks() - 1) weights = all_weights(model);
  });
  return weights;
}

}  // namespace troupe::test
