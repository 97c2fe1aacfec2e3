#pragma once

// Where examples come from: files, cut into parts that any thread of any rank can read alone.

#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/data/formats/record_batch.h"
#include "core/data/io/arrow_abi.h"
#include "core/data/io/doubt.h"

namespace troupe::data {

/// What some records are read for. Only a source that makes its own splits needs to know.
enum class Split : std::uint8_t { kTraining, kDev, kEvaluation };

/// A table in this process's memory. It can be read once.
struct Frame {
  std::string name;  ///< For messages.
  ArrowArrayStream& rows;
  /// The cell that stands for a column that it lacks, by the column's name in lower case.
  std::map<std::string, std::string> constants;
};

/// Some consecutive records. The parts of some files, one after another, have each record once.
struct Part {
  static constexpr std::int64_t kToTheEnd = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool is_whole() const { return begin == 0 && end == kToTheEnd; }

  /// One, unless a record takes several, as in aligned files or a log of events.
  std::vector<Path> files;
  /// In the source's own unit: bytes of text, or row groups.
  std::int64_t begin = 0;
  std::int64_t end = kToTheEnd;

  // The caller of `read` sets the rest.

  /// If it is given, it is read in place of the one file, which only names it.
  const Frame* frame = nullptr;
  /// The lines of the file before `begin`, which a source adds to those that it reports. They are 0
  /// at first, since nobody has counted them. A part that fails is read again with the true number.
  Index lines_before = 0;
  Split split = Split::kEvaluation;
  /// In a prediction, the column that is to be predicted. Only Parquet, frames and events are read
  /// so.
  std::optional<int> wanted;
  /// So many items are to be left out at the end of each history.
  std::size_t dropped_items = 0;
  /// If it is given, a malformed row of Parquet or a frame goes to this, and the reading goes on.
  std::function<void(const InputError&)> on_fault;
};

struct PartReport {
  Index lines = 0;  ///< In the part. It is 0 if the source knows its records' places by itself.
  std::vector<Doubt> doubts;
  /// Only all parts together show whether two labels, such as 250 and 250.0, have become one.
  std::vector<Spelling> spellings;
};

/// A part's reader throws this if its file cannot be read in parts after all, as when the part ends
/// within a quoted cell. The file is then read as one part. What later parts gave or threw does not
/// count, so they may have begun at a wrong place.
class CannotSplit : public std::exception {};

/// All functions may be called from several threads at once.
class RecordSource {
 public:
  using BatchVisitor = std::function<void(const RecordBatch&)>;

  virtual ~RecordSource() = default;

  /// Parts of about `bytes` each, or larger where a file cannot be cut. They depend on the files
  /// alone. It reads little, and nothing of a pipe, which is one part.
  [[nodiscard]] virtual std::vector<Part> split(std::span<const Path> files,
                                                std::int64_t bytes) const = 0;

  /// Hands over the part's records in their order, without blank ones. Before it throws InputError
  /// for a malformed record, it hands over those before, so that a file's first fault is the one
  /// that is reported. What `visit` throws names its place already, and passes through.
  virtual PartReport read(const Part& part, const BatchVisitor& visit) const = 0;

  /// Whether `read` drops `Part::dropped_items` by itself. Otherwise the caller does.
  [[nodiscard]] virtual bool drops_items() const { return false; }

  /// Files that the records depend on too, such as tables that are joined to them.
  [[nodiscard]] virtual std::vector<Path> other_files() const { return {}; }
};

}  // namespace troupe::data
