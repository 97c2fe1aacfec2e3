#include "kernels/check_rig.h"

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

template <class Body>
auto with_type(DType dtype, const Body& body) {
  return is_real(dtype) ? with_real_type(dtype, body) : body.template operator()<Index>();
}

}  // namespace

View CheckRig::matrix(DType type, Index height, Index width, double low) {
  const Index stride = width + 2 * margin_;
  View& frame = frames_.emplace_back(View{nullptr, type, height + 2, stride, stride});
  frame.data = memory_.emplace_back(stream_.device().allocate(frame.bytes())).get();
  with_type(type, [&]<class T>() {
    std::vector<T> values(frame.rows * frame.cols);
    for (T& value : values) {
      const double fine = low + 2 * next_key().uniform();
      // Coarse values have ties, and lose nothing to TF32 or bfloat16.
      value = static_cast<T>(type == DType::kFloat32 ? std::round(fine * 256) / 256 : fine);
    }
    stream_.upload(values.data(), frame);
  });
  return frame.slice_rows(1, height).slice_cols(margin_, width);
}

std::vector<Index> CheckRig::ids(Index count, Index low, Index end) {
  std::vector<Index> drawn(count);
  for (Index& id : drawn) {
    id = low +
         static_cast<Index>(std::pow(next_key().uniform(), 5) * static_cast<double>(end - low));
  }
  return drawn;
}

std::vector<Index> CheckRig::offsets(Index segments, Index count) {
  std::vector<Index> cuts = ids(segments + 1, 0, count + 1);
  std::ranges::sort(cuts);
  cuts.back() = count;
  cuts.front() = 0;
  return cuts;
}

const Index* CheckRig::stage(std::vector<Index> values) {
  return stream_.stage<Index>(staged_.emplace_back(std::move(values)));
}

const RandomKey* CheckRig::row_keys() {
  while (std::ssize(row_keys_) < rows) row_keys_.push_back(next_key());
  return stream_.stage<RandomKey>(row_keys_);
}

std::vector<std::vector<double>> CheckRig::read_all() {
  std::vector<std::vector<double>> all;
  for (const View& frame : frames_) {
    with_type(frame.dtype, [&]<class T>() {
      std::vector<T> values(frame.rows * frame.cols);
      stream_.download(frame, values.data());
      all.emplace_back(values.begin(), values.end());
    });
  }
  return all;
}

}  // namespace troupe
