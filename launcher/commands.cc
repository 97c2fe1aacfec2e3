#include "launcher/commands.h"

#include <exception>
#include <iostream>

#include "core/config/configured_model.h"
#include "core/config/idle_keys.h"
#include "core/export/export.h"
#include "core/model/predictor.h"
#include "dist/plan/plan_report.h"
#include "dist/train/data_preparation.h"
#include "dist/train/run_folder.h"
#include "dist/train/trainer.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "launcher/caller.h"
#include "launcher/doctor.h"
#include "launcher/machine.h"

namespace troupe::launcher {
namespace {

using control::Ending;
using Command = Arguments::Command;

Ending done(std::string text) { return {Ending::Kind::kDone, std::move(text), /*is_shared=*/true}; }

void warn(const data::Warnings& warnings) {
  for (const std::string& warning : warnings) Console(std::cerr).print("warning: " + warning);
}

void predict(const Arguments& arguments, Device& device) {
  const ConfiguredModel model = load_model(arguments.subject, arguments.settings);
  const data::Warnings idle =
      config::idle_keys(model.document, *model.network, config::Command::kPredict);
  const PredictOptions options{arguments.top_k,
                               {arguments.prints_scores, arguments.as_json, arguments.prints_inputs,
                                arguments.output_layer, arguments.prints_spans},
                               arguments.keeps_going,
                               arguments.candidates,
                               {arguments.users.begin(), arguments.users.end()}};
  Inference inference(model, weights_file(arguments.subject), Runner::Purpose::kPredict, device,
                      options.only_value(*model.network));
  Predictor predictor(model, inference, options);
  warn(idle);
  predictor.predict_files(
      arguments.files.empty() ? std::vector<Path>{"-"} : data::expand_globs(arguments.files),
      std::cout, warn);
  warn(predictor.warnings());
}

std::string export_as_asked(const Arguments& arguments) {
  using enum VectorOptions::Format;
  const std::string& format = arguments.format;
  if (format == "onnx") return export_onnx(arguments.subject, arguments.out, arguments.onnx);
  if (format == "delta") return export_delta(arguments.subject, arguments.out, arguments.since);
  if (format == "transformers") {
    return export_transformers(arguments.subject, arguments.out, arguments.layer);
  }
  const auto binary = format == "npy" ? kNumPy : kParquet;
  return export_vectors(arguments.subject, arguments.out,
                        {format == "vectors" ? kWord2vec : binary, arguments.layer,
                         data::expand_globs(arguments.files), arguments.settings});
}

void export_model(const Arguments& arguments) {
  namespace fs = std::filesystem;
  const Path out = arguments.out;
  if (out == "-") throw InputError("--out -: export writes a file, not to standard output");
  for (std::error_code not_there; const Path& own : model_files(arguments.subject)) {
    if (!fs::equivalent(own, out, not_there)) continue;
    throw InputError("--out {}: that is part of the model", arguments.out);
  }
  if (arguments.format != "transformers" && arguments.format != "delta" && out.has_parent_path() &&
      !fs::is_directory(out.parent_path())) {
    throw InputError("--out {}: there is no folder {}", arguments.out, out.parent_path().string());
  }
  Console(std::cerr).print(export_as_asked(arguments));
}

TrainRequest request_of(const Arguments& arguments, const Briefing& briefing) {
  TrainRequest request{arguments.subject, arguments.settings, arguments.out,    EarlierRun::kRefuse,
                       arguments.servers, briefing.restarts,  arguments.profile};
  request.launch = briefing.launch;
  // Once the ranks had joined, the folder was found free, so what is there now is their own.
  if (arguments.overwrite || briefing.restarts > 0) request.earlier_run = EarlierRun::kOverwrite;
  if (arguments.resume) request.earlier_run = EarlierRun::kResume;
  if (briefing.reached == control::Stage::kTraining) {
    // The user's own file may have been edited since.
    request.config = RunPaths{request.out}.config();
    request.settings.clear();
    request.has_trained = true;
    request.earlier_run = EarlierRun::kResume;
  }
  return request;
}

DeviceRequest device_request_of(const Arguments& arguments) {
  DeviceRequest request{.kind = arguments.device, .servers = arguments.servers};
  if (arguments.tf32) request.products = ProductPrecision::kTf32;
  if (arguments.bf16) request.products = ProductPrecision::kBfloat16;
  if (arguments.command == Command::kPredict) request.predicts_with = arguments.subject;
  return request;
}

Referee referee_of(const Surroundings& around) {
  if (!around.briefing) return ask_caller;
  return std::bind_front(&control::Member::ends_after, around.member);
}

/// For the commands that compute.
Ending compute(const Arguments& arguments, const Surroundings& around, Device& host, int cores) {
  Console console(std::cerr, terminal_columns());
  const auto [gpu, note] = choose_device(device_request_of(arguments), around.ranks);
  const Referee referee = referee_of(around);
  const Rank rank{around.ranks,
                  gpu ? *gpu : host,
                  host,
                  console,
                  around.requests,
                  note,
                  around.member,
                  {cores, arguments.threads.value_or(usable_cores())},
                  arguments.has_caller ? &referee : nullptr};
  if (arguments.command == Command::kPrepare) {
    return done(prepare_data({arguments.subject, arguments.settings, arguments.as_json}, rank));
  }
  if (arguments.command == Command::kTrain) {
    const TrainResult result =
        train(request_of(arguments, around.briefing.value_or(Briefing())), rank);
    return result.was_stopped ? Ending{Ending::Kind::kStopped, "", /*is_shared=*/true}
                              : done(result.summary + "\n");
  }
  if (arguments.command == Command::kEval) {
    return done(
        evaluate({arguments.subject, arguments.settings, arguments.files, arguments.by_class},
                 rank) +
        "\n");
  }
  // It serves pipes, and has nothing to say on a machine without GPUs.
  if (!note.empty() && survey_gpus().count > 0) console.print(note);
  predict(arguments, rank.device);
  return done("");
}

Ending dispatch(const Arguments& arguments, const Surroundings& around) {
  if (arguments.command == Command::kPrint) return done(arguments.text);
  if (arguments.command == Command::kDoctor) {
    run_doctor(std::cout);
    return done("");
  }
  if (arguments.command == Command::kExport) {
    export_model(arguments);
    return done("");
  }
  if (arguments.command == Command::kCompact) {
    const std::vector<Path> deltas(arguments.files.begin(), arguments.files.end());
    Console(std::cerr).print(compact_deltas(arguments.subject, deltas, arguments.out));
    return done("");
  }
  const int cores = arguments.threads.value_or(share_of_cores(around.ranks));
  const std::unique_ptr<Device> host =
      make_cpu_device(arguments.threads.value_or(default_threads(cores)));
  if (arguments.command != Command::kPlan) return compute(arguments, around, *host, cores);
  const Cluster cluster{arguments.workers.value_or(1), arguments.servers};
  return done(report_plan(
      {arguments.subject, arguments.settings, cluster, arguments.as_json, arguments.graph, cores},
      *host));
}

Arguments arguments_of_rank(std::span<char* const> words, const Surroundings& around) {
  Arguments arguments = parse_arguments(words);
  const int ranks = around.ranks.size();
  if (around.briefing) {
    arguments.servers = around.briefing->servers;
  } else if (arguments.command == Command::kSweep) {
    throw InputError("sweep starts its own ranks, without mpirun; give it --workers or --hosts");
  } else if (!arguments.is_job() && arguments.command != Command::kPrint) {
    if (ranks > 1) throw InputError("{} runs in one process, without mpirun", words[1]);
  } else if (arguments.workers && *arguments.workers + arguments.servers != ranks) {
    throw InputError(
        "--workers is {}{}, but mpirun started {}", *arguments.workers,
        arguments.servers > 0 ? fmt::format(" and --servers is {}", arguments.servers) : "", ranks);
  }
  return arguments;
}

}  // namespace

Ending run_command(std::span<char* const> words, const Surroundings& surroundings) {
  using enum Ending::Kind;
  comm::Communicator& ranks = surroundings.ranks;
  const std::string who = ranks.size() == 1 ? "" : fmt::format("rank {}: ", ranks.rank());
  try {
    Arguments arguments;
    ranks.agree("the arguments", [&] { arguments = arguments_of_rank(words, surroundings); });
    return dispatch(arguments, surroundings);
  } catch (const comm::SharedError& error) {
    return {error.is_input_error() ? kBadInput : kWouldRepeat, error.what(), /*is_shared=*/true};
  } catch (const InputError& error) {
    return {kBadInput, who + error.what()};
  } catch (const std::exception& error) {
    return {kBroken, who + error.what()};
  }
}

}  // namespace troupe::launcher
