#include "dist/shard/model_writer.h"

#include <array>
#include <exception>
#include <optional>

#include "core/base/activity.h"
#include "core/base/checksum.h"
#include "dist/checkpoint/saved_weights.h"
#include "dist/shard/held_rows.h"
#include "dist/shard/stripes.h"

namespace troupe {
namespace {

constexpr std::string_view kSaving = "the saving of the model";
constexpr Index kBytesBetweenSyncs = 64 << 20;

/// One rank's part in filling the draft. In each round, rank r writes stripe `first + r`.
class StripeWriter {
 public:
  StripeWriter(HeldRows& held, comm::Communicator& ranks, Path draft)
      : held_(held), stripes_(held.layout()), ranks_(ranks), draft_(std::move(draft)) {}

  /// Returns the checksums of all blocks, on rank 0.
  std::vector<std::uint64_t> write_all() {
    std::vector<std::uint64_t> checksums;
    for (Index first = 0; first < stripes_.count(); first += ranks_.size()) {
      const Index own = first + ranks_.rank();
      collect(first);
      unless_failed([&] { write(stripes_.own(own)); });
      report_checksums(first, stripes_.checksums(own, window_), checksums);
      note_progress();
    }
    return checksums;
  }

  /// Throws if anything has failed on this rank.
  void finish() {
    if (failure_) std::rethrow_exception(failure_);
    if (!file_) return;
    file_->sync();
    file_->close();
  }

 private:
  /// After a failure the rank goes on with the rounds, since the others cannot hear of it before.
  template <class Work>
  void unless_failed(const Work& work) {
    try {
      if (!failure_) work();
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
  }

  void collect(Index first) {
    using Sizes = std::array<std::size_t, 2>;
    const int count = ranks_.size();
    const int writers = static_cast<int>(std::min<Index>(count, stripes_.count() - first));
    const int senders = ranks_.rank() < writers ? count : 0;

    std::vector<FileRows> out(writers);
    std::vector<Sizes> out_sizes(writers);
    std::vector<Sizes> in_sizes(senders);
    comm::Round sizes;
    for (int writer = 0; writer < writers; ++writer) {
      unless_failed([&] { out[writer] = held_.within(stripes_.collected(first + writer)); });
      out_sizes[writer] = {out[writer].runs.size(), out[writer].bytes.size()};
      sizes.send(writer, std::span(&out_sizes[writer], 1));
    }
    for (int sender = 0; sender < senders; ++sender) {
      sizes.receive(sender, std::span(&in_sizes[sender], 1));
    }
    ranks_.run(std::move(sizes), kSaving);

    std::vector<FileRows> in(senders);
    comm::Round rows;
    for (int writer = 0; writer < writers; ++writer) {
      rows.send(writer, std::span(out[writer].runs));
      rows.send(writer, std::span(out[writer].bytes));
    }
    for (int sender = 0; sender < senders; ++sender) {
      in[sender].runs.resize(in_sizes[sender].front());
      in[sender].bytes.resize(in_sizes[sender].back());
      rows.receive(sender, std::span(in[sender].runs));
      rows.receive(sender, std::span(in[sender].bytes));
    }
    ranks_.run(std::move(rows), kSaving);

    const ByteRange range = stripes_.collected(first + ranks_.rank());
    window_.resize(range.size());
    for (int sender = 0; sender < senders; ++sender) {
      (sender == ranks_.rank() ? out : in)[sender].copy_into(range, window_);
    }
  }

  void write(ByteRange range) {
    if (range.size() == 0) return;
    if (!file_) {
      revalidate(draft_);
      file_.emplace(File::open_for_writing(draft_));
    }
    file_->write_at(range.begin, std::span(window_).first(range.size()));
    unsynced_bytes_ += range.size();
    // One long sync at the end would look like a stall.
    if (unsynced_bytes_ < kBytesBetweenSyncs) return;
    file_->sync();
    unsynced_bytes_ = 0;
  }

  void report_checksums(Index first, const std::vector<std::uint64_t>& mine,
                        std::vector<std::uint64_t>& all) {
    std::vector<std::vector<std::uint64_t>> by_writer(ranks_.rank() == 0 ? ranks_.size() : 0, mine);
    comm::Round round;
    round.send(0, std::span(mine));
    for (int writer = 1; writer < std::ssize(by_writer); ++writer) {
      by_writer[writer].resize(held_.layout().blocks_from(stripes_.own(first + writer)).size());
      round.receive(writer, std::span(by_writer[writer]));
    }
    ranks_.run(std::move(round), kSaving);
    for (const auto& some : by_writer) all.insert(all.end(), some.begin(), some.end());
  }

  HeldRows& held_;
  Stripes stripes_;
  comm::Communicator& ranks_;
  Path draft_;
  std::vector<std::byte> window_;  ///< What was collected for this round's stripe.
  std::optional<File> file_;
  Index unsynced_bytes_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

checkpoint::Fingerprint write_weights(const RouteContext& context, std::span<const Loan> loans,
                                      const Path& path) {
  comm::Communicator& ranks = context.ranks;
  HeldRows held(context, loans);
  std::optional<FileReplacement> replacement;
  ranks.agree(kSaving, [&] {
    if (ranks.rank() != 0) return;
    revalidate(path);
    make_folder(path.parent_path());
    remove_drafts_of(path);
    // With its full size, so that no host writes past the end.
    replacement.emplace(path).file().resize(held.layout().file_bytes());
  });
  const std::string draft =
      ranks.broadcast_text(replacement ? replacement->draft().filename().string() : "", kSaving);

  StripeWriter writer(held, ranks, path.parent_path() / draft);
  const std::vector<std::uint64_t> checksums = writer.write_all();
  ranks.agree(kSaving, [&] { writer.finish(); });

  checkpoint::Fingerprint fingerprint;
  ranks.agree(kSaving, [&] {
    if (!replacement) return;
    const std::string header = held.layout().header(checksums);
    replacement->file().write(header);
    replacement->file().sync();
    fingerprint = {held.layout().file_bytes(), checksum_of(std::as_bytes(std::span(header)))};
  });
  ranks.agree(kSaving, [&] {
    const Path written = path.parent_path() / draft;
    revalidate(written);
    File::open(written).drop_cached_pages();
    if (checkpoint::has_whole_blocks(written, ranks.rank(), ranks.size()) &&
        (!replacement || checkpoint::has_header(written, fingerprint))) {
      return;
    }
    throw Error("{}: some bytes do not read back as they were written", written.string());
  });
  ranks.agree(kSaving, [&] {
    if (!replacement) return;
    replacement->commit();
    sync_folder(path.parent_path());
  });
  return fingerprint;
}

}  // namespace troupe
