#include "core/heads/negatives.h"

#include <algorithm>
#include <cmath>

#include "core/data/formats/special_tokens.h"
#include "core/tensor/ids.h"
#include "kernels/ruled_out.h"

namespace troupe {

std::vector<Index> Negatives::rows() const {
  std::vector<Index> all = ids;
  for (Index& id : all) id = id == kPadding ? std::max(ids.front(), data::kUnknownId) : id;
  return all;
}

Negatives draw_classes(Index count, Index classes, RandomKey key, SamplingLaw law) {
  const auto range = static_cast<double>(classes);
  const bool is_uniform = law == SamplingLaw::kUniform;
  Negatives drawn;
  for (Index at = 0; at < count; ++at) {
    const double draw = key.with(at).uniform();
    const double position = is_uniform ? draw * range : std::expm1(draw * std::log1p(range));
    const Index id = drawn.ids.emplace_back(std::min(static_cast<Index>(position), classes - 1));
    const double chance =
        is_uniform ? 1 / range : std::log1p(1 / static_cast<double>(id + 1)) / std::log1p(range);
    drawn.corrections.push_back(-std::log(static_cast<double>(count) * chance));
  }
  return drawn;
}

Negatives draw_from_batch(Index count, std::span<const Index> targets,
                          const data::Vocabulary& vocabulary, Index all_targets, RandomKey key) {
  DistinctIds<Index> distinct;
  for (const Index target : targets) distinct.add(target);
  Negatives drawn{distinct.ids()};
  const Index kept = std::min(count, std::ssize(drawn.ids));
  const double kept_share = static_cast<double>(kept) / static_cast<double>(drawn.ids.size());
  // The order of the batch's examples then changes nothing.
  std::ranges::sort(drawn.ids, {}, [&](Index id) { return key.with(id).bits(); });
  drawn.ids.resize(kept);

  for (const Index id : drawn.ids) {
    const Index uses = id < vocabulary.size() ? std::max<Index>(vocabulary.count(id), 1) : 1;
    const double share =
        std::min(static_cast<double>(uses) / static_cast<double>(all_targets), 1.0);
    const double chance = -std::expm1(static_cast<double>(targets.size()) * std::log1p(-share));
    drawn.corrections.push_back(-std::log(chance * kept_share));
  }
  drawn.ids.resize(count, Negatives::kPadding);
  drawn.corrections.resize(count, kernels::kRuledOut);
  return drawn;
}

}  // namespace troupe
