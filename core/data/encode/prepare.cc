#include "core/data/encode/prepare.h"

#include <algorithm>

#include "core/base/activity.h"
#include "core/base/checksum.h"
#include "core/data/encode/chunk.h"
#include "core/data/encode/first_pass.h"
#include "core/data/encode/packed_row.h"
#include "core/data/encode/prepared_data.h"
#include "core/data/io/in_order.h"

namespace troupe::data {
namespace {

/// The order of a large data set's examples follows from the size of its blocks, so this is part of
/// the format of checkpoints. It counts values rather than bytes, which the layout decides.
Index examples_in_block(std::span<const Field> fields, Index examples,
                        std::span<const Index> entries) {
  constexpr double kWeightOfBlock = 1 << 15;
  Index weight = std::max<Index>(examples, 1);
  for (std::size_t at = 0; at < fields.size(); ++at) {
    const Content content = fields[at].content;
    weight += entries[at] * (content == Content::kKeys      ? 4
                             : content == Content::kNumbers ? 2 * fields[at].width
                                                            : 1);
  }
  const double share = static_cast<double>(examples) / static_cast<double>(weight);
  return std::max<Index>(static_cast<Index>(kWeightOfBlock * share), 1);
}

/// The hash by which a checkpoint knows its data: of each field's arrays, as one Ragged of all the
/// examples would hold them, and of the vocabularies.
class Digest {
 public:
  explicit Digest(std::span<const RowField> fields) {
    for (const RowField& field : fields) {
      Arrays& arrays = fields_.emplace_back(Arrays{std::vector<Level>(field.depth)});
      for (Level& level : arrays.levels) level.sum.add(std::as_bytes(std::span(&level.end, 1)));
    }
  }

  /// It changes the offsets.
  void add(std::span<Ragged> fields) {
    for (std::size_t index = 0; Arrays & arrays : fields_) {
      Ragged& values = fields[index++];
      for (std::size_t depth = 0; Level & level : arrays.levels) {
        std::vector<Index>& offsets = values.offsets[depth++];
        for (Index& offset : offsets) offset += level.end;
        level.end = offsets.back();
        level.sum.add(std::as_bytes(std::span(offsets).subspan(1)));
      }
      arrays.ids.add(std::as_bytes(std::span(values.ids)));
      arrays.keys.add(std::as_bytes(std::span(values.keys)));
      arrays.numbers.add(std::as_bytes(std::span(values.numbers)));
    }
  }

  [[nodiscard]] std::uint64_t value(const Vocabularies& vocabularies) const {
    RandomKey key;
    for (const auto& [levels, ids, keys, numbers] : fields_) {
      for (const Level& level : levels) key = key.with(level.sum.value());
      key = key.with(ids.value()).with(keys.value()).with(numbers.value());
    }
    for (const auto& [name, vocabulary] : vocabularies) {
      vocabulary.for_each([&](std::string_view token, Index /*count*/) { key = key.with(token); });
    }
    return key.bits();
  }

 private:
  struct Level {
    Checksum sum;
    Index end = 0;
  };
  struct Arrays {
    std::vector<Level> levels;
    Checksum ids;
    Checksum keys;
    Checksum numbers;
  };

  std::vector<Arrays> fields_;
};

/// What one field of a chunk holds.
struct FieldSurvey {
  std::vector<Index> used;    ///< Provisional ids, in the order in which they first come.
  std::vector<Index> counts;  ///< By provisional id.
  std::optional<NumberSummary> numbers;
  Index longest = 0;
};

void count_tokens(const Ragged& values, std::size_t tokens, FieldSurvey& survey) {
  survey.counts.resize(tokens);
  for (const Index id : values.ids) {
    if (id >= 0 && survey.counts[id]++ == 0) survey.used.push_back(id);
  }
}

Tokens words_in(const Chunk& chunk, std::size_t field, Index example) {
  const Ragged& values = chunk.fields[field];
  Tokens words;
  for (Index at = values.start(example); at < values.start(example + 1); ++at) {
    words.emplace_back(chunk.tokens[field][values.ids[at]]);
  }
  return words;
}

/// The second and the third pass.
class Preparer {
 public:
  Preparer(const Preparation& preparation, FirstPass first)
      : preparation_(preparation),
        first_(std::move(first)),
        fields_(std::span(first_.fields).first(preparation.fields.size())),
        counted_(fields_.size()),
        numbers_(fields_.size()) {
    index_.entries.resize(fields_.size());
    index_.longest.resize(fields_.size());
    index_.unseen_labels.resize(fields_.size());
    index_.warnings = first_.warnings;
  }

  void run(BlockWriter& blocks) {
    for_each_chunk("counting", [&](const ChunkPtr& chunk) { return survey(chunk); });
    learn();
    index_.block_size = examples_in_block(fields_, index_.size, index_.entries);
    for (std::size_t at = 0; const Field& field : fields_) {
      const Vocabulary& known = vocabularies_.at(field.vocabulary);
      row_fields_.emplace_back(field, field.id_count(known) + index_.unseen_labels[at++].size());
    }

    PreparedWriter writer(blocks, index_);
    Digest digest(row_fields_);
    for_each_chunk("writing", [&](const ChunkPtr& chunk) { return encode(chunk, writer, digest); });
    index_.digest = digest.value(vocabularies_);
    if (learns()) {
      for (const auto& [name, vocabulary] : vocabularies_) writer.add_vocabulary(name, vocabulary);
    }
    writer.finish();
  }

 private:
  using ChunkPtr = std::shared_ptr<Chunk>;

  [[nodiscard]] bool learns() const { return preparation_.use == Use::kTraining; }

  void for_each_chunk(std::string_view stage, const std::function<Commit(const ChunkPtr&)>& work) {
    const PreparationOptions& options = preparation_.options;
    const Index count = std::ssize(first_.chunks);
    Index examples = 0;
    run_in_order(count, options.threads_alone, options.threads_alone, [&](Index at) -> Commit {
      const Activity activity("the preparing of the data");
      const ChunkPtr chunk = load(first_.chunks[at]);
      return [&, at, size = chunk->size, commit = work(chunk)] {
        commit();
        const double share = static_cast<double>(at + 1) / static_cast<double>(count);
        if (options.show) options.show({stage, share, examples += size});
      };
    });
  }

  /// Without the examples that the source does not take.
  [[nodiscard]] ChunkPtr load(const ChunkPlace& place) const {
    auto chunk = std::make_shared<Chunk>(place.read());
    if (chunk->places.empty()) return chunk;
    std::vector<Index> taken;
    for (Index example = 0; example < chunk->size; ++example) {
      if (preparation_.source.takes(place.first_record + chunk->places[example])) {
        taken.push_back(example);
      }
    }
    chunk->select(taken);
    return chunk;
  }

  Commit survey(const ChunkPtr& chunk) {
    auto found = std::make_shared<std::vector<FieldSurvey>>(fields_.size());
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const Field& field = fields_[at];
      (*found)[at].longest = chunk->fields[at].longest();
      if (learns() ? field.has_vocabulary() : field.keeps_unseen()) {
        count_tokens(chunk->fields[at], chunk->tokens[at].size(), (*found)[at]);
      }
      if (learns() && field.needs_statistics()) {
        (*found)[at].numbers.emplace(field.width, field.quantiles).add(chunk->fields[at].numbers);
      }
    }
    return [this, chunk, found] { merge(*chunk, *found); };
  }

  void merge(const Chunk& chunk, std::span<const FieldSurvey> found) {
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const auto& [used, counts, numbers, longest] = found[at];
      index_.longest[at] = std::max(index_.longest[at], longest);
      index_.entries[at] += std::ssize(chunk.fields[at].ids);
      for (const Index id : used) counted_[at].add(chunk.tokens[at][id], counts[id]);
      std::optional<NumberSummary>& all = numbers_[at];
      if (all && numbers) all->merge(*numbers);
      if (!all) all = numbers;
    }
    if (chunk.fields.size() > fields_.size()) add_references(chunk);
    index_.size += chunk.size;
  }

  void add_references(const Chunk& chunk) {
    const bool has_alternatives = chunk.fields.size() > fields_.size() + 1;
    for (Index example = 0; example < chunk.size; ++example) {
      Index holder = std::ssize(index_.references);
      index_.references.emplace_back();
      if (has_alternatives) {
        const Tokens source = words_in(chunk, fields_.size() + 1, example);
        holder = first_with_source_.try_emplace(source, holder).first->second;
      }
      index_.references[holder].push_back(words_in(chunk, fields_.size(), example));
    }
  }

  void learn() {
    for (const auto& [name, known] : preparation_.known) {
      vocabularies_[name] = index_.size > 0 ? known.loaded() : known;
    }
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const Field& field = fields_[at];
      if (!vocabularies_.contains(field.vocabulary)) {
        vocabularies_[field.vocabulary] =
            make_vocabulary(fields_, field, take_counts(field.vocabulary), preparation_.given);
      }
      if (field.keeps_unseen()) find_unseen_labels(at);
      if (learns() && field.subwords) index_.subwords[field.vocabulary] = field.subwords->model();
      if (const std::optional<NumberSummary>& summary = numbers_[at]) {
        index_.statistics[field.name] = statistics_of(field, *summary);
      }
    }
    counted_.clear();
  }

  /// Of all the fields that share the vocabulary. Those of labels are needed again.
  Vocabulary take_counts(const std::string& vocabulary) {
    Vocabulary all;
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const Field& field = fields_[at];
      if (field.vocabulary != vocabulary) continue;
      if (all.size() == 0 && !field.keeps_unseen()) {
        all = std::exchange(counted_[at], {});
      } else {
        counted_[at].for_each([&](std::string_view token, Index count) { all.add(token, count); });
      }
      if (field.is_generated) all.add(kEndToken, index_.size);
    }
    return all;
  }

  void find_unseen_labels(std::size_t field) {
    const Vocabulary& known = vocabularies_.at(fields_[field].vocabulary);
    counted_[field].for_each([&](std::string_view label, Index count) {
      if (!known.find(label)) index_.unseen_labels[field].add(label, count);
    });
  }

  static NumberStatistics statistics_of(const Field& field, const NumberSummary& summary) {
    try {
      return summary.finish();
    } catch (const InputError& error) {
      throw InputError("data.fields.{}: {}", field.name, error.what());
    }
  }

  Commit encode(const ChunkPtr& chunk, PreparedWriter& writer, Digest& digest) const {
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      const Vocabulary& known = vocabularies_.at(fields_[at].vocabulary);
      const Vocabulary& unseen = index_.unseen_labels[at];
      std::vector<Index> ids;
      for (const std::string_view token : chunk->tokens[at]) {
        std::optional<Index> id = known.find(token);
        if (const auto label = id ? std::nullopt : unseen.find(token)) id = known.size() + *label;
        ids.push_back(id.value_or(kUnknownId));
      }
      renumber(fields_[at], ids, known.size(), chunk->fields[at].ids);
    }
    auto rows = std::make_shared<PackedRows>();
    for (Index example = 0; example < chunk->size; ++example) {
      append_row(row_fields_, chunk->fields, example, rows->bytes);
      rows->starts.push_back(rows->bytes.size());
    }
    return [chunk, rows, &writer, &digest] {
      const Ragged& first = chunk->fields.front();
      for (Index example = 0; example < chunk->size; ++example) {
        writer.add_example((*rows)[example], first.start(example + 1) - first.start(example));
      }
      digest.add(chunk->fields);
    };
  }

  const Preparation& preparation_;
  FirstPass first_;
  std::span<const Field> fields_;
  PreparedIndex index_;

  // By field.
  std::vector<Vocabulary> counted_;
  std::vector<std::optional<NumberSummary>> numbers_;
  std::vector<RowField> row_fields_;

  std::map<Tokens, Index> first_with_source_;
  Vocabularies vocabularies_;
};

}  // namespace

void prepare(const Preparation& preparation, const Workshop& workshop, BlockWriter& writer) {
  Preparer(preparation, run_first_pass(preparation, workshop)).run(writer);
}

BlockFilePtr prepare_in_memory(Preparation preparation) {
  // A file may be a pipe, which cannot be read again.
  preparation.options = {.part_bytes = Part::kToTheEnd};
  const Workshop workshop;
  return workshop.get(0, [&](BlockWriter& writer) { prepare(preparation, workshop, writer); });
}

}  // namespace troupe::data
