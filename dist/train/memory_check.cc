#include "dist/train/memory_check.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/base/cgroup.h"
#include "core/base/host.h"
#include "core/config/document.h"
#include "core/report/figures.h"
#include "dist/plan/forecast.h"

namespace troupe {
namespace {

constexpr std::string_view kMemoryCheck = "the check of the memory";

/// Host memory in bytes: that of a worker, and that of a server.
using Needs = std::array<double, 2>;

Needs needs_of_scoring(const Job& job, const Plan& plan, bool is_on_cpu) {
  Needs needs{};
  for (int parameter = 0; parameter < std::ssize(job.inventory()); ++parameter) {
    const Residence residence = plan.residences[parameter];
    if (residence == Residence::kFile || (!is_on_cpu && residence != Residence::kHost)) continue;
    const ParameterSpec& spec = job.inventory()[parameter].spec;
    auto bytes = static_cast<double>(size_of(spec.dtype));
    for (const Index size : job.saved_weights()->shape_of(spec.name)) {
      bytes *= static_cast<double>(size);
    }
    needs.front() += bytes / plan.parts(parameter);
  }
  return needs;
}

Needs needs_of(const Job& job, const Plan& plan, KeyCount keys, Rank rank) {
  if (job.saved_weights() != nullptr) return needs_of_scoring(job, plan, rank.device.is_host());
  const Forecast all = forecast(job, plan, rank.host, keys);
  return {rank.device.is_host() ? all.memory(true) : all.base_bytes + all.host_table_bytes,
          all.memory(false)};
}

void check_host(const Needs& needs, Cluster cluster, const comm::Communicator& ranks) {
  double needed = 0;
  int count = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (!ranks.is_on_this_host(rank)) continue;
    needed += cluster.is_worker(rank) ? needs.front() : needs.back();
    ++count;
  }
  const Index physical = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const Index limit = std::min(physical, cgroup_memory_limit().value_or(physical));
  if (needed <= static_cast<double>(limit)) return;
  throw InputError(
      "the job would take {} of memory on {}, in {} rank{}, and {} {}. `troupe plan` shows where "
      "it goes. Use more hosts or a smaller model, keep tables in files with "
      "cluster.host_tables_mb, or pass --set cluster.check_memory=false to try all the same",
      format_bytes(needed), host_name(), count, count == 1 ? "" : "s",
      limit < physical ? "its cgroup allows" : "that host has",
      format_bytes(static_cast<double>(limit)));
}

void check_table_folder(const Job& job) {
  const Path& folder = job.options().table_folder;
  if (::access((folder / ".").c_str(), W_OK) == 0) return;
  job.document().locations.fail("cluster.table_folder", "{} is no folder that can be written to",
                                folder.string());
}

}  // namespace

void check_memory(const Job& job, const Rendezvous& rendezvous, Rank rank) {
  if (std::ranges::count(rendezvous.plan.residences, Residence::kFile) > 0) {
    rank.ranks.agree(kMemoryCheck, [&] { check_table_folder(job); });
  }
  if (!job.document().config.cluster().check_memory()) return;
  const auto check = [&](KeyCount keys) {
    Needs needs{};
    rank.ranks.agree(kMemoryCheck, [&] {
      if (rank.ranks.rank() == 0) needs = needs_of(job, rendezvous.plan, keys, rank);
    });
    rank.ranks.allreduce(needs, kMemoryCheck);
    rank.ranks.agree(kMemoryCheck, [&] { check_host(needs, rendezvous.plan.cluster, rank.ranks); });
  };
  // Counting a table's keys reads all the data, which a job that fits in any case is spared.
  try {
    check(KeyCount::kAllDistinct);
  } catch (const comm::SharedError&) {
    check(KeyCount::kCounted);
  }
}

}  // namespace troupe
