#include "launcher/arguments.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "core/base/error.h"
#include "core/base/suggest.h"
#include "launcher/shipped_configs.h"

namespace troupe::launcher {
namespace {

using Command = Arguments::Command;

constexpr int kMostWorkers = 4096;
constexpr int kMostPlannedWorkers = 65536;
constexpr int kMostRestarts = 1'000'000;
constexpr int kMostThreads = 1024;
constexpr int kMostChoices = 99'999;

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "troupe " TROUPE_VERSION);
    app_.footer(
        "Run `troupe COMMAND --help` for a command's options and an example.\n"
        "A CONFIG such as configs/classify_lstm.yaml is also looked for in " +
        shipped_folder().string());
    app_.require_subcommand(0, 1);

    CLI::App& train =
        add_command(Command::kTrain, "train", "Train the model that a config describes",
                    "troupe train configs/classify_lstm.yaml --out runs/first --workers 2 \\\n"
                    "      --set data.train=train.txt --set data.dev=dev.txt");
    train.add_option("CONFIG", arguments_.subject, "A YAML config")->required()->type_name("");
    train.add_option("--out", arguments_.out, "The folder for the model, the logs and the summary")
        ->required()
        ->type_name("DIR");
    CLI::Option* overwrite = train.add_flag("--overwrite", arguments_.overwrite,
                                            "Replace an earlier run in that folder");
    train
        .add_flag("--resume", arguments_.resume,
                  "Go on from the folder's last checkpoint, if it has one, with any workers")
        ->excludes(overwrite);
    train.add_flag("--profile", arguments_.profile,
                   "Print where the time went, and write a trace for Perfetto to DIR/profile.json");
    train.add_flag("--with-caller", arguments_.has_caller)->group("");  // Not in the help.
    add_workers(train);
    add_servers(train);

    add_prepare();
    add_run();

    CLI::App& plan =
        add_command(Command::kPlan, "plan",
                    "Show the layers' types, where each parameter would live, and "
                    "each rank's memory and traffic",
                    "troupe plan configs/recommend_gru.yaml --workers 64 --servers 8 \\\n"
                    "      --set data.train=histories.txt");
    plan.add_option("CONFIG", arguments_.subject, "A YAML config")->required()->type_name("");
    add_count(plan, "--workers", arguments_.workers, kMostPlannedWorkers,
              "Workers to plan for; none is started");
    add_servers(plan);
    CLI::Option* json = plan.add_flag("--json", arguments_.as_json, "Print one JSON object");
    plan.add_option("--graph", arguments_.graph, "Print the model's graph, as text or for Graphviz")
        ->check(CLI::IsMember({"text", "dot"}))
        ->excludes(json);

    CLI::App& eval = add_command(Command::kEval, "eval",
                                 "Score a model on labelled data, and print one JSON object",
                                 "troupe eval runs/first/model test.txt");
    add_model(eval);
    eval.add_option("FILE", arguments_.files, "Labelled data in the model's format")
        ->required()
        ->type_name("");
    eval.add_flag("--by-class", arguments_.by_class,
                  "Add each class's precision, recall and F1, and the confusion matrix");
    add_workers(eval);

    CLI::App& predict =
        add_command(Command::kPredict, "predict", "Label new data, line by line",
                    "echo \"a quiet , moving film\" | troupe predict runs/first/model");
    add_model(predict);
    predict.add_option("FILE", arguments_.files, "Unlabelled data (default: standard input)")
        ->type_name("");
    add_count(predict, "--top-k", arguments_.top_k, kMostChoices,
              "Give so many of the best labels, items or sequences (default: 1, or 10 items)");
    predict.add_flag("--scores", arguments_.prints_scores, "Follow each with its score");
    CLI::Option* lines = predict.add_flag("--json", arguments_.as_json,
                                          "Print a JSON object for each example, with the scores");
    predict
        .add_flag("--inputs", arguments_.prints_inputs,
                  "Add the example's ids, as a model exported to ONNX takes them")
        ->needs(lines);
    predict
        .add_option("--output", arguments_.output_layer,
                    "Print this layer's rows for each example, as a JSON array")
        ->type_name("LAYER")
        ->excludes("--top-k", "--scores", "--inputs");
    predict
        .add_flag("--spans", arguments_.prints_spans,
                  "Tag raw lines, and print each line's spans with their offsets, as JSON")
        ->excludes("--top-k", "--inputs", "--output");
    predict.add_flag("--keep-going", arguments_.keeps_going,
                     "Answer a malformed line with its error, and go on");

    predict
        .add_option("--candidates", arguments_.candidates,
                    "Rank only these items: one on each line, or a table of `user` and `item`")
        ->type_name("FILE")
        ->excludes("--output", "--spans");
    predict.add_option("--user", arguments_.users, "Answer only this user of a log of events")
        ->type_name("NAME")
        ->allow_extra_args(false);

    add_sweep();
    add_export();
    add_compact();
    add_command(Command::kDoctor, "doctor",
                "Report the CPU, MPI, the GPUs and NCCL, and check each GPU kernel against the CPU",
                "troupe doctor");
  }

  Arguments parse(std::span<char* const> words) {
    if (words.size() > 1 && words[1][0] != '-') check_command(words[1]);
    words = take_program(words);
    try {
      app_.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::CallForVersion& version) {
      return {.text = std::string(version.what()) + "\n"};
    } catch (const CLI::Success&) {
      return {.text = app_.help()};
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      throw InputError("{}; see `troupe {}--help`", error.what(),
                       chosen.empty() ? "" : chosen[0]->get_name() + " ");
    }
    if (arguments_.command == Command::kPrint) {
      throw InputError("there is no command\n{}", app_.help());
    }
    if (arguments_.command == Command::kRun && (arguments_.program.empty() || !strays_.empty())) {
      throw InputError("the program and its arguments go after --; see `troupe run --help`");
    }
    const CLI::App& chosen = *app_.get_subcommands().front();
    if (chosen.get_option_no_throw("--out") != nullptr && arguments_.out.empty()) {
      throw InputError("--out is empty");
    }
    if (chosen.get_option_no_throw("CONFIG") != nullptr) {
      arguments_.subject = find_config(arguments_.subject);
    }
    check_export_flags(chosen);
    if (arguments_.tf32 && device_ == "cpu") throw InputError("--tf32 is for GPUs");
    if (arguments_.bf16 && device_ == "cpu") throw InputError("--bf16 is for GPUs");
    if (device_ == "cpu" || arguments_.command == Command::kPrepare) {
      arguments_.device = Arguments::DeviceKind::kCpu;
    }
    if (device_ == "cuda") arguments_.device = Arguments::DeviceKind::kCuda;
    return arguments_;
  }

 private:
  void check_export_flags(const CLI::App& chosen) const {
    if (arguments_.command != Command::kExport) return;
    const auto only_for = [&](std::initializer_list<const char*> flags,
                              std::initializer_list<std::string_view> formats) {
      if (std::ranges::count(formats, arguments_.format) > 0) return;
      for (const char* flag : flags) {
        if (chosen.count(flag) == 0) continue;
        throw InputError("{} is for --format {}", flag,
                         fmt::format("{}", fmt::join(formats, " or ")));
      }
    };
    only_for({"--output", "--all-heads", "--states", "--steps", "--external-data"}, {"onnx"});
    only_for({"--layer"}, {"vectors", "transformers", "npy", "parquet"});
    only_for({"--users", "--set"}, {"npy", "parquet"});
    only_for({"--since"}, {"delta"});
    if (arguments_.format == "delta" && arguments_.since.empty()) {
      throw InputError("--format delta needs --since, the model that it starts from");
    }
  }

  CLI::App& add_command(Command command, const std::string& name, const std::string& purpose,
                        const std::string& example) {
    CLI::App& app = *app_.add_subcommand(name, purpose);
    names_.push_back(name);
    app.callback([this, command] { arguments_.command = command; });
    app.footer("Example:\n  " + example);
    if (command == Command::kDoctor || command == Command::kCompact || command == Command::kRun) {
      return app;
    }
    app.add_option("--set", arguments_.settings,
                   "Change a key of the config; an empty value removes it")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    if (command == Command::kPlan || command == Command::kPrepare || command == Command::kExport) {
      return app;
    }
    add_count(app, "--threads", arguments_.threads, kMostThreads,
              "Threads for each worker (default: its share of the cores, up to 8)");
    app.add_option("--device", device_,
                   "Where to compute (default: auto, which takes GPUs if they work)")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
        ->type_name("");
    app.add_flag("--tf32", arguments_.tf32,
                 "Let a GPU's products round to 10 bits, for its tensor cores");
    app.add_flag("--bf16", arguments_.bf16,
                 "Let them round to bfloat16, which is faster still; weights and sums stay float32")
        ->excludes("--tf32");
    return app;
  }

  void add_prepare() {
    CLI::App& app =
        add_command(Command::kPrepare, "prepare",
                    "Read and encode a config's data for later runs, and describe it",
                    "troupe prepare configs/classify_lstm.yaml --set data.train=train.txt");
    app.add_option("CONFIG", arguments_.subject, "A YAML config")->required()->type_name("");
    add_count(app, "--threads", arguments_.threads, kMostThreads,
              "Threads for each worker (default: its share of the cores)");
    add_workers(app);
    app.get_option("--workers")
        ->description("Processes that read (default: 1, or all that the hosts have room for)");
    app.add_flag("--json", arguments_.as_json, "Print one JSON object");
  }

  void add_run() {
    CLI::App& app = add_command(
        Command::kRun, "run",
        "Start a program of the C++ API as a job, watch its ranks, and restart it if one is lost",
        "troupe run --workers 4 --servers 1 -- ./tree_lstm trees.txt runs/trees");
    app.add_option("PROGRAM", strays_, "After --, the program and its arguments")->type_name("");
    add_workers(app);
    app.get_option("--workers")
        ->description("Processes that compute (default: 1, or all that the hosts have room for)");
    add_servers(app);
    app.add_option("--timeout", arguments_.timeout_s,
                   "Seconds after which a job that gets no further is ended (default: 600)")
        ->check(CLI::Range(0.1, 1e8).description(""))
        ->type_name("S");
    app.add_option("--max-restarts", arguments_.max_restarts,
                   "How often a broken job is started again (default: 3)")
        ->check(CLI::Range(0, kMostRestarts).description(""))
        ->type_name("N");
  }

  /// A program's words go past the parser, which would split some and take others for flags.
  std::span<char* const> take_program(std::span<char* const> words) {
    if (words.size() < 2 || words[1] != std::string_view("run")) return words;
    const auto dashes = std::ranges::find(words, std::string_view("--"));
    if (dashes != words.end()) arguments_.program.assign(dashes + 1, words.end());
    return {words.begin(), dashes};
  }

  void add_sweep() {
    CLI::App& app = add_command(
        Command::kSweep, "sweep",
        "Train every combination of some values, and rank the runs; it goes on where it stopped",
        "troupe sweep configs/classify_lstm.yaml --out runs/grid \\\n"
        "      --set data.train=train.txt --set data.dev=dev.txt \\\n"
        "      --vary train.optimizer.adam.rate=0.002,0.006 --vary "
        "model.states.lstm.hidden=64,128");
    app.add_option("CONFIG", arguments_.subject, "A YAML config")->required()->type_name("");
    app.add_option("--out", arguments_.out, "The folder for the runs' folders")
        ->required()
        ->type_name("DIR");
    app.add_option("--vary", arguments_.variations, "A key of the config, and its values")
        ->required()
        ->type_name("KEY=A,B,C")
        ->allow_extra_args(false);
    app.add_flag("--overwrite", arguments_.overwrite, "Train again the runs that are there");
    app.add_flag("--json", arguments_.as_json, "Print a JSON object for each run");
    add_workers(app);
    add_servers(app);
  }

  void add_export() {
    CLI::App& app = add_command(Command::kExport, "export", "Write a model for another program",
                                "troupe export runs/first/model --format onnx --out first.onnx");
    add_model(app);
    app.add_option(
           "--format", arguments_.format,
           "An ONNX graph; vectors for word2vec, NumPy or as Parquet; an encoder in Hugging Face's "
           "layout; or the changes since an earlier model")
        ->required()
        ->check(CLI::IsMember({"onnx", "vectors", "npy", "parquet", "transformers", "delta"}))
        ->type_name("");
    app.add_option("--out", arguments_.out,
                   "The file to write, or for transformers and delta the folder")
        ->required()
        ->type_name("FILE");
    app.add_option("--layer", arguments_.layer,
                   "The layer to write (default: a recommender's items, or the first that fits)")
        ->type_name("NAME");
    app.add_option(
           "--users", arguments_.files,
           "For npy or parquet: write the vectors of the users in these events or histories")
        ->type_name("FILE")
        ->excludes("--layer");
    app.add_option("--since", arguments_.since, "For delta: the earlier model")->type_name("MODEL");
    app.add_option("--output", arguments_.onnx.output,
                   "For onnx: give this layer's rows instead of the logits")
        ->type_name("LAYER");
    app.add_flag("--all-heads", arguments_.onnx.has_all_heads,
                 "For onnx: give the logits of heads that need further inputs too")
        ->excludes("--output");
    app.add_flag("--states", arguments_.onnx.has_states,
                 "For onnx: take and give the recurrent states, to generate token by token");
    app.add_flag("--steps", arguments_.onnx.has_steps,
                 "For onnx: write a language model as a decoder is, as a start and a step graph")
        ->excludes("--output", "--states");
    app.add_flag("--external-data", arguments_.onnx.has_external_data,
                 "For onnx: keep the weights in FILE.data, as those over 2 GiB always are");
  }

  void add_compact() {
    CLI::App& app =
        add_command(Command::kCompact, "compact",
                    "Check a chain of exported deltas, and make the model that it leads to",
                    "troupe compact monday tuesday.delta wednesday.delta --out wednesday");
    add_model(app);
    app.add_option("DELTA", arguments_.files, "The deltas that follow it, in order")
        ->required()
        ->type_name("");
    app.add_option("--out", arguments_.out, "A new folder for the model")
        ->required()
        ->type_name("DIR");
  }

  void add_model(CLI::App& app) {
    app.add_option("MODEL", arguments_.subject, "The model/ folder of a run")
        ->required()
        ->type_name("");
  }

  void add_workers(CLI::App& app) {
    add_count(app, "--workers", arguments_.workers, kMostWorkers,
              "Processes that compute (default: one for each GPU, or 1, or all that the hosts or "
              "mpirun have room for)");
    CLI::Option* list = app.add_option("--hosts", arguments_.hosts,
                                       "The hosts to run on, each with its number of ranks")
                            ->type_name("A:2,B:2");
    app.add_option("--hostfile", arguments_.hostfile,
                   "The same from a file, with a line such as `A slots=2` for each")
        ->type_name("FILE")
        ->excludes(list);
  }

  void add_servers(CLI::App& app) {
    app.add_option("--servers", arguments_.servers,
                   "Processes that only hold parameters (default: 0)")
        ->check(CLI::Range(0, kMostWorkers).description(""))
        ->type_name("M");
  }

  static void add_count(CLI::App& app, const std::string& name, std::optional<int>& count, int most,
                        const std::string& help) {
    app.add_option(name, count, help)->check(CLI::Range(1, most).description(""))->type_name("N");
  }

  void check_command(const std::string& name) const {
    if (std::ranges::find(names_, name) != names_.end()) return;
    throw InputError("there is no command '{}'; {}", name, suggest(name, names_));
  }

  CLI::App app_{"Troupe trains models over ragged sequences and large embedding tables.", "troupe"};
  std::vector<std::string> names_;
  std::string device_;
  std::vector<std::string> strays_;
  Arguments arguments_;
};

}  // namespace

Arguments parse_arguments(std::span<char* const> words) { return Parser().parse(words); }

}  // namespace troupe::launcher
