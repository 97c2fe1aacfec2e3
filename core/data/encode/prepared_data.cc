#include "core/data/encode/prepared_data.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

namespace troupe::data {
namespace {

enum PreparedSection : std::uint8_t { kIndex, kRows, kLengths, kTokenPages };

constexpr Index kTokensInPage = 4096;
// Every rank reads all lengths, so they lie together.
constexpr std::size_t kLengthsWrittenTogether = 256;

void put_token(std::string_view token, Index count, std::string& bytes) {
  put_text(token, bytes);
  put_varint(count, bytes);
}

Index read_index(ByteReader& bytes) {
  const std::uint64_t number = bytes.varint();
  ByteReader::require(number < std::uint64_t{1} << 60);
  return static_cast<Index>(number);
}

/// Their count, and then each.
template <class Items, class Put>
void put_each(const Items& items, std::string& bytes, const Put& put) {
  put_varint(items.size(), bytes);
  for (const auto& item : items) put(item);
}

template <class Read>
auto read_each(ByteReader& bytes, const Read& read) {
  std::vector<decltype(read())> items;
  for (std::size_t left = bytes.count(); left > 0; --left) items.push_back(read());
  return items;
}

std::string pack_index(const PreparedIndex& index) {
  std::string bytes;
  const auto number = [&](Index value) { put_varint(value, bytes); };
  const auto text = [&](const std::string& value) { put_text(value, bytes); };
  number(index.size);
  number(index.block_size);
  put_fixed(index.digest, bytes);
  put_each(index.entries, bytes, number);
  put_each(index.longest, bytes, number);
  put_each(index.token_starts, bytes, number);
  put_each(index.unseen_labels, bytes, [&](const Vocabulary& labels) {
    number(labels.size());
    labels.for_each([&](std::string_view label, Index count) { put_token(label, count, bytes); });
  });
  put_each(index.references, bytes, [&](const std::vector<Tokens>& outputs) {
    put_each(outputs, bytes, [&](const Tokens& words) { put_each(words, bytes, text); });
  });
  put_each(index.warnings, bytes, text);
  put_each(index.vocabularies, bytes, [&](const auto& entry) {
    text(entry.first);
    number(entry.second.size);
    put_fixed(entry.second.digest, bytes);
    number(entry.second.first_page);
  });
  put_each(index.subwords, bytes, [&](const auto& entry) {
    text(entry.first);
    text(entry.second);
  });
  text(nlohmann::json(index.statistics).dump());
  return bytes;
}

Vocabulary read_labels(ByteReader& bytes) {
  Vocabulary labels;
  for (std::size_t left = bytes.count(); left > 0; --left) {
    const std::string_view label = bytes.text();
    ByteReader::require(!labels.find(label));
    labels.add(label, read_index(bytes));
  }
  return labels;
}

PreparedIndex unpack_index(std::string_view packed) {
  ByteReader bytes(packed);
  const auto number = [&] { return read_index(bytes); };
  const auto text = [&] { return std::string(bytes.text()); };
  PreparedIndex index{.size = number(), .block_size = number()};
  index.digest = bytes.fixed<std::uint64_t>();
  index.entries = read_each(bytes, number);
  index.longest = read_each(bytes, number);
  index.token_starts = read_each(bytes, number);
  index.unseen_labels = read_each(bytes, [&] { return read_labels(bytes); });
  index.references =
      read_each(bytes, [&] { return read_each(bytes, [&] { return read_each(bytes, text); }); });
  index.warnings = read_each(bytes, text);
  for (std::size_t left = bytes.count(); left > 0; --left) {
    PreparedIndex::StoredVocabulary& vocabulary = index.vocabularies[text()];
    vocabulary = {number(), bytes.fixed<std::uint64_t>(), number()};
  }
  for (std::size_t left = bytes.count(); left > 0; --left) {
    std::string& model = index.subwords[text()];
    model = text();
  }
  try {
    nlohmann::json::parse(bytes.text()).get_to(index.statistics);
  } catch (const nlohmann::json::exception&) {
    ByteReader::require(false);
  }
  ByteReader::require(index.block_size > 0 && !index.entries.empty() &&
                      index.longest.size() == index.entries.size() &&
                      std::ssize(index.token_starts) == index.blocks() + 1 &&
                      index.token_starts.front() == 0 &&
                      std::ranges::is_sorted(index.token_starts) &&
                      index.token_starts.back() == index.entries.front());
  return index;
}

}  // namespace

void PreparedWriter::add_example(std::string_view row, Index tokens) {
  if (rows_.size() + row.size() > std::numeric_limits<std::int32_t>::max()) {
    throw InputError("{} examples in a row take over 2 GiB as ids", examples_ + 1);
  }
  put_varint(row.size(), sizes_);
  put_varint(tokens, lengths_);
  rows_ += row;
  tokens_ += tokens;
  if (++examples_ == index_.block_size) end_block();
}

void PreparedWriter::end_block() {
  writer_.add(kRows, sizes_ += rows_);
  index_.token_starts.push_back(index_.token_starts.back() + std::exchange(tokens_, 0));
  unwritten_lengths_.push_back(std::exchange(lengths_, {}));
  if (unwritten_lengths_.size() == kLengthsWrittenTogether) write_lengths();
  examples_ = 0;
  sizes_.clear();
  rows_.clear();
}

void PreparedWriter::write_lengths() {
  for (const std::string& lengths : unwritten_lengths_) writer_.add(kLengths, lengths);
  unwritten_lengths_.clear();
}

void PreparedWriter::add_vocabulary(const std::string& name, const Vocabulary& vocabulary) {
  index_.vocabularies[name] = {vocabulary.size(), vocabulary.digest(), pages_};
  std::string page;
  Index done = 0;
  vocabulary.for_each([&](std::string_view token, Index count) {
    put_token(token, count, page);
    ++done;
    if (done % kTokensInPage != 0 && done < vocabulary.size()) return;
    writer_.add(kTokenPages, std::exchange(page, {}));
    ++pages_;
  });
}

void PreparedWriter::finish() {
  if (examples_ > 0) end_block();
  write_lengths();
  writer_.add(kIndex, pack_index(index_));
}

PreparedData::PreparedData(BlockFilePtr file, Remake remake)
    : file_(std::move(file)), remake_(std::move(remake)), index_(unpack_index(read(kIndex, 0))) {
  ByteReader::require(index_.size <= file_->size());
}

BlockFilePtr PreparedData::file() const {
  const std::scoped_lock lock(mutex_);
  return file_;
}

std::string PreparedData::read(int section, Index block) const {
  const std::scoped_lock lock(mutex_);
  try {
    return file_->read(section, block);
  } catch (const Damage& damage) {
    if (!remake_) throw;
    if (const std::optional<Path> path = file_->path()) {
      std::error_code ignored;  // In a folder that is read-only, the new file is a temporary one.
      std::filesystem::remove(*path, ignored);
    }
    BlockFilePtr again = remake_(damage);
    if (again->checksum() != file_->checksum()) {
      throw Damage("{}, and preparing it again gave other ids", damage.what());
    }
    file_ = std::move(again);
  }
  return file_->read(section, block);
}

Index PreparedData::size_of(Index block) const {
  return std::min(index_.block_size, index_.size - block * index_.block_size);
}

Index PreparedData::bytes_of_rows() const { return file()->size_of(kRows); }

PackedRows PreparedData::read_rows(Index block) const {
  PackedRows rows{read(kRows, block)};
  ByteReader bytes(rows.bytes);
  ByteReader::require(size_of(block) <= std::ssize(rows.bytes));
  rows.starts.resize(size_of(block) + 1);
  std::size_t total = 0;
  for (std::uint32_t& end : std::span(rows.starts).subspan(1)) end = total += bytes.count();
  ByteReader::require(total == bytes.left());
  for (std::uint32_t& start : rows.starts) start += rows.bytes.size() - total;
  return rows;
}

std::vector<std::uint32_t> PreparedData::read_lengths(Index block) const {
  const std::string packed = read(kLengths, block);
  ByteReader::require(size_of(block) <= std::ssize(packed));
  std::vector<std::uint32_t> lengths(size_of(block));
  for (ByteReader bytes(packed); std::uint32_t& length : lengths) length = bytes.varint();
  return lengths;
}

void PreparedData::read_rows_ahead(Index block) const { file()->read_ahead(kRows, block); }

void PreparedData::read_lengths_ahead(Index block) const { file()->read_ahead(kLengths, block); }

void PreparedData::read_tokens(Index first_page, Index first, Index end,
                               const Vocabulary::Visitor& visit) const {
  for (Index id = first - first % kTokensInPage; id < end;) {
    const std::string page = read(kTokenPages, first_page + id / kTokensInPage);
    ByteReader bytes(page);
    for (const Index last = std::min(id + kTokensInPage, end); id < last; ++id) {
      const std::string_view token = bytes.text();
      const Index count = read_index(bytes);
      if (id >= first) visit(token, count);
    }
  }
}

void PreparedData::teach(Encoding& encoding) const {
  for (const auto& [name, stored] : index_.vocabularies) {
    const auto read_some = [self = shared_from_this(), page = stored.first_page](
                               Index first, Index end, const Vocabulary::Visitor& visit) {
      self->read_tokens(page, first, end, visit);
    };
    encoding.vocabularies[name] = Vocabulary({stored.size, stored.digest, read_some});
  }
  for (const auto& [name, model] : index_.subwords) encoding.set_subwords(name, model);
  encoding.statistics.insert(index_.statistics.begin(), index_.statistics.end());
}

}  // namespace troupe::data
