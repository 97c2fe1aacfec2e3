#include "core/data/encode/first_pass.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/base/activity.h"
#include "core/data/encode/chunk.h"
#include "core/data/encode/line_sample.h"
#include "core/data/io/in_order.h"

namespace troupe::data {
namespace {

/// The sections of a share's file.
enum ShareSection : std::uint8_t { kChunks, kRecordCounts, kPartReports };

// Larger chunks repeat fewer tokens, and each thread holds a few.
constexpr Index kValuesInChunk = 1 << 20;
// Each is an open file.
constexpr Index kMostShares = 256;
constexpr std::uintmax_t kFewestBytesInShare = 1 << 20;
constexpr std::size_t kMostSampledBytes = 32 << 20;

/// Work that was interrupted is taken up only if no file was touched since it began. The files may
/// have changed under it, and changed back.
RandomKey stamp_of_files(const Preparation& preparation) {
  RandomKey key;
  for (const Path& file : preparation.files()) {
    const auto [inode, size, modified_ns] = revalidate(file).value_or(FileStamp());
    key = key.with(inode).with(size).with(modified_ns);
  }
  return key;
}

std::string learn_subwords(const Preparation& preparation, const Field& field) {
  LineSample sample(kMostSampledBytes);
  preparation.source.for_each_example(*preparation.format, [&](const Example& example) {
    for (const Field& other : preparation.fields) {
      if (other.vocabulary != field.vocabulary) continue;
      const std::string line = fmt::format("{}", fmt::join(other.words(example), " "));
      const TokenViews stretches = preparation.format->dialect().as_released
                                       ? TokenViews{line}
                                       : Subwords::stretches_of(line);
      for (const std::string_view stretch : stretches) sample.add(std::string(stretch));
    }
  });
  if (sample.lines().empty()) throw InputError("data.train: there are no examples to train on");
  const Activity activity("the learning of subwords", Activity::Kind::kTrusted);
  try {
    return Subwords::learn(sample.lines(), field.subword_count);
  } catch (const InputError& error) {
    throw InputError("data.fields.{}: {}", field.name, error.what());
  }
}

/// Fields that share a vocabulary share its subwords, which are learnt from them all.
std::vector<Field> fields_with_subwords(const Preparation& preparation, const Workshop& workshop) {
  Encoding encoding{.fields = preparation.fields};
  for (const Field& field : encoding.fields) {
    if (field.units != Units::kSubwords || field.subwords) continue;
    const BlockFilePtr model =
        workshop.get(stamp_of_files(preparation).with("subwords").with(field.vocabulary).bits(),
                     [&](BlockWriter& writer) {
                       if (preparation.options.show) {
                         preparation.options.show({"learning subwords"});
                       }
                       writer.add(0, learn_subwords(preparation, field));
                     });
    encoding.set_subwords(field.vocabulary, model->read(0, 0));
  }
  return std::move(encoding.fields);
}

Field words_of(const Field& field) {
  return {.name = field.name,
          .column = field.column,
          .column_level = "words",
          .lowercase = field.lowercase,
          .split_punctuation = field.split_punctuation};
}

std::vector<Field> tokenised_fields(const Preparation& preparation, const Workshop& workshop) {
  std::vector<Field> fields = fields_with_subwords(preparation, workshop);
  const auto output = std::ranges::find_if(fields, &Field::is_generated);
  if (preparation.use == Use::kScoring && output != fields.end() && !output->is_endless &&
      fields.size() > 1) {
    fields.push_back(words_of(*output));
    if (preparation.format->has_alternatives()) fields.push_back(words_of(fields.front()));
  }
  return fields;
}

/// Collects records into the chunks of one share.
class ChunkWriter {
 public:
  ChunkWriter(const Preparation& preparation, std::span<const Field> fields, BlockWriter& writer)
      : selector_(preparation.source, *preparation.format),
        fields_(fields),
        writer_(writer),
        chunk_(fields.begin(), fields.end()) {}

  /// Returns the number of examples in the chunk that this completes, if any.
  Index add(const RecordBatch& batch) {
    const Selection selection = selector_.select(batch);
    tokenise(fields_, batch, selection, chunk_);
    if (selector_.needs_numbers()) {
      for (const Index record : selection.records) places_.push_back(records_ + record);
    }
    examples_ += std::ssize(selection.records);
    records_ += batch.size();
    Index values = examples_;
    for (const Tokenised& field : chunk_) {
      values += std::ssize(field.values.ids) + std::ssize(field.values.numbers);
    }
    return values >= kValuesInChunk ? flush() : 0;
  }

  Index flush() {
    if (records_ == 0) return 0;
    writer_.add(kChunks, pack_chunk(examples_, chunk_, places_));
    put_varint(std::exchange(records_, 0), record_counts_);
    for (Tokenised& field : chunk_) {
      field.values.clear();
      field.tokens.clear();
    }
    places_.clear();
    return std::exchange(examples_, 0);
  }

  /// About the records since the last call.
  void move_doubts_to(std::vector<Doubt>& doubts) {
    for (Tokenised& field : chunk_) {
      if (field.long_texts) doubts.push_back(std::move(*field.long_texts));
      field.long_texts.reset();
    }
  }

  void finish() { writer_.add(kRecordCounts, record_counts_); }

 private:
  Selector selector_;
  std::span<const Field> fields_;
  BlockWriter& writer_;
  std::vector<Tokenised> chunk_;
  std::vector<Index> places_;
  Index examples_ = 0;
  Index records_ = 0;
  std::string record_counts_;
};

std::string pack_report(const PartReport& report) {
  std::string bytes;
  put_varint(report.lines, bytes);
  put_varint(report.spellings.size(), bytes);
  for (const auto& [column, label, text, line] : report.spellings) {
    put_varint(column, bytes);
    put_text(label, bytes);
    put_text(text, bytes);
    put_varint(line, bytes);
  }
  for (const auto& [file, first_line, text, count] : report.doubts) {
    put_text(file, bytes);
    put_varint(first_line, bytes);
    put_text(text, bytes);
    put_varint(count, bytes);
  }
  return bytes;
}

PartReport unpack_report(std::string_view packed) {
  ByteReader bytes(packed);
  const auto number = [&] { return static_cast<Index>(bytes.varint()); };
  PartReport report{number()};
  for (Index left = number(); left > 0; --left) {
    report.spellings.push_back(
        {number(), std::string(bytes.text()), std::string(bytes.text()), number()});
  }
  while (bytes.left() > 0) {
    report.doubts.push_back(
        {std::string(bytes.text()), number(), std::string(bytes.text()), number()});
  }
  return report;
}

/// What the parts report, in their order, as one reader of each file would have.
class Reports {
 public:
  [[nodiscard]] Index lines_before(const Part& next) const { return next.begin == 0 ? 0 : lines_; }

  void add(const Part& part, PartReport report) {
    if (part.begin == 0) first_of_file_ = std::ssize(doubts_);
    const Index before = lines_before(part);
    for (const Spelling& one : report.spellings) compare(one, part.files.front(), before);
    for (Doubt& doubt : report.doubts) {
      const auto same = std::find_if(
          doubts_.begin() + first_of_file_, doubts_.end(),
          [&](const Doubt& other) { return other.text == doubt.text && other.file == doubt.file; });
      if (same != doubts_.end()) {
        same->count += doubt.count;
        continue;
      }
      doubt.first_line += before;
      doubts_.push_back(std::move(doubt));
    }
    lines_ = before + report.lines;
  }

  [[nodiscard]] Warnings warnings() const {
    Warnings all;
    for (const Doubt& doubt : doubts_) all.push_back(doubt.message());
    return all;
  }

 private:
  void compare(const Spelling& one, const Path& file, Index lines_before) {
    const std::string& first =
        spellings_.try_emplace({one.column, one.label}, one.text).first->second;
    if (first == one.text || !merged_columns_.insert(one.column).second) return;
    doubts_.push_back(
        {file, lines_before + one.line,
         format_message("the labels '{}' and '{}' are read as one number; if they are "
                        "two classes, put a letter before each",
                        first, one.text)});
  }

  std::map<std::pair<Index, std::string>, std::string> spellings_;  ///< By column and label.
  std::set<Index> merged_columns_;
  Index lines_ = 0;
  Index first_of_file_ = 0;
  std::vector<Doubt> doubts_;
};

/// One way to cut the files.
class Shares {
 public:
  Shares(const Preparation& preparation, std::span<const Field> fields, std::int64_t part_bytes)
      : preparation_(preparation),
        fields_(fields),
        key_(stamp_of_files(preparation).with(part_bytes)),
        parts_(preparation.source.parts(*preparation.format, part_bytes)) {
    std::uintmax_t bytes = 0;
    for (const Path& file : preparation.source.files) {
      std::error_code is_no_file;
      const std::uintmax_t size = std::filesystem::file_size(file, is_no_file);
      bytes += is_no_file ? 0 : size;
    }
    const auto most = 1 + bytes / std::min<std::uintmax_t>(kFewestBytesInShare, part_bytes);
    count_ = std::min({std::ssize(parts_), kMostShares, static_cast<Index>(most)});
  }

  void contribute(const Workshop& workshop) {
    if (count_ == 1) return;
    run_in_order(count_, preparation_.options.threads, count_, [&](Index share) -> Commit {
      workshop.contribute(key_of(share), [&](BlockWriter& writer) { write(share, writer); });
      return [&] { show(1, 0); };
    });
  }

  /// Fills in the chunks and the warnings.
  void collect(const Workshop& workshop, FirstPass& pass) {
    Reports reports;
    Index records = 0;
    const auto take = [&](Index share, const BlockFilePtr& file) {
      const std::string counts = file->read(kRecordCounts, 0);
      ByteReader bytes(counts);
      for (Index block = 0; block < file->count(kChunks); ++block) {
        pass.chunks.push_back({file, block, records});
        records += static_cast<Index>(bytes.varint());
      }
      for (Index block = 0; const Part& part : parts_of(share)) {
        reports.add(part, unpack_report(file->read(kPartReports, block++)));
      }
      show(1, 0);
    };
    try {
      run_in_order(count_, preparation_.options.threads, count_, [&](Index share) -> Commit {
        const BlockFilePtr file =
            workshop.get(key_of(share), [&](BlockWriter& writer) { write(share, writer); });
        return [&take, share, file] { take(share, file); };
      });
    } catch (const InputError&) {
      fail_with_true_lines(done_, reports);
      throw;
    }
    pass.warnings = reports.warnings();
  }

 private:
  [[nodiscard]] std::span<const Part> parts_of(Index share) const {
    const auto start = [&](Index one) {
      return parts_.begin() + std::ssize(parts_) * one / count_;
    };
    return {start(share), start(share + 1)};
  }

  /// A build that cuts the files in another way does not take this one's shares.
  [[nodiscard]] std::uint64_t key_of(Index share) const {
    RandomKey key = key_.with(share).with(count_);
    for (const Part& part : parts_of(share)) key = key.with(part.begin).with(part.end);
    return key.bits();
  }

  void write(Index share, BlockWriter& writer) {
    const Activity activity("the reading of the data");
    ChunkWriter chunks(preparation_, fields_, writer);
    for (const Part& part : parts_of(share)) {
      PartReport report = preparation_.format->read(part, [&](const RecordBatch& batch) {
        if (const Index examples = chunks.add(batch); examples > 0) show(0, examples);
      });
      chunks.move_doubts_to(report.doubts);
      writer.add(kPartReports, pack_report(report));
    }
    show(0, chunks.flush());
    chunks.finish();
  }

  /// The share was read without knowing how many lines came before its parts.
  void fail_with_true_lines(Index share, Reports reports) const {
    if (std::ranges::none_of(parts_of(share), &Part::begin)) return;
    for (Part part : parts_of(share)) {
      part.lines_before = reports.lines_before(part);
      BlockWriter unused(nullptr, 0);
      ChunkWriter chunks(preparation_, fields_, unused);
      reports.add(part, preparation_.format->read(
                            part, [&](const RecordBatch& batch) { chunks.add(batch); }));
    }
  }

  void show(Index more_shares, Index more_examples) {
    const std::scoped_lock lock(mutex_);
    done_ += more_shares;
    examples_ += more_examples;
    // After the help, most shares are only looked up.
    if (!preparation_.options.show || examples_ == 0) return;
    preparation_.options.show(
        {"reading", static_cast<double>(done_) / static_cast<double>(count_), examples_});
  }

  const Preparation& preparation_;
  std::span<const Field> fields_;
  RandomKey key_;
  std::vector<Part> parts_;
  Index count_ = 0;

  std::mutex mutex_;
  Index done_ = 0;  ///< Shares, in their order.
  Index examples_ = 0;
};

/// Calls `use` again, with whole files, if they turn out not to be readable in parts.
void with_shares(const Preparation& preparation, std::span<const Field> fields,
                 const std::function<void(Shares&)>& use) {
  try {
    Shares shares(preparation, fields, preparation.options.part_bytes);
    use(shares);
  } catch (const CannotSplit&) {
    Shares whole_files(preparation, fields, Part::kToTheEnd);
    use(whole_files);
  }
}

}  // namespace

std::string ChunkPlace::read() const { return file->read(kChunks, block); }

void help_with_first_pass(const Preparation& preparation, const Workshop& workshop) {
  const std::vector<Field> fields = tokenised_fields(preparation, workshop);
  try {
    with_shares(preparation, fields, [&](Shares& shares) { shares.contribute(workshop); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an earlier share may explain it.
  }
}

FirstPass run_first_pass(const Preparation& preparation, const Workshop& workshop) {
  FirstPass pass{tokenised_fields(preparation, workshop)};
  with_shares(preparation, pass.fields, [&](Shares& shares) {
    pass.chunks.clear();
    shares.collect(workshop, pass);
  });
  return pass;
}

}  // namespace troupe::data
