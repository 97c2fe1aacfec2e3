#include <troupe/trainer.h>

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "api/checkpoints.h"
#include "api/evaluation.h"
#include "api/replication.h"
#include "core/base/differences.h"
#include "core/config/config.pb.h"
#include "core/report/json.h"
#include "kernels/kernels.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::Evaluation;
using detail::ModelState;
using detail::Recording;

constexpr Index kBucketBytes = 1 << 20;
constexpr Index kCheckpointsKept = 3;

static_assert(static_cast<int>(Optimizer::Rule::kAdam) == static_cast<int>(UpdateRule::kAdam));
static_assert(static_cast<int>(Optimizer::DecayMode::kDyNet) ==
              static_cast<int>(DecayMode::kDyNet));

void check_number(std::string_view name, double value, double below = HUGE_VAL) {
  if (value >= 0 && value < below) return;
  throw InputError("{} must be at least 0 and {}, got {}", name,
                   below == HUGE_VAL ? "finite" : fmt::format("below {}", below), value);
}

double epsilon_of(const Optimizer& optimizer) {
  const bool is_adam = optimizer.rule == Optimizer::Rule::kAdam;
  return optimizer.epsilon.value_or(is_adam ? config::Adam().epsilon()
                                            : config::Adagrad().epsilon());
}

config::TrainOptions train_options(const ModelState& model, const Optimizer& optimizer,
                                   const TrainerOptions& options) {
  check_number("beta1", optimizer.beta1, 1);
  check_number("beta2", optimizer.beta2, 1);
  check_number("the weight decay", optimizer.weight_decay);
  check_number("clip_norm", options.clip_norm);
  check_number("checkpoint_every_steps", static_cast<double>(options.checkpoint_every_steps));
  const double epsilon = epsilon_of(optimizer);
  if (!(epsilon > 0)) throw InputError("epsilon must be above 0, got {}", epsilon);
  if (options.checkpoint_every_steps > 0 && options.checkpoints.empty()) {
    throw InputError("checkpoint_every_steps needs a folder for the checkpoints");
  }
  return {
      .seed = model.seed(),
      .total_steps = std::numeric_limits<Index>::max(),
      .optimizer = {static_cast<UpdateRule>(optimizer.rule), optimizer.beta1, optimizer.beta2,
                    epsilon, optimizer.weight_decay, static_cast<DecayMode>(optimizer.decay_mode)},
      .clip_norm = options.clip_norm,
      .bucket_bytes = kBucketBytes,
      .checkpoints = {.every_steps = options.checkpoint_every_steps, .keep = kCheckpointsKept}};
}

/// What decides the meaning of a checkpoint's rows. Checkpoints store it, so its wording stays.
Facts identity_of(const ModelState& model, UpdateRule rule) {
  constexpr std::array kRules{"sgd", "momentum", "adagrad", "row_adagrad", "adam"};
  Facts facts{{"the seed", std::to_string(model.seed().bits())},
              {"the optimizer", kRules.at(static_cast<std::size_t>(rule))}};
  for (int parameter = 0; parameter < model.size(); ++parameter) {
    const ParameterSpec& spec = model.registry().spec(parameter);
    facts[fmt::format("the parameter '{}'", spec.name)] =
        fmt::format("{}{} {}{}", spec.frozen ? "frozen " : "", name_of(spec.dtype), spec.shape,
                    spec.is_table ? " table" : "");
  }
  for (const auto& [name, vocabulary] : model.vocabularies()) {
    RandomKey hash;
    for (const std::string& token : vocabulary.tokens()) hash = hash.with(token);
    facts[fmt::format("the vocabulary '{}'", name)] =
        fmt::format("{} tokens with hash {:016x}", vocabulary.size(), hash.bits());
  }
  return facts;
}

std::uint64_t hash_of_values(const ModelState& model, int parameter) {
  const ParameterSpec& spec = model.registry().spec(parameter);
  const Index piece_rows = ceil_div(1 << 16, spec.cols());
  RandomKey hash;
  for (Index first = 0; first < spec.rows(); first += piece_rows) {
    const Tensor piece = model.read_rows(
        parameter, detail::count_up(std::min(piece_rows, spec.rows() - first), first));
    const std::vector<double> values = read_values(model.stream(), piece.view());
    hash = hash.with(std::string_view(reinterpret_cast<const char*>(values.data()),
                                      values.size() * sizeof(double)));
  }
  return hash.bits();
}

/// Replicas that start apart, or take different steps, would drift with no sign of it.
void check_ranks_agree(const ModelState& model, const Optimizer& optimizer,
                       const TrainerOptions& options, Facts facts) {
  constexpr std::string_view kWhat = "the check that the ranks agree";
  comm::Communicator& ranks = model.worker().ranks();
  if (ranks.size() == 1) return;
  facts["the optimizer's numbers"] = fmt::format(
      "{}", std::tuple(optimizer.rate, optimizer.beta1, optimizer.beta2, epsilon_of(optimizer),
                       optimizer.weight_decay, static_cast<int>(optimizer.decay_mode)));
  facts["the trainer's options"] = fmt::format(
      "{}",
      std::tuple(options.clip_norm, options.checkpoints.empty(), options.checkpoint_every_steps));
  for (int parameter = 0; parameter < model.size(); ++parameter) {
    const ParameterSpec& spec = model.registry().spec(parameter);
    facts[fmt::format("the start of '{}'", spec.name)] =
        fmt::format("number {} with rate factor {} and values of hash {:016x}", parameter,
                    spec.rate_factor, hash_of_values(model, parameter));
  }
  const std::vector<std::uint8_t> mine = Json::to_cbor(facts);
  const std::string first = ranks.broadcast_text(std::string(mine.begin(), mine.end()), kWhat);
  ranks.agree(kWhat, [&] {
    const std::string found = differences(Json::from_cbor(first).get<Facts>(), "on rank 0", facts,
                                          fmt::format("on rank {}", ranks.rank()));
    if (!found.empty()) throw InputError("the ranks differ: {}", found);
  });
}

/// The model's weights point into it, so it may outlive its trainer.
struct Replicas {
  Replicas(const ModelState& model, config::TrainOptions options)
      : worker(model.shared_worker()), replication(model.registry(), *worker, std::move(options)) {}

  std::shared_ptr<detail::WorkerState> worker;
  detail::Replication replication;
  Shard shard{replication.context};
};

}  // namespace

class detail::TrainerState {
 public:
  TrainerState(std::shared_ptr<ModelState> model, config::TrainOptions options)
      : model_(std::move(model)),
        replicas_(std::make_shared<Replicas>(*model_, std::move(options))),
        context_(replicas_->replication.context),
        shard_(replicas_->shard),
        buckets_(std::ssize(context_.plan.buckets(context_.inventory, kBucketBytes))),
        totals_(model_->worker().device(), DType::kFloat64, 1, 2) {}

  void take_weights(const std::weak_ptr<void>& self) {
    for (int parameter = 0; const Loan& loan : shard_.lend()) {
      Weights* share = std::get<Weights*>(loan.share);
      model_->hand_over(parameter++, {replicas_, share}, self);
      share->prepare({.rule = UpdateRule::kSgd},
                     context_.stream);  // Drops an earlier trainer's moments.
      share->prepare(options().optimizer, context_.stream);
    }
  }

  void resume_from(const Path& folder, Facts identity) {
    state_ = checkpoints_.emplace(folder, std::move(identity), context_, shard_).resume();
  }

  [[nodiscard]] const std::shared_ptr<ModelState>& model() const { return model_; }
  [[nodiscard]] Index steps() const { return state_.step; }
  [[nodiscard]] RunOptions next_run() const { return {true, options().noise(steps() + 1)}; }

  void set_rate(double rate) {
    check_number("the rate", rate);
    // A decay that is too strong should not come to light with half of the weights updated.
    for (const InventoryItem& item : context_.inventory) {
      if (!item.spec.frozen) decay_factor(options().optimizer, rate * item.spec.rate_factor);
    }
    rate_ = rate;
  }

  std::vector<Index> next_batch(Index examples, Index size) {
    if (examples < 1 || size < 1) {
      throw InputError("batches of {} cannot be drawn from {} examples", size, examples);
    }
    const Index steps_in_epoch = ceil_div(examples, std::min(size, examples));
    if (const Index epoch = steps() / steps_in_epoch;
        epoch != epoch_ || std::ssize(order_) != examples) {
      epoch_ = epoch;
      order_ = count_up(examples);
      shuffle(order_, options().seed.with("order").with(epoch));
    }
    const Index first = steps() % steps_in_epoch * size;
    const RowRange mine =
        RowRange::cut(std::min(size, examples - first), context_.rank(), context_.ranks.size());
    return {order_.begin() + first + mine.first, order_.begin() + first + mine.first + mine.count};
  }

  StepResult step(std::span<const Expr> losses) {
    model_->worker().check_running();
    std::array<double, 1> terms{};
    std::optional<Evaluation> evaluation;
    if (!losses.empty()) {
      Recording& graph = graph_of(losses.front());
      const std::span<const Trace::Ref> refs = graph.refs(losses);
      terms[0] = static_cast<double>(count_terms(graph.trace(), refs));
      graph.set_noise(next_run().random);
      evaluation.emplace(graph, graph.batch(refs));
    }
    check_same_rate();
    Task task = task_of(evaluation ? evaluation->uses() : std::span<Evaluation::Use>());
    shard_.announce(task);
    const std::unique_ptr<Shard, decltype([](Shard* shard) { shard->end_task(); })> open(&shard_);
    const PulledTask pulled = shard_.pull(std::move(task), /*lane=*/0);
    if (context_.ranks.size() == 1) {
      compute(pulled, evaluation);
    } else {
      // If one rank's op throws, all do, and so stay in step.
      context_.ranks.agree("a forward and backward pass", [&] { compute(pulled, evaluation); });
    }

    for (Index bucket = 0; bucket < buckets_; ++bucket) shard_.sum_next_bucket();
    const GradientSummary gradient = shard_.sum_gradients(/*lane=*/0, totals_.view(), terms);
    ++state_.step;
    if (gradient.finite) shard_.update({++state_.updates, rate_, gradient.scale});
    was_finite_ = gradient.finite;
    const Index period = options().checkpoints.every_steps;
    if (period > 0 && steps() % period == 0) owes_checkpoint_ = true;
    model_->note_change();
    if (!losses.empty()) graph_of(losses.front()).set_noise(next_run().random);
    return {gradient.loss, static_cast<Index>(terms[0]), gradient.norm, !gradient.finite};
  }

  /// One that falls among skipped steps waits for the next that is finite.
  [[nodiscard]] bool is_checkpoint_due() const { return owes_checkpoint_ && was_finite_; }

  void checkpoint() {
    model_->worker().check_running();
    if (!checkpoints_) throw InputError("the trainer was given no folder for checkpoints");
    owes_checkpoint_ = false;
    checkpoints_->save(state_, was_finite_);
  }

 private:
  [[nodiscard]] const config::TrainOptions& options() const { return context_.options; }

  void check_same_rate() const {
    const auto rates = context_.ranks.allgather<double>(std::array{rate_}, "the rate");
    const auto [least, most] = std::ranges::minmax(rates);
    if (least != most) throw InputError("the ranks' rates differ, from {} to {}", least, most);
  }

  [[nodiscard]] Recording& graph_of(const Expr& loss) const {
    Recording& graph = *Recording::of(loss);
    if (&graph.model() != model_.get()) throw InputError("the loss is of another model");
    if (!graph.run_options().training) {
      throw InputError("the loss is of a graph for prediction; make one with Graph(trainer)");
    }
    return graph;
  }

  static Index count_terms(const Trace& trace, std::span<const Trace::Ref> losses) {
    Index terms = 0;
    for (const Trace::Ref& loss : losses) {
      if (trace.width(loss) != 1) {
        throw InputError("a loss has one column, got [{}, {}]", loss.rows, trace.width(loss));
      }
      terms += loss.rows;
    }
    return terms;
  }

  [[nodiscard]] Task task_of(std::span<const Evaluation::Use> uses) const {
    Task task{.kind = Task::Kind::kTrain, .step = steps() + 1};
    task.rows.assign(model_->size(), {.starts = {0, 0}});
    for (const Evaluation::Use& use : uses) {
      if (use.trains) task.rows[use.parameter] = {use.rows, {0, std::ssize(use.rows)}};
    }
    return task;
  }

  /// Leaves this rank's gradient of every parameter, used or not, where the shard wants it.
  void compute(const PulledTask& pulled, std::optional<Evaluation>& evaluation) {
    Stream& stream = context_.stream;
    stream.launch(kernels::fill(totals_.view(), 0));
    std::vector<bool> has_gradient(model_->size());
    if (evaluation) {
      for (Evaluation::Use& use : evaluation->uses()) {
        if (!use.trains) continue;
        use.values = pulled.parameters[use.parameter].values;
        use.version = pulled.parameters[use.parameter].version;
        has_gradient[use.parameter] = true;
      }
      evaluation->backpropagate(
          totals_.view().slice_cols(0, 1), [&](const auto& use, ConstView gradient) {
            stream.launch(kernels::copy(gradient, pulled.parameters[use.parameter].gradient));
          });
    }
    for (int parameter = 0; parameter < model_->size(); ++parameter) {
      if (!has_gradient[parameter]) {
        stream.launch(kernels::fill(pulled.parameters[parameter].gradient, 0));
      }
    }
  }

  std::shared_ptr<ModelState> model_;
  std::shared_ptr<Replicas> replicas_;
  const RouteContext& context_;
  Shard& shard_;
  Index buckets_;
  Tensor totals_;  ///< See Shard::sum_gradients.
  double rate_ = 0;
  checkpoint::RunState state_;
  std::optional<Checkpoints> checkpoints_;
  bool was_finite_ = true;  ///< The last step.
  bool owes_checkpoint_ = false;
  Index epoch_ = -1;
  std::vector<Index> order_;  ///< Of the examples in that epoch.
};

Trainer::Trainer(Model& model, const Optimizer& optimizer, const TrainerOptions& options) {
  const std::shared_ptr<ModelState>& own = Access::state(model);
  own->check_no_trainer("another cannot be made");
  if (own->size() == 0) throw InputError("the model has no parameters to train");
  state_ = std::make_shared<detail::TrainerState>(own, train_options(*own, optimizer, options));
  state_->set_rate(optimizer.rate);
  Facts identity = identity_of(*own, static_cast<UpdateRule>(optimizer.rule));
  check_ranks_agree(*own, optimizer, options, identity);
  state_->take_weights(state_);
  if (!options.checkpoints.empty()) state_->resume_from(options.checkpoints, std::move(identity));
}

Trainer::~Trainer() = default;

Index Trainer::steps() const { return state_->steps(); }

std::vector<Index> Trainer::next_batch(Index examples, Index size, Where where) const {
  return detail::blame(where, [&] { return state_->next_batch(examples, size); });
}

StepResult Trainer::step(const std::vector<Expr>& losses, Where where) {
  const StepResult result = detail::blame(where, [&] { return state_->step(losses); });
  if (state_->is_checkpoint_due()) state_->checkpoint();
  return result;
}

void Trainer::set_rate(double rate, Where where) {
  detail::blame(where, [&] { state_->set_rate(rate); });
}

void Trainer::checkpoint() { state_->checkpoint(); }

Graph::Graph(const Trainer& trainer, const GraphOptions& options)
    : state_(std::make_shared<Recording>(Access::state(trainer)->model(), options,
                                         Access::state(trainer)->next_run())) {}

}  // namespace troupe::api
