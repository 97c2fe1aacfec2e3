#include "core/config/yaml_documents.h"

#include <yaml-cpp/eventhandler.h>

#include <sstream>
#include <utility>

namespace troupe::config {
namespace {

using YAML::anchor_t;
using YAML::Mark;
using Style = YAML::EmitterStyle::value;

class AdvanceCheck final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) != mark.pos) return;
    throw YAML::ParserException(mark, "a stray character");
  }

  void OnDocumentEnd() override {}
  void OnNull(const Mark&, anchor_t) override {}
  void OnAlias(const Mark&, anchor_t) override {}
  void OnScalar(const Mark&, const std::string&, anchor_t, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, anchor_t, Style) override {}
  void OnMapEnd() override {}

 private:
  int last_start_ = -1;
};

}  // namespace

std::vector<YAML::Node> load_yaml_documents(const std::string& text) {
  std::istringstream stream(text);
  AdvanceCheck check;
  for (YAML::Parser parser(stream); parser.HandleNextDocument(check);) {
  }
  return YAML::LoadAll(text);
}

}  // namespace troupe::config
