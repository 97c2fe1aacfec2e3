#include "dist/train/trainer.h"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <numeric>
#include <optional>

#include "dist/train/compute.h"
#include "dist/train/exchange.h"
#include "dist/train/json.h"
#include "dist/train/loader.h"
#include "dist/train/predictor.h"
#include "dist/train/reporter.h"
#include "dist/train/shard.h"
#include "dist/train/writer.h"

namespace troupe {
namespace {

// Shard, Compute and Exchange take turns within a step, so on one thread they hand over without
// waking another and share its cache.
enum Stage : std::uint8_t { kLoaderStage, kStepStage, kWriterStage, kReporterStage, kStageCount };

constexpr int kBatchesAhead = 4;
constexpr int kReportsAhead = 1024;
constexpr int kLoan = 1;  ///< The credit of an edge whose messages lend the sender's one buffer.

/// The actors of one rank. Only rank 0, which has the folder, has a writer and a reporter.
struct Worker {
  Worker(const Job& job, Rank rank, const std::optional<RunFolder>& folder,
         std::vector<Process> processes)
      : loader(system, kLoaderStage, job, rank.workers.rank(), rank.workers.size()),
        shard(system, kStepStage, job, rank.device),
        compute(system, kStepStage, job, rank.device),
        exchange(system, kStepStage, job, rank.workers, rank.device) {
    loader.tasks.connect(shard.tasks, kBatchesAhead);
    shard.pulled.connect(compute.tasks, kLoan);
    compute.contributions.connect(exchange.contributions, kLoan);
    exchange.to_shard.connect(shard.outcomes, kLoan);
    exchange.to_compute.connect(compute.outcomes, kLoan);
    if (!folder) return;
    writer.emplace(system, kWriterStage, job.model(), folder->model_folder(), rank.device);
    compute.loans.connect(writer->dense, kLoan);
    shard.loans.connect(writer->tables, kLoan);
    reporter.emplace(system, kReporterStage, job, *folder, std::move(processes), rank.console);
    compute.reports.connect(reporter->reports, kReportsAhead);
  }

  actor::System system{kStageCount};
  Loader loader;
  Shard shard;
  Compute compute;
  Exchange exchange;
  std::optional<Writer> writer;
  std::optional<Reporter> reporter;
};

std::vector<Process> gather_processes(comm::Communicator& workers) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::vector<std::string> hosts = workers.allgather_text(host.data(), "the start");
  const std::vector<Index> pids =
      workers.allgather<Index>(std::array<Index, 1>{::getpid()}, "the start");
  std::vector<Process> processes;
  for (int rank = 0; rank < workers.size(); ++rank) processes.push_back({hosts[rank], pids[rank]});
  return processes;
}

double peak_rss_mb() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;  // Linux counts in KiB.
}

void set_timeout(comm::Communicator& workers, const Model& model) {
  workers.set_timeout(comm::Communicator::Seconds(model.document.config.cluster().timeout_s()));
}

void warn_of_unseen_labels(const config::Network& network, const data::Dataset& dataset,
                           std::string_view name, Console& console) {
  constexpr std::size_t kMostShown = 3;
  const std::vector<std::string>& labels = dataset.unseen_labels(network.output().field).tokens();
  if (labels.empty()) return;
  console.print(
      fmt::format("warning: {} has {} label{} that the model lacks and never predicts: {}{}", name,
                  labels.size(), labels.size() == 1 ? "" : "s",
                  fmt::join(std::span(labels).first(std::min(labels.size(), kMostShown)), ", "),
                  labels.size() > kMostShown ? ", ..." : ""));
}

void introduce(const Job& job, Rank rank) {
  const ParameterRegistry& parameters = job.network().parameters;
  Index weights = 0;
  for (int index = 0; index < parameters.size(); ++index) weights += parameters.spec(index).size();
  const Index dev_size = job.dev_set().size();
  rank.console.print(fmt::format(
      "{} training examples, {} dev; {} classes; {} weights; {} steps on {} worker{}, {}",
      job.train_set().size(), dev_size == 0 ? "no" : std::to_string(dev_size),
      job.network().output().logits.type().width, format_count(static_cast<double>(weights)),
      job.options().total_steps, rank.workers.size(), rank.workers.size() == 1 ? "" : "s",
      rank.device.description()));
  warn_of_unseen_labels(job.network(), job.dev_set(), "the dev set", rank.console);
}

/// Runs the actors, and returns the summary on rank 0.
std::string run(Worker& worker, comm::Communicator& workers) {
  worker.system.run();
  workers.agree("the end of training", [&] { worker.exchange.check_converged(); });
  const std::vector<Index> bytes =
      workers.allgather<Index>(std::array{workers.bytes_sent()}, "the summary");
  const std::vector<double> memory =
      workers.allgather<double>(std::array{peak_rss_mb()}, "the summary");
  if (!worker.reporter) return "";
  return worker.reporter->finish(std::accumulate(bytes.begin(), bytes.end(), Index{0}), memory);
}

}  // namespace

std::string train(const TrainRequest& request, Rank rank) {
  comm::Communicator& workers = rank.workers;
  const bool is_first = workers.rank() == 0;
  std::unique_ptr<Job> job;
  workers.agree("reading the config and the data", [&] {
    config::Document document = config::load_document(request.config, request.settings);
    if (is_first && !request.overwrite) RunFolder::check_unused(request.out);
    job = std::make_unique<Job>(std::move(document));
    set_timeout(workers, job->model());
  });

  std::optional<RunFolder> folder;
  std::unique_ptr<Worker> worker;
  const std::vector<Process> processes = gather_processes(workers);
  workers.agree("setting up the weights", [&] {
    if (is_first) {
      folder.emplace(request.out, request.overwrite);
      replace_file(folder->config_file(), config::to_yaml(job->model().document.config));
      introduce(*job, rank);
    }
    worker = std::make_unique<Worker>(*job, rank, folder, processes);
  });

  try {
    return run(*worker, workers);
  } catch (...) {
    if (worker->reporter) worker->reporter->mark_failed();
    throw;
  }
}

std::string evaluate(const EvalRequest& request, Rank rank) {
  comm::Communicator& workers = rank.workers;
  nn::Tally tally;
  nn::Task task{};
  workers.agree("an evaluation", [&] {
    Predictor predictor(request.model, request.settings, rank.device);
    const Model& model = predictor.model();
    set_timeout(workers, model);
    const data::Source source{data::expand_globs(request.files)};
    if (workers.size() > 1) std::ranges::for_each(source.files, data::check_rereadable);
    const data::Dataset dataset(model.encoding, source, data::Dataset::Use::kScoring);
    const std::string name = fmt::format("{}", fmt::join(request.files, ", "));
    if (dataset.size() == 0) throw InputError("{}: there are no examples", name);
    if (workers.rank() == 0) warn_of_unseen_labels(*model.network, dataset, name, rank.console);
    tally = predictor.score(dataset, workers.rank(), workers.size());
    task = model.network->task;
  });
  return to_json(sum_metrics(task, tally, workers)).dump();
}

}  // namespace troupe
