#include "dist/train/rendezvous.h"

#include <unistd.h>

#include <optional>

#include "core/base/checksum.h"
#include "core/base/host.h"
#include "core/config/sources.h"
#include "dist/control/attendance.h"
#include "dist/control/control.pb.h"

namespace troupe {
namespace {

constexpr std::string_view kTheStart = "the start";

Facts facts_of(const Job& job, Cluster cluster) {
  Facts facts = config::flatten(job.document().config);
  // Hosts may have the same files in different places.
  std::erase_if(facts, [](const auto& fact) { return config::is_path(fact.first); });
  facts.merge(job.data_facts());
  facts.merge(job.pretrained().facts());
  facts["the hash of the build of troupe"] = fmt::format("{:016x}", checksum_of_program());
  facts["--servers"] = std::to_string(cluster.servers);
  return facts;
}

/// A config may hold more text than a frame can.
std::string abridged(const std::string& text) {
  const std::string shown = excerpt(text);
  return shown == text ? text : fmt::format("{} (hash {:016x})", shown, hash_text(text));
}

control::Join handshake(const Job& job, const Plan& proposal) {
  control::Join join;
  for (const auto& [name, value] :
       proposal.cluster.ranks() > 1 ? facts_of(job, proposal.cluster) : Facts()) {
    control::Fact& fact = *join.add_facts();
    fact.set_name(abridged(name));
    fact.set_value(abridged(value));
  }
  for (const Placement placement : proposal.placements) {
    join.mutable_plan()->add_placements(static_cast<int>(placement));
  }
  for (const Residence residence : proposal.residences) {
    join.mutable_plan()->add_residences(static_cast<int>(residence));
  }
  return join;
}

}  // namespace

Rendezvous meet(const Job& job, const Plan& proposal, Rank rank) {
  if (rank.member == nullptr && rank.ranks.size() == 1) {
    return {proposal, {{host_name(), ::getpid()}}, 0, random_word()};
  }
  // Without a watch, the ranks need a coordinator only for this.
  control::Attendance brief;
  if (rank.member == nullptr) brief = control::attend(rank.ranks, {}, {});
  control::Member& member = rank.member == nullptr ? *brief.member : *rank.member;

  Rendezvous rendezvous{.plan = {proposal.cluster},
                        .port = rank.member == nullptr ? 0 : member.invitation().port,
                        .attempt = member.invitation().job};
  // In two steps, so that nobody waits at the coordinator for a rank that cannot get there.
  control::Join mine;
  rank.ranks.agree(kTheStart, [&] { mine = handshake(job, proposal); });
  rank.ranks.agree(kTheStart, [&] {
    const control::Start start = member.join(mine, rank.ranks.timeout());
    for (const control::Process& process : start.processes()) {
      rendezvous.processes.push_back({process.host(), process.pid()});
    }
    for (const int placement : start.plan().placements()) {
      rendezvous.plan.placements.push_back(static_cast<Placement>(placement));
    }
    for (const int residence : start.plan().residences()) {
      rendezvous.plan.residences.push_back(static_cast<Residence>(residence));
    }
  });
  return rendezvous;
}

void check_shared(const RunPaths& paths, comm::Communicator& ranks) {
  if (ranks.size() == 1) return;
  std::optional<FileReplacement> draft;  // It is never committed, and so removes itself.
  ranks.agree(kTheStart, [&] {
    if (ranks.rank() == 0) draft.emplace(paths.mark());
  });
  const Path mark = paths.folder / ranks.broadcast_text(
                                       draft ? draft->draft().filename().string() : "", kTheStart);
  const std::string first_host = ranks.broadcast_text(host_name(), kTheStart);
  ranks.agree(kTheStart, [&] {
    if (revalidate(mark) && ::access(mark.c_str(), W_OK) == 0) return;
    throw InputError(
        "{}: {} does not see the folder that {} does; --out must be on a file system that all "
        "ranks share",
        paths.folder.string(), host_name(), first_host);
  });
}

}  // namespace troupe
