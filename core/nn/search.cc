#include "core/nn/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace troupe::nn {
namespace {

/// The search of one source.
class Beam {
 public:
  Beam(const SearchSource& source, Index number, const SearchOptions& options)
      : source_(source),
        options_(options),
        entries_(options.sampling ? options.n_best : 1,
                 {.row = number, .last_token = options.end_token}) {}

  /// Adds the live hypotheses.
  void enter(Frontier& frontier) {
    for (Entry& entry : entries_) {
      if (entry.is_finished) continue;
      frontier.parents.push_back(std::exchange(entry.row, std::ssize(frontier.tokens)));
      frontier.tokens.push_back(entry.last_token);
    }
    frontier.offsets.push_back(std::ssize(frontier.tokens));
  }

  void advance(const Choices& choices) {
    if (entries_.empty()) return;
    if (prompted_ < source_.prompt.size()) {
      for (Entry& entry : entries_) entry.last_token = source_.prompt[prompted_];
      ++prompted_;
      return;
    }
    std::vector<Entry> next;
    for (const Candidate& chosen :
         options_.sampling ? sample(choices, *options_.sampling) : select(choices)) {
      next.push_back(extend(chosen));
    }
    entries_ = std::move(next);
    ++length_;
    // What takes the place of a hopeless hypothesis is less likely still, so no result changes.
    std::erase_if(entries_, [&](const Entry& entry) { return is_hopeless(entry); });
    if (std::ranges::all_of(entries_, &Entry::is_finished)) entries_.clear();
  }

  std::vector<Hypothesis> take_finished() { return std::move(finished_); }

 private:
  struct Entry {
    Hypothesis hypothesis;
    Index row = 0;  ///< Its own in the last frontier, or its parent's.
    Index last_token = 0;
    bool is_finished = false;
  };

  struct Candidate {
    double log_probability = 0;
    Index entry = 0;
    Index token = 0;
  };

  /// What may follow an entry within the limits on length. A finished one only stays as it is.
  void add_candidates(Index index, const Choices& choices,
                      std::vector<Candidate>& candidates) const {
    const Entry& entry = entries_[index];
    const auto add = [&](Index token, double log_probability) {
      const double sum = entry.hypothesis.log_probability + log_probability;
      candidates.push_back({std::isnan(sum) ? -HUGE_VAL : sum, index, token});
    };
    if (entry.is_finished) return add(options_.end_token, 0);
    const std::size_t before = candidates.size();
    for (Index at = entry.row * choices.count;
         length_ < source_.max_length && at < (entry.row + 1) * choices.count; ++at) {
      const Index token = choices.tokens[at];
      if (token != options_.end_token || length_ >= source_.min_length) {
        add(token, choices.log_probabilities[at]);
      }
    }
    if (candidates.size() == before) {
      add(options_.end_token, choices.log_probabilities_of_end[entry.row]);
    }
  }

  [[nodiscard]] std::vector<Candidate> select(const Choices& choices) const {
    std::vector<Candidate> candidates;
    for (Index index = 0; index < std::ssize(entries_); ++index) {
      add_candidates(index, choices, candidates);
    }
    const Index kept = std::min(options_.beam, std::ssize(candidates));
    std::ranges::partial_sort(
        candidates, candidates.begin() + kept, {}, [](const Candidate& candidate) {
          return std::tuple(-candidate.log_probability, candidate.entry, candidate.token);
        });
    candidates.resize(kept);
    return candidates;
  }

  [[nodiscard]] std::vector<Candidate> sample(const Choices& choices, Sampling sampling) const {
    std::vector<Candidate> drawn;
    for (Index index = 0; index < std::ssize(entries_); ++index) {
      std::vector<Candidate> candidates;
      add_candidates(index, choices, candidates);
      if (sampling.top_k > 0) candidates.resize(std::min(sampling.top_k, std::ssize(candidates)));
      std::vector<double> sums;
      for (double sum = 0; const Candidate& candidate : candidates) {
        sums.push_back(sum += std::exp((candidate.log_probability - candidates[0].log_probability) /
                                       sampling.temperature));
      }
      const double point = source_.random.with(index).with(length_).uniform() * sums.back();
      drawn.push_back(
          candidates[std::upper_bound(sums.begin(), sums.end() - 1, point) - sums.begin()]);
    }
    return drawn;
  }

  Entry extend(const Candidate& chosen) {
    Entry entry = entries_[chosen.entry];
    if (entry.is_finished) return entry;
    entry.hypothesis.log_probability = chosen.log_probability;
    entry.last_token = chosen.token;
    entry.is_finished = chosen.token == options_.end_token;
    if (!entry.is_finished) {
      entry.hypothesis.tokens.push_back(chosen.token);
      return entry;
    }
    // The finished are kept apart too, since one that falls out of the beam may win on its score.
    entry.hypothesis.score = score(chosen.log_probability, length_);
    const auto place = std::ranges::upper_bound(finished_, entry.hypothesis.score, std::greater(),
                                                &Hypothesis::score);
    finished_.insert(place, entry.hypothesis);
    if (std::ssize(finished_) > options_.n_best) finished_.pop_back();
    return entry;
  }

  [[nodiscard]] double score(double log_probability, Index length) const {
    return log_probability / std::pow(static_cast<double>(length + 1), options_.length_penalty);
  }

  /// A log-probability only falls, so at best it stays as it is up to the greatest length.
  [[nodiscard]] bool is_hopeless(const Entry& entry) const {
    return !entry.is_finished && std::ssize(finished_) == options_.n_best &&
           score(entry.hypothesis.log_probability, source_.max_length) <= finished_.back().score;
  }

  const SearchSource& source_;
  const SearchOptions& options_;
  std::vector<Entry> entries_;  ///< Empty once the source is done.
  std::vector<Hypothesis> finished_;
  std::size_t prompted_ = 0;
  Index length_ = 0;  ///< Of the live hypotheses.
};

/// One more than can be used, because the end token may be ruled out.
Index choices_needed(const SearchOptions& options) {
  if (!options.sampling) return options.beam + 1;
  return options.sampling->top_k > 0 ? options.sampling->top_k + 1
                                     : std::numeric_limits<Index>::max();
}

}  // namespace

std::vector<std::vector<Hypothesis>> search(const Advance& advance,
                                            std::span<const SearchSource> sources,
                                            const SearchOptions& options) {
  if (options.beam < 1 || options.n_best < 1 || options.length_penalty < 0) {
    throw InputError(
        "a search needs a beam and an n_best of at least 1, and a length penalty of at least 0");
  }
  std::vector<Beam> beams;
  for (const SearchSource& source : sources) beams.emplace_back(source, std::ssize(beams), options);
  while (true) {
    Frontier frontier{.offsets = {0}};
    for (Beam& beam : beams) beam.enter(frontier);
    if (frontier.tokens.empty()) break;
    const Choices choices = advance(frontier, choices_needed(options));
    for (Beam& beam : beams) beam.advance(choices);
  }
  std::vector<std::vector<Hypothesis>> results;
  for (Beam& beam : beams) results.push_back(beam.take_finished());
  return results;
}

}  // namespace troupe::nn
