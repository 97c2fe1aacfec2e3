#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "kernels/cpu/thread_pool.h"
#include "kernels/device.h"
#include "kernels/kernels.h"

namespace troupe::cpu {

/// The right operand of a product, laid out for the register tiles.
struct PackedOperand {
  Memory memory;
  Index capacity = 0;
  std::uint64_t version = 0;  ///< Of the values it holds; 0 if they cannot be used again.
};

/// Does each piece of work as it is launched.
class CpuStream final : public Stream {
 public:
  CpuStream(Device& device, ThreadPool& pool) : Stream(device), pool_(pool) {}

  [[nodiscard]] ThreadPool& pool() const { return pool_; }

  /// Room for the product's right operand. Each weight has its own, so that it is packed once for
  /// each update however many time steps and batches use it.
  PackedOperand& packed_operand(const kernels::MatMul& product, Index bytes);

  void upload(const void* host, View destination) override;
  void download(ConstView source, void* host) override;
  void synchronize() override {}
  Event record() override { return nullptr; }
  void wait(const Event& /*event*/) override {}

 private:
  const std::byte* stage_bytes(std::span<const std::byte> host) override { return host.data(); }

  using OperandKey = std::tuple<const std::byte*, Index, Index, Index, bool>;

  ThreadPool& pool_;
  std::map<OperandKey, PackedOperand> packed_weights_;
  PackedOperand packed_activations_;
};

}  // namespace troupe::cpu
