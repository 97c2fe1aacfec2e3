#include "core/config/yaml_documents.h"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "core/data/io/line_reader.h"

namespace troupe::config {
namespace {

using YAML::anchor_t;
using YAML::Mark;
using Style = YAML::EmitterStyle::value;

class LimitError : public YAML::Exception {
 public:
  using Exception::Exception;
};

[[noreturn]] void fail_for_depth(const Mark& mark) {
  throw LimitError(mark, fmt::format("it is nested too deeply; the limit is {}", kDeepestNesting));
}

/// Measures the text as the parser goes through it, before anything is built.
class LimitCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) != mark.pos) return;
    throw YAML::ParserException(mark, "a stray character");
  }

  void OnDocumentEnd() override { anchored_.clear(); }
  void OnNull(const Mark& mark, anchor_t anchor) override { add(mark, anchor, {.values = 1}); }

  void OnScalar(const Mark& mark, const std::string& /*tag*/, anchor_t anchor,
                const std::string& text) override {
    add(mark, anchor, {.values = 1, .bytes = text.size()});
  }

  void OnAlias(const Mark& mark, anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) fail_for_depth(mark);  // It is within what it stands for.
    add(mark, YAML::NullAnchor, found->second);
  }

  void OnSequenceStart(const Mark& mark, const std::string& /*tag*/, anchor_t anchor,
                       Style /*style*/) override {
    open_.push_back({anchor, total_});
    add(mark, YAML::NullAnchor, {.values = 1});
  }

  void OnSequenceEnd() override {
    const auto [anchor, before, deepest] = open_.back();
    open_.pop_back();
    anchored_[anchor] = {total_.values - before.values, total_.bytes - before.bytes,
                         deepest - open_.size()};
    if (!open_.empty()) open_.back().deepest = std::max(open_.back().deepest, deepest);
  }

  void OnMapStart(const Mark& mark, const std::string& tag, anchor_t anchor, Style style) override {
    OnSequenceStart(mark, tag, anchor, style);
  }
  void OnMapEnd() override { OnSequenceEnd(); }

 private:
  struct Extent {
    std::size_t values = 0;
    std::size_t bytes = 0;
    std::size_t depth = 0;
  };

  struct Container {
    anchor_t anchor;
    Extent before;
    std::size_t deepest = 0;
  };

  void add(const Mark& mark, anchor_t anchor, Extent extent) {
    anchored_[anchor] = extent;
    const std::size_t depth = open_.size() + extent.depth;
    if (depth > kDeepestNesting) fail_for_depth(mark);
    if (!open_.empty()) open_.back().deepest = std::max(open_.back().deepest, depth);
    total_.values += extent.values;
    total_.bytes += extent.bytes;
    if (total_.values <= kMostValues && total_.bytes <= kLargestConfigMib << 20) return;
    throw LimitError(mark, fmt::format("with its aliases written out, the config is over the limit "
                                       "of {} values or {} MiB",
                                       kMostValues, kLargestConfigMib));
  }

  int last_start_ = -1;
  Extent total_;
  std::vector<Container> open_;
  std::map<anchor_t, Extent> anchored_;
};

/// The scanner takes in all that brackets enclose before the parser hears of the first. So gross
/// excess is found beforehand, with a margin for the marks that stand in quotes and comments.
void check_brackets(const std::string& text) {
  std::size_t depth = 0;
  std::size_t marks = 0;
  Mark mark;
  for (const char byte : text) {
    if (byte == '\n') ++mark.line;
    if (byte == '[' || byte == '{') ++depth;
    if (depth > 0 && (byte == ']' || byte == '}')) --depth;
    if (depth > 16 * kDeepestNesting) fail_for_depth(mark);
    if (depth > 0 && (byte == ',' || byte == '[' || byte == '{') && ++marks > 2 * kMostValues) {
      throw LimitError(mark, fmt::format("the config is over the limit of {} values", kMostValues));
    }
  }
}

/// Text from a web page has no-break spaces where YAML needs plain ones.
void restore_spaces(std::string& line) {
  std::string restored;
  bool is_layout = true;  // In the indentation, or after a colon.
  for (std::string_view rest = line; !rest.empty();) {
    const bool is_space = is_layout && rest.starts_with(data::kNoBreakSpace);
    restored += is_space ? ' ' : rest.front();
    rest.remove_prefix(is_space ? data::kNoBreakSpace.size() : 1);
    is_layout = restored.back() == ':' || (is_layout && restored.back() == ' ');
  }
  line = std::move(restored);
}

/// The parser tends to notice these late, and in its own terms.
void check_common_faults(const std::string& text, const std::string& file_name) {
  const bool is_json = text.find_first_not_of(" \t\n") == text.find('{');
  for (Index number = 1; const std::string& line : data::split_at(text, '\n')) {
    const std::size_t start = line.find_first_not_of(" \t");
    if (line.starts_with("```")) {
      throw InputError("{}:{}: this is a Markdown fence, not YAML; remove it", file_name, number);
    }
    if (!is_json && start != std::string::npos && line[start] != '#' && line.find('\t') < start) {
      throw InputError("{}:{}: the line is indented with a tab, where YAML takes only spaces",
                       file_name, number);
    }
    ++number;
  }
}

}  // namespace

std::string read_yaml_text(const Path& path) {
  data::LineReader reader(File::open(path), kLargestConfigMib);
  std::string text;
  for (std::string line; reader.next(line);) {
    restore_spaces(line);
    text += line + "\n";
    if (text.size() <= kLargestConfigMib << 20) continue;
    throw InputError("{}: the config is larger than the limit of {} MiB", path.string(),
                     kLargestConfigMib);
  }
  return text;
}

std::vector<YAML::Node> load_yaml_documents(const std::string& text) {
  check_brackets(text);
  std::istringstream stream(text);
  LimitCheck check;
  for (YAML::Parser parser(stream); parser.HandleNextDocument(check);) {
  }
  return YAML::LoadAll(text);
}

YAML::Node load_yaml(const std::string& text, const std::string& file_name) {
  std::vector<YAML::Node> roots;
  try {
    for (const YAML::Node& root : load_yaml_documents(text)) {
      if (!root.IsNull()) roots.push_back(root);
    }
  } catch (const LimitError& error) {
    throw InputError("{}:{}: {}", file_name, error.mark.line + 1, error.msg);
  } catch (const YAML::Exception& error) {
    check_common_faults(text, file_name);
    throw InputError("{}:{}: not valid YAML: {}", file_name, error.mark.line + 1, error.msg);
  }
  if (roots.size() > 1) {
    throw InputError("{}:{}: a config is one YAML document, but a second starts here", file_name,
                     roots[1].Mark().line + 1);
  }
  return roots.empty() ? YAML::Node() : roots.front();
}

}  // namespace troupe::config
