#include "dist/train/trainer.h"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <array>
#include <numeric>
#include <optional>

#include "core/base/seconds.h"
#include "core/config/configured_model.h"
#include "dist/control/member.h"
#include "dist/plan/planner.h"
#include "dist/train/actors.h"
#include "dist/train/data_preparation.h"
#include "dist/train/job_summary.h"
#include "dist/train/memory_check.h"
#include "dist/train/profile_report.h"
#include "dist/train/rendezvous.h"
#include "dist/train/resumption.h"

namespace troupe {
namespace {

double peak_rss_mb() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;  // Linux counts in KiB.
}

/// One rank's part of a run, from its request to its result.
class Training {
 public:
  Training(const TrainRequest& request, Rank rank)
      : request_(request),
        rank_(rank),
        ranks_(rank.ranks),
        paths_{request.out},
        proposal_{.plan = {{ranks_.size() - request.servers, request.servers}}} {}

  TrainResult run() {
    ranks_.agree("the reading of the config and the data", [&] { read_job(); });
    rendezvous_ = meet(*job_, proposal_.plan, rank_);
    check_memory(*job_, rendezvous_, rank_);
    ranks_.agree("the run's folder", [&] { take_folder(); });
    check_shared(paths_, ranks_);
    start_.offset = job_->options().offset;
    if (resumes()) find_start();
    if (!resumed_) verify_continued_run();
    ranks_.agree("the run's folder", [&] {
      if (folder_ && !resumed_) start_draft_ = record_start(*job_, paths_, launch(), resumes());
    });
    const std::string links =
        ranks_.connect(rank_.device, job_->options().is_reproducible() ? comm::SumOrder::kTree
                                                                       : comm::SumOrder::kAny);
    ranks_.agree("the setting up of the weights", [&] { set_up_actors(); });
    ranks_.agree("the run's folder", [&] { begin_reports(links); });
    resumed_.reset();
    try {
      note_step(actors_->exchange.step().state().step);
      // From here on, a restart must resume.
      if (rank_.member != nullptr) rank_.member->beat_now();
      if (request_.profiles) actors_->system.profile_in(profile_.tracks);
      profile_.start = profile::Clock::now();
      actors_->system.run();
      profile_.end = profile::Clock::now();
      TrainResult result = finish();
      if (request_.profiles) report_profile(profile_, paths_.profile(), rank_);
      return result;
    } catch (const std::exception& error) {
      if (actors_->reporter) actors_->reporter->mark_failed(error.what());
      throw;
    }
  }

 private:
  [[nodiscard]] bool resumes() const { return request_.earlier_run == EarlierRun::kResume; }

  [[nodiscard]] std::string_view launch() const {
    return request_.launch.empty() ? rendezvous_.attempt : request_.launch;
  }

  void read_job() {
    const Cluster cluster = proposal_.plan.cluster;
    if (cluster.workers < 1) {
      throw InputError("--servers {} leaves none of the {} ranks to work", cluster.servers,
                       ranks_.size());
    }
    revalidate(request_.config);  // In a restart, another host has written it.
    config::Document document = config::load_document(request_.config, request_.settings);
    if (ranks_.rank() == 0) check_folder(document.config);
    if (resumes() && keeps_data_as_released(paths_)) {
      document.config.mutable_data()->set_as_released(true);
    }
    job_ = std::make_unique<Job>(std::move(document), preparation_options(rank_));
    set_deadlines(rank_, job_->timeout());
    if (ranks_.rank() == 0) proposal_ = propose_plan(*job_, cluster, rank_.device);
  }

  void check_folder(const config::Config& config) const {
    if (request_.earlier_run == EarlierRun::kRefuse) paths_.check_unused();
    std::error_code not_there;
    const Path source = config.train().init_from().model();
    if (std::filesystem::equivalent(source, paths_.model(), not_there) ||
        std::filesystem::equivalent(source, weights_file(paths_.model()), not_there)) {
      throw InputError(
          "train.init_from names the model that this run would replace; choose another --out");
    }
    if (std::filesystem::equivalent(config.train().continue_from(), paths_.folder, not_there)) {
      throw InputError("train.continue_from names this run's own folder; choose another --out");
    }
  }

  void take_folder() {
    if (ranks_.rank() != 0) return;
    // A rank beyond a cut link finds out by itself, within the timeout.
    const Seconds patience =
        (request_.restarts > 0 ? job_->timeout() : Seconds()) +
        (request_.restarts > 0 || resumes() ? RunFolder::kTimeToLetGo : Seconds());
    folder_.emplace(paths_, patience);
    if (request_.has_trained && paths_.is_taken_from(launch())) {
      throw Error("{}: another run has taken this folder over", paths_.folder.string());
    }
    check_folder(job_->document().config);
  }

  void find_start() {
    constexpr std::string_view kWhat = "the check of a checkpoint";
    resumed_ = find_checkpoint(paths_.checkpoints(), ranks_, rank_.console);
    if (resumed_) start_ = resumed_->manifest().state;
    std::array<double, 2> faults{};
    ranks_.agree(kWhat, [&] {
      if (folder_ && !resumed_) check_restartable(*job_, paths_, request_.restarts);
      if (folder_ && resumed_) check_resumable(*job_, *resumed_, rank_.console);
      if (!start_.saved_model) return;
      faults = paths_.faults_of_model(*start_.saved_model, ranks_.rank(), ranks_.size());
    });
    ranks_.allreduce(faults, kWhat);
    if (std::ranges::min(faults) == 0 || !start_.saved_model) return;
    if (folder_) {
      rank_.console.print(
          fmt::format("warning: the best model, of step {}, is gone or damaged; the next "
                      "evaluation gives the new best",
                      start_.saved_model->step));
    }
    start_.saved_model.reset();
    start_.early_stopping = {};
  }

  void verify_continued_run() {
    const WarmStart* start = job_->warm_start();
    if (start == nullptr || start->checkpoint() == nullptr) return;
    ranks_.agree("the check of a checkpoint",
                 [&] { start->checkpoint()->verify(ranks_.rank(), ranks_.size()); });
  }

  void set_up_actors() {
    const RunPlaces places{&best_model_.emplace(*job_, paths_.model()),
                           {paths_.checkpoints(), identity_of(*job_), rendezvous_.attempt},
                           resumed_.get(),
                           start_};
    actors_ = std::make_unique<Actors>(*job_, rendezvous_.plan, rank_, places);
  }

  // The first change to what the folder shows.
  void begin_reports(std::string_view links) {
    if (!folder_) return;
    print_job_summary(*job_, proposal_, links, rank_);
    if (resumed_) {
      rank_.console.print(
          fmt::format("resuming after step {}, from {}", start_.step, resumed_->folder().string()));
    } else {
      if (resumes()) rank_.console.print("there is no checkpoint yet, so the run starts afresh");
      if (job_->warm_start() != nullptr) rank_.console.print(job_->warm_start()->description());
    }
    if (!resumed_) std::filesystem::rename(start_draft_, paths_.start());
    resumes() ? folder_->rewind(start_) : folder_->clear();
    actors_->add_reporter(*job_, {paths_, *folder_, rendezvous_, launch(), request_.restarts,
                                  proposal_.reasons, rank_});
    replace_file(paths_.config(), config::to_yaml(job_->document().config));
    if (start_.saved_model && best_model_) best_model_->take_up(*start_.saved_model);
  }

  /// Checkpoints of the weights that gave no finite step would only diverge again.
  [[noreturn]] void give_up_diverged(const checkpoint::RunState& state) const {
    const Index first = state.step - state.skipped_in_a_row + 1;
    const checkpoint::Store store = paths_.checkpoints();
    std::vector<Index> steps = store.steps();
    // The cause may also lie in the data, so the last one of an earlier attempt is not given up.
    const Index oldest = steps.empty() || steps.back() > start_.step ? 0 : steps.back();
    store.set_aside_after(std::max(first - 2 - job_->options().staleness, oldest));
    steps = store.steps();
    throw Error(
        "training diverged: the loss or the gradient was not finite in steps {} to {}. Try a lower "
        "rate, or train.clip_norm; --resume {}",
        first, state.step,
        steps.empty() ? "starts afresh" : fmt::format("goes on after step {}", steps.front()));
  }

  void check_ending() {
    const TrainingStep& step = actors_->exchange.step();
    if (!folder_ || !best_model_) return;
    folder_->check_held();
    if (step.has_diverged()) give_up_diverged(step.state());
    if (!step.was_stopped()) {
      return best_model_->check_loads(step.state().saved_model.value_or(checkpoint::SavedModel()));
    }
    const std::string& failure = actors_->writer.last_outcome().failure;
    if (!failure.empty()) throw Error("the run stopped, but its state was not saved: {}", failure);
  }

  TrainResult finish() {
    const Exchange& exchange = actors_->exchange;
    const TrainingStep& step = exchange.step();
    std::optional<Reporter>& reporter = actors_->reporter;
    ranks_.agree("the end of training", [&] { check_ending(); });
    const auto bytes = ranks_.allgather<Index>(std::array{exchange.bytes_sent()}, "the summary");
    const auto memory = ranks_.allgather<double>(std::array{peak_rss_mb()}, "the summary");
    TrainResult result{step.was_stopped()};
    ranks_.agree("the summary", [&] {
      if (!reporter) return;
      if (result.was_stopped) return reporter->mark_stopped();
      result.summary =
          reporter->finish(step.state(), std::accumulate(bytes.begin(), bytes.end(), Index{0}),
                           memory, step.shard().cache_counts());
    });
    return result;
  }

  const TrainRequest& request_;
  Rank rank_;
  comm::Communicator& ranks_;
  RunPaths paths_;
  Proposal proposal_;
  std::unique_ptr<Job> job_;
  Rendezvous rendezvous_;
  std::optional<RunFolder> folder_;  ///< On rank 0.
  Path start_draft_;
  std::optional<BestModel> best_model_;
  std::unique_ptr<checkpoint::Checkpoint> resumed_;
  checkpoint::RunState start_;
  Profile profile_;
  std::unique_ptr<Actors> actors_;
};

}  // namespace

TrainResult train(const TrainRequest& request, Rank rank) { return Training(request, rank).run(); }

std::string evaluate(const EvalRequest& request, Rank rank) {
  comm::Communicator& ranks = rank.ranks;
  std::unique_ptr<Job> job;
  Plan proposal{{ranks.size()}};
  ranks.agree("the reading of the model and the data", [&] {
    ConfiguredModel model = load_model(request.model, request.settings);
    const data::Source source{data::expand_globs(request.files)};
    if (ranks.size() > 1) std::ranges::for_each(source.files, data::check_rereadable);
    job = std::make_unique<Job>(std::move(model), weights_file(request.model), source,
                                preparation_options(rank));
    set_deadlines(rank, job->timeout());
    const std::string name = fmt::format("{}", fmt::join(request.files, ", "));
    if (job->dev_set().size() == 0) throw InputError("{}: there are no examples", name);
    if (ranks.rank() != 0) return;
    warn_of_job(*job, name, rank.console);
    proposal = propose_plan(*job, proposal.cluster, rank.device).plan;
  });
  const Rendezvous rendezvous = meet(*job, proposal, rank);
  check_memory(*job, rendezvous, rank);
  ranks.connect(rank.device);

  std::unique_ptr<Actors> actors;
  ranks.agree("the reading of the weights",
              [&] { actors = std::make_unique<Actors>(*job, rendezvous.plan, rank, RunPlaces()); });
  if (ranks.rank() == 0 && !rank.device_note.empty()) rank.console.print(rank.device_note);
  actors->system.run();
  return actors->exchange.dev_scores().to_text(request.by_class);
}

}  // namespace troupe
