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

/// Compares a model's answers with the right ones.
class Judge {
 public:
  explicit Judge(const Job& job)
      : head_(job.network().output()), dev_(job.dev_set()), target_(head_.field) {}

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
    given.resize(std::min(given.size(), kShownItems));
    found.expected = line_of(right, ", ");
    found.predicted = line_of(given, ", ");
    return found;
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
  [[nodiscard]] bool is_tagger() const { return head_.answers_each_token(); }
  [[nodiscard]] bool reads_its_target() const { return head_.is_scored_by_loss || head_.queries; }

  [[nodiscard]] std::optional<Finding> judge_tags(Finding found, const Answer& answer) const {
    const std::vector<std::string> right = head_.right_answers(dev_, found.example);
    for (std::size_t token = 0; token < right.size(); ++token) {
      const std::string& given = answer[token].front().text;
      if (given != right[token]) found.mistags.push_back({token, right[token], given});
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

void add_texts(const Job& job, const Judge& judge, std::span<Finding> cases) {
  struct AllFound : std::exception {};
  constexpr std::string_view kChanged = "the dev data has changed since the run began";
  std::map<Index, Finding*> lacking;
  for (Finding& found : cases) lacking[found.example] = &found;
  config::Document document = job.document();
  const data::Source source = config::resolve_sources(document).dev.value_or(data::Source());
  try {
    Index number = 0;
    source.for_each_example(*job.model().encoding.format, [&](const data::Example& example) {
      if (const auto entry = lacking.extract(number++)) {
        if (!is_unchanged(job.dev_set(), entry.key(), example)) throw Error(kChanged);
        judge.add_text(example, *entry.mapped());
      }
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
  const Judge judge(job);
  DevErrors errors;
  for (Index example = 0; example < job.dev_set().size(); ++example) {
    errors.all += counts(job, example) ? 1 : 0;
  }
  std::vector<Finding> worst;
  for (Index next = 0; errors.examined == 0 || std::chrono::steady_clock::now() < deadline;) {
    const std::vector<Index> examples = take_batch(job, next);
    if (examples.empty()) break;
    inference.run(job.dev_set(), examples);
    const HeadRun run = inference.results();
    const std::vector<std::vector<double>> losses = output.losses(run);
    const std::vector<Answer> answers = output.is_scored_by_loss
                                            ? std::vector<Answer>(examples.size())
                                            : output.predict(run, std::nullopt);
    for (std::size_t at = 0; at < examples.size(); ++at) {
      std::optional<Finding> found = judge.judge(examples[at], answers[at], losses[at]);
      if (!found) continue;
      worst.push_back(std::move(*found));
      ++errors.wrong;
    }
    errors.examined += std::ssize(examples);
    std::ranges::stable_sort(worst, std::greater(), &Finding::loss);
    worst.resize(std::min(worst.size(), kMostCases));
  }
  if (!worst.empty()) add_texts(job, judge, worst);
  errors.worst.assign(worst.begin(), worst.end());
  return errors;
}

}  // namespace troupe
