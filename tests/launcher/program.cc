// test_program OUT STEPS [WORD...]
//
// What test_run.py launches. It trains in reproducible mode, with a checkpoint every 5 steps, and
// rank 0 prints the words at the end. After step 12 each worker writes its process id to
// OUT.pid.RANK, and the last one does what the files `stall`, `hold` and `throw` say, if they
// exist.

#include <troupe/troupe.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <thread>

namespace {

namespace fs = std::filesystem;
using troupe::Index;

void invite_faults(const troupe::Worker& worker, const std::string& out) {
  const std::string file = out + ".pid." + std::to_string(worker.rank());
  std::ofstream(file + ".draft") << ::getpid();
  fs::rename(file + ".draft", file);
  if (worker.rank() < worker.ranks() - 1) return;
  if (fs::exists("stall")) ::pause();
  while (fs::exists("hold")) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (fs::exists("throw")) throw std::runtime_error("the program has had enough");
}

void train(const troupe::Worker& worker, const std::string& out, Index steps) {
  troupe::Model model(worker);
  const troupe::Parameter words =
      model.table("words", 50, 8, {.placement = troupe::Placement::kSharded});
  const troupe::Parameter classes = model.table("classes", 3, 8);
  const troupe::Cell cell(model, "cell", 8, 8);
  troupe::Trainer trainer(model, troupe::Optimizer::adam(0.01),
                          {.checkpoints = fs::path(out) / "checkpoints",
                           .checkpoint_every_steps = 5,
                           .reproducible = true});
  if (worker.rank() == 0) std::cout << "after step " << trainer.steps() << '\n' << std::flush;
  while (trainer.steps() < steps) {
    troupe::Graph graph(trainer);
    std::vector<troupe::Expr> losses;
    for (const Index example : trainer.next_batch(100, 24)) {
      graph.begin_example(example);
      std::vector<troupe::Expr> inputs;
      for (Index at = 0; at <= example % 4; ++at) {
        inputs.push_back(dropout(graph.lookup(words, (example + 7 * at) % 50), 0.1));
      }
      losses.push_back(
          softmax_cross_entropy(linear(cell.run(inputs).back(), classes), example % 3));
    }
    trainer.step(losses);
    if (trainer.steps() == 12) invite_faults(worker, out);
  }
  model.save(fs::path(out) / "model");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: test_program OUT STEPS [WORD...]");
  int rank = -1;
  troupe::run([&](const troupe::Worker& worker) {
    rank = worker.rank();
    train(worker, argv[1], std::stoi(argv[2]));
  });
  if (rank < 0) return 9;
  for (int at = 3; at < argc && rank == 0; ++at) std::cout << '<' << argv[at] << ">\n";
  return rank == 0 && fs::exists("fail") ? 7 : 0;
} catch (const std::exception& error) {
  std::cerr << "the program says: " << error.what() << '\n';
  return 1;
}
