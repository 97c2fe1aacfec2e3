#include "dist/train/run_status.h"

#include "core/base/error.h"
#include "core/report/json.h"

namespace troupe {

std::optional<RunStatus> RunStatus::read(const Path& path) {
  if (!revalidate(path)) return std::nullopt;
  try {
    const Json json = Json::parse(read_file(path));
    RunStatus status{json.at("state"),       json.at("step"),
                     json.at("total_steps"), json.at("checkpoint_step"),
                     json.at("restarts"),    json.value("coordinator_port", 0)};
    for (const Json& rank : json.at("ranks")) {
      status.ranks.push_back({rank.at("role"), rank.at("host"), rank.at("pid")});
    }
    status.launch = json.value("launch", "");
    status.error = json.value("error", "");
    return status;
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string RunStatus::to_text() const {
  Json json{{"state", state},
            {"step", step},
            {"total_steps", total_steps},
            {"checkpoint_step", checkpoint_step},
            {"restarts", restarts}};
  if (coordinator_port != 0) json["coordinator_port"] = coordinator_port;
  json["ranks"] = Json::array();
  for (int rank = 0; const auto& [role, host, pid] : ranks) {
    json["ranks"].push_back({{"rank", rank++}, {"role", role}, {"host", host}, {"pid", pid}});
  }
  json["launch"] = launch;
  if (!error.empty()) json["error"] = readable(error);
  return json.dump() + "\n";
}

}  // namespace troupe
