#include "dist/train/profile_report.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/base/seconds.h"
#include "core/report/json.h"

namespace troupe {
namespace {

using profile::Category;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::string_view kTheProfile = "the profile";
constexpr std::array kCategoryNames{"op", "work", "wait"};

const char* name_of(Category category) {
  return kCategoryNames.at(static_cast<std::size_t>(category));
}

/// A rank is a process of the trace, and an actor is a thread. The events have commas between them.
std::string events_of(const Profile& profile, int rank) {
  const auto label = [&](std::string_view kind, int thread, std::string_view name) {
    return Json{
        {"ph", "M"}, {"name", kind}, {"pid", rank + 1}, {"tid", thread}, {"args", {{"name", name}}}}
        .dump();
  };
  // No two threads of a trace may have one number, and 0 means the idle process.
  constexpr int kMostTracks = 100;
  int thread = (rank + 1) * kMostTracks;
  std::string text = label("process_name", thread, fmt::format("rank {}", rank));
  for (const profile::Track& track : profile.tracks) {
    text += ",\n" + label("thread_name", ++thread, track.name());
    for (const auto& [key, start, length, operations] : track.events()) {
      text += fmt::format(
          R"(,{}{{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}{}}})",
          '\n', name_of(key->first), Json(key->second).dump(), rank + 1, thread,
          Microseconds(start - profile.start).count(), Microseconds(length).count(),
          operations > 0 ? fmt::format(R"(,"args":{{"operations":{}}})", operations) : "");
    }
  }
  return text;
}

void write_trace(const Profile& mine, const Path& path, comm::Communicator& ranks) {
  std::string events = events_of(mine, ranks.rank());
  const std::vector<Index> sizes =
      ranks.allgather<Index>(std::array{std::ssize(events)}, kTheProfile);
  std::optional<FileReplacement> trace;
  ranks.agree(kTheProfile, [&] {
    if (ranks.rank() == 0) trace.emplace(path).file().write("{\"traceEvents\":[\n" + events);
  });
  // One rank at a time, so that rank 0 never holds the events of all.
  for (int sender = 1; sender < ranks.size(); ++sender) {
    comm::Round round;
    if (ranks.rank() == sender) round.send(0, std::span(events));
    if (trace) {
      events.resize(sizes[sender]);
      round.receive(sender, std::span(events));
    }
    ranks.run(std::move(round), kTheProfile);
    ranks.agree(kTheProfile, [&] {
      if (trace) trace->file().write(",\n" + events);
    });
  }
  ranks.agree(kTheProfile, [&] {
    if (!trace) return;
    trace->file().write("\n]}\n");
    trace->commit();
  });
}

/// For each actor, its name and the [category, name, calls, seconds, operations] of each kind of
/// span.
Json totals_of(const Profile& profile) {
  Json actors = Json::array();
  for (const profile::Track& track : profile.tracks) {
    Json spans = Json::array();
    for (const auto& [key, total] : track.totals()) {
      spans.push_back(
          {key.first, key.second, total.count, Seconds(total.time).count(), total.operations});
    }
    if (!spans.empty()) actors.push_back({{"name", track.name()}, {"spans", spans}});
  }
  return actors;
}

class Tables {
 public:
  explicit Tables(double seconds) : seconds_(seconds) {}

  void add_actor(int rank, const Json& actor) {
    std::array<double, kCategoryNames.size()> by_category{};
    for (const Json& span : actor.at("spans")) {
      const auto [category, name, calls, seconds, operations] =
          span.get<std::tuple<Category, std::string, Index, double, double>>();
      by_category.at(static_cast<std::size_t>(category)) += seconds;
      Line& line = lines_[{category, name}];
      line = {line.calls + calls, line.seconds + seconds, line.operations + operations};
      all_seconds_ += seconds;
    }
    const auto [ops, work, waits] = by_category;
    actors_ += fmt::format("\n{:>4}  {:<10}{:>10.3f}{:>19.3f}{:>10.3f}", rank,
                           actor.at("name").get<std::string>(), ops + work, waits,
                           std::max(seconds_ - ops - work - waits, 0.0));
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{}{}{}\n{:>4}  {:<10}{:>10}{:>19}{:>10}{}",
                       table(Category::kOp, "op, on all ranks"),
                       table(Category::kWork, "other work"),
                       table(Category::kWait, "waiting for other ranks over"), "rank", "actor",
                       "working", "waiting for ranks", "idle", actors_);
  }

 private:
  struct Line {
    Index calls = 0;
    double seconds = 0;
    double operations = 0;
  };

  [[nodiscard]] std::string table(Category category, std::string_view title) const {
    std::vector<std::pair<std::string, Line>> lines;
    for (const auto& [key, line] : lines_) {
      if (key.first == category) lines.emplace_back(key.second, line);
    }
    if (lines.empty()) return "";
    std::ranges::sort(lines, std::greater(), [](const auto& line) { return line.second.seconds; });
    const bool has_products =
        std::ranges::any_of(lines, [](const auto& line) { return line.second.operations > 0; });
    std::string text = fmt::format("\n{:<36}{:>10}{:>10}{:>8}{}\n", title, "calls", "seconds",
                                   "share", has_products ? "   GFLOP/s" : "");
    for (const auto& [name, line] : lines) {
      text += fmt::format("{:<36}{:>10}{:>10.3f}{:>7.1f}%", name, line.calls, line.seconds,
                          100 * line.seconds / all_seconds_);
      const double gigaflops = line.operations / line.seconds / 1e9;
      if (line.operations > 0) text += fmt::format("{:>10.1f}", gigaflops);
      text += '\n';
    }
    return text;
  }

  double seconds_;
  double all_seconds_ = 0;
  std::map<profile::Track::Key, Line> lines_;
  std::string actors_;
};

}  // namespace

void report_profile(const Profile& mine, const Path& trace_file, Rank rank) {
  std::string where =
      fmt::format("the trace is in {}, which ui.perfetto.dev opens", trace_file.string());
  try {
    write_trace(mine, trace_file, rank.ranks);
  } catch (const comm::SharedError& error) {
    where = fmt::format("warning: the trace was not written: {}", error.what());
  }
  const std::vector<std::string> all =
      rank.ranks.allgather_text(totals_of(mine).dump(), kTheProfile);
  if (rank.ranks.rank() != 0) return;
  Tables tables(Seconds(mine.end - mine.start).count());
  for (int number = 0; number < std::ssize(all); ++number) {
    for (const Json& actor : Json::parse(all[number])) tables.add_actor(number, actor);
  }
  rank.console.print(tables.text() + "\n\n" + where);
}

}  // namespace troupe
