#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/dtype.h"
#include "core/export/export.h"

namespace troupe {

/// A file of named vectors in another program's format. It appears only when it is committed.
class VectorFile {
 public:
  struct Shape {
    const char* names = "";  ///< What they are, such as "item".
    Index width = 0;
    Index count = 0;  ///< Only word2vec needs it beforehand.
  };

  static std::unique_ptr<VectorFile> create(VectorOptions::Format format, const Path& out,
                                            Shape shape);

  virtual ~VectorFile() = default;

  virtual void add(const std::string& name, std::span<const float> vector) = 0;
  /// Returns any further lines for the user.
  virtual std::string commit() = 0;
};

}  // namespace troupe
