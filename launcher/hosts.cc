#include "launcher/hosts.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "core/base/host.h"
#include "core/base/parse.h"
#include "core/data/io/line_reader.h"
#include "core/data/io/text.h"

namespace troupe::launcher {
namespace {

constexpr int kMostSlots = 4096;

/// mpirun hands the name to ssh, so it must not look like an option or hold a shell's signs.
bool is_host_name(std::string_view name) {
  const auto is_allowed = [](unsigned char sign) {
    return std::isalnum(sign) != 0 ||
           std::string_view("-_.@").find(static_cast<char>(sign)) != std::string::npos;
  };
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, is_allowed);
}

void add_host(std::string_view entry, Hosts& hosts) {
  const std::size_t colon = entry.find(':');
  const std::string name(entry.substr(0, colon));
  const int slots =
      colon == std::string::npos ? 1 : parse<int>(entry.substr(colon + 1)).value_or(0);
  if (!is_host_name(name) || slots < 1 || slots > kMostSlots) {
    throw InputError("expected HOST or HOST:RANKS, with 1 to {} ranks, got '{}'", kMostSlots,
                     entry);
  }
  const auto known = std::ranges::find(hosts, name, &Host::name);
  (known == hosts.end() ? hosts.emplace_back(Host{name, 0}) : *known).slots += slots;
}

}  // namespace

Hosts parse_hosts(std::string_view list) {
  Hosts hosts;
  try {
    data::TokenViews entries;
    data::split_list(list, entries);
    for (const std::string_view entry : entries) add_host(entry, hosts);
  } catch (const InputError& error) {
    throw InputError("--hosts: {}", error.what());
  }
  if (hosts.empty()) throw InputError("--hosts names no host");
  return hosts;
}

Hosts read_hostfile(const Path& path) {
  constexpr std::string_view kSlots = "slots=";
  data::LineReader reader(path);
  Hosts hosts;
  for (std::string line; reader.next(line);) {
    data::Tokens words = data::split_words(line.substr(0, line.find('#')));
    // Open MPI's files may have it, and no more ranks than slots are ever started.
    std::erase_if(words, [](const std::string& word) {
      return word.starts_with("max_slots=") || word.starts_with("max-slots=");
    });
    if (words.empty()) continue;
    if (words.size() > 2 || (words.size() == 2 && !words[1].starts_with(kSlots))) {
      reader.fail("expected a host and perhaps slots=RANKS, got '{}'", line);
    }
    reader.blame([&] {
      add_host(words.size() == 1 ? words[0] : words[0] + ":" + words[1].substr(kSlots.size()),
               hosts);
    });
  }
  if (hosts.empty()) throw InputError("{}: the file names no host", path.string());
  return hosts;
}

int slot_count(const Hosts& hosts) {
  return std::accumulate(hosts.begin(), hosts.end(), 0,
                         [](int sum, const Host& host) { return sum + host.slots; });
}

bool are_all_local(const Hosts& hosts) {
  return std::ranges::all_of(hosts, [own = host_name()](const Host& host) {
    return host.name == "localhost" || host.name == "127.0.0.1" || host.name == own;
  });
}

}  // namespace troupe::launcher
