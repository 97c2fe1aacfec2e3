#include "core/optim/weights.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "core/base/activity.h"
#include "core/tensor/ids.h"
#include "kernels/kernels.h"

namespace troupe {
namespace {

// Stored values grow as the scale falls. Folding here keeps them within two bits of the true ones.
constexpr double kFoldBelow = 0.25;

constexpr Index kValuesInPiece = 1 << 14;
constexpr Index kValuesInFill = 1 << 26;
constexpr Index kBytesBetweenReleases = 8 << 20;

}  // namespace

std::uint64_t new_version() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

Weights::Weights(ParameterSpec spec, RowRange range, Device& device)
    : spec_(std::move(spec)),
      range_(range),
      values_(device, spec_.dtype, range.count, spec_.cols()) {}

void Weights::initialize(RandomKey seed, Stream& stream) {
  const FirstValues first(spec_, seed);
  initialize([&](Index row, std::vector<double>& values) { first.append_row(row, values); },
             stream);
}

void Weights::initialize(const std::function<void(Index, std::vector<double>&)>& append_row,
                         Stream& stream) {
  version_ = new_version();
  const Index piece_rows = ceil_div(kValuesInPiece, spec_.cols());
  std::vector<double> piece;
  for (Index first = 0; first < range_.count; first += piece_rows) {
    const Index rows = std::min(piece_rows, range_.count - first);
    piece.clear();
    for (Index place = first; place < first + rows; ++place) {
      append_row(range_.row(place), piece);
    }
    write_values(stream, piece, values_.view().slice_rows(first, rows));
    note_progress();
  }
}

void Weights::load(const SafetensorsReader& saved, Stream& stream) {
  version_ = new_version();
  SavedTensor all = saved.tensor({spec_.name, spec_.dtype, spec_.shape});
  const Index piece_rows = ceil_div(kBytesBetweenReleases, range_.step * all.row_bytes());
  std::vector<std::byte> piece;
  for (Index first = 0; first < range_.count; first += piece_rows) {
    const Index rows = std::min(piece_rows, range_.count - first);
    piece.clear();
    for (Index place = first; place < first + rows; ++place) {
      const ConstView row = all.read(range_.row(place), 1);
      piece.insert(piece.end(), row.data, row.data + row.bytes());
    }
    stream.upload(piece.data(), values_.view().slice_rows(first, rows));
    saved.release_pages();
  }
}

void Weights::prepare(const OptimizerOptions& optimizer, Stream& stream) {
  const auto make = [&](Tensor& moment, Index width) {
    if (spec_.frozen || moment.view().cols == width) return;
    moment = Tensor(stream.device(), spec_.dtype, range_.count, width);
    // In pieces, since the first touch of a large table's pages takes a minute or more.
    const Index piece_rows = ceil_div(kValuesInFill, std::max<Index>(width, 1));
    for (Index first = 0; first < range_.count; first += piece_rows) {
      const Index rows = std::min(piece_rows, range_.count - first);
      stream.launch(kernels::fill(moment.view().slice_rows(first, rows), 0));
      note_progress();
    }
  };
  const auto [first, second] = moment_widths(optimizer.rule, spec_.cols());
  make(first_moment_, first);
  make(second_moment_, second);
}

template <class Byte>
std::array<BasicView<Byte>, 3> Weights::parts_of(BasicView<Byte> rows) const {
  std::array<BasicView<Byte>, 3> parts;
  for (Index part = 0, first = 0; const ConstView own : stored()) {
    if (own.cols > 0) parts.at(part) = rows.slice_cols(first, own.cols);
    first += own.cols;
    ++part;
  }
  return parts;
}

void Weights::use_cache(Index rows, Stream& device, Stream& host) {
  host_stream_ = &host;
  const auto read = [this](std::span<const Index> places, View out) {
    for (int part = 0; const View to : parts_of(out)) {
      host_stream_->launch(kernels::GatherRows{parts().at(part++), places.data(), to});
    }
  };
  const auto write = [this](std::span<const Index> places, ConstView changed) {
    if (guard_) guard_(places);
    for (int part = 0; const ConstView from : parts_of(changed)) {
      host_stream_->launch(kernels::ScatterRows{from, places.data(), parts().at(part++)});
    }
  };
  Index width = 0;
  for (const ConstView part : stored()) width += part.cols;
  cache_ =
      std::make_unique<RowCache>(RowCache::Store{read, write}, spec_.dtype, width, rows, device);
}

void Weights::prefetch(std::span<const Index> places) const {
  check_range(places, range_.count, /*least=*/-1);
  cache_->prefetch(places);
}

void Weights::read_rows(std::span<const Index> places, View out, Stream& stream) const {
  check_range(places, range_.count, /*least=*/-1);
  ConstView source = values_.view();
  if (cache_ && &stream == &cache_->stream()) {
    places = cache_->fetch(places);
    source = parts_of(cache_->rows()).front();
  } else if (cache_) {
    cache_->write_back();
  }
  const Index* rows = stream.stage(places);
  stream.launch(kernels::GatherRows{source, rows, out, scale_});
  if (earlier_.clip_factor == nullptr) return;
  stream.launch(kernels::GatherRows{source, rows, out, earlier_.scale, earlier_.clip_factor});
}

void Weights::update(ConstView gradient, const OptimizerOptions& optimizer, StepSize size,
                     Stream& stream) {
  if (spec_.frozen) return;
  prepare(optimizer, stream);
  const double factor = decay_factor(optimizer, size.rate * spec_.rate_factor);
  const double gain = optimizer.decay_mode == DecayMode::kAdamW ? 1 : factor;
  apply(parts(), nullptr, gradient, optimizer, size, factor, gain, stream);
}

void Weights::update_rows(std::span<const Index> places, ConstView gradient,
                          const OptimizerOptions& optimizer, StepSize size, Stream& stream) {
  if (spec_.frozen) return;
  check_range(places, range_.count);
  if (cache_) {
    cache_->mark_changed(places = cache_->fetch(places));
  } else {
    prepare(optimizer, stream);
    if (guard_) guard_(places);
  }
  const double before =
      std::exchange(scale_, scale_ * decay_factor(optimizer, size.rate * spec_.rate_factor));
  if (scale_ != before) earlier_ = {before, size.clip_factor};
  const double gain = 1 / (optimizer.decay_mode == DecayMode::kAdamW ? scale_ : before);
  apply(cache_ ? parts_of(cache_->rows()) : parts(), stream.stage(places), gradient, optimizer,
        size, 1, gain, stream);
  if (scale_ < kFoldBelow) fold(stream);
}

void Weights::conclude_update(bool was_skipped) {
  if (was_skipped && earlier_.clip_factor != nullptr) scale_ = earlier_.scale;
  earlier_ = {};
}

void Weights::fold(Stream& stream) {
  const double scale = std::exchange(scale_, 1);
  if (cache_) {
    cache_->write_back();
    const View cached = parts_of(cache_->rows()).front();
    stream.launch(kernels::scale(cached, scale, cached));
  }
  (cache_ ? *host_stream_ : stream).launch(kernels::scale(values_.view(), scale, values_.view()));
}

void Weights::restart_row(Index place, std::span<double> values, Stream& stream) {
  Stream& own = cache_ ? *host_stream_ : stream;
  if (cache_) cache_->forget(place);
  if (guard_) guard_({&place, 1});
  version_ = new_version();
  if (place == range_.count) add_row();
  for (Tensor* moment : {&first_moment_, &second_moment_}) {
    if (moment->view().cols > 0) {
      own.launch(kernels::fill(moment->view().slice_rows(place, 1), 0));
    }
  }
  for (double& value : values) value /= scale_;
  write_values(own, values, values_.view().slice_rows(place, 1));
}

bool Weights::would_fold(const OptimizerOptions& optimizer, double rate) const {
  return scale_ * decay_factor(optimizer, rate * spec_.rate_factor) < kFoldBelow;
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
  for (const Index last = std::ranges::max(places); range_.count <= last;) add_row();
  for (int index = 0; Tensor * part : {&values_, &first_moment_, &second_moment_}) {
    const ConstView saved = chunk.parts.at(index++);
    if (saved.dtype != spec_.dtype || saved.cols != part->view().cols) {
      throw InputError("'{}' was saved with another type, width or optimizer", spec_.name);
    }
    // Rows that follow each other on both sides go in one copy.
    for (Index first = 0, end = 1; saved.cols > 0 && first < saved.rows; first = end++) {
      if (places[first] < 0) continue;
      while (end < saved.rows && places[end] == places[end - 1] + 1) ++end;
      stream.upload(saved.slice_rows(first, 0).data,
                    part->view().slice_rows(places[first], end - first));
    }
  }
}

void Weights::add_row() {
  for (Tensor* part : {&values_, &first_moment_, &second_moment_}) {
    if (part->view().cols > 0) part->add_row();
  }
  ++range_.count;
}

void Weights::apply(const std::array<View, 3>& parts, const Index* rows, ConstView gradient,
                    const OptimizerOptions& optimizer, StepSize size, double keep, double gain,
                    Stream& stream) {
  UpdateFactors factors{.keep = keep,
                        .rate = size.rate * spec_.rate_factor * gain,
                        .gradient_scale = size.gradient_scale,
                        .first_decay = optimizer.first_decay,
                        .second_decay = optimizer.second_decay,
                        .epsilon = optimizer.epsilon};
  if (optimizer.rule == UpdateRule::kAdam) {
    factors.rate /= 1 - std::pow(optimizer.first_decay, size.step);
    factors.second_correction = 1 / (1 - std::pow(optimizer.second_decay, size.step));
  }
  stream.launch(kernels::Update{.rule = optimizer.rule,
                                .factors = factors,
                                .gradient = gradient,
                                .rows = rows,
                                .weights = parts[0],
                                .first_moment = parts[1],
                                .second_moment = parts[2],
                                .clip_factor = size.clip_factor});
  version_ = new_version();
}

}  // namespace troupe
