#include "core/data/formats/event_log.h"

#include <memory_resource>

#include "core/base/error.h"
#include "core/base/host.h"
#include "core/data/formats/packed_record.h"

namespace troupe::data {
namespace {

// A key is the length of the user's name, the name and the time, each so that bytes sort rightly.
constexpr int kNameLengthBytes = 4;
constexpr int kWholeTimeBytes = 8;
constexpr int kBillionthsBytes = 4;
constexpr std::uint64_t kTimeBias = std::uint64_t{1} << 63;

void append_big_endian(std::uint64_t number, int bytes, std::string& key) {
  while (bytes-- > 0) key.push_back(static_cast<char>(number >> 8 * bytes));
}

std::uint64_t read_big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

void write_event_key(std::string_view user, Instant time, std::string& key) {
  key.clear();
  append_big_endian(user.size(), kNameLengthBytes, key);
  key += user;
  append_big_endian(time.whole + kTimeBias, kWholeTimeBytes, key);
  append_big_endian(time.billionths, kBillionthsBytes, key);
}

std::pair<std::string_view, Instant> read_event_key(std::string_view key) {
  const std::string_view user =
      key.substr(kNameLengthBytes, read_big_endian(key.substr(0, kNameLengthBytes)));
  const std::string_view time = key.substr(kNameLengthBytes + user.size());
  return {user,
          {static_cast<std::int64_t>(read_big_endian(time.substr(0, kWholeTimeBytes)) - kTimeBias),
           static_cast<std::int64_t>(read_big_endian(time.substr(kWholeTimeBytes)))}};
}

}  // namespace

EventLog::EventLog(std::size_t memory) : sorter_(temporary_folder(), memory) {}

Instant EventLog::time_of(std::string_view text) {
  const std::optional<Instant> number = Instant::of_number(text);
  const Instant time = number ? *number : Instant::of(text);
  // Numbers may count milliseconds, and would then all come after the dates.
  if (has_dates_.value_or(!number) != !number) {
    throw InputError("the time '{}' is a {}, and the times before it were not", text,
                     number ? "number" : "date");
  }
  has_dates_ = !number;
  return time;
}

void EventLog::add(const RecordBatch& events) {
  std::string key;
  std::string record;
  for (Index row = 0; row < events.size(); ++row) {
    record.clear();
    pack_record(events, row, record);
    const std::string_view user = packed_entry(record, kUser);
    try {
      if (user.empty()) throw InputError("the event has no user");
      if (packed_entry(record, kItem).empty()) throw InputError("the event has no item");
      write_event_key(user, time_of(packed_entry(record, kTime)), key);
    } catch (const InputError& error) {
      events.fail(row, error.what());
    }
    sorter_.add(key, record);
  }
}

void EventLog::for_each_history(const Visitor& visit) && {
  std::string user;
  std::vector<Event> history;
  std::pmr::monotonic_buffer_resource records;
  std::size_t bytes = 0;
  const auto hand_over = [&] {
    if (!history.empty()) visit(user, history);
    history.clear();
    records.release();
    bytes = 0;
  };
  std::move(sorter_).finish([&](std::string_view key, std::string_view record) {
    const auto [name, time] = read_event_key(key);
    if (name != user) {
      hand_over();
      user = name;
    }
    bytes += sizeof(Event) + record.size();
    if (bytes > kLongestHistoryMib << 20) {
      throw InputError("the events of the user '{}' take more than the limit of {} MiB", user,
                       kLongestHistoryMib);
    }
    char* const copy = static_cast<char*>(records.allocate(record.size(), 1));
    history.push_back({time, {copy, record.copy(copy, record.size())}});
  });
  hand_over();
}

}  // namespace troupe::data
