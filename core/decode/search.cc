#include "core/decode/search.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <tuple>

#include "core/base/numbers_from.h"

namespace troupe::decode {
namespace {

// Any hypothesis might fill the whole beam, but few do, and asking each for that many tokens would
// cost the square of the beam. So each is asked for a few, and again for more only if its last one
// got into the beam. At most beam / n can need more than n.
constexpr Index kFirstChoices = 16;
constexpr Index kGrowthOfChoices = 4;

/// What is known of the tokens that may follow each row of a frontier.
class Continuations {
 public:
  struct Row {
    std::span<const Index> tokens;  ///< The likeliest, best first.
    std::span<const double> log_probabilities;
    double log_probability_of_end = 0;
  };

  explicit Continuations(std::size_t rows) : rows_(rows) {}

  void take(std::span<const Index> rows, Choices choices) {
    const Choices& kept = choices_.emplace_back(std::move(choices));
    for (Index at = 0; at < std::ssize(rows); ++at) {
      rows_[rows[at]] = {std::span(kept.tokens).subspan(at * kept.count, kept.count),
                         std::span(kept.log_probabilities).subspan(at * kept.count, kept.count),
                         kept.log_probabilities_of_end[at]};
    }
  }

  const Row& operator[](Index row) const { return rows_[row]; }

 private:
  std::deque<Choices> choices_;
  std::vector<Row> rows_;
};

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

  /// Adds the rows that have `known` tokens, and whose next one could still get into the beam.
  void ask_for_more(const Continuations& next, Index known, std::vector<Index>& rows) const {
    if (entries_.empty() || is_prompted() || length_ >= source_.max_length) return;
    const std::vector<Candidate> kept = select(next);
    for (Index index = 0; index < std::ssize(entries_); ++index) {
      const Entry& entry = entries_[index];
      if (entry.is_finished || std::ssize(next[entry.row].tokens) != known) continue;
      // No token that is not yet known comes before this.
      const Candidate best = candidate(index, -1, next[entry.row].log_probabilities.back());
      if (std::ssize(kept) < options_.beam || best.order() < kept.back().order()) {
        rows.push_back(entry.row);
      }
    }
  }

  void advance(const Continuations& next) {
    if (entries_.empty()) return;
    if (is_prompted()) {
      for (Entry& entry : entries_) entry.last_token = source_.prompt[prompted_];
      ++prompted_;
      return;
    }
    std::vector<Entry> extended;
    for (const Candidate& chosen :
         options_.sampling ? sample(next, *options_.sampling) : select(next)) {
      extended.push_back(extend(chosen));
    }
    entries_ = std::move(extended);
    ++length_;
    // What takes the place of a hopeless hypothesis is less likely still, so no result changes.
    std::erase_if(entries_, [&](const Entry& entry) { return is_hopeless(entry); });
    if (std::ranges::all_of(entries_, &Entry::is_finished)) entries_.clear();
  }

  [[nodiscard]] std::vector<Hypothesis> finished() const {
    std::vector<Hypothesis> all;
    for (const auto& [score, entry] : finished_) {
      std::vector<Index> tokens;
      for (Index link = entry.link; link >= 0; link = links_[link].before) {
        tokens.push_back(links_[link].token);
      }
      std::ranges::reverse(tokens);
      all.push_back({std::move(tokens), entry.log_probability, score});
    }
    return all;
  }

 private:
  /// Hypotheses share the tokens that they start with, so a step copies none.
  struct Link {
    Index before = -1;
    Index token = 0;
  };

  struct Entry {
    Index link = -1;  ///< That of its last token, if it has any.
    double log_probability = 0;
    Index row = 0;  ///< Its own in the last frontier, or its parent's.
    Index last_token = 0;
    bool is_finished = false;
  };

  struct Candidate {
    [[nodiscard]] std::tuple<double, Index, Index> order() const {
      return {-log_probability, entry, token};
    }

    double log_probability = 0;
    Index entry = 0;
    Index token = 0;
  };

  [[nodiscard]] bool is_prompted() const { return prompted_ < source_.prompt.size(); }

  [[nodiscard]] Candidate candidate(Index index, Index token, double log_probability) const {
    const double sum = entries_[index].log_probability + log_probability;
    return {std::isnan(sum) ? -HUGE_VAL : sum, index, token};
  }

  /// What may follow an entry within the limits on length. A finished one only stays as it is.
  void add_candidates(Index index, const Continuations& next,
                      std::vector<Candidate>& candidates) const {
    const Entry& entry = entries_[index];
    if (entry.is_finished) return candidates.push_back(candidate(index, options_.end_token, 0));
    const auto& [tokens, log_probabilities, log_probability_of_end] = next[entry.row];
    const std::size_t before = candidates.size();
    for (std::size_t at = 0; length_ < source_.max_length && at < tokens.size(); ++at) {
      if (tokens[at] != options_.end_token || length_ >= source_.min_length) {
        candidates.push_back(candidate(index, tokens[at], log_probabilities[at]));
      }
    }
    if (candidates.size() == before) {
      candidates.push_back(candidate(index, options_.end_token, log_probability_of_end));
    }
  }

  [[nodiscard]] std::vector<Candidate> select(const Continuations& next) const {
    std::vector<Candidate> candidates;
    for (Index index = 0; index < std::ssize(entries_); ++index) {
      add_candidates(index, next, candidates);
    }
    const Index kept = std::min(options_.beam, std::ssize(candidates));
    std::ranges::partial_sort(candidates, candidates.begin() + kept, {}, &Candidate::order);
    candidates.resize(kept);
    return candidates;
  }

  [[nodiscard]] std::vector<Candidate> sample(const Continuations& next, Sampling sampling) const {
    std::vector<Candidate> drawn;
    for (Index index = 0; index < std::ssize(entries_); ++index) {
      std::vector<Candidate> candidates;
      add_candidates(index, next, candidates);
      if (sampling.top_k > 0) candidates.resize(std::min(sampling.top_k, std::ssize(candidates)));
      std::vector<double> sums;
      for (double sum = 0; const Candidate& one : candidates) {
        sums.push_back(sum += std::exp((one.log_probability - candidates[0].log_probability) /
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
    entry.log_probability = chosen.log_probability;
    entry.last_token = chosen.token;
    entry.is_finished = chosen.token == options_.end_token;
    if (!entry.is_finished) {
      links_.push_back({entry.link, chosen.token});
      entry.link = std::ssize(links_) - 1;
      return entry;
    }
    // The finished are kept apart too, since one that falls out of the beam may win on its score.
    finished_.emplace(score(chosen.log_probability, length_), entry);
    if (std::ssize(finished_) > options_.n_best) finished_.erase(std::prev(finished_.end()));
    return entry;
  }

  [[nodiscard]] double score(double log_probability, Index length) const {
    const double value =
        log_probability / std::pow(static_cast<double>(length + 1), options_.length_penalty);
    return std::isnan(value) ? -HUGE_VAL : value;
  }

  /// A log-probability only falls, so at best it stays as it is up to the greatest length.
  [[nodiscard]] bool is_hopeless(const Entry& entry) const {
    return !entry.is_finished && std::ssize(finished_) == options_.n_best &&
           score(entry.log_probability, source_.max_length) <= finished_.rbegin()->first;
  }

  const SearchSource& source_;
  const SearchOptions& options_;
  std::vector<Entry> entries_;  ///< Empty once the source is done.
  std::vector<Link> links_;
  std::multimap<double, Entry, std::greater<>> finished_;  ///< By score, and of equals the earlier.
  std::size_t prompted_ = 0;
  Index length_ = 0;  ///< Of the live hypotheses.
};

/// One more than can be used, because the end token may be ruled out.
Index most_choices(const SearchOptions& options) {
  if (!options.sampling) return options.beam + 1;
  return options.sampling->top_k > 0 ? options.sampling->top_k + 1
                                     : std::numeric_limits<Index>::max();
}

Continuations find_continuations(const Chooser& choose_for, Index row_count,
                                 std::span<const Beam> beams, const SearchOptions& options) {
  const Index most = most_choices(options);
  Continuations next(row_count);
  std::vector<Index> rows = numbers_from(0, row_count);
  for (Index count = options.sampling ? most : std::min(kFirstChoices, most); !rows.empty();
       count = std::min(count * kGrowthOfChoices, most)) {
    next.take(rows, choose_for(rows, count));
    if (count == most) break;
    rows.clear();
    for (const Beam& beam : beams) beam.ask_for_more(next, count, rows);
  }
  return next;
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
    const Continuations next =
        find_continuations(advance(frontier), std::ssize(frontier.tokens), beams, options);
    for (Beam& beam : beams) beam.advance(next);
  }
  std::vector<std::vector<Hypothesis>> results;
  for (const Beam& beam : beams) results.push_back(beam.finished());
  return results;
}

}  // namespace troupe::decode
