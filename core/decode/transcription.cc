#include "core/decode/transcription.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "core/base/activity.h"

namespace troupe::decode {
namespace {

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == -HUGE_VAL ? high : high + std::log1p(std::exp(low - high));
}

/// Calls visit(log-probabilities) for each frame. NaN counts as the lowest.
template <class Visit>
void for_each_frame(std::span<const double> logits, Index classes, const Visit& visit) {
  std::vector<double> frame(classes);
  for (; !logits.empty(); logits = logits.subspan(classes)) {
    note_progress();
    const std::span<const double> own = logits.first(classes);
    const double best = std::ranges::max(own);
    double sum = 0;
    for (const double logit : own) sum += std::exp(logit - best);
    std::ranges::transform(own, frame.begin(), [total = best + std::log(sum)](double logit) {
      return std::fmax(logit - total, -HUGE_VAL);
    });
    visit(std::span<const double>(frame));
  }
}

Transcript best_alignment(std::span<const double> logits, Index classes) {
  const Index blank = classes - 1;
  Transcript transcript;
  Index before = blank;
  for_each_frame(logits, classes, [&](std::span<const double> frame) {
    const Index best = std::ranges::max_element(frame) - frame.begin();
    transcript.log_probability += frame[best];
    if (std::exchange(before, best) != best && best != blank) transcript.labels.push_back(best);
  });
  return transcript;
}

/// The prefix beam search of Hannun et al. (2014). The prefixes are the nodes of a tree, so a frame
/// costs the same however long they are.
class PrefixSearch {
 public:
  PrefixSearch(Index classes, Index beam) : blank_(classes - 1), width_(beam), labels_(blank_) {
    std::iota(labels_.begin(), labels_.end(), 0);
  }

  void take(std::span<const double> frame) {
    std::map<Link, const Prefix*> in_beam;
    for (const Prefix& prefix : beam_) in_beam[prefix.link] = &prefix;
    std::vector<Prefix> next;
    for (const Prefix& prefix : beam_) {
      Prefix& same =
          next.emplace_back(Prefix{prefix.link, prefix.node, prefix.total + frame[blank_]});
      if (prefix.node == kRoot) continue;
      const auto [parent, label] = prefix.link;
      const auto shorter = in_beam.find(links_[parent]);
      const double grown = shorter == in_beam.end() ? -HUGE_VAL : shorter->second->before(label);
      same.in_label = log_add(prefix.in_label, grown) + frame[label];
    }
    // Of a prefix's other extensions, no more than these can make the beam.
    const auto tried = std::span(labels_).first(std::min(width_ + 1, blank_));
    std::ranges::partial_sort(labels_, labels_.begin() + std::ssize(tried), {},
                              [&](Index label) { return std::pair(-frame[label], label); });
    for (const Prefix& prefix : beam_) {
      for (const Index label : tried) {
        const Link link{prefix.node, label};
        const double chance = prefix.before(label) + frame[label];
        if (chance > -HUGE_VAL && !in_beam.contains(link)) {
          next.push_back({link, kNew, -HUGE_VAL, chance});
        }
      }
    }
    keep_best(std::move(next));
  }

  [[nodiscard]] std::vector<Transcript> transcripts() const {
    std::vector<Transcript> all;
    for (const Prefix& prefix : beam_) {
      Transcript& own = all.emplace_back(Transcript{.log_probability = prefix.total});
      for (Index node = prefix.node; node != kRoot; node = links_[node].first) {
        own.labels.push_back(links_[node].second);
      }
      std::ranges::reverse(own.labels);
    }
    return all;
  }

 private:
  /// The node of a prefix without its last label, and that label.
  using Link = std::pair<Index, Index>;

  static constexpr Index kRoot = 0;
  static constexpr Index kNew = -1;
  static constexpr Link kNoLink{-1, -1};

  /// With the log-probabilities of its alignments that end in a blank, in its last label, or
  /// either.
  struct Prefix {
    /// Of those that this label would make longer.
    [[nodiscard]] double before(Index label) const {
      return label == link.second ? in_blank : total;
    }

    Link link = kNoLink;
    Index node = kRoot;
    double in_blank = 0;
    double in_label = -HUGE_VAL;
    double total = 0;
  };

  void keep_best(std::vector<Prefix> prefixes) {
    for (Prefix& prefix : prefixes) prefix.total = log_add(prefix.in_blank, prefix.in_label);
    const Index count = std::min(width_, std::ssize(prefixes));
    std::ranges::partial_sort(prefixes, prefixes.begin() + count, {},
                              [](const Prefix& one) { return std::pair(-one.total, one.link); });
    prefixes.resize(count);
    for (Prefix& prefix : prefixes) {
      if (prefix.node != kNew) continue;
      const auto [entry, is_new] = nodes_.try_emplace(prefix.link, std::ssize(links_));
      if (is_new) links_.push_back(prefix.link);
      prefix.node = entry->second;
    }
    beam_ = std::move(prefixes);
  }

  Index blank_;
  Index width_;
  std::vector<Index> labels_;  ///< The latest frame's likeliest come first.
  std::vector<Prefix> beam_ = std::vector<Prefix>(1);
  std::vector<Link> links_{kNoLink};  ///< By node.
  std::map<Link, Index> nodes_;
};

}  // namespace

std::vector<Transcript> transcribe(std::span<const double> logits, Index classes, Index beam) {
  if (beam == 1) return {best_alignment(logits, classes)};
  PrefixSearch search(classes, beam);
  for_each_frame(logits, classes, [&](std::span<const double> frame) { search.take(frame); });
  return search.transcripts();
}

}  // namespace troupe::decode
