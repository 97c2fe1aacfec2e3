// bench_loader CONFIG [KEY=VALUE]...
//
// Runs a worker's Loader through all the steps of a config, with nobody to train on its batches.
// Prints the examples that it packs for each second of processor time.

#include "dist/train/loader.h"

#include <ctime>
#include <iostream>

#include "core/config/document.h"
#include "dist/plan/planner.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe {
namespace {

class Sink final : public actor::Actor {
 public:
  explicit Sink(actor::System& system) : Actor(system, 0, "sink") {}

  actor::Inbox<Task> tasks{*this};
  Index examples = 0;

 private:
  bool fire() override {
    if (!tasks.has_message()) return false;
    for (const MicroBatch& one : tasks.front().micro_batches) examples += one.batch.example_count;
    tasks.release();
    return true;
  }
};

double time_loader(const Job& job) {
  const Plan plan = propose_plan(job, {1}, *make_cpu_device(1)).plan;
  const std::clock_t start = std::clock();
  actor::System system(1);
  Loader loader(system, 0, job, plan, 0, 0);
  Sink sink(system);
  loader.tasks.connect(sink.tasks, 2);
  system.run();
  return static_cast<double>(sink.examples) * CLOCKS_PER_SEC /
         static_cast<double>(std::clock() - start);
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw troupe::InputError("usage: bench_loader CONFIG [KEY=VALUE]...");
    const std::vector<std::string> settings(argv + 2, argv + argc);
    std::cout << troupe::time_loader(troupe::Job(troupe::config::load_document(argv[1], settings)))
              << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
