// print_batches CONFIG [KEY=VALUE]...
//
// Prints the global batch of each training step as a line of JSON, so that a peer can be timed on
// the very batches that Troupe trains on. Each field has its ids, and its offsets for each level.

#include <iostream>

#include "dist/train/job.h"
#include "dist/train/json.h"

namespace troupe {
namespace {

void print_batches(const Job& job) {
  const std::vector<data::Field>& fields = job.model().encoding.fields;
  data::BatchOrder order(job.train_set(), job.options().batches, job.options().seed);
  for (Index step = 1; step <= job.options().total_steps; ++step) {
    Json line;
    for (int index = 0; index < std::ssize(fields); ++index) {
      data::Ragged batch(fields[index].levels().size());
      for (const Index example : order.examples(step))
        batch.append_example(job.train_set().field(index), example);
      line[fields[index].name] = {{"ids", batch.ids}, {"offsets", batch.offsets}};
    }
    std::cout << line << '\n';
  }
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw troupe::InputError("usage: print_batches CONFIG [KEY=VALUE]...");
    const std::vector<std::string> settings(argv + 2, argv + argc);
    troupe::print_batches(troupe::Job(troupe::config::load_document(argv[1], settings)));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
