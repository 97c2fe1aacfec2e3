// What troupe.Model and troupe.train ask of the engine.

#include <chrono>
#include <sstream>

#include "core/base/cores.h"
#include "core/config/idle_keys.h"
#include "python/bindings/arrays.h"
#include "python/bindings/choices.h"
#include "python/bindings/gil.h"
#include "python/bindings/loaded_model.h"
#include "python/bindings/text_column.h"

namespace troupe::python {
namespace {

constexpr const char* kNameOfExamples = "<examples>";

/// Calls `body` without the GIL. Its errors name their own places, and get no line of the caller.
template <class Body>
auto without_gil(const Body& body) {
  try {
    const ReleasedGil released;
    return body();
  } catch (const nb::python_error&) {
    throw;
  } catch (const std::runtime_error& error) {
    raise_error(error.what());
  }
}

/// Lets Ctrl-C end a long request. Taking the GIL can take milliseconds, so it is not done often.
std::function<void()> signal_check() {
  using Clock = std::chrono::steady_clock;
  if (::gettid() != ::getpid()) return [] {};  // Only the main thread hears of signals.
  return [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(200)) return;
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) nb::raise_python_error();
    last = Clock::now();
  };
}

/// The strings of a named column, an Arrow stream's capsule, lines of text, or files.
using Examples =
    std::variant<std::pair<std::string, nb::list>, nb::capsule, nb::bytes, std::vector<Path>>;

/// Examples that can be read without the GIL.
class Request {
 public:
  Request(LoadedModel& model, const Examples& examples) : model_(model) {
    std::visit([this](const auto& given) { take(given); }, examples);
  }

  data::Warnings answer(PredictOptions& options, std::ostream& answers) {
    options.after_batch = signal_check();
    const auto give_back = [this](LoadedModel::Lease* own) { model_.give_back(std::move(*own)); };
    LoadedModel::Lease lease = model_.borrow(options.style.layer);
    const std::unique_ptr<LoadedModel::Lease, decltype(give_back)> returning(&lease, give_back);
    return without_gil([&] {
      return model_.predict(lease, options, [&](Predictor& predictor) {
        return read(predictor, options.style.layer, answers);
      });
    });
  }

 private:
  void take(const std::pair<std::string, nb::list>& column) {
    TextColumn& texts = texts_.emplace(column.first);
    for (Index number = 0; const nb::handle text : column.second) {
      std::string_view bytes;
      if (!nb::try_cast(text, bytes)) {
        raise_error(fmt::format("examples[{}]: {}", number,
                                nb::isinstance<nb::str>(text)
                                    ? "the string has a lone surrogate, so it is no Unicode text"
                                    : "it should be a string, as the first example is"));
      }
      texts.add(bytes);
      ++number;
    }
    rows_ = &texts.stream();
  }
  void take(const nb::capsule& stream) {
    rows_ = static_cast<ArrowArrayStream*>(stream.data("arrow_array_stream"));
  }
  void take(const nb::bytes& lines) { lines_.emplace(lines.c_str(), lines.size()); }
  void take(const std::vector<Path>& patterns) {
    patterns_.assign(patterns.begin(), patterns.end());
  }

  data::Warnings read(Predictor& predictor, const std::string& layer, std::ostream& answers) {
    if (rows_ != nullptr) {
      return predictor.predict({kNameOfExamples, *rows_, model_.constants_for(layer)}, answers);
    }
    if (lines_) {
      data::LineReader input(File::in_memory(kNameOfExamples, *lines_));
      predictor.predict(input, answers);
      return input.warnings();
    }
    data::Warnings warnings;
    if (patterns_.empty()) return warnings;
    predictor.predict_files(data::expand_globs(patterns_), answers, [&](const auto& some) {
      std::ranges::copy(some, std::back_inserter(warnings));
    });
    return warnings;
  }

  LoadedModel& model_;
  std::optional<TextColumn> texts_;
  ArrowArrayStream* rows_ = nullptr;
  std::optional<std::string_view> lines_;
  std::vector<std::string> patterns_;
};

/// JSON Lines, and warnings.
std::pair<nb::bytes, data::Warnings> predict(LoadedModel& model, const Examples& examples,
                                             std::optional<int> top_k, bool spans,
                                             std::optional<Path> candidates,
                                             const std::vector<std::string>& users) {
  std::ostringstream lines;
  PredictOptions options;
  options.top_k = top_k;
  options.style.is_json = true;
  options.style.has_spans = spans;
  options.candidates = std::move(candidates);
  options.users.insert(users.begin(), users.end());
  data::Warnings warnings = Request(model, examples).answer(options, lines);
  return {nb::bytes(lines.view().data(), lines.view().size()), std::move(warnings)};
}

/// A layer's rows for all the examples.
template <class T>
struct Rows {
  void add(std::span<const data::Example> examples, std::span<const double> rows,
           const Layout& layout) {
    values.insert(values.end(), rows.begin(), rows.end());
    std::size_t level = 0;
    for (const Layout* inner = &layout; inner->parent(); inner = inner->parent().get(), ++level) {
      if (level == lengths.size()) lengths.emplace_back();
      const std::span<const Index> offsets = inner->offsets();
      for (std::size_t at = 1; at < offsets.size(); ++at) {
        const bool is_outermost = !inner->parent()->parent();
        if (is_outermost && examples[at - 1].is_between_sentences()) continue;
        lengths[level].push_back(offsets[at] - offsets[at - 1]);
      }
    }
  }

  std::vector<T> values;
  std::vector<std::vector<Index>> lengths;  ///< Of the sequences of each level, innermost first.
};

/// The rows, the lengths of their sequences, and warnings.
nb::tuple outputs(LoadedModel& model, const Examples& examples, const std::string& layer,
                  const std::vector<std::string>& users) {
  const Type type = without_gil([&] { return model.model().network->layer_output(layer).type(); });
  nb::tuple result;
  with_real_type(type.dtype, [&]<class T>() {
    Rows<T> rows;
    std::ostringstream nothing;
    PredictOptions options;
    options.style.layer = layer;
    options.users.insert(users.begin(), users.end());
    options.take_rows = std::bind_front(&Rows<T>::add, &rows);
    const data::Warnings warnings = Request(model, examples).answer(options, nothing);
    result = nb::make_tuple(to_matrix(std::move(rows.values), type.width), rows.lengths, warnings);
  });
  return result;
}

void load(LoadedModel* place, const Path& folder, const std::vector<std::string>& settings,
          std::string_view device, std::optional<int> threads) {
  without_gil([&] {
    new (place) LoadedModel(folder, settings,
                            choose<DeviceRequest::Kind>("device", device, {"auto", "cpu", "cuda"}),
                            threads.value_or(default_threads()));
  });
}

std::vector<std::string> headings_for(const LoadedModel& model, const std::string& layer) {
  std::vector<std::string> headings;
  for (const auto& column : without_gil([&] { return model.columns_for(layer); })) {
    headings.push_back(column.heading());
  }
  return headings;
}

std::vector<std::string> layer_names(const LoadedModel& model) {
  std::vector<std::string> names;
  for (const auto& output : model.model().network->layer_outputs) names.push_back(output.name);
  return names;
}

/// The folder of each pretrained layer that names one.
std::map<std::string, std::string> encoders_of(const config::Config& config) {
  std::map<std::string, std::string> encoders;
  for (const config::Layer& layer : config.model()) {
    if (!layer.pretrained().from().empty()) encoders[layer.key()] = layer.pretrained().from();
  }
  return encoders;
}

/// Whether a table's column is read only if the config or its format has that column's name.
bool names_its_columns(const config::Config& config) {
  using config::Data;
  const Data::Format format = config.data().format();
  return (format == Data::LABELLED_TEXT || format == Data::TABLE || format == Data::EVENTS) &&
         config.data().columns().empty() &&
         std::ranges::none_of(config.model(), &config::Layer::has_columns);
}

void bind_config(nb::module_& module) {
  using config::Config;
  nb::class_<Config>(module, "Config")
      .def(
          "__init__",
          [](Config* place, const Path& file, const std::vector<std::string>& settings) {
            without_gil([&] { new (place) Config(config::load_document(file, settings).config); });
          },
          "file"_a, "settings"_a)
      .def("encoders", encoders_of)
      .def("names_its_columns", names_its_columns)
      .def("dev_files",
           [](const Config& self) {
             const auto& files = self.data().dev().files();
             return std::vector<std::string>(files.begin(), files.end());
           })
      .def("text", [](const Config& self) { return readable(config::to_yaml(self)); });
}

}  // namespace

void bind_serving(nb::module_& module) {
  module.attr("name_of_examples") = kNameOfExamples;
  bind_config(module);
  module.def("model_files", [](const Path& folder) { return model_files(folder); }, "folder"_a);

  using Self = const LoadedModel&;
  nb::class_<LoadedModel>(module, "LoadedModel")
      .def("__init__", load, "folder"_a, "settings"_a, "device"_a, "threads"_a.none())
      .def("device", [](Self self) { return self.device().description(); })
      .def("config", [](Self self) { return self.model().document.config; })
      .def("format",
           [](Self self) {
             return data::lowercase(
                 config::Data::Format_Name(self.model().document.config.data().format()));
           })
      .def("layers", layer_names)
      .def("columns", headings_for, "layer"_a)
      .def("idle_keys",
           [](Self self) {
             return config::idle_keys(self.model().document, *self.model().network,
                                      config::Command::kPredict);
           })
      .def("predict", predict, "examples"_a, "top_k"_a.none(), "spans"_a, "candidates"_a.none(),
           "users"_a)
      .def("outputs", outputs, "examples"_a, "layer"_a, "users"_a)
      .def(
          "evaluate",
          [](Self self, const Path& folder, const std::vector<Path>& files, const Path& cache,
             bool by_class) {
            return without_gil([&] {
              return self.evaluate(folder, {files.begin(), files.end()}, cache, by_class);
            });
          },
          "folder"_a, "files"_a, "cache"_a, "by_class"_a);
}

}  // namespace troupe::python
