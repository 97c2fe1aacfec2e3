#include "kernels/cuda/jit/elementwise.h"

#include <algorithm>

#include "kernels/cuda/jit/jit.h"
#include "kernels/cuda/jit/source.h"
#include "kernels/cuda/wide_packs.h"

namespace troupe::cuda {
namespace {

constexpr Index kThreads = 256;
constexpr Index kMostJobs = 4;

// A thread takes a pack of lanes, and neighbouring threads take neighbouring packs of a row.
constexpr std::string_view kElementwiseSource = R"(
#include "kernels/cuda/jit/scalars.cuh"
using namespace troupe::cuda;

using T = {type};
using Pack = Lanes<T, {lanes}>;
struct Job {{
  long rows;
  long packs;
  Matrix<T> matrices[{matrices}];
  Constant<T> constants[{constants}];
}};

extern "C" __global__ void __launch_bounds__({threads})
elementwise(const __grid_constant__ Jobs<Job, {jobs}> all) {{
  const Turn turn(all.count);
  const Job& job = all.jobs[turn.job];
  for (long at = turn.first * {threads}L + threadIdx.x; at < job.rows * job.packs;
       at += turn.step * {threads}L) {{
    const long row = at / job.packs;
    const long pack = at - row * job.packs;
    const auto row_of = [&](int matrix) {{
      return job.matrices[matrix].data + row * job.matrices[matrix].stride;
    }};
{loads}    Pack out[{outputs}];
#pragma unroll
    for (int lane = 0; lane < {lanes}; ++lane) {{
{statements}    }}
#pragma unroll
    for (int output = 0; output < {outputs}; ++output) {{
      reinterpret_cast<Pack*>(row_of({inputs} + output))[pack] = out[output];
    }}
  }}
}}
)";

/// One more than there are, since C++ has no empty arrays.
Index constant_slots(const expr::Function& function) { return std::ssize(function.constants) + 1; }

std::string source_of(const kernels::Elementwise& args, Index lanes, Index jobs) {
  const expr::Function& function = *args.function;
  std::string loads;
  std::vector<std::string> inputs;
  for (const ConstView& input : args.inputs) {
    const std::size_t number = inputs.size();
    const bool is_one = input.cols == 1;
    loads +=
        is_one ? fmt::format("    const T x{0} = *row_of({0});\n", number)
               : fmt::format("    const Pack x{0} = reinterpret_cast<Pack*>(row_of({0}))[pack];\n",
                             number);
    inputs.push_back(fmt::format("x{}{}", number, is_one ? "" : ".at[lane]"));
  }
  std::string statements = statements_of(function, inputs, 0, "      ");
  for (int number = 0; const int output : function.outputs) {
    statements += fmt::format("      out[{}].at[lane] = t{};\n", number++, output);
  }
  using fmt::arg;
  return fmt::format(fmt::runtime(kElementwiseSource),
                     arg("type", c_type_of(args.outputs[0].dtype)), arg("lanes", lanes),
                     arg("matrices", inputs.size() + args.outputs.size()),
                     arg("constants", constant_slots(function)), arg("threads", kThreads),
                     arg("jobs", jobs), arg("loads", loads), arg("inputs", inputs.size()),
                     arg("outputs", args.outputs.size()), arg("statements", statements));
}

Index lanes_for(const kernels::Elementwise& args) {
  const auto reads_wide = [](ConstView view) { return view.cols == 1 || takes_wide_packs(view); };
  const bool is_wide = args.outputs[0].dtype == DType::kFloat32 &&
                       args.function->instructions.size() * kWideLanes <= kMostInstructions &&
                       std::ranges::all_of(args.inputs, reads_wide) &&
                       std::ranges::all_of(args.outputs, takes_wide_packs);
  return is_wide ? kWideLanes : 1;
}

/// Without a function if there is none.
JobKernel kernel_for(Jit& jit, const kernels::Elementwise& args, Index lanes) {
  const Index matrices = std::ssize(args.inputs) + std::ssize(args.outputs);
  const Index job_bytes = JobWriter::kWord * (2 + 2 * matrices + constant_slots(*args.function));
  const Index jobs = std::min(jobs_that_fit(job_bytes), kMostJobs);
  if (!jit.can_compile()) return {};
  if (jobs == 0 || args.function->instructions.size() > kMostInstructions) {
    jit.note("a formula is interpreted on the GPU, as it is too long to compile");
    return {};
  }
  thread_local std::string name;
  name.assign({static_cast<char>(args.outputs[0].dtype), static_cast<char>(lanes)});
  name += args.function->shape;
  for (const ConstView& input : args.inputs) name += input.cols == 1 ? '1' : 'n';
  return {.function = jit.kernel("elementwise", name, [&] { return source_of(args, lanes, jobs); }),
          .job_bytes = job_bytes,
          .most_jobs = jobs,
          .threads = kThreads};
}

void submit(CudaStream& stream, const JobKernel& kernel, const kernels::Elementwise& args,
            Index lanes) {
  const View& out = args.outputs[0];
  thread_local JobWriter job;
  job.clear();
  job.add(out.rows);
  job.add(out.cols / lanes);
  const std::vector<ConstView> outputs(args.outputs.begin(), args.outputs.end());
  for (const ConstView& input : args.inputs) job.add_matrix(input);
  for (const ConstView& output : outputs) job.add_matrix(output);
  for (const double constant : args.function->constants) job.add_constant(constant, out.dtype);
  job.add_constant(0, out.dtype);
  const Index blocks = ceil_div(out.rows * out.cols / lanes, kThreads);
  stream.submit(kernel, {job.bytes(), blocks, args.inputs, outputs});
}

/// On seeded operands with the widths of the given ones, which may be all zeros, or be outputs too.
std::vector<double> results_of(CudaStream& stream, const kernels::Elementwise& like,
                               const std::function<void(const kernels::Elementwise&)>& run) {
  constexpr Index kRows = 9;
  std::vector<Memory> memory;
  const auto matrix_like = [&](ConstView given) {
    View made{nullptr, given.dtype, kRows, given.cols, given.cols};
    made.data = memory.emplace_back(stream.device().allocate(made.bytes())).get();
    with_real_type(made.dtype, [&]<class T>() {
      std::vector<T> values(kRows * made.cols);
      for (Index at = 0; T & value : values) {
        value = 2 * RandomKey(memory.size()).with(at++).uniform() - 0.5;
      }
      stream.upload(values.data(), made);
    });
    return made;
  };
  std::vector<ConstView> inputs(like.inputs.size());
  std::vector<View> outputs(like.outputs.size());
  std::ranges::transform(like.inputs, inputs.begin(), matrix_like);
  std::ranges::transform(like.outputs, outputs.begin(), matrix_like);
  run({like.function, inputs, outputs});
  return download_all(stream, std::vector<ConstView>(outputs.begin(), outputs.end()));
}

}  // namespace

void run_compiled(CudaStream& stream, const kernels::Elementwise& args, RunElementwise plain) {
  const Index lanes = lanes_for(args);
  const JobKernel kernel = kernel_for(stream.jit(), args, lanes);
  const auto compiled = [&](const kernels::Elementwise& with) {
    submit(stream, kernel, with, lanes);
  };
  const auto interpreted = [&](const kernels::Elementwise& with) { plain(stream, with); };
  const bool is_trusted = kernel.function != nullptr &&
                          stream.jit().trusts(
                              kernel.function, [&] { return results_of(stream, args, compiled); },
                              [&] { return results_of(stream, args, interpreted); });
  is_trusted ? compiled(args) : interpreted(args);
}

}  // namespace troupe::cuda
