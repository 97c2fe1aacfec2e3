#include <troupe/trainer.h>

#include "python/bindings/casters.h"

namespace troupe::python {
namespace {

using api::Optimizer;

/// Binds a factory, with the options that all optimizers have.
template <class... Options>
void def_optimizer(nb::class_<Optimizer>& type, const char* name, Optimizer (*make)(Options...),
                   const char* doc, const auto&... own) {
  type.def_static(
      name,
      [make](Options... options, std::optional<double> epsilon, double weight_decay) {
        Optimizer optimizer = make(options...);
        optimizer.epsilon = epsilon;
        optimizer.weight_decay = weight_decay;
        return optimizer;
      },
      own..., nb::kw_only(), "epsilon"_a = nb::none(), "weight_decay"_a = 0.0, doc);
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Optimizer> optimizer(module, "Optimizer",
                                  "A rule for updating weights. Its weight decay is AdamW's.");
  def_optimizer(optimizer, "sgd", Optimizer::sgd, "Plain gradient descent.", "rate"_a);
  def_optimizer(optimizer, "momentum", Optimizer::momentum, "Gradient descent with momentum.",
                "rate"_a, "momentum"_a = 0.9);
  def_optimizer(optimizer, "adagrad", Optimizer::adagrad, "Adagrad.", "rate"_a);
  def_optimizer(optimizer, "row_adagrad", Optimizer::row_adagrad,
                "Adagrad with one moment for each row.", "rate"_a);
  def_optimizer(optimizer, "adam", Optimizer::adam, "Adam.", "rate"_a = 0.001, "beta1"_a = 0.9,
                "beta2"_a = 0.999);

  using api::StepResult;
  nb::class_<StepResult>(module, "StepResult", "What a step found. It is the same on all ranks.")
      .def_ro("loss", &StepResult::loss, "The mean over the terms.")
      .def_ro("terms", &StepResult::terms, "The rows of all losses of all workers.")
      .def_ro("gradient_norm", &StepResult::gradient_norm, "Before clipping.")
      .def_ro("skipped", &StepResult::skipped, "It was not finite, so no weight changed.")
      .def("__repr__", [](const StepResult& self) {
        return fmt::format("<StepResult loss={:.6g} terms={} gradient_norm={:.6g}{}>", self.loss,
                           self.terms, self.gradient_norm, self.skipped ? " skipped" : "");
      });

  using api::Trainer;
  nb::class_<Trainer>(module, "Trainer",
                      "Trains the parameters that a model has when it is made. All workers make\n"
                      "one, and call `step` and `checkpoint` in the same order.")
      .def(
          "__init__",
          [](Trainer* place, api::Model& model, const Optimizer& rule, double clip_norm,
             const std::optional<std::filesystem::path>& checkpoints, Index every_steps,
             bool reproducible, Index micro_batches) {
            new (place) Trainer(
                model, rule,
                {clip_norm, checkpoints.value_or(""), every_steps, reproducible, micro_batches});
          },
          "model"_a, "optimizer"_a, nb::kw_only(), "clip_norm"_a = 0.0,
          "checkpoints"_a = nb::none(), "checkpoint_every_steps"_a = 0, "reproducible"_a = false,
          "micro_batches"_a = api::TrainerOptions().micro_batches,
          "If the folder `checkpoints` has any, training goes on from the newest.")
      .def_prop_ro("steps", &Trainer::steps, "Those taken so far, also before a checkpoint.")
      .def(
          "next_batch",
          [](const Trainer& self, Index examples, Index size) {
            return self.next_batch(examples, size, kHere);
          },
          "examples"_a, "size"_a,
          "This worker's part of the next batch, as numbers below `examples`. The whole batch\n"
          "follows from the seed and the step alone.")
      .def(
          "step",
          [](Trainer& self, const std::vector<api::Expr>& losses) {
            return self.step(losses, kHere);
          },
          "losses"_a,
          "Updates the weights by the gradient of the mean over all rows of all workers' losses.")
      .def(
          "set_rate", [](Trainer& self, double rate) { self.set_rate(rate, kHere); }, "rate"_a,
          "The learning rate from now on.")
      .def("checkpoint", &Trainer::checkpoint,
           "Returns when the weights, the moments and the step are on the disk.");
}

}  // namespace troupe::python
