// print_batches CONFIG [KEY=VALUE]...
//
// Prints the global batch of each training step as a line of JSON, so that a peer can be timed on
// the very batches that Troupe trains on. Each field has its ids, the id before each if it is
// generated, and its offsets for each level.

#include <iostream>

#include "core/config/document.h"
#include "core/report/json.h"
#include "dist/plan/job.h"

namespace troupe {
namespace {

Json to_json(const data::FieldBatch& field) {
  Json offsets = Json::array();
  for (const Layout* level = field.layout.get(); level->parent(); level = level->parent().get()) {
    offsets.insert(offsets.begin(), Json(level->offsets()));
  }
  return {{"ids", field.ids},
          {"previous", field.previous},
          {"offsets", offsets},
          {"numbers", field.numbers}};
}

void print_batches(const Job& job) {
  const config::TrainOptions& options = job.options();
  data::BatchOrder order(job.train_set(), options.batches, options.seed);
  for (Index step = 1; step <= options.total_steps; ++step) {
    const data::Batch batch = order.micro_batches(step - 1, {}).front();
    Json line;
    for (int index = 0; const data::Field& field : job.model().encoding.fields) {
      line[field.name] = to_json(batch.fields[index++]);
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
