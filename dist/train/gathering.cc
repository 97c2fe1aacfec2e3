#include "dist/train/gathering.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "core/base/environment.h"
#include "dist/control/member.h"

namespace troupe {
namespace {

constexpr std::string_view kWhat = "the start";

std::string digest_of_program() {
  const MappedFile program(File::open("/proc/self/exe"));
  const std::span<const std::byte> bytes = program.bytes();
  return fmt::format("{:016x}",
                     hash_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

control::Join introduction(const Job& job, const Plan& proposal, int rank) {
  std::map<std::string, std::string> facts = config::flatten(job.model().document.config);
  // Hosts may have the same files in different places.
  std::erase_if(facts, [](const auto& fact) {
    return fact.first == "data.train" || fact.first == "data.dev.files" ||
           fact.first.ends_with(".subword_model");
  });
  const auto describe = [](const data::Dataset& dataset) {
    return fmt::format("{} examples with the hash {:016x}", dataset.size(), dataset.digest());
  };
  facts["the training data"] = describe(job.train_set());
  facts["the scored data"] = describe(job.dev_set());
  facts["the hash of the build of troupe"] = digest_of_program();
  facts["--servers"] = std::to_string(proposal.cluster.servers);

  control::Join join;
  join.set_rank(rank);
  join.mutable_process()->set_host(control::host_name());
  join.mutable_process()->set_pid(::getpid());
  for (const auto& [name, value] : facts) {
    control::Fact& fact = *join.add_facts();
    fact.set_name(name);
    fact.set_value(value);
  }
  for (const Placement placement : proposal.placements) {
    join.mutable_plan()->add_placements(static_cast<int>(placement));
  }
  join.mutable_plan()->mutable_is_on_host()->Add(proposal.is_on_host.begin(),
                                                 proposal.is_on_host.end());
  return join;
}

/// The launcher's, or else that of a coordinator that rank 0 starts.
control::Invitation find_coordinator(comm::Communicator& ranks, Gathering& gathering) {
  const std::vector<std::string> hosts = ranks.allgather_text(control::host_name(), kWhat);
  std::string text;
  ranks.agree(kWhat, [&] {
    if (ranks.rank() != 0) return;
    if (const std::optional<std::string> given = environment(control::kInvitationVariable)) {
      text = control::Invitation::parse(*given).to_text();
      return;
    }
    const bool is_local = std::ranges::count(hosts, hosts.front()) == ranks.size();
    gathering.coordinator = std::make_unique<control::Coordinator>(
        ranks.size(), is_local ? control::Reach::kThisMachine : control::Reach::kAllHosts);
    text = gathering.coordinator->invitation().to_text();
  });
  return control::Invitation::parse(ranks.allgather_text(text, kWhat).front());
}

}  // namespace

Gathering gather(const Job& job, Plan proposal, comm::Communicator& ranks) {
  if (ranks.size() == 1) return {std::move(proposal), {{control::host_name(), ::getpid()}}};

  Gathering gathering{.plan = {proposal.cluster}};
  const control::Invitation invitation = find_coordinator(ranks, gathering);
  gathering.port = invitation.port;
  gathering.job_name = invitation.job;
  // In two steps, so that nobody waits at the coordinator for a rank that cannot get there.
  std::unique_ptr<control::Member> member;
  control::Join mine;
  ranks.agree(kWhat, [&] {
    mine = introduction(job, proposal, ranks.rank());
    member = std::make_unique<control::Member>(invitation);
  });
  ranks.agree(kWhat, [&] {
    const control::Start start = member->join(mine, job.timeout());
    for (const control::Process& process : start.processes()) {
      gathering.processes.push_back({process.host(), process.pid()});
    }
    for (const int placement : start.plan().placements()) {
      gathering.plan.placements.push_back(static_cast<Placement>(placement));
    }
    gathering.plan.is_on_host.assign(start.plan().is_on_host().begin(),
                                     start.plan().is_on_host().end());
  });
  return gathering;
}

void check_shared(const Path& folder, const Gathering& gathering, comm::Communicator& ranks) {
  if (ranks.size() == 1) return;
  const Path mark = folder / ("." + gathering.job_name);
  std::optional<FileReplacement> draft;  // It is never committed, and so removes itself.
  ranks.agree(kWhat, [&] {
    if (ranks.rank() == 0) draft.emplace(mark);
  });
  ranks.agree(kWhat, [&] {
    if (::access(FileReplacement::draft_of(mark).c_str(), W_OK) == 0) return;
    throw InputError(
        "{}: {} does not see the folder that {} does; --out must be on a file system that all "
        "ranks share",
        folder.string(), gathering.processes[ranks.rank()].host, gathering.processes.front().host);
  });
}

}  // namespace troupe
