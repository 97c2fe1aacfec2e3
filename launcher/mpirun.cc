#include "launcher/mpirun.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/base/environment.h"
#include "core/base/host.h"
#include "core/data/text.h"
#include "launcher/machine.h"

namespace troupe::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kScratchVariable = "TROUPE_SCRATCH";

std::string name_in(const std::string& entry) { return entry.substr(0, entry.find('=')); }

/// Adds those whose names are not there yet.
void add_missing(std::vector<std::string>& variables, const std::vector<std::string>& more) {
  for (const std::string& entry : more) {
    if (std::ranges::count(variables, name_in(entry), name_in) == 0) variables.push_back(entry);
  }
}

std::vector<std::string> mpi_settings(const Ranks& ranks) {
  // The ranks need no time to act on mpirun's signals: the coordinator tells them when to save.
  std::vector<std::string> settings{
      "OMPI_MCA_odls_base_sigkill_timeout=0",
      "OMPI_MCA_orte_execute_quiet=1"};       // Not as --quiet, which Open MPI 5 refuses.
  if (!ranks.hosts.empty()) return settings;  // A cluster's MPI knows its own network best.
  // Shared memory alone halves the start-up time. Its single-copy mode needs ptrace rights, which
  // many containers withhold.
  settings.insert(settings.end(),
                  {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader",
                   "OMPI_MCA_btl_vader_single_copy_mechanism=none",
                   "OMPI_MCA_plm_rsh_agent=false",  // So that ssh need not be installed.
                   fmt::format("OMPI_MCA_mpi_yield_when_idle={:d}", ranks.count > usable_cores())});
  return settings;
}

std::vector<std::string> mpirun_words(const Ranks& ranks, std::span<const std::string> variables) {
  std::vector<std::string> words = data::split_words(
      fmt::format("mpirun -np {} --bind-to none --allow-run-as-root --stdin none", ranks.count));
  // Other hosts get only what is exported. By its name alone, a value stays out of command lines.
  for (const std::string& entry : variables) {
    if (name_in(entry) == kTemporaryVariable) continue;  // Each host has its own.
    if (entry.starts_with("TROUPE_") || entry.starts_with("NCCL_") ||
        entry.starts_with("CUDA_VISIBLE_DEVICES=")) {
      words.insert(words.end(), {"-x", name_in(entry)});
    }
  }
  if (ranks.hosts.empty()) {
    words.emplace_back("--oversubscribe");
    return words;
  }
  std::vector<std::string> entries;
  for (const auto& [name, slots] : ranks.hosts) {
    entries.push_back(fmt::format("{}:{}", name, slots));
  }
  words.insert(words.end(),
               {"--map-by", "slot", "--host", fmt::format("{}", fmt::join(entries, ","))});
  return words;
}

}  // namespace

CommandLine command_for(const Ranks& ranks, std::span<char* const> arguments,
                        std::vector<std::string> variables) {
  CommandLine command{.variables = std::move(variables)};
  if (ranks.needs_mpi()) {
    const Path parent = ::access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path();
    command.scratch = parent / ("troupe-" + random_word().substr(0, 12));
    // TMPDIR is for Open MPI's files. A rank's own may be far too large for memory.
    command.variables.push_back(
        fmt::format("{}={}", kTemporaryVariable, temporary_folder().string()));
    for (const char* name : {kScratchVariable, "TMPDIR"}) {
      command.variables.push_back(fmt::format("{}={}", name, command.scratch));
    }
  }
  for (char** entry = environ; *entry != nullptr; ++entry) add_missing(command.variables, {*entry});
  if (ranks.needs_mpi()) {
    add_missing(command.variables, mpi_settings(ranks));
    add_missing(command.variables, {fmt::format("{}={}", kColumnsVariable, terminal_columns())});
    command.words = mpirun_words(ranks, command.variables);
  }
  command.words.push_back(this_program());
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
  return command;
}

void use_scratch_folder() {
  const std::string scratch = environment(kScratchVariable).value_or("");
  if (::access(scratch.c_str(), W_OK) != 0) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
  ::setenv("OMPI_MCA_btl_vader_backing_directory", scratch.c_str(), 0);
}

}  // namespace troupe::launcher
