// tree_lstm TREES OUT [EPOCHS]
//
// Trains on the Stanford Sentiment Treebank, alone or under `troupe run` or mpirun, and holds its
// last tenth out. Started again with the same OUT, it goes on from its last epoch.

#include "tree_lstm.h"

#include <iostream>

namespace sentiment {
namespace {

constexpr Index kSize = 128;
constexpr Index kBatch = 64;

/// Of the labels of whole sentences. Each rank takes its share of them.
double accuracy(const troupe::Worker& worker, const troupe::Model& model, const TreeLstm& network,
                std::span<const Tree> trees) {
  double right = 0;
  for (std::size_t at = worker.rank(); at < trees.size(); at += worker.ranks()) {
    troupe::Graph graph(model);
    std::vector<Expr> losses;
    const Expr scores = network.scores(network.encode(graph, trees[at], losses));
    if (scores.argmax()[0] == trees[at].label) ++right;
  }
  return worker.sum(right) / static_cast<double>(trees.size());
}

void train(const troupe::Worker& worker, const std::string& file, const std::filesystem::path& out,
           Index epochs) {
  troupe::Model model(worker);
  const std::vector<Tree> trees = read_trees(file, model.vocabulary("words"));
  const Index examples = std::ssize(trees) * 9 / 10;
  const Index steps_in_epoch = (examples + kBatch - 1) / kBatch;

  const TreeLstm network(model, model.vocabulary("words").size(), kSize);
  troupe::Trainer trainer(
      model, troupe::Optimizer::adam(0.003),
      {.checkpoints = out / "checkpoints", .checkpoint_every_steps = steps_in_epoch});
  while (trainer.steps() < epochs * steps_in_epoch) {
    troupe::Graph graph(trainer);
    std::vector<Expr> losses;
    for (const Index example : trainer.next_batch(examples, kBatch)) {
      network.encode(graph, trees[example], losses);
    }
    const double loss = trainer.step(losses).loss;

    if (trainer.steps() % steps_in_epoch != 0) continue;
    const double score = accuracy(worker, model, network, std::span(trees).subspan(examples));
    if (worker.rank() == 0) {
      std::cout << "epoch " << trainer.steps() / steps_in_epoch << ": loss " << loss
                << ", accuracy " << score << '\n'
                << std::flush;
    }
  }
  model.save(out / "model");
}

}  // namespace
}  // namespace sentiment

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: tree_lstm TREES OUT [EPOCHS]");
  troupe::run([&](const troupe::Worker& worker) {
    sentiment::train(worker, argv[1], argv[2], argc > 3 ? std::stoi(argv[3]) : 3);
  });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
