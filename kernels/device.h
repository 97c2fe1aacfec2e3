#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/fabric.h"
#include "kernels/view.h"

namespace troupe {

class CompiledLoop;
struct LoopBody;
class Stream;

/// A back end's kernels. A kernel is known by the struct of its arguments (see kernels.h), so a new
/// one changes no interface, and one that a back end lacks is an error and never a fall-back.
class KernelTable {
 public:
  template <class Args, class BackEndStream>
  void add(void (*kernel)(BackEndStream&, const Args&)) {
    const std::size_t index = slot<Args>();
    if (index >= kernels_.size()) kernels_.resize(index + 1);
    kernels_[index] = [kernel](Stream& stream, const void* args) {
      kernel(static_cast<BackEndStream&>(stream), *static_cast<const Args*>(args));
    };
    names_.insert(Args::kName);
  }

  [[nodiscard]] const std::set<std::string_view>& names() const { return names_; }

  /// Returns false if there is no such kernel.
  template <class Args>
  bool call(Stream& stream, const Args& args) const {
    const std::size_t index = slot<Args>();
    if (index >= kernels_.size() || !kernels_[index]) return false;
    kernels_[index](stream, &args);
    return true;
  }

  /// What gives each name its slot. A plug-in has its own copy of this class, and takes the
  /// program's numbering before it adds a kernel.
  using Numbering = std::size_t (*)(std::string_view name);
  static Numbering& numbering();

 private:
  template <class Args>
  static std::size_t slot() {
    static const std::size_t index = slot_named(Args::kName);
    return index;
  }
  static std::size_t slot_named(std::string_view name);

  std::vector<std::function<void(Stream&, const void*)>> kernels_;
  std::set<std::string_view> names_;
};

/// Device memory, aligned to `kMemoryAlignment`.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;
inline constexpr Index kMemoryAlignment = 64;

/// A point in one stream's work, which another stream of the device can wait for.
using Event = std::shared_ptr<void>;

/// Gives the rows of a copy in host memory, which lives as long as it does.
using Download = std::function<ConstView()>;

/// In bytes.
struct MemoryRoom {
  Index free = 0;
  Index total = 0;
};

/// Somewhere to compute. It may be used from several threads, and outlives its streams and memory.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual const KernelTable& kernels() const = 0;
  /// Whether its memory is the host's, and its streams do their work as it is launched.
  [[nodiscard]] virtual bool is_host() const = 0;
  /// Those of the host that share its work.
  [[nodiscard]] virtual int threads() const { return 1; }
  /// Nothing, if its memory is the host's.
  [[nodiscard]] virtual std::optional<MemoryRoom> memory_room() const { return std::nullopt; }
  /// Null if it has no links of its own to other ranks' devices.
  virtual std::unique_ptr<Fabric> open_fabric() { return nullptr; }
  /// The content is undefined.
  virtual Memory allocate(Index bytes) = 0;
  /// Makes memory longer and keeps its content, without holding a large block twice.
  virtual void grow(Memory& /*memory*/, Index /*old_bytes*/, Index /*new_bytes*/) {
    throw Error("memory cannot grow on the device '{}'", description());
  }
  virtual std::unique_ptr<Stream> create_stream() = 0;
  /// One kernel for all the time steps of a loop, or null if it has to run step by step.
  virtual std::shared_ptr<CompiledLoop> compile(const LoopBody& /*body*/) { return nullptr; }
};

/// A queue of work that a device does in order. One thread at a time uses a stream.
class Stream {
 public:
  explicit Stream(Device& device) : device_(device) {}
  Stream(Stream&&) = delete;
  virtual ~Stream() = default;

  [[nodiscard]] Device& device() const { return device_; }

  template <class Args>
  void launch(const Args& args) {
    if (!device_.kernels().call(*this, args)) {
      throw Error("the device '{}' has no {} kernel", device_.description(), Args::kName);
    }
  }

  /// A GPU cannot see when staged data dies, so its copy lasts for this many later calls of
  /// `stage`.
  static constexpr Index kStagesKept = 16;

  /// Makes host data readable by kernels that are launched while `host` is alive and unchanged.
  template <class T>
  const T* stage(std::span<const T> host) {
    return reinterpret_cast<const T*>(stage_bytes(std::as_bytes(host)));
  }

  /// While one lives, a GPU may hold small launches back, and join those that do not touch each
  /// other's memory. The results are those of the order given.
  class Batch {
   public:
    /// What is staged meanwhile costs no copy of its own if it lies in `arrays`, which go to the
    /// device together and must stay as they are.
    explicit Batch(Stream& stream, std::span<const std::span<const std::byte>> arrays = {})
        : stream_(stream) {
      stream.begin_batch(arrays);
    }
    Batch(Batch&&) = delete;
    ~Batch() { stream_.end_batch(); }

   private:
    Stream& stream_;
  };

  /// Calls work(part, stream) for parts that do not depend on one another. The host gives each a
  /// thread, with a stream of its own.
  virtual void side_by_side(int parts, const std::function<void(int, Stream&)>& work) {
    for (int part = 0; part < parts; ++part) work(part, *this);
  }

  /// Copies from host memory whose rows have no gaps. The host memory is free again on return.
  virtual void upload(const void* host, View destination) = 0;
  /// Copies to host memory whose rows have no gaps, and waits for the copy.
  virtual void download(ConstView source, void* host) = 0;
  /// Starts such a copy. Calling the result, on this thread, waits for that copy and no later work.
  virtual Download start_download(ConstView source) = 0;
  /// Waits for all work so far, after which other streams may read its results.
  virtual void synchronize() = 0;

  /// The end of the work so far.
  virtual Event record() = 0;
  /// Holds later work back until the event, which may be null. The host does not wait.
  virtual void wait(const Event& event) = 0;

 private:
  virtual const std::byte* stage_bytes(std::span<const std::byte> host) = 0;
  virtual void begin_batch(std::span<const std::span<const std::byte>> /*arrays*/) {}
  /// A launch that fails here is reported by the stream's next use.
  virtual void end_batch() noexcept {}

  Device& device_;
};

}  // namespace troupe
