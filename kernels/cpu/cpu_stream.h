#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

#include "kernels/cpu/thread_pool.h"
#include "kernels/device.h"
#include "kernels/kernels.h"

namespace troupe::cpu {

/// The right operand of a product, laid out for the register tiles.
struct PackedWeights {
  Memory memory;
  std::uint64_t version = 0;     ///< Of the values it holds.
  std::uint64_t last_asked = 0;  ///< The version that the last product came with.
};

/// Does each piece of work as it is launched.
class CpuStream final : public Stream {
 public:
  CpuStream(Device& device, ThreadPool& pool) : Stream(device), pool_(pool) {}

  [[nodiscard]] ThreadPool& pool() const { return pool_; }

  /// Each weight has its own, so that it is packed once for each update however many time steps and
  /// batches use it.
  PackedWeights& packed_weights(const kernels::MatMul& product);

  void side_by_side(int parts, const std::function<void(int, Stream&)>& work) override;
  void upload(const void* host, View destination) override;
  void download(ConstView source, void* host) override;
  Download start_download(ConstView source) override;
  void synchronize() override {}
  Event record() override { return nullptr; }
  void wait(const Event& /*event*/) override {}

 private:
  const std::byte* stage_bytes(std::span<const std::byte> host) override { return host.data(); }

  // Changing the mode for each of a time step's small kernels would take a twentieth of its time.
  void begin_batch(std::span<const std::span<const std::byte>> /*arrays*/) override {
    if (batches_++ == 0) flushed_.emplace();
  }
  void end_batch() noexcept override {
    if (--batches_ == 0) flushed_.reset();
  }

  using OperandKey = std::tuple<const std::byte*, Index, Index, Index, bool>;

  ThreadPool& pool_;
  std::map<OperandKey, PackedWeights> packed_weights_;
  int batches_ = 0;
  std::optional<DenormalsFlushed> flushed_;
  ThreadPool alone_{1};
  std::vector<std::unique_ptr<CpuStream>> of_parts_;
};

}  // namespace troupe::cpu
