#include "core/data/batch/batch.h"

#include <algorithm>
#include <map>

#include "core/base/numbers_from.h"
#include "core/data/batch/delay.h"
#include "core/data/batch/histories.h"
#include "core/data/encode/catalog.h"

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
std::vector<Index> tokens_before(const Ragged& sequences) {
  std::vector<Index> previous(sequences.ids.size());
  for (Index start = 0; const Index end : std::span(sequences.offsets.back()).subspan(1)) {
    for (Index at = start; at < end; ++at) {
      previous[at] = at == start ? kEndId : sequences.ids[at - 1];
    }
    start = end;
  }
  return previous;
}

/// Gives the fields of a batch their layouts, one field after another.
class BatchAssembler {
 public:
  BatchAssembler(const Encoding& encoding, std::vector<Index> numbers,
                 std::optional<RandomKey> noise)
      : encoding_(encoding), noise_(noise) {
    batch_.example_count = std::ssize(numbers);
    batch_.examples = Layout::examples(std::move(numbers));
    batch_.fields.resize(encoding.fields.size());
  }

  /// `previous` is for a generated field, and has an item or a token for each id.
  void add(int index, Ragged values, std::vector<Index> previous = {}) {
    const Field& field = encoding_.fields[index];
    if (field.impute) encoding_.statistics.at(field.name).impute(values.numbers);
    FieldBatch& result =
        batch_.fields[index] = {batch_.examples, std::move(values.ids), std::move(previous),
                                std::move(values.keys), std::move(values.numbers)};
    for (std::size_t depth = 0; const std::string& level : field.levels()) {
      LayoutPtr& shared = layouts_[level];
      if (!shared) shared = Layout::nested(result.layout, std::move(values.offsets[depth]));
      result.layout = shared;
      ++depth;
    }
    if (result.layout->rows() != std::ssize(result.ids)) {
      throw InputError("'{}' is not aligned with the other fields of its column", field.name);
    }
    if (field.has_catalog) {
      const auto is_cold = [&](Index item) { return encoding_.catalog->is_cold(item); };
      std::ranges::replace_if(result.previous, is_cold, kUnknownId);
    }
    drop_tokens(field, encoding_.vocabulary(index), noise_, result);
    if (!field.is_keyed) return;
    for (const Index item : result.previous) result.keys.push_back(encoding_.catalog->key(item));
  }

  Batch finish() && { return std::move(batch_); }

 private:
  const Encoding& encoding_;
  std::optional<RandomKey> noise_;
  Batch batch_;
  std::map<std::string, LayoutPtr> layouts_;
};

}  // namespace

Batch make_batch(const Dataset& dataset, std::span<const Index> examples,
                 std::optional<RandomKey> noise, Index first_number) {
  const Encoding& encoding = dataset.encoding();
  std::vector<Ragged> gathered = dataset.gather(examples);
  number_unseen_items(dataset, gathered);
  const Index skipped = skip_unknown_items(encoding, gathered);

  std::vector<Index> numbers(examples.begin(), examples.end());
  for (Index& number : numbers) number += first_number;
  BatchAssembler assembler(encoding, std::move(numbers), noise);
  for (int index = 0; Ragged & values : gathered) {
    const Field& field = encoding.fields[index];
    if (field.is_delayed) {
      values = delayed(values, field.standardize ? encoding.statistics.at(field.name).means
                                                 : std::vector<double>(field.width));
    }
    std::vector<Index> previous = field.is_generated ? tokens_before(values) : std::vector<Index>();
    assembler.add(index++, std::move(values), std::move(previous));
  }
  Batch batch = std::move(assembler).finish();
  batch.skipped_items = skipped;
  return batch;
}

Batch make_item_batch(const Encoding& encoding, std::span<const Index> items,
                      std::optional<RandomKey> noise) {
  const std::vector<Index> ids(items.begin(), items.end());
  BatchAssembler assembler(encoding, ids, noise);
  for (int index = 0; const Field& field : encoding.fields) {
    if (field.subject == Subject::kItem) {
      assembler.add(index, encoding.catalog->features(index, ids));
    }
    if (field.has_catalog) {
      Ragged own(1);
      own.offsets.front() = numbers_from(0, std::ssize(ids) + 1);
      own.ids = ids;
      assembler.add(index, std::move(own), ids);
    }
    ++index;
  }
  return std::move(assembler).finish();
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
