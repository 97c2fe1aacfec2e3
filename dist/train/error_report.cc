#include "dist/train/error_report.h"

#include <algorithm>
#include <map>

#include "core/metrics/classes.h"
#include "core/report/json.h"

namespace troupe {
namespace {

constexpr std::size_t kLongestCell = 600;
constexpr std::size_t kMostConfused = 12;
constexpr std::size_t kMostClasses = 20;

std::string clipped(const std::string& text) {
  if (text.size() <= kLongestCell) return text;
  std::size_t end = kLongestCell;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Within a character of UTF-8.
  return text.substr(0, end) + " \u2026";
}

std::string those_examined(const DevErrors& errors) {
  return errors.examined == errors.all
             ? fmt::format("the {} dev examples", errors.all)
             : fmt::format("the {} that were tried of the {} dev examples", errors.examined,
                           errors.all);
}

void add_confusion(const MetricState::Table& cells, const DevErrors& errors, report::Page& page) {
  if (cells.empty()) return;
  std::map<std::string, Index> faults;
  for (const auto& [cell, count] : cells) {
    for (const std::string& label : {cell.first, cell.second}) {
      faults[label] += cell.first == cell.second ? 0 : count;
    }
  }
  std::vector<std::string> shown;
  for (const auto& [label, count] : faults) shown.push_back(label);
  const bool has_others = shown.size() > kMostConfused;
  if (has_others) {
    std::ranges::stable_sort(shown, std::greater(),
                             [&](const auto& label) { return faults[label]; });
    shown.resize(kMostConfused);
  }
  const std::size_t size = shown.size() + (has_others ? 1 : 0);
  std::vector counts(size, std::vector<Index>(size));
  const auto place_of = [&](const std::string& label) {
    return std::ranges::find(shown, label) - shown.begin();
  };
  for (const auto& [cell, count] : cells) {
    const bool is_right_other =
        cell.first == cell.second && place_of(cell.first) == std::ssize(shown);
    if (!is_right_other) counts[place_of(cell.first)][place_of(cell.second)] += count;
  }
  std::ranges::transform(shown, shown.begin(), excerpt);
  if (has_others) shown.emplace_back("any other");

  page.subheading("Confusion matrix");
  page.paragraph(fmt::format("Each row is a true label and each column a predicted one, over {}.{}",
                             those_examined(errors),
                             has_others
                                 ? fmt::format(" Of {} labels, these are in the most errors; of "
                                               "the others, only the errors are counted.",
                                               faults.size())
                                 : ""));
  page.matrix(shown, counts, /*has_rest=*/has_others);
}

void add_worst(const Head& head, const DevErrors& errors, report::Page& page) {
  using report::Row;
  const DevErrors::OfHead& own = errors.heads.at(head.name);
  page.subheading("Worst dev errors");
  if (head.is_scored_by_loss || head.form == Head::Form::kNumbers) {
    page.paragraph(fmt::format("Of {}, these have the highest loss{}.", those_examined(errors),
                               head.is_scored_by_loss ? " for each token" : ""));
  } else {
    page.paragraph(fmt::format("The saved model gets {} of {} wrong.{}", own.wrong,
                               those_examined(errors),
                               own.worst.empty() ? "" : " These have the highest loss."));
  }
  if (own.worst.empty()) return;
  if (head.ranked_classes > 0) {
    page.paragraph(fmt::format("An answer is wrong if its best {} items lack the right one.",
                               head.ranked_classes));
  }
  std::vector<Row> rows{head.is_scored_by_loss ? Row{"Loss", "Text", "Least expected"}
                                               : Row{"Loss", "Input", "Right", "Predicted"}};
  for (const auto& [example, loss, input, expected, predicted] : own.worst) {
    rows.push_back(
        {fmt::format("{:.2f}", loss), clipped(input), clipped(expected), clipped(predicted)});
    rows.back().resize(rows.front().size());
  }
  page.table(rows);
}

void add_classes(const MetricState& state, report::Page& page) {
  const std::map<std::string, ClassCounts> table = class_table(state);
  if (table.empty()) return;
  std::vector<std::pair<std::string, ClassCounts>> classes(table.begin(), table.end());
  std::ranges::stable_sort(classes, std::greater(),
                           [](const auto& one) { return one.second.support; });
  page.subheading("Scores by class");
  if (classes.size() > kMostClasses) {
    page.paragraph(fmt::format(
        "These are the commonest of {}. troupe eval --by-class gives them all.", classes.size()));
    classes.resize(kMostClasses);
  }
  std::vector<report::Row> rows{{"Class", "Precision", "Recall", "F1", "Support"}};
  for (const auto& [label, counts] : classes) {
    rows.push_back({clipped(label), format_score(counts.precision()), format_score(counts.recall()),
                    format_score(counts.f1()), std::to_string(counts.support)});
  }
  page.table(rows);
}

}  // namespace

void add_errors_of(const Head& head, const DevErrors& errors, report::Page& page) {
  const MetricState& state = errors.heads.at(head.name).state;
  page.heading("Errors of " + head.name);
  add_confusion(confusion_matrix(state), errors, page);
  add_worst(head, errors, page);
  add_classes(state, page);
}

}  // namespace troupe
