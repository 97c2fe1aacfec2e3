#include "core/data/batch/batch.h"

#include <algorithm>
#include <map>

#include "core/data/batch/delay.h"

namespace troupe::data {
namespace {

void drop_tokens(const Field& field, const Vocabulary& vocabulary, std::optional<RandomKey> noise,
                 FieldBatch& batch) {
  if (!noise || (field.dropout == 0 && field.rare_dropout == 0)) return;
  const RandomKey key = noise->with("token dropout").with(field.name);
  const std::span<const RandomKey> row_keys = batch.layout->row_keys();
  for (std::size_t row = 0; Index & id : field.is_generated ? batch.previous : batch.ids) {
    double kept = 1 - field.dropout;
    if (field.rare_dropout > 0 && id < vocabulary.size()) {
      const auto count = static_cast<double>(vocabulary.count(id));
      kept *= count / (count + field.rare_dropout);
    }
    if (key.with(row_keys[row++].bits()).uniform() >= kept) id = kUnknownId;
  }
}

/// The end token also stands before a sequence.
Index token_before(std::span<const Index> ids, Index position) {
  return position == 0 ? kEndId : ids[position - 1];
}

}  // namespace

Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
                 std::optional<RandomKey> noise) {
  const Encoding& encoding = dataset.encoding();
  Batch batch{.examples = Layout::examples({examples.begin(), examples.end()}),
              .example_count = std::ssize(examples)};
  std::map<std::string, LayoutPtr> layouts;
  std::vector<Ragged> gathered = dataset.gather(examples);
  for (int index = 0; index < std::ssize(encoding.fields); ++index) {
    const Field& field = encoding.fields[index];
    const std::vector<std::string> levels = field.levels();
    Ragged& chosen = gathered[index];
    if (field.is_delayed) {
      chosen = delayed(chosen, field.standardize ? encoding.statistics.at(field.name).means
                                                 : std::vector<double>(field.width));
    }

    FieldBatch& result = batch.fields.emplace_back(FieldBatch{batch.examples,
                                                              std::move(chosen.ids),
                                                              {},
                                                              std::move(chosen.keys),
                                                              std::move(chosen.numbers)});
    for (std::size_t level = 0; level < levels.size(); ++level) {
      LayoutPtr& shared = layouts[levels[level]];
      if (!shared) shared = Layout::nested(result.layout, std::move(chosen.offsets[level]));
      result.layout = shared;
    }
    if (result.layout->rows() != std::ssize(result.ids)) {
      throw InputError("'{}' is not aligned with the other fields of its column", field.name);
    }
    for (Index at = 0; field.is_generated && at < std::ssize(result.ids); ++at) {
      const Index start = result.layout->offsets()[result.layout->owners()[at]];
      result.previous.push_back(token_before(std::span(result.ids).subspan(start), at - start));
    }
    drop_tokens(field, encoding.vocabulary(index), noise, result);
  }
  return batch;
}

Batch make_window(const Dataset& dataset, Window window, std::span<const Index> streams,
                  std::optional<RandomKey> noise) {
  const Index length = dataset.entries(0);
  const auto start_of = [&](Index stream) { return length * stream / window.streams; };
  FieldBatch field;
  std::vector<Index> offsets{0};
  for (const Index stream : streams) {
    const Index first = start_of(stream) + window.number * window.length;
    if (const Index end = std::min(first + window.length, start_of(stream + 1)); first < end) {
      std::vector<Index> text(first == 0 ? 1 : 0, kEndId);  // From the token before the first.
      dataset.append_text(std::max<Index>(first - 1, 0), end, window.streams, text);
      field.previous.insert(field.previous.end(), text.begin(), text.end() - 1);
      field.ids.insert(field.ids.end(), text.begin() + 1, text.end());
    }
    offsets.push_back(std::ssize(field.ids));
  }
  Batch batch{.examples = Layout::examples({streams.begin(), streams.end()}),
              .example_count = std::ranges::count(field.ids, kEndId),
              .continues = window.number > 0};
  field.layout = Layout::nested(batch.examples, std::move(offsets));
  drop_tokens(dataset.encoding().fields[0], dataset.encoding().vocabulary(0), noise, field);
  batch.fields.push_back(std::move(field));
  return batch;
}

}  // namespace troupe::data
