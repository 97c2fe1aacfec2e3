#include "core/optim/weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "core/base/activity.h"
#include "core/base/numbers_from.h"
#include "core/tensor/ids.h"
#include "kernels/packed_rows.h"

namespace troupe {
namespace {

// Stored values grow as the scale falls. Folding here keeps them within two bits of the true ones.
constexpr double kFoldBelow = 0.25;
constexpr Index kValuesInPiece = 1 << 14;
constexpr Index kValuesInFold = 1 << 20;
constexpr Index kBytesBetweenReleases = 8 << 20;

template <class T>
ConstView rows_in(const std::vector<T>& values, DType dtype, Index cols) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return {bytes.data(), dtype, std::ssize(bytes) / size_of(dtype) / cols, cols, cols};
}

/// To the nearest.
template <class T>
void pack_row(std::span<const T> values, std::uint32_t* words) {
  for (std::size_t col = 0; col < values.size(); col += 2) {
    const auto odd = static_cast<float>(col + 1 < values.size() ? values[col + 1] : 0);
    *words++ = kernels::pack(static_cast<float>(values[col]), odd, kernels::kHalfWay);
  }
}

}  // namespace

std::uint64_t new_version() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

Index RowStorage::width_of(Index cols) const {
  return rounding ? kernels::packed_width(cols) : cols;
}

Weights::Weights(ParameterSpec spec, RowRange range, Device& device, RowStorage storage)
    : spec_(std::move(spec)),
      range_(range),
      rounding_(storage.rounding),
      store_(device, spec_.dtype, range.count, storage.width_of(spec_.cols()),
             std::move(storage.folder)) {}

void Weights::initialize(RandomKey seed, Stream& stream) {
  const FirstValues first(spec_, seed);
  if (!store_.is_in_file()) {
    return initialize(std::bind_front(&FirstValues::append_row, first), stream);
  }
  // A large table then starts at once, and a row's first use costs no read.
  store_.compute_unwritten([first, range = range_, is_packed = is_packed()](Index place, View out) {
    thread_local std::vector<double> values;
    values.clear();
    first.append_row(range.row(place), values);
    if (is_packed) return pack_row<double>(values, reinterpret_cast<std::uint32_t*>(out.data));
    with_real_type(out.dtype, [&]<class T>() { std::ranges::copy(values, out.row<T>(0)); });
  });
}

void Weights::initialize(const std::function<void(Index, std::vector<double>&)>& append_row,
                         Stream& stream, double scale) {
  scale_ = scale;
  const Index piece_rows = ceil_div(kValuesInPiece, spec_.cols());
  std::vector<double> piece;
  for (Index first = 0; first < range_.count; first += piece_rows) {
    piece.clear();
    for (Index place = first; place < std::min(first + piece_rows, range_.count); ++place) {
      append_row(range_.row(place), piece);
    }
    put_rows(first, piece, stream);
    note_progress();
  }
}

void Weights::load(const SafetensorsReader& saved, Stream& stream) {
  SavedTensor all = saved.tensor({spec_.name, spec_.dtype, spec_.shape});
  const Index piece_rows = ceil_div(kBytesBetweenReleases, range_.step * all.row_bytes());
  std::vector<std::byte> piece;
  for (Index first = 0; first < range_.count; first += piece_rows) {
    piece.clear();
    for (Index place = first; place < std::min(first + piece_rows, range_.count); ++place) {
      const ConstView row = all.read(range_.row(place), 1);
      piece.insert(piece.end(), row.data, row.data + row.bytes());
    }
    put_rows(first, rows_in(piece, spec_.dtype, spec_.cols()), stream);
    saved.release_pages();
  }
}

void Weights::put_rows(Index first_place, std::span<double> true_values, Stream& stream) {
  if (scale_ != 1) std::ranges::for_each(true_values, [&](double& value) { value /= scale_; });
  with_real_type(spec_.dtype, [&]<class T>() {
    const std::vector<T> values(true_values.begin(), true_values.end());
    put_rows(first_place, rows_in(values, spec_.dtype, spec_.cols()), stream);
  });
}

void Weights::put_rows(Index first_place, ConstView rows, Stream& stream) {
  version_ = new_version();
  std::vector<std::uint32_t> words(is_packed() ? rows.rows * values().cols : 0);
  for (Index row = 0; is_packed() && row < rows.rows; ++row) {
    pack_row(std::span(rows.row<float>(row), rows.cols), &words[row * values().cols]);
  }
  store_.upload(numbers_from(first_place, first_place + rows.rows),
                {is_packed() ? rows_in(words, spec_.dtype, values().cols) : rows}, stream);
}

void Weights::prepare(const OptimizerOptions& optimizer, Stream& stream) {
  const auto [first, second] = moment_widths(optimizer.rule, spec_.cols());
  if (!spec_.frozen) store_.make_moments(first, second, stream);
}

void Weights::use_cache(Index rows, Stream& device, Stream& host) {
  host_stream_ = &host;
  const auto read = [this](std::span<const Index> places, View out) {
    store_.read(places, store_.split(out), *host_stream_);
  };
  const auto write = [this](std::span<const Index> places, ConstView changed) {
    if (guard_) guard_(places);
    store_.write(places, store_.split(changed), *host_stream_);
  };
  cache_ = std::make_unique<RowCache>(RowCache::Store{read, write}, spec_.dtype, store_.width(),
                                      rows, device);
}

void Weights::prefetch(std::span<const Index> places) const {
  check_range(places, range_.count, /*least=*/-1);
  cache_->prefetch(places);
}

void Weights::read_rows(std::span<const Index> places, View out, Stream& stream) const {
  check_range(places, range_.count, /*least=*/-1);
  if (cache_) cache_->write_back();
  if (!store_.is_in_file()) return gather(values(), places, out, stream);
  Tensor stored(stream.device(), spec_.dtype, out.rows, values().cols);
  store_.read(places, {stored.view()}, stream);
  gather(stored.view(), numbers_from(0, out.rows), out, stream);
}

void Weights::read_stored_rows(std::span<const Index> places, View out, Stream& stream) const {
  check_range(places, range_.count, /*least=*/-1);
  is_packed() ? stream.launch(kernels::UnpackRows{values(), stream.stage(places), out})
              : stream.launch(kernels::GatherRows{values(), stream.stage(places), out});
}

void Weights::read_cached_rows(std::span<const Index> places, View out) const {
  check_range(places, range_.count, /*least=*/-1);
  const std::span<const Index> slots = cache_->fetch(places);
  gather(store_.split(cache_->rows()).front(), slots, out, cache_->stream());
}

void Weights::gather(ConstView stored, std::span<const Index> rows, View out,
                     Stream& stream) const {
  const Index* staged = stream.stage(rows);
  const auto launch = [&](double scale, const double* only_if_skipped) {
    is_packed() ? stream.launch(kernels::UnpackRows{stored, staged, out, scale, only_if_skipped})
                : stream.launch(kernels::GatherRows{stored, staged, out, scale, only_if_skipped});
  };
  launch(scale_, nullptr);
  if (earlier_.clip_factor != nullptr) launch(earlier_.scale, earlier_.clip_factor);
}

void Weights::update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size,
                     Stream& stream) {
  if (spec_.frozen) return;
  prepare(optimizer, stream);
  const double factor = decay_factor(optimizer, own_rate(optimizer, size.rate));
  const double gain = optimizer.decay_mode == DecayMode::kAdamW ? 1 : factor;
  stream.launch(update_of(store_.parts(), gradient, optimizer, size, factor, gain));
  changes_.add_all();
  version_ = new_version();
}

void Weights::update_rows(std::span<const Index> places, ConstView gradient,
                          const OptimizerOptions& optimizer, StepSize size, Stream& stream,
                          std::span<const std::uint64_t> names) {
  if (spec_.frozen) return;
  check_range(places, range_.count);
  changes_.add(places);
  version_ = new_version();
  std::span<const Index> rows = places;
  if (cache_) {
    cache_->mark_changed(rows = cache_->fetch(places));
  } else {
    prepare(optimizer, stream);
    if (guard_) guard_(places);
  }
  const double before =
      std::exchange(scale_, scale_ * decay_factor(optimizer, own_rate(optimizer, size.rate)));
  if (scale_ != before) earlier_ = {before, size.clip_factor};
  const double gain = 1 / (optimizer.decay_mode == DecayMode::kAdamW ? scale_ : before);
  kernels::Update update = update_of(cache_ ? store_.split(cache_->rows()) : store_.parts(),
                                     gradient, optimizer, size, 1, gain);
  update.rows = stream.stage(rows);
  if (rounding_) {
    if (unpacked_.view().cols == 0) {
      unpacked_ = Tensor(stream.device(), spec_.dtype, 0, spec_.cols());
    }
    unpacked_.resize(gradient.rows);
    const View packed = std::exchange(update.weights, unpacked_.view());
    update.are_weights_gathered = true;
    const RandomKey of_step = rounding_->with(size.step);
    std::vector<RandomKey> keys(places.size());
    for (std::size_t at = 0; at < keys.size(); ++at) {
      keys[at] = of_step.with(names.empty() ? range_.row(places[at]) : names[at]);
    }
    stream.launch(kernels::UnpackRows{packed, update.rows, update.weights});
    stream.launch(update);
    stream.launch(
        kernels::PackRows{update.weights, update.rows, stream.stage<RandomKey>(keys), packed});
  } else {
    stream.launch(update);
  }
  if (scale_ < kFoldBelow) fold(stream);
}

void Weights::conclude_update(bool was_skipped) {
  if (was_skipped && earlier_.clip_factor != nullptr) scale_ = earlier_.scale;
  earlier_ = {};
}

void Weights::fold(Stream& stream) {
  // Packed values take a power of two, which rounds nothing.
  const double factor = is_packed() ? std::ldexp(2.0, std::ilogb(scale_)) : scale_;
  scale_ /= factor;
  changes_.add_all();
  if (cache_) {
    cache_->write_back();
    scale_stored(store_.split(cache_->rows()).front(), factor, stream);
  }
  Stream& own = cache_ ? *host_stream_ : stream;
  if (!store_.is_in_file()) return scale_stored(store_.parts().front(), factor, own);
  const Index piece_rows = ceil_div(kValuesInFold, store_.width());
  Tensor piece(own.device(), spec_.dtype, 0, store_.width());
  for (Index first = 0; first < range_.count; first += piece_rows) {
    const std::vector<Index> places =
        numbers_from(first, std::min(first + piece_rows, range_.count));
    piece.resize(std::ssize(places));
    store_.read(places, store_.split(piece.view()), own);
    scale_stored(store_.split(piece.view()).front(), factor, own);
    store_.write(places, store_.split(ConstView(piece.view())), own);
  }
}

void Weights::scale_stored(View stored, double factor, Stream& stream) const {
  if (!is_packed()) return stream.launch(kernels::scale(stored, factor, stored));
  const Index piece_rows = std::min(ceil_div(kValuesInFold, spec_.cols()), stored.rows);
  const std::vector<Index> places = numbers_from(0, piece_rows);
  const std::vector<RandomKey> keys(piece_rows);
  Tensor piece(stream.device(), spec_.dtype, piece_rows, spec_.cols());
  for (Index first = 0; first < stored.rows; first += piece_rows) {
    const View some = stored.slice_rows(first, std::min(piece_rows, stored.rows - first));
    const View values = piece.view().slice_rows(0, some.rows);
    const auto* rows = stream.stage<Index>(places);
    stream.launch(kernels::UnpackRows{some, rows, values, factor});
    stream.launch(kernels::PackRows{values, rows, stream.stage<RandomKey>(keys), some});
    note_progress();
  }
}

void Weights::restart_row(Index place, std::span<double> values, Stream& stream) {
  if (cache_) cache_->forget(place);
  if (guard_) guard_({&place, 1});
  changes_.add({&place, 1});
  for (; range_.count <= place; ++range_.count) store_.add_row();
  put_rows(place, values, cache_ ? *host_stream_ : stream);
}

bool Weights::would_fold(const OptimizerOptions& optimizer, double rate) const {
  return scale_ * decay_factor(optimizer, own_rate(optimizer, rate)) < kFoldBelow;
}

Index Weights::restore(const RowChunk& chunk, Stream& stream) {
  if (chunk.ids.cols != 1) throw InputError("'{}' was saved as a table of raw keys", spec_.name);
  std::vector<Index> places;
  for (const Index row : chunk.ids_as<Index>()) {
    const Index place = range_.place_of(row);
    places.push_back(place < range_.count ? place : -1);
  }
  restore(chunk, places, stream);
  return std::ssize(places) - std::ranges::count(places, -1);
}

void Weights::restore(const RowChunk& chunk, std::span<const Index> places, Stream& stream) {
  note_progress();
  scale_ = chunk.scale;
  version_ = new_version();
  if (places.empty()) return;
  for (std::size_t part = 0; const ConstView own : store_.parts()) {
    const ConstView saved = chunk.parts.at(part++);
    if (saved.dtype == spec_.dtype && saved.cols == own.cols && chunk.is_packed == is_packed()) {
      continue;
    }
    throw InputError("'{}' was saved with another type, width or optimizer", spec_.name);
  }
  for (const Index last = std::ranges::max(places); range_.count <= last; ++range_.count) {
    store_.add_row();
  }
  store_.upload(places, chunk.parts, stream);
}

kernels::Update Weights::update_of(const RowStore::Parts& parts, ConstView gradient,
                                   const OptimizerOptions& optimizer, StepSize size, double keep,
                                   double gain) const {
  UpdateFactors factors{.keep = keep,
                        .rate = own_rate(optimizer, size.rate) * gain,
                        .gradient_scale = size.gradient_scale,
                        .first_decay = optimizer.first_decay,
                        .second_decay = optimizer.second_decay,
                        .epsilon = optimizer.epsilon,
                        .l1 = optimizer.l1 * spec_.rate_factor,
                        .l2 = optimizer.l2 * spec_.rate_factor};
  if (optimizer.rule == UpdateRule::kAdam) {
    factors.rate /= 1 - std::pow(optimizer.first_decay, size.step);
    factors.second_correction = 1 / (1 - std::pow(optimizer.second_decay, size.step));
  }
  return {.rule = optimizer.rule,
          .factors = factors,
          .gradient = gradient,
          .weights = parts[0],
          .first_moment = parts[1],
          .second_moment = parts[2],
          .clip_factor = size.clip_factor};
}

}  // namespace troupe
