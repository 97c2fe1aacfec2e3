#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "core/export/onnx_graph.h"

namespace troupe::onnx {

using Metadata = std::map<std::string, std::string>;

/// A graph as a draft of an ONNX file. Weights that do not fit in it go to PATH.data, as ONNX's
/// external data.
class OnnxFile {
 public:
  /// `is_external` sends them there even if they fit.
  OnnxFile(const Path& path, FinishedGraph graph, const Metadata& metadata, bool is_external);

  /// Puts the drafts in place. Returns a note on the files, the inputs and the outputs.
  std::string commit();

 private:
  void add_weights(const Weights& weights, TensorProto& tensor);

  Path path_;
  FileReplacement model_;
  std::optional<FileReplacement> data_;
  std::string interface_;
};

}  // namespace troupe::onnx
