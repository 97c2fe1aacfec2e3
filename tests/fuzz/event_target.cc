// A log of events with its joined table, and cells that hold vectors and lists of lists.

#include <numeric>

#include "core/config/encoding.h"
#include "core/config/sources.h"
#include "core/data/batch/batch.h"
#include "core/data/encode/cached_dataset.h"
#include "tests/fuzz/targets.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

// Only the fields that the layers read matter.
constexpr const char* kEventsConfig = R"(
data:
  format: events
  train: {0}
  dev: {{from: 1970-01-02}}
  longest_history: 3
  join: {{item: {{files: {1}, columns: [tags, photo]}}}}
  column_types: {{tags: list, photo: vector}}
  fields: {{time_gap: {{quantiles: 4}}, photo: {{standardize: true, missing: 0}}}}
model:
  a: {{embedding: {{field: items, dim: 1, previous: true}}}}
  b: {{embedding: {{field: time_gap, dim: 1}}}}
  c: {{embedding: {{field: tags, dim: 1}}}}
  d: {{numbers: photo}}
  e: {{numbers: timestamp}}
)";
constexpr const char* kNestedConfig = R"(
data:
  format: table
  train: {0}
  dev: {1}
  column_types: {{a: lists, b: {{type: vectors, aligned_with: a}}}}
  fields: {{b: {{standardize: true}}}}
model: {{a: {{embedding: {{field: a, dim: 1}}}}, b: {{numbers: b}}}}
)";

void batch_all_of(const data::Dataset& dataset) {
  std::vector<Index> all(dataset.size());
  std::iota(all.begin(), all.end(), 0);
  data::make_batch(dataset, all);
}

// The first byte chooses the config, and the rest is its two files.
bool feed_events(std::string_view input) {
  static const TempFolder folder;
  if (input.empty()) return false;
  const char* config = input.front() % 2 == 0 ? kEventsConfig : kNestedConfig;
  input.remove_prefix(1);
  const Path first = folder.write("first", take_file(input));
  const Path second = folder.write("second", take_file(input));
  return is_taken([&] {
    config::Document document = config::parse_document(
        fmt::format(fmt::runtime(config), first.string(), second.string()), "");
    const config::Sources sources = config::resolve_sources(document);
    data::Encoding encoding = config::make_encoding(document);
    const data::Dataset train = data::load_training_set(sources.train, encoding);
    if (train.size() == 0) throw InputError("as in a job, there must be examples to train on");
    batch_all_of(train);
    batch_all_of(data::load_scored_set(sources.dev.value_or(data::Source()), encoding));
    static_cast<void>(encoding.format->joined_tables());
  });
}

std::vector<std::string> events_seeds() {
  const auto seed = [](char config, std::string_view first, std::string_view second) {
    return fmt::format("{}{}{}{}", config, first, kBetween, second);
  };
  return {seed('0', "user,item,timestamp\nu,a,90000.5\nv,b,-3\nu,c,7\n",
               "item,tags,photo\na,x y,1 2\n"),
          seed('0', "user;item;timestamp\n1;a;1970-01-01\n1;a;2024-05-17T08:30:15.25+02:00\n",
               R"({"item": "a", "tags": ["x y", null], "photo": [1, 2e3]})"),
          seed('1', "a\tb\nx,y z\t[[1, 2], [3, 4]]\n",
               R"({"a": [["x"], null], "b": [[1, 2], [3, 4]]})")};
}

}  // namespace

FuzzTarget event_target() { return {feed_events, events_seeds}; }

}  // namespace troupe::test
