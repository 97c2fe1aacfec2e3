#include "core/config/document.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "core/config/schema.h"
#include "core/config/yaml_documents.h"
#include "core/config/yaml_reader.h"
#include "core/data/io/paths.h"

namespace troupe::config {
namespace {

constexpr int kMostExtended = 64;

/// Reads a config over those that it extends, and each of those likewise.
class Lineage {
 public:
  explicit Lineage(Document& document) : document_(document) {}

  void read(const std::string& yaml, const std::string& file_name) {
    const YAML::Node root = load_yaml(yaml, file_name);
    // On its own first, to learn what it extends.
    Document alone{{}, Locations(file_name), {}};
    read_yaml(root, file_name, alone);
    open_files_.push_back(file_name);
    for (const std::string& base : alone.config.extends()) {
      const Path written =
          base.starts_with("~/") ? Path(base) : Path(file_name).parent_path() / base;
      const Path path = data::path_meant(written.string());
      alone.locations.blame("extends", [&] { check(path); });
      // Read again, a common base would undo the first config that extends it.
      if (find_file(bases_, path) != bases_.end()) continue;
      read(read_yaml_text(path), bases_.emplace_back(path.string()));
    }
    open_files_.pop_back();
    read_yaml(root, file_name, document_);
    document_.config.clear_extends();
  }

 private:
  using Names = std::deque<std::string>;

  static Names::const_iterator find_file(const Names& names, const Path& file) {
    return std::ranges::find_if(names, [&](const std::string& name) {
      std::error_code is_missing;
      return std::filesystem::equivalent(name, file, is_missing);
    });
  }

  void check(const Path& base) {
    std::error_code ignored;  // Opening the file will report it.
    if (std::filesystem::is_directory(base, ignored)) {
      throw InputError("{} is a folder, not a config", base.string());
    }
    data::check_rereadable(base);
    const auto first = find_file(open_files_, base);
    if (first != open_files_.end()) {
      throw InputError("a config cannot extend itself: {} extends {}",
                       fmt::join(first, open_files_.cend(), " extends "), base.string());
    }
    if (++extended_ > kMostExtended) {
      throw InputError("more configs are extended than the limit of {}", kMostExtended);
    }
  }

  Document& document_;
  Names bases_;       ///< Those that have been read.
  Names open_files_;  ///< The files that are being read, the outermost first.
  int extended_ = 0;
};

}  // namespace

Document parse_document(const std::string& yaml, const std::string& file_name,
                        std::span<const std::string> settings) {
  Document document{{}, Locations(file_name), {}};
  Lineage(document).read(yaml, file_name);
  for (const std::string& setting : settings) apply_setting(setting, document);
  if (!document.config.extends().empty()) {
    document.locations.fail("extends", "only a config's file can say what it extends");
  }
  complete(document.config, document.locations);
  return document;
}

Document load_document(const Path& path, std::span<const std::string> settings) {
  return parse_document(read_yaml_text(path), path.string(), settings);
}

}  // namespace troupe::config
