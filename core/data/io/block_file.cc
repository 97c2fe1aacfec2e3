#include "core/data/io/block_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "core/base/activity.h"
#include "core/base/random.h"

namespace troupe::data {
namespace {

struct Head {
  bool operator==(const Head&) const = default;

  std::array<char, 16> magic{"troupe-cache\n"};
  std::uint64_t version = 2;
  std::uint64_t fingerprint = 0;
};

/// It follows the table.
struct Foot {
  std::int64_t count = 0;
  std::uint64_t checksum = 0;  ///< Of the table.
};

constexpr auto kHeadBytes = static_cast<std::int64_t>(sizeof(Head));
constexpr auto kFootBytes = static_cast<std::int64_t>(sizeof(Foot));
constexpr auto kEntryBytes = static_cast<std::int64_t>(sizeof(BlockEntry));

}  // namespace

BlockWriter::BlockWriter(File* file, std::uint64_t fingerprint) : file_(file), size_(kHeadBytes) {
  put_fixed(Head{.fingerprint = fingerprint}, unwritten_);
}

void BlockWriter::add(int section, std::string_view block) {
  table_.push_back(
      {static_cast<std::uint64_t>(section), size_, std::ssize(block), hash_text(block)});
  write(block);
}

std::string BlockWriter::finish() {
  const std::string_view table = bytes_of<BlockEntry>(table_);
  write(table);
  put_fixed(Foot{std::ssize(table_), hash_text(table)}, unwritten_);
  if (file_ != nullptr) flush();
  return std::move(unwritten_);
}

void BlockWriter::write(std::string_view bytes) {
  constexpr std::size_t kWorthACall = 16 << 10;
  note_progress();
  size_ += std::ssize(bytes);
  if (file_ == nullptr || unwritten_.size() + bytes.size() < kWorthACall) {
    unwritten_ += bytes;
    return;
  }
  flush();
  file_->write(bytes);
}

void BlockWriter::flush() {
  file_->write(unwritten_);
  unwritten_.clear();
}

BlockFile::BlockFile(File file, std::uint64_t fingerprint)
    : file_(std::move(file)), size_(file_->size()) {
  read_table(fingerprint);
  try {
    if (file_) mapped_.emplace(*file_);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): nothing is then read ahead.
  }
}

BlockFile::BlockFile(std::string bytes, std::uint64_t fingerprint)
    : bytes_(std::move(bytes)), size_(std::ssize(bytes_)) {
  read_table(fingerprint);
}

void BlockFile::read_table(std::uint64_t fingerprint) {
  const std::int64_t end = size_ - kFootBytes;
  require(end >= kHeadBytes);
  require(ByteReader(read_bytes(0, kHeadBytes)).fixed<Head>() == Head{.fingerprint = fingerprint});
  const auto foot = ByteReader(read_bytes(end, kFootBytes)).fixed<Foot>();
  require(foot.count >= 0 && foot.count <= (end - kHeadBytes) / kEntryBytes);
  const std::int64_t start = end - foot.count * kEntryBytes;
  const std::string table = read_bytes(start, end - start);
  checksum_ = hash_text(table);
  require(checksum_ == foot.checksum);
  for (ByteReader reader(table); reader.left() > 0;) {
    const auto entry = reader.fixed<BlockEntry>();
    require(entry.section < kMostSections && entry.offset >= 0 && entry.size >= 0 &&
            entry.size <= start - entry.offset);
    sections_[entry.section].push_back(entry);
  }
}

std::string BlockFile::read(int section, Index block) const {
  require(block >= 0 && block < count(section));
  const BlockEntry& entry = sections_[section][block];
  std::string bytes = read_bytes(entry.offset, entry.size);
  require(hash_text(bytes) == entry.checksum);
  note_progress();
  return bytes;
}

std::string BlockFile::read_bytes(std::int64_t offset, std::int64_t size) const {
  if (!file_) return bytes_.substr(offset, size);
  std::string bytes(size, '\0');
  try {
    file_->read_at(offset, std::as_writable_bytes(std::span(bytes)));
  } catch (const Error& error) {
    throw Damage("{}", error.what());
  }
  return bytes;
}

void BlockFile::read_ahead(int section, Index block) const {
  if (!mapped_ || block >= count(section)) return;
  const BlockEntry& entry = sections_[section][block];
  const std::int64_t before = entry.offset % ::sysconf(_SC_PAGESIZE);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it writes nothing.
  auto* const start = const_cast<std::byte*>(mapped_->bytes().data());
  ::madvise(start + entry.offset - before, before + entry.size, MADV_WILLNEED);
}

std::optional<Path> BlockFile::path() const {
  return file_ && file_->is_at(file_->name()) ? std::optional(file_->name()) : std::nullopt;
}

std::int64_t BlockFile::size_of(int section) const {
  std::int64_t size = 0;
  for (const BlockEntry& entry : sections_.at(section)) size += entry.size;
  return size;
}

void BlockFile::require(bool holds) const {
  if (!holds) throw Damage("{}: the file is damaged", file_ ? file_->name() : "prepared data");
}

}  // namespace troupe::data
