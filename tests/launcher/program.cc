// test_program OUT STEPS [WORD...]
//
// What test_run.py launches. It trains in reproducible mode, with a checkpoint every 5 steps, and
// rank 0 prints the words at the end. After step 12 each worker writes its process id to
// OUT.pid.RANK, and at the end a server writes OUT.served. A test makes these files to choose what
// else happens:
//
//   stall, hold        the last worker waits after step 12, for ever or while the file is there
//   throw, odd, break  it throws a std::runtime_error, an int, or an error of Troupe's own
//   wrap               the body turns any exception into one of its own
//   apart              the model is not given the worker
//   careless           main catches nothing
//   fail               main returns 7

#include <troupe/troupe.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <thread>

#include "core/base/error.h"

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
  if (fs::exists("odd")) throw 1;  // NOLINT(*-exception-baseclass): a user may.
  if (fs::exists("break")) throw troupe::Error("the device is gone");
}

void train(const troupe::Worker& worker, const std::string& out, Index steps) {
  troupe::Model model(fs::exists("apart") ? troupe::Worker() : worker);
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

int run_job(const std::vector<std::string>& words) {
  if (words.size() < 3) throw std::runtime_error("usage: test_program OUT STEPS [WORD...]");
  int rank = -1;
  troupe::run([&](const troupe::Worker& worker) {
    rank = worker.rank();
    try {
      train(worker, words[1], std::stoi(words[2]));
    } catch (const std::exception& error) {
      if (fs::exists("wrap")) throw std::logic_error(std::string("in training: ") + error.what());
      throw;
    }
  });
  if (rank < 0) std::ofstream(words[1] + ".served") << '\n';
  for (std::size_t at = 3; at < words.size() && rank == 0; ++at) {
    std::cout << '<' << words[at] << ">\n";
  }
  return rank == 0 && fs::exists("fail") ? 7 : 0;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the tests ask for that.
int main(int argc, char** argv) {
  if (fs::exists("careless")) return run_job({argv, argv + argc});
  try {
    return run_job({argv, argv + argc});
  } catch (const std::exception& error) {
    // A launcher that did not wait would cut this short.
    std::this_thread::sleep_for(std::chrono::milliseconds(400));
    std::cerr << std::string("the program says: ") + error.what() + '\n';
    return 3;
  }
}
