#include "dist/train/trainer.h"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <array>
#include <numeric>
#include <optional>

#include "dist/train/compute.h"
#include "dist/train/exchange.h"
#include "dist/train/gathering.h"
#include "dist/train/introduction.h"
#include "dist/train/json.h"
#include "dist/train/loader.h"
#include "dist/train/planner.h"
#include "dist/train/reporter.h"

namespace troupe {
namespace {

enum Stage : std::uint8_t {
  kLoaderStage,
  kComputeStage,
  kExchangeStage,
  kReporterStage,
  kStageCount
};

constexpr int kBatchesAhead = 4;
constexpr int kReportsAhead = 1024;

/// The actors of one rank.
struct Actors {
  Actors(const Job& job, const Plan& plan, Rank rank, const Path& model_folder)
      : loader(system, kLoaderStage, job, plan, rank.ranks.rank()),
        // A lone rank has nothing to overlap, and on one thread the two hand over without a
        // wake-up.
        exchange(system, rank.ranks.size() == 1 ? kComputeStage : kExchangeStage, job, plan, rank,
                 model_folder) {
    loader.tasks.connect(exchange.tasks, kBatchesAhead);
    if (!plan.cluster.is_worker(rank.ranks.rank())) return;
    const std::vector<std::vector<int>> buckets =
        plan.buckets(job.network(), job.options().bucket_bytes);
    const int lanes = job.options().staleness + 1;
    compute.emplace(system, kComputeStage, job, buckets, rank.device);
    exchange.pulled.connect(compute->tasks, lanes);
    compute->contributions.connect(exchange.contributions,
                                   lanes + static_cast<int>(buckets.size()));
  }

  actor::System system{kStageCount};
  Loader loader;
  Exchange exchange;
  std::optional<Compute> compute;
  std::optional<Reporter> reporter;
};

double peak_rss_mb() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;  // Linux counts in KiB.
}

/// Runs the actors, and returns the summary on rank 0.
std::string run(Actors& actors, comm::Communicator& ranks) {
  actors.system.run();
  ranks.agree("the end of training", [&] { actors.exchange.check_converged(); });
  const std::vector<Index> bytes =
      ranks.allgather<Index>(std::array{actors.exchange.bytes_sent()}, "the summary");
  const std::vector<double> memory =
      ranks.allgather<double>(std::array{peak_rss_mb()}, "the summary");
  if (!actors.reporter) return "";
  return actors.reporter->finish(std::accumulate(bytes.begin(), bytes.end(), Index{0}), memory);
}

}  // namespace

std::string train(const TrainRequest& request, Rank rank) {
  comm::Communicator& ranks = rank.ranks;
  const bool is_first = ranks.rank() == 0;
  std::unique_ptr<Job> job;
  Proposal proposal{.plan = {{ranks.size() - request.servers, request.servers}}};
  ranks.agree("reading the config and the data", [&] {
    if (proposal.plan.cluster.workers < 1) {
      throw InputError("--servers {} leaves none of the {} ranks to work", request.servers,
                       ranks.size());
    }
    config::Document document = config::load_document(request.config, request.settings);
    if (is_first && !request.overwrite) RunFolder::check_unused(request.out);
    job = std::make_unique<Job>(std::move(document));
    ranks.set_timeout(job->timeout());
    if (is_first) proposal = propose_plan(*job, proposal.plan.cluster, rank.device);
  });
  const Gathering gathering = gather(*job, proposal.plan, ranks);

  std::optional<RunFolder> folder;
  ranks.agree("making the run's folder", [&] {
    if (is_first) folder.emplace(request.out);
  });
  check_shared(request.out, gathering, ranks);
  const std::string links = ranks.connect(rank.device, comm::SumOrder::kAny);

  std::unique_ptr<Actors> actors;
  ranks.agree("setting up the weights", [&] {
    if (folder) {
      folder->prepare(request.overwrite);
      replace_file(folder->config_file(), config::to_yaml(job->model().document.config));
      introduce(*job, proposal, links, rank);
    }
    actors =
        std::make_unique<Actors>(*job, gathering.plan, rank, RunFolder::model_folder(request.out));
    if (!folder) return;
    Reporter& reporter = actors->reporter.emplace(actors->system, kReporterStage, *job, *folder,
                                                  gathering, rank.console);
    actors->exchange.reports.connect(reporter.reports, kReportsAhead);
  });

  try {
    return run(*actors, ranks);
  } catch (...) {
    if (actors->reporter) actors->reporter->mark_failed();
    throw;
  }
}

std::string evaluate(const EvalRequest& request, Rank rank) {
  comm::Communicator& ranks = rank.ranks;
  std::unique_ptr<Job> job;
  Plan proposal{{ranks.size()}};
  ranks.agree("reading the model and the data", [&] {
    Model model = load_model(request.model, request.settings);
    const data::Source source{data::expand_globs(request.files)};
    if (ranks.size() > 1) std::ranges::for_each(source.files, data::check_rereadable);
    job = std::make_unique<Job>(std::move(model), weights_file(request.model), source);
    ranks.set_timeout(job->timeout());
    const std::string name = fmt::format("{}", fmt::join(request.files, ", "));
    if (job->dev_set().size() == 0) throw InputError("{}: there are no examples", name);
    if (ranks.rank() != 0) return;
    warn_of_scored_data(*job, name, rank.console);
    proposal = propose_plan(*job, proposal.cluster, rank.device).plan;
  });
  const Gathering gathering = gather(*job, proposal, ranks);
  ranks.connect(rank.device);

  std::unique_ptr<Actors> actors;
  ranks.agree("reading the weights",
              [&] { actors = std::make_unique<Actors>(*job, gathering.plan, rank, Path()); });
  if (ranks.rank() == 0 && !rank.device_note.empty()) rank.console.print(rank.device_note);
  actors->system.run();
  return to_json(actors->exchange.last_metrics()).dump();
}

}  // namespace troupe
