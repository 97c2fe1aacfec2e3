#include "kernels/cuda/jit/loop.h"

#include <algorithm>

#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/jit/loop_source.h"
#include "kernels/cuda/jit/source.h"

namespace troupe::cuda {
namespace {

/// The largest that every GPU with clusters can run.
constexpr Index kMostBlocksInCluster = 8;
constexpr Index kMostRows = 4;
/// The two directions of a layer.
constexpr Index kMostLoops = 2;

class CudaLoop final : public CompiledLoop {
 public:
  CudaLoop(LoopBody body, Jit& jit) : body_(std::move(body)), jit_(jit) {
    const GpuLimits limits{static_cast<Index>(jit.gpu().sharedMemPerBlockOptin),
                           jit.gpu().clusterLaunch != 0 ? kMostBlocksInCluster : 1};
    if (!body_.lacks.empty()) return;
    for (const auto& work : body_.work) {
      if (const auto* map = std::get_if<LoopBody::Map>(&work)) {
        std::ranges::copy(map->function->constants, std::back_inserter(constants_));
        instructions_ += map->function->instructions.size();
      }
    }
    constants_.push_back(0);
    for (auto plan = plan_loop(body_, limits); plan && plan->rows <= kMostRows;
         plan = with_rows(*plan, 2 * plan->rows, body_, limits)) {
      variants_.push_back({*plan});
    }
  }

  bool run(Stream& given, const LoopCall& call,
           const std::function<void()>& step_by_step) override {
    if (call.lengths.empty()) return true;
    auto& stream = static_cast<CudaStream&>(given);
    const Variant* variant =
        jit_.can_compile() && has_whole_weights(call) ? variant_for(call, stream) : nullptr;
    if (variant == nullptr) return false;

    reads_.clear();
    writes_.clear();
    for (std::size_t at = 0; at < call.values.size(); ++at) {
      (body_.values[at].is_given ? reads_ : writes_).push_back(call.values[at]);
    }
    const auto whole = [&] {
      write_job(stream, call);
      const Index groups = ceil_div(std::ssize(call.lengths), variant->plan.rows);
      stream.submit(variant->kernel, {job_.bytes(), groups, reads_, writes_});
    };
    const auto trial = [&](const auto& launch) {
      return [&] {
        launch();
        return download_all(stream, writes_);
      };
    };
    if (!jit_.trusts(variant->kernel.function, trial(whole), trial(step_by_step))) return false;
    whole();
    return true;
  }

 private:
  struct Variant {
    LoopPlan plan;
    JobKernel kernel;  ///< Without a function until it is first needed.
  };

  /// Null, with a note of the reason, if there is none.
  const Variant* variant_for(const LoopCall& call, CudaStream& stream) {
    const auto none = [&](std::string_view reason) {
      jit_.note(fmt::format("a recurrent layer runs step by step on the GPU, as {}", reason));
      return nullptr;
    };
    if (!body_.lacks.empty()) return none(fmt::format("it has {}", body_.lacks));
    if (instructions_ > kMostInstructions) return none("its formulas are too long");
    if (variants_.empty() || jobs_that_fit(job_bytes()) == 0) {
      return none(fmt::format("its {} weights and its states do not fit the chip", weights()));
    }
    const auto is_huge = [](ConstView view) { return view.rows * view.stride > INT32_MAX; };
    if (std::ranges::any_of(call.values, is_huge)) return none("its batch is too large");
    Variant& variant = choose(call);
    if (variant.kernel.function == nullptr) build(variant, stream);
    if (variant.kernel.function == nullptr) return nullptr;
    return variant.kernel.most_clusters > 0 ? &variant
                                            : none("the GPU has no room for its cluster");
  }

  [[nodiscard]] Index job_bytes() const {
    return JobWriter::kWord * (4 + 2 * std::ssize(body_.values) + std::ssize(constants_));
  }

  [[nodiscard]] Index weights() const {
    Index count = 0;
    for (const auto& work : body_.work) {
      if (const auto* product = std::get_if<LoopBody::Product>(&work)) {
        count += body_.values[product->x].width * body_.values[product->out].width;
      }
    }
    return count;
  }

  /// A table may be bound with only some of its rows, which the op itself reports.
  [[nodiscard]] bool has_whole_weights(const LoopCall& call) const {
    return std::ranges::all_of(body_.work, [&](const auto& work) {
      const auto* product = std::get_if<LoopBody::Product>(&work);
      return product == nullptr ||
             call.values[product->weights].rows ==
                 body_.values[product->is_transposed ? product->out : product->x].width;
    });
  }

  void write_job(CudaStream& stream, const LoopCall& call) {
    job_.clear();
    for (const auto array : {call.step_offsets, call.lengths, call.owners}) {
      job_.add(stream.stage(array));
    }
    job_.add(std::ssize(call.lengths));
    for (const ConstView& value : call.values) job_.add_matrix(value);
    for (const double constant : constants_) job_.add_constant(constant, body_.dtype);
  }

  /// The smallest groups with which the longest sequence, and not the sum of all, sets the time.
  /// Larger ones serve too if they are already built, so a short last batch compiles nothing.
  Variant& choose(const LoopCall& call) {
    const Index clusters = jit_.gpu().multiProcessorCount / variants_.front().plan.blocks;
    const Index tokens = call.step_offsets.back() * call.loops_at_once;
    const Index rows = ceil_div(tokens, std::max<Index>(clusters, 1) * call.lengths.front());
    const auto enough =
        std::ranges::find_if(variants_.begin(), variants_.end() - 1,
                             [&](const Variant& one) { return one.plan.rows >= rows; });
    const auto built = std::ranges::find_if(
        enough, variants_.end(), [](const Variant& one) { return one.kernel.function != nullptr; });
    return built == variants_.end() ? *enough : *built;
  }

  void build(Variant& variant, CudaStream& stream) {
    const LoopPlan& plan = variant.plan;
    const Index jobs = std::min(jobs_that_fit(job_bytes()), kMostLoops);
    std::string source = loop_source(body_, plan, jobs);
    JobKernel kernel{.function = jit_.kernel("whole_loop", source, [&] { return source; }),
                     .job_bytes = job_bytes(),
                     .most_jobs = jobs,
                     .threads = plan.threads,
                     .blocks_in_cluster = plan.blocks,
                     .shared_bytes = plan.shared_bytes};
    if (kernel.function == nullptr) return;
    stream.select_gpu();
    check(cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(plan.shared_bytes)),
          "giving a kernel its shared memory");
    // Only as many as run at once are started, so that each loads the weights once.
    int resident = 0;
    cudaLaunchAttribute attribute{};
    const cudaLaunchConfig_t config = kernel.config(1, attribute);
    check(plan.blocks > 1
              ? cudaOccupancyMaxActiveClusters(&resident, kernel.function, &config)
              : cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &resident, kernel.function, static_cast<int>(plan.threads), plan.shared_bytes),
          "asking how many blocks fit the GPU");
    kernel.most_clusters = Index{resident} * (plan.blocks > 1 ? 1 : jit_.gpu().multiProcessorCount);
    variant.kernel = kernel;
  }

  LoopBody body_;
  Jit& jit_;
  std::size_t instructions_ = 0;
  std::vector<double> constants_;
  std::vector<Variant> variants_;  ///< By rising rows.
  // Scratch that is kept from run to run.
  JobWriter job_;
  std::vector<ConstView> reads_;
  std::vector<ConstView> writes_;
};

}  // namespace

std::shared_ptr<CompiledLoop> compile_loop(const LoopBody& body, Jit& jit) {
  return std::make_shared<CudaLoop>(body, jit);
}

}  // namespace troupe::cuda
