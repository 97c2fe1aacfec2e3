#include <troupe/trainer.h>

#include <cmath>

#include "api/trainer_state.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::Call;
using detail::ModelState;
using detail::Recording;
using detail::TrainerSettings;
using detail::TrainerState;

constexpr Index kMostMicroBatches = 4096;

static_assert(static_cast<int>(Optimizer::Rule::kAdam) == static_cast<int>(UpdateRule::kAdam));
static_assert(static_cast<int>(Optimizer::DecayMode::kDyNet) ==
              static_cast<int>(DecayMode::kDyNet));

void check_number(std::string_view name, double value, double below = HUGE_VAL) {
  if (value >= 0 && value < below) return;
  throw InputError("{} must be at least 0 and {}, got {}", name,
                   below == HUGE_VAL ? "finite" : fmt::format("below {}", below), value);
}

// A decay that is too strong should not come to light with half of the weights updated.
void check_rate(double rate, const OptimizerOptions& optimizer, const ModelState& model) {
  check_number("the rate", rate);
  for (const InventoryItem& item : model.inventory()) {
    if (!item.spec.frozen) decay_factor(optimizer, rate * item.spec.rate_factor);
  }
}

TrainerSettings settings_of(const Optimizer& optimizer, const TrainerOptions& options) {
  check_number("beta1", optimizer.beta1, 1);
  check_number("beta2", optimizer.beta2, 1);
  check_number("the weight decay", optimizer.weight_decay);
  check_number("clip_norm", options.clip_norm);
  check_number("checkpoint_every_steps", static_cast<double>(options.checkpoint_every_steps));
  const double epsilon =
      optimizer.epsilon.value_or(optimizer.rule == Optimizer::Rule::kAdam ? 1e-8 : 1e-10);
  if (!(epsilon > 0)) throw InputError("epsilon must be above 0, got {}", epsilon);
  if (options.checkpoint_every_steps > 0 && options.checkpoints.empty()) {
    throw InputError("checkpoint_every_steps needs a folder for the checkpoints");
  }
  if (options.micro_batches < 1 || options.micro_batches > kMostMicroBatches) {
    throw InputError("micro_batches must be from 1 to {}, got {}", kMostMicroBatches,
                     options.micro_batches);
  }
  TrainerSettings settings;
  settings.options.optimizer = {static_cast<UpdateRule>(optimizer.rule),
                                optimizer.beta1,
                                optimizer.beta2,
                                epsilon,
                                optimizer.weight_decay,
                                static_cast<DecayMode>(optimizer.decay_mode)};
  settings.options.clip_norm = options.clip_norm;
  settings.options.fixed_micro_batches = options.reproducible ? options.micro_batches : 0;
  settings.options.checkpoints.every_steps = options.checkpoint_every_steps;
  settings.folder = options.checkpoints.string();
  return settings;
}

RandomKey next_noise(const TrainerState& trainer) {
  return trainer.options().noise(trainer.steps() + 1);
}

Recording& graph_of(const Expr& loss, const ModelState& model) {
  Recording& graph = *Recording::of(loss);
  if (&graph.model() != &model) throw InputError("the loss is of another model");
  if (!graph.run_options().training) {
    throw InputError("the loss is of a graph for prediction; make one with Graph(trainer)");
  }
  return graph;
}

Index count_terms(const Trace& trace, std::span<const Trace::Ref> losses) {
  Index terms = 0;
  for (const Trace::Ref& loss : losses) {
    if (trace.width(loss) != 1) {
      throw InputError("a loss has one column, got [{}, {}]", loss.rows, trace.width(loss));
    }
    terms += loss.rows;
  }
  return terms;
}

/// All the losses are one micro-batch, except in reproducible mode.
void add_micro_batches(Recording& graph, std::span<const Trace::Ref> losses, TrainerState& trainer,
                       detail::StepPasses& passes) {
  if (!trainer.options().is_reproducible()) {
    const Index terms = count_terms(graph.trace(), losses);
    return passes.add(graph, graph.batch(losses), terms);
  }
  std::vector<std::vector<Trace::Ref>> groups;
  for (const Trace::Ref& loss : losses) {
    const Index group = trainer.dealer().micro_batch_of(trainer.steps(), graph.example_of(loss));
    if (group >= std::ssize(groups)) groups.resize(group + 1);
    groups[group].push_back(loss);
  }
  for (const std::vector<Trace::Ref>& group : groups) {
    const Index terms = count_terms(graph.trace(), group);
    passes.add(graph, group.empty() ? nullptr : graph.batch_alone(group), terms);
  }
}

}  // namespace

Trainer::Trainer(Model& model, const Optimizer& optimizer, const TrainerOptions& options) {
  const std::shared_ptr<ModelState>& own = Access::state(model);
  own->check_no_trainer("another cannot be made");
  if (own->size() == 0) throw InputError("the model has no parameters to train");
  TrainerSettings settings = settings_of(optimizer, options);
  check_rate(optimizer.rate, settings.options.optimizer, *own);
  own->worker().roll_call().meet({Call::Kind::kTrain,
                                  optimizer.rate,
                                  {{"model", own->describe()}, {"settings", settings.to_json()}}},
                                 own);
  state_ = std::make_shared<TrainerState>(own, std::move(settings));
  state_->set_rate(optimizer.rate);
}

Trainer::~Trainer() = default;

Index Trainer::steps() const { return state_->steps(); }

std::vector<Index> Trainer::next_batch(Index examples, Index size, Where where) const {
  return detail::blame(where, [&] {
    detail::check_at_most("the number of examples", examples, Index{1} << 40);
    detail::check_at_most("a batch's size", std::min(size, examples), Index{1} << 26);
    return state_->dealer().deal(steps(), examples, size);
  });
}

StepResult Trainer::step(const std::vector<Expr>& losses, Where where) {
  const StepReport report = detail::blame(where, [&] {
    const std::shared_ptr<ModelState>& model = state_->model();
    Recording* graph = losses.empty() ? nullptr : &graph_of(losses.front(), *model);
    detail::StepPasses passes(*model);
    if (graph != nullptr) {
      graph->set_noise(next_noise(*state_));
      add_micro_batches(*graph, graph->refs(losses), *state_, passes);
    }
    model->worker().roll_call().meet({Call::Kind::kStep, state_->rate()}, model);
    const StepReport done = state_->take_step(passes, state_->rate());
    if (graph != nullptr) graph->set_noise(next_noise(*state_));
    return done;
  });
  state_->follow_votes();
  const GradientSummary& gradient = report.gradient;
  return {gradient.loss, static_cast<Index>(report.loss_terms), gradient.norm, !gradient.finite};
}

void Trainer::set_rate(double rate, Where where) {
  detail::blame(where, [&] { check_rate(rate, state_->options().optimizer, *state_->model()); });
  state_->set_rate(rate);
}

void Trainer::checkpoint() {
  if (!state_->has_folder()) throw InputError("the trainer was given no folder for checkpoints");
  state_->model()->worker().roll_call().meet({Call::Kind::kCheckpoint}, state_->model());
  state_->write_checkpoint();
}

Graph::Graph(const Trainer& trainer, const GraphOptions& options) {
  const TrainerState& own = *Access::state(trainer);
  state_ = std::make_shared<Recording>(own.model(), options, RunOptions{true, next_noise(own)});
  if (own.options().is_reproducible()) state_->draw_as_rank(0);
}

}  // namespace troupe::api
