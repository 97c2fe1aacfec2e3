#include "dist/train/dev_errors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "core/base/seconds.h"
#include "core/config/sources.h"
#include "core/model/inference.h"
#include "core/report/figures.h"

namespace troupe {
namespace {

constexpr std::size_t kMostCases = 20;
constexpr std::size_t kShownItems = 3;
constexpr std::size_t kBatchSize = 32;
// Of a batch too. Running text may have a whole book on one line.
constexpr Index kMostTokens = 2000;
constexpr Index kMostScores = 1 << 23;
constexpr Index kFewestTokens = 512;
constexpr std::uintmax_t kLargestSearchedModel = 256 << 20;

template <class Words>
std::string line_of(const Words& words, std::string_view between = " ") {
  return fmt::format("{}", fmt::join(words, between));
}

struct Finding : DevErrors::Case {
  struct Mistag {
    std::size_t token;
    std::string right;
    std::string given;
  };

  std::vector<Mistag> mistags;
};

/// Compares a head's answers with the right ones, and keeps the worst.
class Judge {
 public:
  Judge(const Head& head, const data::Dataset& dev) : head_(head), dev_(dev), target_(head.field) {}

  /// Takes in a run on these examples.
  void examine(const HeadRun& run, std::span<const Index> examples) {
    if (head_.form == Head::Form::kLabels) head_.score(run, state_);
    const std::vector<std::vector<double>> losses = head_.losses(run);
    const std::vector<Answer> answers = head_.is_scored_by_loss
                                            ? std::vector<Answer>(examples.size())
                                            : head_.predict(run, std::nullopt);
    for (std::size_t at = 0; at < examples.size(); ++at) {
      std::optional<Finding> found = judge(examples[at], answers[at], losses[at]);
      if (!found) continue;
      worst_.push_back(std::move(*found));
      ++wrong_;
    }
    std::ranges::stable_sort(worst_, std::greater(), &Finding::loss);
    worst_.resize(std::min(worst_.size(), kMostCases));
  }

  [[nodiscard]] std::span<Finding> worst() { return worst_; }
  [[nodiscard]] DevErrors::OfHead verdict() const {
    return {{worst_.begin(), worst_.end()}, wrong_, state_};
  }

  /// The data set has only ids, so the words come from the file.
  void add_text(const data::Example& example, Finding& found) const {
    if (is_tagger()) return add_words(example, found);
    const std::vector<data::Field>& fields = dev_.encoding().fields;
    std::set<int> columns;
    for (const data::Field& field : fields) {
      if (!field.is_target || reads_its_target()) columns.insert(field.column);
    }
    std::vector<std::string> parts;
    for (const int column : columns) {
      std::span<const std::string> words = example.columns[column];
      if (fields[target_].is_endless && column == fields[target_].column) {
        words = words.first(words.size() - 1);
      }
      const std::string name = dev_.encoding().format->columns()[column].name + ": ";
      parts.push_back((columns.size() > 1 ? name : "") + line_of(words));
    }
    found.input = line_of(parts, "; ");
  }

 private:
  /// Nothing, if the answer is right.
  [[nodiscard]] std::optional<Finding> judge(Index example, const Answer& answer,
                                             std::span<const double> losses) const {
    if (losses.empty()) return std::nullopt;
    Finding found{{example, std::accumulate(losses.begin(), losses.end(), 0.0)}};
    if (is_tagger()) return judge_tags(found, answer);
    found.loss /= static_cast<double>(losses.size());
    if (head_.is_scored_by_loss) {
      found.expected =
          head_.right_answers(dev_, example).at(std::ranges::max_element(losses) - losses.begin());
      return found;
    }
    const std::vector<std::string> right = head_.right_answers(dev_, example);
    if (head_.is_right(answer.front(), right)) return std::nullopt;
    std::vector<std::string> given;
    for (const Choice& choice : answer.front()) given.push_back(choice.text);
    if (head_.step) given.resize(1);
    if (head_.queries) given.resize(std::min(given.size(), kShownItems));
    found.expected = line_of(right, ", ");
    found.predicted = line_of(given, ", ");
    return found;
  }

  [[nodiscard]] bool is_tagger() const { return head_.answers_each_token(); }
  [[nodiscard]] bool reads_its_target() const { return head_.is_scored_by_loss || head_.queries; }

  [[nodiscard]] std::optional<Finding> judge_tags(Finding found, const Answer& answer) const {
    const std::vector<std::string> right = head_.right_answers(dev_, found.example);
    for (std::size_t token = 0; token < right.size(); ++token) {
      if (head_.is_right(answer[token], std::span(right).subspan(token, 1))) continue;
      found.mistags.push_back(
          {token, right[token], answer[token].empty() ? "" : answer[token].front().text});
    }
    return found.mistags.empty() ? std::nullopt : std::optional(std::move(found));
  }

  /// Writes each wrong tag after its word.
  void add_words(const data::Example& example, Finding& found) const {
    const data::Tokens& words = tagged_words(example, dev_.encoding(), head_);
    std::vector<std::string> expected;
    std::vector<std::string> predicted;
    for (const auto& [token, right, given] : found.mistags) {
      expected.push_back(fmt::format("{}/{}", words.at(token), right));
      predicted.push_back(fmt::format("{}/{}", words.at(token), given));
    }
    found.input = line_of(words);
    found.expected = line_of(expected);
    found.predicted = line_of(predicted);
  }

  const Head& head_;
  const data::Dataset& dev_;
  int target_;
  std::vector<Finding> worst_;
  Index wrong_ = 0;
  MetricState state_;
};

/// Of a word's pronunciations, the first stands for all.
bool counts(const Job& job, Index example) {
  const Head& output = job.network().output();
  return !output.step || output.is_scored_by_loss || !job.dev_set().references(example).empty();
}

/// From `next` on, which it advances.
std::vector<Index> take_batch(const Job& job, Index& next) {
  const Head& output = job.network().output();
  const data::Dataset& dev = job.dev_set();
  const Index classes = output.step || output.answers_each_token() ? output.logits.type().width : 1;
  const Index most = std::clamp(kMostScores / classes, kFewestTokens, kMostTokens);
  std::vector<Index> examples;
  for (Index tokens = 0; next < dev.size() && examples.size() < kBatchSize; ++next) {
    if (dev.tokens(next) > most || !counts(job, next)) continue;
    tokens += dev.tokens(next);
    if (tokens > most) break;
    examples.push_back(next);
  }
  return examples;
}

bool is_unchanged(const data::Dataset& dev, Index number, const data::Example& example) {
  data::Dataset alone(dev.encoding());
  alone.add(example);
  const data::Ragged before = dev.gather(0, std::array{number});
  const data::Ragged now = alone.gather(0, std::array{Index{0}});
  return now.ids == before.ids && now.keys == before.keys;
}

void add_texts(const Job& job, std::span<Judge> judges) {
  struct AllFound : std::exception {};
  constexpr std::string_view kChanged = "the dev data has changed since the run began";
  std::multimap<Index, std::pair<const Judge*, Finding*>> lacking;
  for (Judge& judge : judges) {
    for (Finding& found : judge.worst()) lacking.insert({found.example, {&judge, &found}});
  }
  if (lacking.empty()) return;
  config::Document document = job.document();
  const data::Source source = config::resolve_sources(document).dev.value_or(data::Source());
  try {
    Index number = 0;
    source.for_each_example(*job.model().encoding.format, [&](const data::Example& example) {
      while (const auto entry = lacking.extract(number)) {
        if (!is_unchanged(job.dev_set(), entry.key(), example)) throw Error(kChanged);
        entry.mapped().first->add_text(example, *entry.mapped().second);
      }
      ++number;
      // A held-out share lies all through the training data, which may be long.
      if (lacking.empty()) throw AllFound();
    });
  } catch (const AllFound&) {
    return;
  }
  throw Error(kChanged);
}

}  // namespace

DevErrors find_dev_errors(const Job& job, const Path& weights, Device& host, Seconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  const Head& output = job.network().output();
  if ((output.step || output.queries) && file_size(weights) > kLargestSearchedModel) {
    throw Error("one process would have to read a model of over {}",
                format_bytes(kLargestSearchedModel));
  }
  Inference inference(job.model(), weights, Runner::Purpose::kScore, host);
  std::vector<Judge> judges;
  for (const auto& head : job.network().answering_heads()) {
    judges.emplace_back(*head, job.dev_set());
  }
  DevErrors errors;
  for (Index example = 0; example < job.dev_set().size(); ++example) {
    errors.all += counts(job, example) ? 1 : 0;
  }
  for (Index next = 0; errors.examined == 0 || std::chrono::steady_clock::now() < deadline;) {
    const std::vector<Index> examples = take_batch(job, next);
    if (examples.empty()) break;
    inference.run(job.dev_set(), examples);
    for (Judge& judge : judges) judge.examine(inference.results(job.model().decode), examples);
    errors.examined += std::ssize(examples);
  }
  add_texts(job, judges);
  for (std::size_t at = 0; const auto& head : job.network().answering_heads()) {
    errors.heads[head->name] = judges[at++].verdict();
  }
  return errors;
}

}  // namespace troupe
