#include "core/decode/tagging.h"

#include <map>

#include "core/metrics/chunks.h"
#include "core/tensor/tensor.h"
#include "kernels/crf.h"

namespace troupe::decode {
namespace {

kernels::Crf staged_crf(const ScoredCrf& crf, Stream& stream) {
  return {crf.scores, crf.transitions, std::ssize(crf.offsets) - 1, stream.stage(crf.offsets)};
}

}  // namespace

std::vector<Index> best_tags(const ScoredCrf& crf, Stream& stream) {
  Tensor tags(stream.device(), DType::kInt64, crf.scores.rows, 1);
  stream.launch(kernels::CrfViterbi{staged_crf(crf, stream), tags.view()});
  std::vector<Index> on_host(crf.scores.rows);
  stream.download(tags.view(), on_host.data());
  return on_host;
}

std::vector<double> tag_marginals(const ScoredCrf& crf, Stream& stream) {
  Tensor marginals(stream.device(), crf.scores.dtype, crf.scores.rows, crf.scores.cols);
  stream.launch(kernels::CrfMarginals{staged_crf(crf, stream), marginals.view()});
  return read_values(stream, marginals.view());
}

TagScheme::TagScheme(std::span<const std::string> tags) : rules_(tags.size() + 1) {
  if (!are_chunk_tags(tags)) return;
  std::map<std::string, Index> ids;
  for (Index id = 0; id < edge(); ++id) ids[tags[id]] = id;
  for (const auto& [tag, id] : ids) {
    const std::string type = tag.substr(1);
    const auto begin = ids.find("B" + type);
    if (begin == ids.end()) continue;
    const char place = tag.front();
    if (place == 'I' || place == 'M' || place == 'E' || place == 'L') {
      rules_[id].continues = begin->second;
    }
    if (place != 'B' && place != 'I' && place != 'M') continue;
    rules_[id].leaves_open = begin->second;
    rules_[id].must_go_on = ids.contains("E" + type) || ids.contains("L" + type);
  }
}

bool TagScheme::allows(Index from, Index to) const {
  const Rule& before = rules_[from];
  const Index type = rules_[to].continues;
  return type == kNoType ? !before.must_go_on : type == before.leaves_open;
}

std::vector<Index> TagScheme::illegal_cells() const {
  std::vector<Index> cells;
  const Index states = edge() + 1;
  for (Index cell = 0; cell < states * states; ++cell) {
    if (!allows(cell / states, cell % states)) cells.push_back(cell);
  }
  return cells;
}

void TagScheme::repair(std::span<Index> tags) const {
  Index from = edge();
  for (Index& tag : tags) {
    const Index known = std::min(tag, edge());
    const Rule& rule = rules_[known];
    if (rule.leaves_open != kNoType && !allows(from, known)) tag = rule.leaves_open;
    from = std::min(tag, edge());
  }
}

}  // namespace troupe::decode
