#include "core/metrics/metric_state.h"

#include <type_traits>

#include "core/base/error.h"

namespace troupe {
namespace {

template <class Map>
auto& entry_named(Map& map, std::string_view name) {
  const auto found = map.find(name);
  return found != map.end() ? found->second : map[std::string(name)];
}

/// Writes plain values as they lie in memory, and a container as its size and its elements.
struct StateWriter {
  template <class T>
  void write(const T& value) {
    if constexpr (requires { value.second; }) {
      write(value.first);
      write(value.second);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else {
      write(value.size());
      for (const auto& element : value) write(element);
    }
  }

  std::string bytes;
};

struct StateReader {
  template <class T>
  T read() {
    T value{};
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (bytes.size() < sizeof(T)) throw Error("another rank's scores are cut short");
      bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
      bytes.remove_prefix(sizeof(T));
    } else if constexpr (requires { value.second; }) {
      value.first = read<typename T::first_type>();
      value.second = read<typename T::second_type>();
    } else {
      for (auto left = read<std::size_t>(); left > 0; --left) {
        if constexpr (requires { typename T::mapped_type; }) {
          value.insert(read<std::pair<typename T::key_type, typename T::mapped_type>>());
        } else {
          value.push_back(read<typename T::value_type>());
        }
      }
    }
    return value;
  }

  std::string_view bytes;
};

}  // namespace

void MetricState::add(std::string_view sum, double term) { entry_named(sums_, sum).add(term); }

void MetricState::add(std::string_view sum, std::span<const double> terms) {
  ExactSum& total = entry_named(sums_, sum);
  for (const double term : terms) total.add(term);
}

void MetricState::count(std::string_view table, std::string row, std::string column) {
  ++entry_named(tables_, table)[{std::move(row), std::move(column)}];
}

void MetricState::keep(std::string_view samples, Sample sample) {
  entry_named(samples_, samples).push_back(sample);
}

double MetricState::sum(std::string_view name) const {
  const auto found = sums_.find(name);
  return found == sums_.end() ? 0 : found->second.value();
}

double MetricState::ratio(std::string_view part, std::string_view whole) const {
  return sum(whole) == 0 ? 0 : sum(part) / sum(whole);
}

const MetricState::Table& MetricState::table(std::string_view name) const {
  static const Table empty;
  const auto found = tables_.find(name);
  return found == tables_.end() ? empty : found->second;
}

Samples MetricState::samples(std::string_view name) const {
  const auto found = samples_.find(name);
  return {found == samples_.end() ? std::vector<Sample>() : found->second, holders_};
}

void MetricState::merge(const MetricState& other) {
  for (const auto& [name, sum] : other.sums_) sums_[name] += sum;
  for (const auto& [name, table] : other.tables_) {
    Table& mine = tables_[name];
    for (const auto& [cell, count] : table) mine[cell] += count;
  }
  for (const auto& [name, samples] : other.samples_) {
    std::vector<Sample>& mine = samples_[name];
    mine.insert(mine.end(), samples.begin(), samples.end());
  }
}

void MetricState::merge_among(const SampleHolders& holders) {
  holders_ = &holders;
  StateWriter writer;
  writer.write(std::exchange(sums_, {}));
  writer.write(std::exchange(tables_, {}));
  for (const std::string& bytes : holders.allgather(writer.bytes)) {
    StateReader reader{bytes};
    MetricState other;
    other.sums_ = reader.read<ByName<ExactSum>>();
    other.tables_ = reader.read<ByName<Table>>();
    merge(other);
  }
}

}  // namespace troupe
