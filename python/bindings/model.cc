#include "python/bindings/casters.h"
#include "python/bindings/gil.h"

namespace troupe::python {
namespace {

void bind_worker(nb::module_& module) {
  using api::Worker;
  static const auto options_of = [](std::string_view device, int threads) {
    constexpr int kMostThreads = 1024;
    if (threads > kMostThreads) throw InputError("threads: the most is {}", kMostThreads);
    return api::WorkerOptions{choose<api::DeviceKind>("device", device, {"cpu", "cuda"}), threads};
  };
  nb::class_<Worker>(module, "Worker", "One rank of a job, and its device.")
      .def(
          "__init__",
          [](Worker* place, std::string_view device, int threads) {
            new (place) Worker(options_of(device, threads));
          },
          nb::kw_only(), "device"_a = "cpu", "threads"_a = 1,
          "A job of one rank. `device` is 'cpu' or 'cuda'.")
      .def_prop_ro("rank", &Worker::rank, "Its number, from 0.")
      .def_prop_ro("ranks", &Worker::ranks, "The number of workers, without the servers.")
      .def("sum", &Worker::sum, "value"_a,
           "All workers call this, and get the sum of their values.");

  module.def(
      "run",
      [](const nb::typed<nb::callable, nb::object(Worker)>& body, std::string_view device,
         int threads, double timeout, int servers) {
        api::WorkerOptions options = options_of(device, threads);
        options.timeout_s = timeout;
        options.servers = servers;
        nb::object result = nb::none();
        api::run([&](const Worker& worker) { result = call(body, Worker(worker)); }, options);
        return result;
      },
      "body"_a, nb::kw_only(), "device"_a = "cpu", "threads"_a = 1, "timeout"_a = 600.0,
      "servers"_a = 0,
      "Calls `body` as this process's rank of the job that `troupe run`, `mpirun` or `srun`\n"
      "started, or else as a job of one, and returns its result. On a server, it returns None\n"
      "at the job's end. `timeout` is how many seconds a rank waits for the others.");
}

void bind_parameter(nb::module_& module) {
  using api::Initializer;
  nb::class_<Initializer>(module, "Initializer",
                          "A parameter's first values, which follow from the seed and its name.")
      .def_static("xavier", &Initializer::xavier, "Uniform, with Glorot and Bengio's limit.")
      .def_static("constant", &Initializer::constant, "value"_a, "The same value everywhere.")
      .def_static("uniform", &Initializer::uniform, "limit"_a, "From -limit to limit.")
      .def_static("normal", &Initializer::normal, "deviation"_a, "Normal, with a mean of 0.");

  using api::Parameter;
  nb::class_<Parameter>(module, "Parameter", "Weights of a model. An op takes it as an operand.")
      .def_prop_ro("name", &Parameter::name, "As it was declared.")
      .def_prop_ro(
          "shape", [](const Parameter& self) { return std::pair(self.rows(), self.width()); },
          "Its rows and its width.")
      .def(
          "numpy", [](const Parameter& self) { return to_matrix(self.values(), self.width()); },
          "A copy of its values.")
      .def(
          "set",
          [](const Parameter& self, const Numbers& given) {
            if (given.width != self.width() && given.width != std::ssize(given.values)) {
              throw InputError("'{}' is {} wide, and the values are {} wide", self.name(),
                               self.width(), given.width);
            }
            self.set(given.values, kHere);
          },
          "values"_a, "Replaces its values. The model must not have a Trainer yet.")
      .def("__repr__", [](const Parameter& self) {
        return fmt::format("<Parameter {} [{}, {}]>", self.name(), self.rows(), self.width());
      });
}

void bind_vocabulary(nb::module_& module) {
  using api::Vocabulary;
  nb::class_<Vocabulary>(module, "Vocabulary",
                         "Tokens that are numbered from 0, and saved with their model.")
      .def(
          "add", [](Vocabulary& self, std::string_view token) { return self.add(token, kHere); },
          "token"_a, "The token's id, which is a new one if it has none.")
      .def("find", &Vocabulary::find, "token"_a, "The token's id, or None.")
      .def(
          "token", [](const Vocabulary& self, Index id) { return self.token(id, kHere); }, "id"_a,
          "The token that has this id.")
      .def("__len__", &Vocabulary::size);
}

/// Binds a declaration, whose sizes are followed by the options that all have.
template <class... Sizes>
void def_declaration(nb::class_<api::Model>& model, const char* name, const auto& declare,
                     const char* doc, const auto&... names_of_sizes) {
  model.def(
      name,
      [declare](api::Model& self, const std::string& own_name, Sizes... sizes,
                std::optional<api::Initializer> init, bool frozen, double rate_factor,
                std::string_view placement) {
        return (self.*declare)(own_name, sizes...,
                               {init, frozen, rate_factor, placement_named(placement)}, kHere);
      },
      "name"_a, names_of_sizes..., nb::kw_only(), "init"_a = nb::none(), "frozen"_a = false,
      "rate_factor"_a = 1.0, "placement"_a = "auto", doc);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_worker(module);
  bind_parameter(module);
  bind_vocabulary(module);

  using api::Model;
  nb::class_<Model> model(module, "Model",
                          "Parameters and vocabularies. All ranks declare the same ones in the "
                          "same order.");
  model.def(
      "__init__",
      [](Model* place, const std::optional<api::Worker>& worker, std::uint64_t seed,
         std::string_view dtype, const std::optional<std::filesystem::path>& load) {
        new (place) Model(worker ? *worker : api::Worker(),
                          {seed, choose<api::Precision>("dtype", dtype, {"float32", "float64"}),
                           load.value_or("")});
      },
      "worker"_a = nb::none(), nb::kw_only(), "seed"_a = 1, "dtype"_a = "float32",
      "load"_a = nb::none(),
      "Without a worker it trains alone, on one thread of the CPU. `load` is a saved model's\n"
      "folder, which gives the vocabularies, and each parameter's values as it is declared.");
  def_declaration<Index, Index>(model, "matrix", &Model::matrix,
                                "Declares weights, or gives those that have this name.", "rows"_a,
                                "width"_a);
  def_declaration<Index>(model, "vector", &Model::vector,
                         "Declares one row, which starts as zeros.", "width"_a);
  def_declaration<Index, Index>(
      model, "table", &Model::table,
      "Declares a matrix of which a step exchanges and updates only the rows that it uses.\n"
      "`placement` is 'auto', 'replicated', 'sharded' or 'server'.",
      "rows"_a, "width"_a);
  model
      .def(
          "parameter",
          [](const Model& self, const std::string& name) { return self.parameter(name, kHere); },
          "name"_a, "One that was declared.")
      .def("parameters", &Model::parameters, "All that were declared, in order.")
      .def(
          "vocabulary",
          [](Model& self, const std::string& name) { return self.vocabulary(name, kHere); },
          "name"_a, "It starts empty, unless the model was loaded.")
      .def("save", &Model::save, "folder"_a,
           "Writes the weights and the vocabularies. All workers call this.");
}

}  // namespace troupe::python
