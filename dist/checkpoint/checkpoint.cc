#include "dist/checkpoint/checkpoint.h"

#include "core/base/activity.h"
#include "dist/checkpoint/part.h"

namespace troupe::checkpoint {
namespace {

template <class Body>
auto blame(const Path& path, const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace

Path folder_of_step(const Path& store, Index step) {
  return store / fmt::format("step-{:09}", step);
}

Path manifest_file(const Path& folder) { return folder / "manifest.txt"; }

Path part_file(const Path& folder, int rank) { return folder / fmt::format("rank-{}.rows", rank); }

bool is_whole(const Path& file, Fingerprint expected) {
  if (!revalidate(file)) return false;
  const File opened = File::open(file);
  return Fingerprint{opened.size(), checksum_of(opened, 0, opened.size())} == expected;
}

Manifest read_manifest(const Path& folder) { return read_manifest_file(manifest_file(folder)); }

Manifest read_manifest_file(const Path& file) {
  revalidate(file);  // An earlier attempt may have had one of this name.
  const std::string text = read_file(file);
  return blame(file, [&] { return Manifest::parse(text); });
}

Manifest read_base(const Path& store, Base base) {
  const Path folder = folder_of_step(store, base.step);
  Manifest manifest = read_manifest(folder);
  if (Base::of(manifest.state.step, manifest.parts) == base) return manifest;
  throw InputError("{}: it is not the checkpoint that a later one builds on", folder.string());
}

Checkpoint::Checkpoint(Path folder)
    : folder_(std::move(folder)), manifest_(read_manifest(folder_)) {
  for (int rank = 0; const Fingerprint& part : manifest_.parts) {
    add_part(part_file(folder_, rank++), part.bytes);
  }
  if (!manifest_.base) return;
  blame(folder_, [&] {
    read_base(folder_.parent_path(), *manifest_.base);
    base_ =
        std::make_unique<Checkpoint>(folder_of_step(folder_.parent_path(), manifest_.base->step));
  });
}

void Checkpoint::add_part(const Path& path, Index size) {
  const MappedFile& part = parts_.emplace_back(File::open(path));
  blame(path, [&] {
    std::span<const std::byte> rest = part.bytes();
    if (std::ssize(rest) != size) {
      throw InputError("it has {} bytes, and should have {}", rest.size(), size);
    }
    while (!rest.empty()) {
      const std::span<const std::byte> before = rest;
      const std::string name = take_chunk(rest).name;
      const Place place{&part, before.first(before.size() - rest.size())};
      chunks_.emplace(name, place);
      part.release_pages(place.bytes);
      note_progress();
    }
  });
}

void Checkpoint::verify(int reader, int readers) const {
  if (base_) base_->verify(reader, readers);
  for (int rank = reader; rank < std::ssize(parts_); rank += readers) {
    if (is_whole(part_file(folder_, rank), manifest_.parts[rank])) continue;
    throw InputError("{}: its checksum is wrong: it was altered",
                     part_file(folder_, rank).string());
  }
}

void Checkpoint::restore(Weights& share, Stream& stream) const {
  if (base_) base_->restore(share, stream);
  // On as many ranks as saved it, a share is all in the chunks that start with one of its rows. So
  // those come first, and the others are read only if they have to be.
  const RowRange own = share.range();
  const auto starts_in_share = [&](const RowChunk& chunk) {
    return chunk.ids.rows == 0 || chunk.ids.cols != 1 ||
           own.place_of(chunk.ids_as<Index>().front()) < own.count;
  };
  Index rows = 0;
  for (const bool is_first_pass : {true, false}) {
    if (!is_first_pass && rows == own.count && rows > 0) break;
    for_each_chunk(share.spec().name, [&](const RowChunk& chunk) {
      if (starts_in_share(chunk) == is_first_pass) rows += share.restore(chunk, stream);
    });
  }
  if (base_ || rows == share.range().count) return;
  throw InputError("{}: it has {} rows of '{}' where {} are needed", folder_.string(), rows,
                   share.spec().name, share.range().count);
}

// The newest first, so that no key has to be taken out again.
void Checkpoint::restore(KeyedTable& share, Stream& stream) const {
  const double scale = scale_of(share.spec().name);
  DistinctIds<RawKey> newer;
  for (const Checkpoint* link = this; link != nullptr; link = link->base()) {
    link->for_each_chunk(share.spec().name, [&](RowChunk chunk) {
      chunk.scale = scale;
      share.restore(chunk, stream, newer);
      if (link->base() == nullptr) return;
      for (const KeyRecord& record : chunk.ids_as<KeyRecord>()) {
        if (share.holds(record.key)) newer.add(record.key);
      }
    });
  }
}

void Checkpoint::replay(const std::string& name,
                        const std::function<void(const RowChunk&)>& visit) const {
  if (base_) base_->replay(name, visit);
  for_each_chunk(name, visit);
}

double Checkpoint::scale_of(const std::string& name) const {
  const auto found = chunks_.find(name);
  if (found == chunks_.end()) {
    throw InputError("{}: it has nothing of '{}'", folder_.string(), name);
  }
  std::span<const std::byte> bytes = found->second.bytes;
  return take_chunk(bytes).scale;
}

void Checkpoint::for_each_chunk(const std::string& name,
                                const std::function<void(const RowChunk&)>& visit) const {
  blame(folder_, [&] {
    if (!chunks_.contains(name)) throw InputError("it has nothing of '{}'", name);
    for (auto [next, end] = chunks_.equal_range(name); next != end; ++next) {
      std::span<const std::byte> bytes = next->second.bytes;
      visit(take_chunk(bytes));
      next->second.part->release_pages(next->second.bytes);
    }
  });
}

}  // namespace troupe::checkpoint
