#include "launcher/mpirun.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/environment.h"
#include "core/base/host.h"
#include "core/data/io/text.h"
#include "dist/comm/process_manager.h"
#include "launcher/machine.h"
#include "launcher/rank_arguments.h"

namespace troupe::launcher {
namespace {

constexpr const char* kSlurmNodesVariable = "SLURM_JOB_NUM_NODES";

std::string name_in(const std::string& entry) { return entry.substr(0, entry.find('=')); }

/// Adds those whose names are not there yet.
void add_missing(std::vector<std::string>& variables, const std::vector<std::string>& more) {
  for (const std::string& entry : more) {
    if (std::ranges::count(variables, name_in(entry), name_in) == 0) variables.push_back(entry);
  }
}

/// Inside an allocation, mpirun reaches other hosts by srun.
bool uses_srun(const Ranks& ranks) {
  return !ranks.hosts.empty() && environment(kSlurmNodesVariable);
}

/// This process's environment, without what would tie the new job to a job that it runs in.
std::vector<std::string> inherited_variables(const Ranks& ranks) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  std::erase_if(variables, [&](const std::string& entry) {
    if (entry.starts_with("TMPDIR=")) return uses_srun(ranks);
    // mpirun would spread a job for this machine over Slurm's allocation.
    if (entry.starts_with("SLURM_") && ranks.hosts.empty()) return true;
    return comm::is_process_manager_variable(entry);
  });
  return variables;
}

/// Open MPI's own files go to the scratch folder. A rank's may be far too large for memory.
std::vector<std::string> folder_settings(const Ranks& ranks, const std::string& scratch) {
  const std::string usual = temporary_folder();
  std::vector<std::string> settings{
      fmt::format("{}={}", kTemporaryVariable, temporary_folder("").string()),
      fmt::format("{}={}", comm::kScratchVariable, scratch)};
  if (!uses_srun(ranks)) {
    settings.push_back("TMPDIR=" + scratch);
    return settings;
  }
  // Slurm would make that TMPDIR on every node, and leave it. So mpirun gets TEMP, which it reads
  // next, and srun gives the daemons a TMPDIR again.
  const bool fits_in_list = usual.find_first_of(",'\"") == std::string::npos;
  settings.push_back("TEMP=" + scratch);
  settings.push_back("SLURM_EXPORT_ENV=ALL,TMPDIR=" + (fits_in_list ? usual : "/tmp"));
  return settings;
}

std::vector<std::string> slurm_settings(const Ranks& ranks) {
  // mpirun takes its slots from the first, which is 1 for a job that asked only for nodes or GPUs.
  return {fmt::format("SLURM_TASKS_PER_NODE={}(x{})", slot_count(ranks.hosts),
                      environment(kSlurmNodesVariable).value_or("")),
          "SLURM_OVERLAP=1"};  // The launcher may itself be in a step that has all the cores.
}

int ranks_on_this_host(const Ranks& ranks) {
  Hosts local = ranks.hosts;
  std::erase_if(local, [](const Host& host) { return !are_all_local({host}); });
  return ranks.hosts.empty() ? ranks.count : slot_count(local);
}

std::vector<std::string> mpi_settings(const Ranks& ranks) {
  // The ranks need no time to act on mpirun's signals: the coordinator tells them when to save.
  std::vector<std::string> settings{"OMPI_MCA_odls_base_sigkill_timeout=0"};
  if (!ranks.hosts.empty()) return settings;  // A cluster's MPI knows its own network best.
  // Shared memory alone halves the start-up time. Its single-copy mode needs ptrace rights, which
  // many containers withhold.
  settings.insert(settings.end(),
                  {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader",
                   "OMPI_MCA_btl_vader_single_copy_mechanism=none",
                   "OMPI_MCA_plm_rsh_agent=false",  // So that ssh need not be installed.
                   fmt::format("OMPI_MCA_mpi_yield_when_idle={:d}", ranks.count > usable_cores())});
  // mpirun's messages are not held back then. They help only where it may fail to reach a host.
  if (ranks.run_a_program) {
    settings.insert(settings.end(),
                    {"OMPI_MCA_orte_execute_quiet=1", "PRTE_MCA_prte_execute_quiet=1"});
  }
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
  add_missing(command.variables, variables_for_arguments(arguments));
  if (ranks.needs_mpi()) {
    command.scratch = std::make_unique<comm::ScratchFolder>(ranks_on_this_host(ranks));
    command.holds_messages = !ranks.run_a_program;
    add_missing(command.variables, folder_settings(ranks, command.scratch->path()));
  }
  if (uses_srun(ranks)) add_missing(command.variables, slurm_settings(ranks));
  add_missing(command.variables, inherited_variables(ranks));
  if (ranks.needs_mpi()) {
    add_missing(command.variables, mpi_settings(ranks));
    add_missing(command.variables, {fmt::format("{}={}", kColumnsVariable, terminal_columns())});
    command.words = mpirun_words(ranks, command.variables);
  }
  command.words.push_back(this_program());
  return command;
}

CommandLine probe_for(const Host& host) {
  CommandLine command = command_for({.hosts = {{host.name}}}, {}, {});
  command.words.emplace_back(kProbeFlag);
  return command;
}

}  // namespace troupe::launcher
