#include <cstdlib>
#include <exception>
#include <iostream>

#include "dist/comm/mpi_transport.h"
#include "dist/comm/thread_transport.h"
#include "dist/train/plan_report.h"
#include "dist/train/predictor.h"
#include "dist/train/trainer.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "launcher/arguments.h"
#include "launcher/devices.h"
#include "launcher/doctor.h"
#include "launcher/machine.h"
#include "launcher/mpirun.h"

namespace troupe::launcher {
namespace {

using Command = Arguments::Command;

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void report(const std::exception& error) { std::cerr << fmt::format("error: {}\n", error.what()); }

void print(std::string_view text) {
  if (!(std::cout << text << std::flush)) throw Error("standard output could not be written");
}

void predict(const Arguments& arguments, Device& device) {
  Predictor predictor(arguments.subject, arguments.settings, device);
  const std::vector<Path> files =
      arguments.files.empty() ? std::vector<Path>{"-"} : data::expand_globs(arguments.files);
  for (const Path& file : files) {
    data::LineReader input(file == "-" ? File::standard_input() : File::open(file));
    predictor.predict(input, std::cout);
  }
}

/// For the commands that compute. Returns what rank 0 is to print.
std::string compute(const Arguments& arguments, comm::Communicator& ranks, Device& host) {
  Console console(std::cerr, terminal_columns());
  const auto [gpu, note] = choose_device(arguments, ranks);
  const Rank rank{ranks, gpu ? *gpu : host, host, console, note};
  if (arguments.command == Command::kTrain) {
    const TrainRequest request{arguments.subject, arguments.settings, arguments.out,
                               arguments.overwrite, arguments.servers};
    return train(request, rank) + "\n";
  }
  if (arguments.command == Command::kEval) {
    return evaluate({arguments.subject, arguments.settings, arguments.files}, rank) + "\n";
  }
  // It serves pipes, and has nothing to say on a machine without GPUs.
  if (!note.empty() && survey_gpus().count > 0) console.print(note);
  predict(arguments, rank.device);
  return "";
}

/// This rank's part of any command.
std::string run_command(const Arguments& arguments, comm::Communicator& ranks) {
  if (arguments.command == Command::kPrint) return arguments.text;
  if (arguments.command == Command::kDoctor) {
    run_doctor(std::cout);
    return "";
  }
  const std::unique_ptr<Device> host =
      make_cpu_device(arguments.threads.value_or(default_threads()));
  if (arguments.command != Command::kPlan) return compute(arguments, ranks, *host);
  const Cluster cluster{arguments.workers.value_or(1), arguments.servers};
  return report_plan({arguments.subject, arguments.settings, cluster, arguments.as_json}, *host);
}

Arguments arguments_of_rank(std::span<char* const> words, int ranks) {
  Arguments arguments = parse_arguments(words);
  if (!arguments.is_job() && arguments.command != Command::kPrint) {
    if (ranks > 1) throw InputError("{} runs in one process, without mpirun", words[1]);
  } else if (arguments.workers && *arguments.workers + arguments.servers != ranks) {
    throw InputError(
        "--workers is {}{}, but mpirun started {}", *arguments.workers,
        arguments.servers > 0 ? fmt::format(" and --servers is {}", arguments.servers) : "", ranks);
  }
  return arguments;
}

/// Returns the exit status if all ranks end alike, and throws if this one fails alone.
int run_rank(std::span<char* const> words, comm::Transport& transport) {
  comm::Communicator ranks(transport);
  try {
    Arguments arguments;
    ranks.agree("the arguments", [&] { arguments = arguments_of_rank(words, ranks.size()); });
    const std::string result = run_command(arguments, ranks);
    if (ranks.rank() == 0) print(result);
    return kDone;
  } catch (const comm::SharedError& error) {
    if (ranks.rank() == 0) report(error);
    return error.is_input_error() ? kBadInput : kFailed;
  } catch (const std::exception& error) {
    if (ranks.size() == 1) throw;
    throw Error("rank {}: {}", ranks.rank(), error.what());
  }
}

int run(std::span<char* const> words) {
  int status = kDone;
  const auto body = [&](comm::Transport& transport) { status = run_rank(words, transport); };
  if (comm::is_mpi_rank()) {
    // A kernel loaded at its first launch can wait behind NCCL for a stalled rank, for ever.
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    comm::run_on_mpi(body);
  } else if (const Ranks ranks = ranks_to_start(parse_arguments(words));
             ranks.count > 1 || !ranks.hosts.empty()) {
    status = run_under_mpirun(ranks, words.subspan(1));
  } else {
    comm::run_on_threads(1, body);  // Starting MPI takes half a second, and one worker needs none.
  }
  return status;
}

}  // namespace
}  // namespace troupe::launcher

int main(int argc, char** argv) {
  namespace launcher = troupe::launcher;
  try {
    return launcher::run({argv, argv + argc});
  } catch (const troupe::InputError& error) {
    launcher::report(error);
    return launcher::kBadInput;
  } catch (const std::exception& error) {
    launcher::report(error);
    return launcher::kFailed;
  }
}
