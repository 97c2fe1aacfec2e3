#include "dist/plan/continued_run.h"

#include "core/base/differences.h"
#include "core/model/model_manifest.h"
#include "core/report/json.h"
#include "dist/checkpoint/store.h"

namespace troupe {
namespace {

std::string kind_of(const config::Optimizer& optimizer) {
  const auto* kind = config::Optimizer::descriptor()->FindFieldByNumber(optimizer.kind_case());
  if (kind == nullptr) return "adam";
  return std::string(kind->name()) + (optimizer.adagrad().by_row() ? " by row" : "");
}

/// Of a run that has ended.
Index last_step_of(const Path& run) {
  if (!revalidate(run)) throw InputError("{}: there is no such folder", run.string());
  if (revalidate(manifest_file(run))) {
    throw InputError("{}: this is a model, which has no optimizer state; give the run's folder",
                     run.string());
  }
  const Path summary = run / "summary.json";
  if (!revalidate(summary)) {
    throw InputError("{} holds no run that has ended; --resume finishes one", run.string());
  }
  const Json json = Json::parse(read_file(summary), nullptr, /*allow_exceptions=*/false);
  if (!json.contains("steps") || !json["steps"].is_number_integer()) {
    throw InputError("{}: the file is damaged", summary.string());
  }
  return json["steps"];
}

}  // namespace

Facts optimizer_facts(const config::Train& train) {
  const config::Optimizer& of_tables =
      train.has_table_optimizer() ? train.table_optimizer() : train.optimizer();
  return {{"train.optimizer", kind_of(train.optimizer())},
          {"train.table_optimizer", kind_of(of_tables)},
          {"train.table_dtype", train.table_dtype() == config::Train::SAME ? "same" : "bfloat16"},
          {"train.dtype", train.dtype() == config::Train::FLOAT32 ? "float32" : "float64"}};
}

std::unique_ptr<checkpoint::Checkpoint> open_continued_run(const config::Train& train) {
  if (train.has_init_from()) throw InputError("it cannot go with train.init_from");
  const Path run = train.continue_from();
  const Index step = last_step_of(run);
  const Path folder = checkpoint::Store(run / "checkpoints").folder_of(step);
  if (!revalidate(folder)) {
    throw InputError(
        "{} has no checkpoint of its last step, {}; train.init_from starts from its model alone",
        run.string(), step);
  }
  auto last = std::make_unique<checkpoint::Checkpoint>(folder);

  checkpoint::Identity identity = last->manifest().identity;
  const config::Train before = config::parse_document(identity["config"], folder).config.train();
  const std::string found =
      differences(optimizer_facts(train), "now", optimizer_facts(before), "in that run");
  if (found.empty()) return last;
  throw InputError("{} cannot be continued: {}. train.init_from starts from its model alone",
                   run.string(), found);
}

}  // namespace troupe
