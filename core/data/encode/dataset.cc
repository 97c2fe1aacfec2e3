#include "core/data/encode/dataset.h"

#include <algorithm>
#include <utility>

#include "core/base/activity.h"
#include "core/base/random.h"
#include "core/data/io/array_file.h"

namespace troupe::data {
namespace {

// Of the ids and examples that are read between two releases or two writes.
constexpr Index kPieceSize = 1 << 16;

}  // namespace

std::span<const Index> RaggedView::ids_of(Index example) const {
  Index first = example;
  Index end = example + 1;
  for (const std::span<const Index> level : levels()) {
    first = level[first];
    end = level[end];
  }
  return ids.subspan(first, end - first);
}

Dataset::Summary Dataset::stream(const Encoding& encoding, const Source& source, Use use,
                                 const std::function<void(std::span<const Ragged>)>& take) {
  Dataset piece(encoding);
  piece.read(source, use, [&] {
    const auto is_full = [](const Ragged& field) { return std::ssize(field.ids) >= kPieceSize; };
    if (piece.size() % kPieceSize != 0 && std::ranges::none_of(piece.own_fields_, is_full)) return;
    take(piece.own_fields_);
    piece.start_fields();
  });
  take(piece.own_fields_);
  return std::move(piece.summary_);
}

Dataset::Dataset(const Encoding& encoding) : encoding_(&encoding) {
  summary_.unseen_labels.resize(encoding.fields.size());
  start_fields();
}

Dataset::Dataset(const Encoding& encoding, const Source& source, Use use) : Dataset(encoding) {
  read(source, use, [] {});
}

Dataset::Dataset(const Encoding& encoding, Summary summary, std::shared_ptr<const ArrayFile> file,
                 std::vector<RaggedView> fields)
    : encoding_(&encoding),
      summary_(std::move(summary)),
      file_(std::move(file)),
      mapped_fields_(std::move(fields)) {}

void Dataset::start_fields() {
  own_fields_.clear();
  for (const Field& field : encoding_->fields) own_fields_.emplace_back(field.levels().size());
}

void Dataset::read(const Source& source, Use use, const std::function<void()>& after_each) {
  const std::vector<Field>& fields = encoding_->fields;
  const auto output = std::ranges::find_if(fields, &Field::is_generated);
  const bool keeps_references =
      use == Use::kScoring && output != fields.end() && !output->is_endless && fields.size() > 1;
  std::map<Tokens, Index> first_with_source;
  summary_.warnings = source.for_each_example(*encoding_->format, [&](const Example& example) {
    if (keeps_references) {
      summary_.references.emplace_back();
      Index holder = size();
      if (encoding_->format->has_alternatives()) {
        holder = first_with_source.try_emplace(fields[0].words(example), size()).first->second;
      }
      summary_.references[holder].push_back(output->words(example));
    }
    add(example);
    after_each();
  });
}

void Dataset::add(const Example& example) {
  for (int index = 0; index < std::ssize(encoding_->fields); ++index) {
    encoding_->fields[index].encode(example, encoding_->vocabulary(index),
                                    summary_.unseen_labels[index], own_fields_.at(index));
  }
  ++summary_.size;
}

void Dataset::add_warnings(const Warnings& more) {
  summary_.warnings.insert(summary_.warnings.end(), more.begin(), more.end());
}

RaggedView Dataset::field(int index) const {
  if (file_) return mapped_fields_[index];
  const Ragged& own = own_fields_[index];
  RaggedView view{own.offsets.size(), {}, own.ids, own.keys, own.numbers};
  std::ranges::copy(own.offsets, view.offsets.begin());
  return view;
}

namespace {

/// Even in a large file, as the offsets and labels of up to a million examples do. That spares two
/// of the three reads that an example takes.
bool stays_mapped(std::span<const Index> array, const RaggedView& first_field) {
  constexpr std::size_t kMostBytes = 8 << 20;
  return array.size_bytes() <= std::min(kMostBytes, first_field.ids.size_bytes() / 4);
}

}  // namespace

bool Dataset::is_large() const { return file_ && file_->is_large(); }

template <class T>
void Dataset::append(std::span<const T> part, std::vector<T>& to) const {
  if (!is_large()) {
    to.insert(to.end(), part.begin(), part.end());
    return;
  }
  to.resize(to.size() + part.size());
  file_->read(std::as_bytes(part), std::as_writable_bytes(std::span(to).last(part.size())));
}

Ragged Dataset::gather(int index, std::span<const Index> examples) const {
  const RaggedView from = field(index);
  const auto take = [&, text = field(0)](std::span<const Index> array, Index first, Index count,
                                         std::vector<Index>& into) {
    const std::span<const Index> part = array.subspan(first, count);
    if (!stays_mapped(array, text)) return append(part, into);
    into.insert(into.end(), part.begin(), part.end());
  };
  Ragged to(from.depth);
  for (const Index example : examples) {
    note_progress();
    Index first = example;
    Index count = 1;
    for (std::size_t level = 0; level < from.depth; ++level) {
      // The example's offsets are copied over the end of those before, and shifted to start there.
      std::vector<Index>& offsets = to.offsets[level];
      const Index start = offsets.back();
      offsets.pop_back();
      take(from.offsets[level], first, count + 1, offsets);
      const std::span<Index> added = std::span(offsets).last(count + 1);
      first = added.front();
      count = added.back() - first;
      for (Index& offset : added) offset += start - first;
    }
    take(from.ids, first, count, to.ids);
    if (!from.keys.empty()) append(from.keys.subspan(first, count), to.keys);
    if (!from.numbers.empty()) append(from.numbers.subspan(first, count), to.numbers);
  }
  return to;
}

void Dataset::append_ids(int index, Index first, Index end, std::vector<Index>& to) const {
  append(field(index).ids.subspan(first, end - first), to);
}

Index Dataset::tokens(Index example) const {
  const RaggedView from = field(0);
  const auto is_mapped = [&](std::span<const Index> level) { return stays_mapped(level, from); };
  if (!is_large() || std::ranges::all_of(from.levels(), is_mapped)) {
    return std::ssize(from.ids_of(example));
  }
  std::vector<Index> bounds{example, example + 1};
  for (const std::span<const Index> level : from.levels()) {
    const std::span<const Index> part =
        level.subspan(bounds.front(), bounds.back() - bounds.front() + 1);
    bounds.clear();
    append(part, bounds);
  }
  return bounds.back() - bounds.front();
}

std::vector<std::uint32_t> Dataset::tokens_of_each() const {
  const RaggedView from = field(0);
  std::vector<std::uint32_t> tokens(size());
  for (Index example = 0; example < size(); ++example) {
    note_progress();
    tokens[example] = from.ids_of(example).size();
    if (is_large() && (size() - 1 - example) % kPieceSize == 0) file_->release_pages();
  }
  return tokens;
}

std::uint64_t Dataset::digest() const {
  RandomKey key;
  const auto mix_in = [&](const auto values) {
    const std::span<const std::byte> bytes = std::as_bytes(values);
    // An array's checksum is the same hash.
    key = key.with(file_ ? file_->checksum_of(bytes)
                         : hash_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  };
  for (int index = 0; index < std::ssize(encoding_->fields); ++index) {
    const RaggedView view = field(index);
    std::ranges::for_each(view.levels(), mix_in);
    mix_in(view.ids);
    mix_in(view.keys);
    mix_in(view.numbers);
  }
  for (const auto& [name, vocabulary] : encoding_->vocabularies) {
    for (const std::string& token : vocabulary.tokens()) key = key.with(token);
  }
  return key.bits();
}

const std::string& Dataset::label(int field, Index id) const {
  const Vocabulary& known = encoding_->vocabulary(field);
  return id < known.size() ? known.tokens()[id] : unseen_labels(field).tokens()[id - known.size()];
}

}  // namespace troupe::data
