#include "core/data/io/array_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/activity.h"
#include "core/base/error.h"

namespace troupe::data {
namespace {

constexpr std::int64_t kAlignment = 16;

struct Head {
  std::array<char, 16> magic{"troupe-cache\n"};
  std::uint64_t version = 1;
  std::uint64_t fingerprint = 0;
};

/// It follows the table of entries.
struct Foot {
  std::uint64_t count = 0;
  std::uint64_t checksum = 0;  ///< Of the table.
};

template <class T>
std::span<const std::byte> bytes_in(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
T read_value(const File& file, std::int64_t offset) {
  T value;
  file.read_at(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace

ArrayWriter::ArrayWriter(File& file, Path scratch_folder, std::uint64_t fingerprint)
    : file_(file), scratch_folder_(std::move(scratch_folder)), arrays_(1) {
  write(bytes_in(Head{.fingerprint = fingerprint}));
}

void ArrayWriter::append(std::size_t array, std::span<const std::byte> bytes) {
  if (array >= arrays_.size()) arrays_.resize(array + 1);
  if (bytes.empty()) return;
  auto& [scratch, size, checksum] = arrays_[array];
  size += std::ssize(bytes);
  checksum.add(bytes);
  if (array == 0) return write(bytes);
  if (!scratch) scratch.emplace(File::scratch(scratch_folder_));
  scratch->write(bytes);
}

void ArrayWriter::finish() {
  std::vector<ArrayFile::Entry> entries;
  for (auto& [scratch, size, checksum] : arrays_) {
    entries.push_back({entries.empty() ? written_ - size : written_, size, checksum.value()});
    if (scratch) {
      file_.write(*scratch);
      written_ += size;
    }
    scratch.reset();
    pad();
  }
  const std::span<const std::byte> table = std::as_bytes(std::span(entries));
  write(table);
  write(bytes_in(Foot{entries.size(), checksum_of(table)}));
}

void ArrayWriter::write(std::span<const std::byte> bytes) {
  file_.write(bytes);
  written_ += std::ssize(bytes);
  note_progress();
}

void ArrayWriter::pad() { write(std::vector<std::byte>(-written_ & (kAlignment - 1))); }

std::shared_ptr<const ArrayFile> ArrayFile::open(File file, std::uint64_t fingerprint,
                                                 std::int64_t most_resident) {
  const auto require = [&](bool holds) {
    if (!holds) throw Error("{}: the file is damaged", file.name());
  };
  const auto end = file.size() - static_cast<std::int64_t>(sizeof(Foot));
  require(std::cmp_greater_equal(end, sizeof(Head)));
  const auto head = read_value<Head>(file, 0);
  require(head.magic == Head().magic);
  if (head.version != Head().version || head.fingerprint != fingerprint) return nullptr;

  const auto foot = read_value<Foot>(file, end);
  require(foot.count > 0 && foot.count <= end / sizeof(Entry));
  const auto table_size = static_cast<std::int64_t>(foot.count * sizeof(Entry));
  const std::int64_t table = end - table_size;
  require(troupe::checksum_of(file, table, table_size) == foot.checksum);
  std::vector<Entry> entries(foot.count);
  file.read_at(table, std::as_writable_bytes(std::span(entries)));
  for (const auto& [offset, size, checksum] : entries) {
    require(offset >= 0 && offset % kAlignment == 0 && size >= 0 && size <= table - offset &&
            troupe::checksum_of(file, offset, size) == checksum);
  }
  return std::shared_ptr<const ArrayFile>(
      new ArrayFile(std::move(file), std::move(entries), end > most_resident));
}

ArrayFile::ArrayFile(File file, std::vector<Entry> entries, bool is_large)
    : file_(std::move(file)), mapped_(file_), entries_(std::move(entries)), is_large_(is_large) {
  // A small file's pages all come to stay, and `troupe plan` counts those that are there.
  const std::span<const std::byte> bytes = mapped_.bytes();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it writes nothing.
  if (!is_large) ::madvise(const_cast<std::byte*>(bytes.data()), bytes.size(), MADV_POPULATE_READ);
}

std::span<const std::byte> ArrayFile::bytes_of(std::size_t index) const {
  return mapped_.bytes().subspan(entries_.at(index).offset, entries_.at(index).size);
}

std::uint64_t ArrayFile::checksum_of(std::span<const std::byte> array) const {
  for (std::size_t index = 0; index < size(); ++index) {
    const std::span<const std::byte> own = bytes_of(index);
    if (own.data() == array.data() && own.size() == array.size()) return entries_[index].checksum;
  }
  throw Error("{}: there is no such array", file_.name());
}

}  // namespace troupe::data
