#include "core/data/encode/line_sample.h"

#include <utility>

#include "core/base/random.h"

namespace troupe::data {

void LineSample::add(std::string line) {
  constexpr std::size_t kFewestLines = 100;
  const double draw = RandomKey().with("subwords").with(seen_++).uniform();
  if (draw >= share_) return;
  bytes_ += line.size();
  lines_.push_back(std::move(line));
  draws_.push_back(draw);
  if (bytes_ > most_bytes_ && lines_.size() > kFewestLines) halve();
}

void LineSample::halve() {
  share_ /= 2;
  bytes_ = 0;
  std::size_t kept = 0;
  for (std::size_t at = 0; at < lines_.size(); ++at) {
    if (draws_[at] >= share_) continue;
    bytes_ += lines_[at].size();
    std::swap(lines_[kept], lines_[at]);
    draws_[kept++] = draws_[at];
  }
  lines_.resize(kept);
  draws_.resize(kept);
}

}  // namespace troupe::data
