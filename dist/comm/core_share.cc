#include "dist/comm/core_share.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/host.h"

namespace troupe::comm {

int share_of_cores(Communicator& ranks, std::span<const int> cores, std::optional<Index> quota) {
  constexpr std::string_view kWhat = "the sharing of the cores";
  std::string mask(cores.empty() ? 0 : std::ranges::max(cores) + 1, '0');
  for (const int core : cores) mask[core] = '1';
  const std::string host = host_name() + " ";
  std::vector<std::string> masks = ranks.allgather_text(host + mask, kWhat);
  std::erase_if(masks, [&](const std::string& other) { return !other.starts_with(host); });

  double share = 1e-9;  // Or six thirds might come to less than two.
  for (const int core : cores) {
    const auto has_it = [at = host.size() + core](const std::string& other) {
      return at < other.size() && other[at] == '1';
    };
    share += 1.0 / static_cast<double>(std::ranges::count_if(masks, has_it));
  }
  const auto whole = static_cast<Index>(share);
  return static_cast<int>(quota ? std::min(whole, *quota / std::ssize(masks)) : whole);
}

}  // namespace troupe::comm
