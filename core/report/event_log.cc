// A record is its length as 8 bytes, their checksum, an Event, and its checksum.

#include "core/report/event_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/crc.hpp>
#include <chrono>
#include <cstring>

#include "core/base/activity.h"
#include "core/base/error.h"
#include "core/base/seconds.h"
#include "core/report/events.pb.h"

namespace troupe::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".troupe";
constexpr std::size_t kHeadBytes = 12;
constexpr std::size_t kTailBytes = 4;

template <class Number>
std::string bytes_of(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

/// CRC-32C, masked as TensorFlow's records have it.
std::string checksum_of(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes_of(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xA282EAD8U);
}

std::string framed(const std::string& payload) {
  const std::string length = bytes_of(std::uint64_t{payload.size()});
  return length + checksum_of(length) + payload + checksum_of(payload);
}

double now() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

std::string record_of(Event event) {
  event.set_wall_time(now());
  return framed(event.SerializeAsString());
}

/// The start of a session makes TensorBoard forget the steps that it has read from then on.
std::string opening() {
  Event version;
  version.set_file_version("brain.Event:2");
  Event start;
  start.mutable_session_log()->set_status(Event::SessionLog::START);
  return record_of(version) + record_of(start);
}

/// Up to the first that is damaged, as the last may be by a kill.
std::string kept_records(std::string_view records, const EventLog::Filter& keeps) {
  std::string kept;
  Event event;
  while (records.size() >= kHeadBytes + kTailBytes) {
    note_progress();
    std::uint64_t length = 0;
    std::memcpy(&length, records.data(), sizeof(length));
    const std::string payload(records.substr(kHeadBytes, length));
    const std::string record = framed(payload);
    if (!records.starts_with(record) || !event.ParseFromString(payload)) break;
    records.remove_prefix(record.size());
    const auto& values = event.summary().value();
    if (!values.empty() && keeps(event.step(), values[0].tag())) kept += record;
  }
  return kept;
}

File start_file(const Path& folder, const EventLog::Filter& keeps) {
  std::vector<Path> earlier = EventLog::files_in(folder);
  // After a clock has stepped back, the last name need not be the last file.
  std::erase_if(earlier, [](const Path& file) { return fs::is_empty(file); });
  const Path path = folder / fmt::format("{}{:.6f}{}", kPrefix, now(), kSuffix);
  // Under a draft's name that TensorBoard does not read, so that a kill leaves one whole file.
  const Path draft = new_draft_name(folder / "events");
  File::create(draft).write(
      opening() + (earlier.empty() ? "" : kept_records(read_file(earlier.back()), keeps)));
  std::error_code failure;
  fs::rename(draft, path, failure);
  // A TensorBoard that is following a file never gets past its removal.
  for (const Path& file : earlier) {
    if (!failure) fs::resize_file(file, 0, failure);
  }
  if (failure) throw Error("{}: {}", path.string(), failure.message());
  return File::append(path);
}

}  // namespace

std::vector<Path> EventLog::files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code no_folder;
  for (const auto& entry : fs::directory_iterator(folder, no_folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

EventLog::EventLog(const Path& folder, const Filter& keeps) : file_(start_file(folder, keeps)) {}

void EventLog::add(Index step, const Scalars& scalars) {
  Event event;
  event.set_step(step);
  for (const auto& [tag, value] : scalars) {
    Event::Summary::Value& entry = *event.mutable_summary()->add_value();
    entry.set_tag(tag);
    entry.set_simple_value(static_cast<float>(value));
  }
  file_.write(record_of(std::move(event)));
}

}  // namespace troupe::report
