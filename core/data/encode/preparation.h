#pragma once

#include <functional>
#include <string_view>

#include "core/data/encode/encoding.h"

namespace troupe::data {

enum class Use : std::uint8_t { kTraining, kScoring };

struct PreparationProgress {
  std::string_view stage;  ///< Such as "reading".
  double share = 0;        ///< Of that stage.
  Index examples = 0;      ///< That this process has seen in it.
};

/// What a process brings to the work. None of it changes the result.
struct PreparationOptions {
  /// For reading the files, which all ranks do together.
  int threads = 1;
  /// For the rest, which one does while the others wait.
  int threads_alone = 1;
  std::int64_t part_bytes = 4 << 20;
  /// It is called by one thread at a time.
  std::function<void(const PreparationProgress&)> show;
  /// For what happens after the start, on any thread.
  std::function<void(const std::string&)> warn;
};

/// All that the prepared data follows from. The format must outlive it.
struct Preparation {
  /// The source's, and any that the format joins to them.
  [[nodiscard]] std::vector<Path> files() const {
    std::vector<Path> all = source.files.empty() ? std::vector<Path>() : format->other_files();
    all.insert(all.begin(), source.files.begin(), source.files.end());
    return all;
  }

  Source source;
  const Format* format = nullptr;
  std::vector<Field> fields;
  /// Those that are lacking are learnt from the data, and so are subwords.
  Vocabularies known;
  GivenTokens given;
  Use use{};
  PreparationOptions options;
};

}  // namespace troupe::data
