#include "core/decode/class_scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/base/activity.h"
#include "core/decode/choices.h"
#include "core/tensor/tensor.h"
#include "kernels/kernels.h"
#include "kernels/ruled_out.h"

namespace troupe::decode {
namespace {

using Class = ClassScores::Class;

constexpr double kLowest = -std::numeric_limits<double>::infinity();
constexpr Index kScoresInBlock = 1 << 20;
constexpr Index kSmallestBlock = 256;

double log_add_exp(double a, double b) {
  if (std::isnan(a + b)) return a + b;  // minmax may drop a NaN.
  const auto [low, high] = std::minmax(a, b);
  return high + (low == kLowest ? 0 : std::log1p(std::exp(low - high)));
}

/// Keeps the best of both in `best`. Both are in order.
void merge_best(std::span<Class> best, std::span<const Class> more) {
  std::vector<Class> all(best.size() + more.size());
  std::ranges::merge(best, more, all.begin(), [](const Class& a, const Class& b) {
    return a.score > b.score || (a.score == b.score && a.id < b.id);
  });
  std::copy_n(all.begin(), best.size(), best.begin());
}

/// The classes that a rank has, a block at a time.
class Blocks {
 public:
  // A block is never narrower than the best are many, or merging them would cost more than it.
  Blocks(const ClassQueries& queries, Index best_count, RowRange range)
      : range_(range),
        width_(std::min(std::max({kScoresInBlock / queries.size(), kSmallestBlock, best_count}),
                        range.count)),
        excluded_(count()) {
    for (Index query = 0, at = 0; query < queries.size(); ++query) {
      for (; at < queries.excluded_ends[query]; ++at) {
        const Index place = range.place_of(queries.excluded[at]);
        if (place >= range.count) continue;
        excluded_[place / width_].push_back(query * classes(place / width_).count + place % width_);
      }
    }
  }

  [[nodiscard]] Index count() const { return ceil_div(range_.count, width_); }
  [[nodiscard]] Index width() const { return width_; }
  [[nodiscard]] RowRange classes(Index block) const {
    return {range_.row(block * width_), range_.step,
            std::min(width_, range_.count - block * width_)};
  }

  /// `logits` has no gaps, and its columns are the classes of that block.
  void rule_out(Index block, View logits, Stream& stream) const {
    const std::vector<Index>& cells = excluded_[block];
    Tensor penalties(stream.device(), logits.dtype, std::ssize(cells), 1);
    stream.launch(kernels::fill(penalties.view(), kernels::kRuledOut));
    stream.launch(kernels::ScatterAddRows{
        .source = penalties.view(),
        .rows = cells,
        .out = {logits.data, logits.dtype, logits.rows * logits.cols, 1, 1}});
  }

 private:
  RowRange range_;
  Index width_;
  std::vector<std::vector<Index>> excluded_;  ///< By block, the cells of its logits.
};

Tensor features_of(const ClassQueries& queries, const Classes& classes, Stream& stream) {
  Tensor features(stream.device(), classes.weights.dtype, queries.size(), classes.weights.cols);
  write_values(stream, queries.features, features.view());
  return features;
}

/// Brings classes' weights to where they are multiplied.
class WeightReader {
 public:
  WeightReader(const Classes& classes, Stream& own, Stream& wanted)
      : classes_(classes),
        own_(own),
        is_apart_(own.device().is_host() != wanted.device().is_host()),
        read_(own.device(), classes.weights.dtype, 0, classes.weights.cols),
        copy_(wanted.device(), classes.weights.dtype, 0, classes.weights.cols) {}

  /// Until the next call, as for the next. A place of -1 gives zeros.
  ConstView at(std::span<const Index> places) {
    read_.resize(std::ssize(places));
    classes_.read
        ? classes_.read(places, read_.view())
        : own_.launch(kernels::GatherRows{classes_.weights, own_.stage(places), read_.view()});
    return brought(read_.view());
  }

  ConstView from(Index first, Index count) {
    if (!classes_.read) return brought(classes_.weights.slice_rows(first, count));
    std::vector<Index> places(count);
    std::iota(places.begin(), places.end(), first);
    return at(places);
  }

 private:
  ConstView brought(ConstView rows) {
    if (!is_apart_) return rows;
    copy_.resize(rows.rows);
    own_.download(rows, copy_.view().data);
    return copy_.view();
  }

  const Classes& classes_;
  Stream& own_;
  bool is_apart_;
  Tensor read_;
  Tensor copy_;
};

/// Counts the classes that rank before each query's target, if their scores are given.
class AheadCounter {
 public:
  AheadCounter(const ClassQueries& queries, const Classes& classes, Stream& stream)
      : stream_(stream),
        bars_(stream.device(), classes.weights.dtype, std::ssize(queries.target_scores), 1),
        counts_(Tensor::zeros(stream, DType::kFloat64, bars_.view().rows, 1)) {
    if (!is_on()) return;
    write_values(stream, queries.target_scores, bars_.view());
    for (const Index target : queries.targets) {
      lower_.push_back(classes.range.places_below(target));
      higher_.push_back(classes.range.places_below(target + 1));
    }
  }

  [[nodiscard]] bool is_on() const { return bars_.view().rows > 0; }

  void add(ConstView logits, Index first_place) {
    if (!is_on()) return;
    stream_.launch(kernels::CountAhead{logits, first_place, bars_.view(),
                                       stream_.stage<Index>(lower_), stream_.stage<Index>(higher_),
                                       counts_.view()});
  }

  void finish(ClassScores& scores) const {
    if (!is_on()) return;
    for (std::size_t query = 0; const double count : read_values(stream_, counts_.view())) {
      scores.losses[query++].ahead = count;
    }
  }

 private:
  Stream& stream_;
  Tensor bars_;
  Tensor counts_;
  std::vector<Index> lower_;
  std::vector<Index> higher_;
};

/// features . weights, in an order that follows from their width alone. The CPU's products in
/// float32 have such an order, and those in float64 do not.
void multiply_in_fixed_order(ConstView features, ConstView weights, View logits, Stream& host) {
  if (logits.dtype == DType::kFloat32) {
    return host.launch(
        kernels::MatMul{.a = features, .b = weights, .transpose_b = true, .out = logits});
  }
  for (Index query = 0; query < logits.rows; ++query) {
    const auto* own = features.row<double>(query);
    for (Index col = 0; col < logits.cols; ++col) {
      logits.row<double>(query)[col] =
          std::inner_product(own, own + features.cols, weights.row<double>(col), 0.0);
    }
  }
}

void take_best(ConstView logits, RowRange block, ClassScores& scores, Stream& stream) {
  const Index count = std::min(scores.best_count, block.count);
  if (count == 0) return;
  const TopColumns top = top_columns(logits, count, stream);
  std::vector<Class> found;
  for (Index query = 0; query < logits.rows; ++query) {
    found.clear();
    for (Index at = query * count; at < (query + 1) * count; ++at) {
      if (top.values[at] > kernels::kRuledOut / 2) {
        found.push_back({top.values[at], block.row(top.columns[at])});
      }
    }
    merge_best(std::span(scores.best).subspan(query * scores.best_count, scores.best_count), found);
  }
}

}  // namespace

void ClassQueries::append(const ClassQueries& more) {
  for (const Index end : more.excluded_ends) excluded_ends.push_back(std::ssize(excluded) + end);
  features.insert(features.end(), more.features.begin(), more.features.end());
  targets.insert(targets.end(), more.targets.begin(), more.targets.end());
  excluded.insert(excluded.end(), more.excluded.begin(), more.excluded.end());
  continues.insert(continues.end(), more.continues.begin(), more.continues.end());
}

ClassScores::ClassScores(Index queries, Index count, bool is_exact)
    : best_count(count),
      losses(queries, {kLowest}),
      best(queries * count, {kLowest}),
      normalizers(is_exact ? queries : 0) {}

std::vector<double> ClassScores::cross_entropies() const {
  std::vector<double> all;
  for (const Loss& loss : losses) all.push_back(loss.log_sum_exp - loss.target_score);
  return all;
}

void ClassScores::merge(const ClassScores& other) {
  for (Index query = 0; query < std::ssize(losses); ++query) {
    double& log_sum_exp = losses[query].log_sum_exp;
    if (normalizers.empty()) {
      log_sum_exp = log_add_exp(log_sum_exp, other.losses[query].log_sum_exp);
    } else {
      normalizers[query].merge(other.normalizers[query]);
      log_sum_exp = normalizers[query].value();
    }
    losses[query].target_score += other.losses[query].target_score;
    losses[query].ahead += other.losses[query].ahead;
  }
}

// The diagonals of small products, so that a class with the target's weights ties with it.
std::vector<double> score_targets(const ClassQueries& queries, const Classes& classes,
                                  Stream& stream, Stream* host) {
  constexpr Index kSide = 64;
  std::vector<double> scores(queries.size());
  if (queries.size() == 0 || classes.range.count == 0) return scores;
  Stream& own = host == nullptr ? stream : *host;
  const Tensor features = features_of(queries, classes, own);
  WeightReader weights(classes, stream, own);
  const DType dtype = classes.weights.dtype;
  Tensor room(own.device(), dtype, kSide + 1, kSide);
  for (Index first = 0; first < queries.size(); first += kSide) {
    const Index count = std::min(kSide, queries.size() - first);
    std::vector<Index> places;
    for (const Index target : std::span(queries.targets).subspan(first, count)) {
      const Index place = classes.range.place_of(target);
      places.push_back(place < classes.range.count ? place : -1);
    }
    const ConstView some = features.view().slice_rows(first, count);
    const View logits{room.view().data, dtype, count, count, count};
    View bias;
    if (classes.bias.data != nullptr) {
      bias = room.view().slice_rows(kSide, 1).slice_cols(0, count);
      own.launch(
          kernels::GatherRows{as_column(classes.bias), own.stage<Index>(places), as_column(bias)});
      bias = bias.broadcast(count);
    }
    const ConstView rows = weights.at(places);
    host == nullptr ? own.launch(kernels::MatMul{
                          .a = some, .b = rows, .transpose_b = true, .addend = bias, .out = logits})
                    : multiply_in_fixed_order(some, rows, logits, own);
    const std::vector<double> diagonal =
        read_values(own, {logits.data, dtype, count, 1, count + 1});
    std::ranges::copy(diagonal, scores.begin() + first);
  }
  return scores;
}

ClassScores score_classes(const ClassQueries& queries, Index best_count, const Classes& classes,
                          Stream& stream) {
  const auto& [weights, bias, range, read] = classes;
  const Index rows = queries.size();
  ClassScores scores(rows, best_count);
  if (rows == 0 || range.count == 0) return scores;

  const Tensor features = features_of(queries, classes, stream);
  std::vector<Index> places;
  for (const Index target : queries.targets) places.push_back(range.place_of(target));

  const Blocks blocks(queries, best_count, range);
  Tensor room(stream.device(), weights.dtype, rows, blocks.width());
  Tensor sums(stream.device(), weights.dtype, rows, 2);
  WeightReader reader(classes, stream, stream);
  AheadCounter ahead(queries, classes, stream);
  for (Index number = 0; number < blocks.count(); ++number) {
    const Index first = number * blocks.width();
    const RowRange block = blocks.classes(number);
    const View logits{room.view().data, weights.dtype, rows, block.count, block.count};
    stream.launch(kernels::MatMul{
        .a = features.view(),
        .b = reader.from(first, block.count),
        .transpose_b = true,
        .addend = bias.data == nullptr ? bias : bias.slice_cols(first, block.count).broadcast(rows),
        .out = logits});
    stream.launch(kernels::SoftmaxLoss{
        .logits = logits,
        .first_class = first,
        .targets = {.classes = stream.stage<Index>(places), .class_count = range.count},
        .loss = sums.view().slice_cols(0, 1),
        .log_sum_exp = sums.view().slice_cols(1, 1)});
    if (best_count == 0 && !ahead.is_on()) continue;
    blocks.rule_out(number, logits, stream);
    ahead.add(logits, first);
    take_best(logits, block, scores, stream);
  }

  const std::vector<double> pairs = read_values(stream, sums.view());
  for (Index query = 0; query < rows; ++query) {
    const double log_sum_exp = pairs[2 * query + 1];
    scores.losses[query] = {log_sum_exp,
                            places[query] < range.count ? log_sum_exp - pairs[2 * query] : 0};
  }
  ahead.finish(scores);
  return scores;
}

ClassScores score_classes_exactly(const ClassQueries& queries, const Classes& classes,
                                  Stream& stream, Stream& host) {
  const ConstView weights = classes.weights;
  const Index rows = queries.size();
  ClassScores scores(rows, 0, /*is_exact=*/true);
  if (rows == 0 || classes.range.count == 0) return scores;

  const Tensor features = features_of(queries, classes, host);
  const Blocks blocks(queries, 0, classes.range);
  WeightReader reader(classes, stream, host);
  AheadCounter ahead(queries, classes, host);
  Tensor room(host.device(), weights.dtype, rows, blocks.width());
  for (Index number = 0; number < blocks.count(); ++number) {
    const RowRange block = blocks.classes(number);
    const ConstView some = reader.from(number * blocks.width(), block.count);
    const View logits{room.view().data, weights.dtype, rows, block.count, block.count};
    multiply_in_fixed_order(features.view(), some, logits, host);
    with_real_type(weights.dtype, [&]<class T>() {
      for (Index query = 0; query < rows; ++query) {
        const std::span<const T> row(logits.row<T>(query), block.count);
        for (const T logit : row) scores.normalizers[query].add(logit);
        const Index target = block.place_of(queries.targets[query]);
        if (target < block.count) scores.losses[query].target_score = row[target];
        note_progress();
      }
    });
    if (!ahead.is_on()) continue;
    blocks.rule_out(number, logits, host);
    ahead.add(logits, number * blocks.width());
  }
  for (Index query = 0; query < rows; ++query) {
    scores.losses[query].log_sum_exp = scores.normalizers[query].value();
  }
  ahead.finish(scores);
  return scores;
}

}  // namespace troupe::decode
