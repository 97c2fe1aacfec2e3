#include "kernels/cuda/jit/jit.h"

#include <algorithm>
#include <cmath>

namespace troupe::cuda {
namespace {

/// The largest difference, as a share of the largest value. A diverged step proves nothing, so it
/// counts only the values that the plain path leaves finite.
double relative_difference(std::span<const double> found, std::span<const double> expected) {
  double gap = 0;
  double size = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    if (!std::isfinite(expected[at])) continue;
    if (!std::isfinite(found[at])) return HUGE_VAL;
    gap = std::max(gap, std::abs(found[at] - expected[at]));
    size = std::max(size, std::abs(expected[at]));
  }
  return gap == 0 ? 0 : gap / size;
}

}  // namespace

bool Jit::can_compile() {
  if (!options_.compiles) return false;
  if (Compiler::why_missing().empty()) return true;
  note(fmt::format(
      "NVRTC does not load ({}), so recurrent layers run step by step and element-wise work is "
      "interpreted, which is slower",
      Compiler::why_missing()));
  return false;
}

const void* Jit::kernel(const char* entry, const std::string& name,
                        const std::function<std::string()>& source) {
  try {
    return compiler_.kernel(entry, name, source);
  } catch (const Error& error) {
    note(fmt::format("a kernel takes the plain path, as {}", error.what()));
    return nullptr;
  }
}

bool Jit::trusts(const void* kernel, const Trial& compiled, const Trial& plain) {
  if (!options_.checks_new_kernels) return true;
  std::unique_lock lock(mutex_);
  if (const auto known = verdicts_.find(kernel); known != verdicts_.end()) return known->second;
  lock.unlock();  // The plain path may meet new kernels of its own.
  const std::vector<double> found = compiled();
  const double difference = relative_difference(found, plain());
  // The plain path's products may be rounded, and a loop's own never are.
  constexpr std::array kTolerances{1e-3, 3e-2, 1e-1};
  const bool matches = difference < kTolerances.at(static_cast<int>(options_.products));
  if (!matches) {
    note("a compiled kernel does not give the plain path's result, so that runs instead");
  }
  lock.lock();
  return verdicts_[kernel] = matches;
}

void Jit::note(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (options_.note && noted_.insert(text).second) options_.note(text);
}

std::vector<double> download_all(Stream& stream, std::span<const ConstView> views) {
  std::vector<double> all;
  for (const ConstView& view : views) {
    with_real_type(view.dtype, [&]<class T>() {
      std::vector<T> values(view.rows * view.cols);
      stream.download(view, values.data());
      all.insert(all.end(), values.begin(), values.end());
    });
  }
  return all;
}

}  // namespace troupe::cuda
