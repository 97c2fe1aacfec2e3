#pragma once

#include <cstdint>
#include <map>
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

  void upload(const void* host, View destination) override;
  void download(ConstView source, void* host) override;
  Download start_download(ConstView source) override;
  void synchronize() override {}
  Event record() override { return nullptr; }
  void wait(const Event& /*event*/) override {}

 private:
  const std::byte* stage_bytes(std::span<const std::byte> host) override { return host.data(); }

  using OperandKey = std::tuple<const std::byte*, Index, Index, Index, bool>;

  ThreadPool& pool_;
  std::map<OperandKey, PackedWeights> packed_weights_;
};

}  // namespace troupe::cpu
