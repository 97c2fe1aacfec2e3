#include "core/data/encode/dataset.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>

#include "core/base/activity.h"
#include "core/data/encode/packed_row.h"
#include "core/data/encode/prepared_data.h"
#include "core/data/encode/recent_blocks.h"
#include "core/data/encode/tokeniser.h"

namespace troupe::data {

struct Dataset::State {
  using Numbers = std::vector<std::uint32_t>;

  // The next three need the mutex.

  const std::shared_ptr<const PackedRows>& rows_of(Index block) {
    return rows.get(block, capacity, [&] { return prepared->read_rows(block); });
  }

  const Numbers& lengths_of(Index block) {
    if (!prepared) return added_lengths;
    return *lengths.get(block, capacity, [&] { return prepared->read_lengths(block); });
  }

  /// The first field's ids in a block.
  const Numbers& text_of(Index block, Index places) {
    // Each place goes on into the next block at some time.
    return *texts.get(block, places + places / 4 + 2, [&] {
      const PackedRows stored = prepared->read_rows(block);
      std::vector<Ragged> all = empty_fields();
      for (Index row = 0; row < stored.size(); ++row) read_row(fields, stored[row], all);
      ByteReader::require(std::ssize(all.front().ids) ==
                          index->token_starts[block + 1] - index->token_starts[block]);
      return Numbers(all.front().ids.begin(), all.front().ids.end());
    });
  }

  [[nodiscard]] std::vector<Ragged> empty_fields() const {
    std::vector<Ragged> all;
    for (const RowField& field : fields) all.emplace_back(field.depth);
    return all;
  }

  void describe_fields() {
    fields.clear();
    for (int at = 0; at < std::ssize(encoding->fields); ++at) {
      fields.emplace_back(encoding->fields[at],
                          encoding->id_count(at) + index->unseen_labels[at].size());
    }
  }

  const Encoding* encoding = nullptr;
  std::shared_ptr<const PreparedData> prepared;
  const PreparedIndex* index = &added;
  std::vector<RowField> fields;
  Warnings warnings;

  // Without prepared data there is one block, which grows.
  PreparedIndex added{.block_size = std::numeric_limits<std::int32_t>::max()};
  PackedRows added_rows;
  Numbers added_lengths;

  std::mutex mutex;
  Index capacity = 4;
  RecentBlocks<PackedRows> rows;
  RecentBlocks<Numbers> lengths;
  RecentBlocks<Numbers> texts;
};

Dataset::Dataset(const Encoding& encoding) : state_(std::make_unique<State>()) {
  state_->encoding = &encoding;
  state_->added.entries.resize(encoding.fields.size());
  state_->added.unseen_labels.resize(encoding.fields.size());
}

Dataset::Dataset(const Encoding& encoding, std::shared_ptr<const PreparedData> prepared,
                 const Warnings& more_warnings)
    : Dataset(encoding) {
  const PreparedIndex& index = prepared->index();
  ByteReader::require(index.entries.size() == encoding.fields.size() &&
                      index.unseen_labels.size() == encoding.fields.size());
  for (const Field& field : encoding.fields) {
    ByteReader::require(encoding.vocabularies.contains(field.vocabulary));
  }
  state_->index = &index;
  state_->prepared = std::move(prepared);
  state_->warnings = index.warnings;
  std::ranges::copy(more_warnings, std::back_inserter(state_->warnings));
  state_->describe_fields();
}

Dataset::Dataset(Dataset&& other) noexcept = default;
Dataset& Dataset::operator=(Dataset&& other) noexcept = default;
Dataset::~Dataset() = default;

void Dataset::add(const RecordBatch& batch) {
  const std::vector<Field>& fields = encoding().fields;
  PreparedIndex& index = state_->added;
  std::vector<Tokenised> tokenised(fields.begin(), fields.end());
  tokenise(fields, batch, Selection(batch), tokenised);

  std::vector<Ragged> values;
  bool has_new_ids = state_->fields.empty();
  for (int at = 0; at < std::ssize(fields); ++at) {
    const Vocabulary& known = encoding().vocabulary(at);
    std::vector<Index> ids;
    for (const std::string& token : tokenised[at].tokens.tokens()) {
      const std::optional<Index> id = known.find(token);
      const bool is_unseen = !id && fields[at].keeps_unseen();
      has_new_ids = has_new_ids || is_unseen;
      ids.push_back(is_unseen ? known.size() + index.unseen_labels[at].add(token)
                              : id.value_or(kUnknownId));
    }
    if (const auto& doubt = tokenised[at].long_texts) state_->warnings.push_back(doubt->message());
    renumber(fields[at], ids, known.size(), tokenised[at].values.ids);
    index.entries[at] += std::ssize(values.emplace_back(std::move(tokenised[at].values)).ids);
  }
  if (has_new_ids) state_->describe_fields();
  for (Index example = 0; example < batch.size(); ++example, ++index.size) {
    PackedRows& rows = state_->added_rows;
    append_row(state_->fields, values, example, rows.bytes);
    if (rows.bytes.size() > std::numeric_limits<std::uint32_t>::max()) {
      throw Error("a batch of {} examples takes over 4 GiB as ids", index.size + 1);
    }
    rows.starts.push_back(rows.bytes.size());
    state_->added_lengths.push_back(values[0].start(example + 1) - values[0].start(example));
  }
}

void Dataset::add(const Example& example) {
  RecordBatch batch(example.columns.size(), "");
  batch.add_record(example.columns, 0, example.list_ends);
  add(batch);
}

Index Dataset::size() const { return state_->index->size; }

const Encoding& Dataset::encoding() const { return *state_->encoding; }

Index Dataset::entries(int field) const { return state_->index->entries[field]; }

Index Dataset::longest(int field) const { return state_->index->longest.at(field); }

std::vector<Ragged> Dataset::gather(std::span<const Index> examples) const {
  std::vector<Ragged> all;
  for (const Field& field : encoding().fields) {
    all.emplace_back(field.levels().size()).ids.reserve(examples.size());
    if (field.content == Content::kNumbers) all.back().numbers.reserve(examples.size());
  }
  // Some rows are found and fetched before any is read, so that their waits for memory overlap.
  constexpr std::size_t kAtOnce = 32;
  constexpr std::size_t kCacheLine = 64;
  std::array<std::shared_ptr<const PackedRows>, kAtOnce> blocks;
  std::array<std::string_view, kAtOnce> rows;
  const Index each = block_size();
  const std::scoped_lock lock(state_->mutex);
  for (std::size_t count = 0; !examples.empty(); examples = examples.subspan(count)) {
    count = std::min(examples.size(), kAtOnce);
    for (std::size_t at = 0; state_->prepared && at < count; ++at) {
      blocks[at] = state_->rows_of(examples[at] / each);
    }
    for (std::size_t at = 0; at < count; ++at) {
      rows[at] = (blocks[at] ? *blocks[at] : state_->added_rows)[examples[at] % each];
      __builtin_prefetch(rows[at].data());
      __builtin_prefetch(rows[at].data() + std::min(rows[at].size(), kCacheLine));
    }
    for (std::size_t at = 0; at < count; ++at) read_row(state_->fields, rows[at], all);
    note_progress();
  }
  return all;
}

Ragged Dataset::gather(int field, std::span<const Index> examples) const {
  return std::move(gather(examples)[field]);
}

std::vector<Index> Dataset::ids_of(int field, Index example) const {
  return gather(field, std::array{example}).ids;
}

Index Dataset::tokens(Index example) const { return tokens_of(std::array{example}).front(); }

std::vector<std::uint32_t> Dataset::tokens_of(std::span<const Index> examples) const {
  std::vector<std::uint32_t> tokens(examples.size(), 1);
  if (examples.empty() || state_->fields.front().depth == 0) return tokens;
  const Index each = block_size();
  const std::scoped_lock lock(state_->mutex);
  std::ranges::transform(examples, tokens.begin(), [&](Index example) {
    return state_->lengths_of(example / each)[example % each];
  });
  return tokens;
}

void Dataset::append_text(Index first, Index end, Index places, std::vector<Index>& to) const {
  const std::vector<Index>& starts = state_->index->token_starts;
  const std::scoped_lock lock(state_->mutex);
  for (Index block = std::ranges::upper_bound(starts, first) - starts.begin() - 1; first < end;
       ++block) {
    const auto text = state_->text_of(block, places).begin();
    const Index last = std::min(end, starts[block + 1]);
    to.insert(to.end(), text + (first - starts[block]), text + (last - starts[block]));
    first = last;
  }
}

Index Dataset::block_size() const { return state_->index->block_size; }

double Dataset::bytes_of_blocks(Index count) const {
  if (!state_->prepared || size() == 0) return 0;
  const Index blocks = state_->index->blocks();
  // Each example also has its start and its length.
  const Index all = state_->prepared->bytes_of_rows() + size() * 2 * Index{sizeof(std::uint32_t)};
  return static_cast<double>(all) / static_cast<double>(blocks) *
         static_cast<double>(std::min(count, blocks));
}

void Dataset::keep_blocks(Index count, std::span<const Index> wanted) const {
  const std::scoped_lock lock(state_->mutex);
  state_->capacity = count;
  state_->rows.keep_only(wanted);
  state_->lengths.keep_only(wanted);
}

void Dataset::read_ahead(Index block) const {
  if (state_->prepared) state_->prepared->read_rows_ahead(block);
}

void Dataset::read_tokens_ahead(Index block) const {
  if (state_->prepared && state_->fields.front().depth > 0) {
    state_->prepared->read_lengths_ahead(block);
  }
}

std::uint64_t Dataset::digest() const { return state_->index->digest; }

const PreparedData* Dataset::prepared() const { return state_->prepared.get(); }

const Vocabulary& Dataset::unseen_labels(int field) const {
  return state_->index->unseen_labels[field];
}

const std::string& Dataset::label(int field, Index id) const {
  const Vocabulary& known = encoding().vocabulary(field);
  return id < known.size() ? known.tokens()[id] : unseen_labels(field).tokens()[id - known.size()];
}

std::span<const Tokens> Dataset::references(Index example) const {
  return state_->index->references.at(example);
}

const Warnings& Dataset::warnings() const { return state_->warnings; }

}  // namespace troupe::data
