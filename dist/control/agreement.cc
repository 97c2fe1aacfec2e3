#include "dist/control/agreement.h"

#include <fmt/ranges.h>

#include <map>
#include <string>
#include <vector>

namespace troupe::control {
namespace {

constexpr std::size_t kMostDifferences = 5;

std::vector<std::string> differences(const Join& first, const Join& other) {
  using Both = std::pair<std::string, std::string>;
  const Both neither{"not set", "not set"};
  std::map<std::string, Both> values;
  for (const Fact& fact : first.facts()) {
    values.try_emplace(fact.name(), neither).first->second.first = fact.value();
  }
  for (const Fact& fact : other.facts()) {
    values.try_emplace(fact.name(), neither).first->second.second = fact.value();
  }
  std::vector<std::string> found;
  for (const auto& [name, both] : values) {
    if (both.first == both.second) continue;
    found.push_back(fmt::format("{} is {} there and {} on rank 0", name, both.second, both.first));
  }
  if (found.size() > kMostDifferences) {
    found[kMostDifferences] = fmt::format("and {} more", found.size() - kMostDifferences);
    found.resize(kMostDifferences + 1);
  }
  return found;
}

}  // namespace

Frame settle(std::span<const Join> joins) {
  Frame answer;
  for (const Join& join : joins) {
    if (const std::vector<std::string> found = differences(joins.front(), join); !found.empty()) {
      answer.mutable_refusal()->set_reason(fmt::format("rank {} on {} differs from rank 0: {}",
                                                       join.rank(), join.process().host(),
                                                       fmt::join(found, "; ")));
      return answer;
    }
    *answer.mutable_start()->add_processes() = join.process();
  }
  *answer.mutable_start()->mutable_plan() = joins.front().plan();
  return answer;
}

}  // namespace troupe::control
