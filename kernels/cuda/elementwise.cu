// The kernels in which an element depends on no other.

#include "kernels/cuda/jit/elementwise.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/registration.h"
#include "kernels/expr/expression.h"

namespace troupe::cuda {
namespace {

#include "kernels/math/primitives.inl.h"

/// An instruction on registers. One that reads an input or writes an output has the view's address
/// and strides, in bytes, and a constant has its value.
struct Interpreted {
  enum class Kind : std::uint8_t { kCompute, kConstant, kRead, kWrite };

  Kind kind{};
  expr::Primitive primitive{};
  int result = 0;
  int a = 0;
  int b = 0;
  int c = 0;
  double constant = 0;
  unsigned long address = 0;
  Index row_step = 0;
  Index col_step = 0;
};

/// The plain path, for where NVRTC is missing. `registers` is [registers, threads].
template <class T>
__global__ void interpret_kernel(const Interpreted* program, Index length, Index rows, Index cols,
                                 Pack<T, 1>* registers) {
  using P = Pack<T, 1>;
  const Index threads = Index{gridDim.x} * kBlock;
  const Index thread = Index{blockIdx.x} * kBlock + threadIdx.x;
  const auto in = [&](int number) -> P& { return registers[number * threads + thread]; };
  for (Index at = thread; at < rows * cols; at += threads) {
    for (const Interpreted* step = program; step < program + length; ++step) {
      if (step->kind == Interpreted::Kind::kCompute) {
        in(step->result) = evaluate(step->primitive, in(step->a), in(step->b), in(step->c));
      } else if (step->kind == Interpreted::Kind::kConstant) {
        in(step->result) = P(step->constant);
      } else {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): __ldg takes no pointer to a pointer.
        P& memory = *reinterpret_cast<P*>(__ldg(&step->address) + at / cols * step->row_step +
                                          at % cols * step->col_step);
        step->kind == Interpreted::Kind::kRead ? in(step->result) = memory : memory = in(step->a);
      }
    }
  }
}

std::vector<Interpreted> program_of(const kernels::Elementwise& args) {
  const expr::Function& function = *args.function;
  const auto access = [](Interpreted::Kind kind, ConstView view, int in_register) {
    return Interpreted{.kind = kind,
                       .result = in_register,
                       .a = in_register,
                       .address = reinterpret_cast<std::uintptr_t>(view.data),
                       .row_step = view.stride * size_of(view.dtype),
                       .col_step = view.cols == 1 ? 0 : size_of(view.dtype)};
  };
  std::vector<Interpreted> program;
  const std::vector<int>& registers = function.registers;
  for (const auto& [primitive, of] : function.instructions) {
    const int result = registers[program.size()];
    if (primitive == expr::Primitive::kInput) {
      program.push_back(access(Interpreted::Kind::kRead, args.inputs[of[0]], result));
    } else if (primitive == expr::Primitive::kConstant) {
      program.push_back({.kind = Interpreted::Kind::kConstant,
                         .result = result,
                         .constant = function.constants[of[0]]});
    } else {
      program.push_back({Interpreted::Kind::kCompute, primitive, result, registers[of[0]],
                         registers[of[1]], registers[of[2]]});
    }
  }
  for (std::size_t at = 0; at < args.outputs.size(); ++at) {
    program.push_back(
        access(Interpreted::Kind::kWrite, args.outputs[at], registers[function.outputs[at]]));
  }
  return program;
}

void interpret(CudaStream& stream, const kernels::Elementwise& args) {
  constexpr Index kMostBlocks = 1024;
  const View& out = args.outputs[0];
  const std::vector<Interpreted> program = program_of(args);
  const Index blocks = std::min(ceil_div(out.rows * out.cols, kBlock), kMostBlocks);
  with_real_type(out.dtype, [&]<class T>() {
    launch(stream, interpret_kernel<T>, {dim3(blocks), dim3(kBlock)},
           stream.stage<Interpreted>(program), std::ssize(program), out.rows, out.cols,
           Scratch(stream).take<Pack<T, 1>>(args.function->register_count * blocks * kBlock));
  });
}

void elementwise(CudaStream& stream, const kernels::Elementwise& args) {
  if (args.outputs[0].bytes() > 0) run_compiled(stream, args, interpret);
}

template <class P>
__global__ void dropout_kernel(kernels::Dropout args, std::uint32_t dropped_below, double gain) {
  for_own_packs<P>(args.x.rows, args.x.cols, [&](Index row, Index col) {
    const RandomKey key = args.key.with(args.row_keys[row].bits());
    const P kept =
        P::of([&](int at) { return key.column_bits(col + at) >= dropped_below ? 1 : 0; });
    store(args.out, row, col, load<P>(args.x, row, col) * P(gain) * kept);
  });
}

void dropout(CudaStream& stream, const kernels::Dropout& args) {
  with_pack({args.x, args.out}, [&]<class P>(P /*pack*/) {
    launch(stream, dropout_kernel<P>, pack_grid<P>(args.x.rows, args.x.cols), args,
           static_cast<std::uint32_t>(args.rate * 0x1p32), 1 / (1 - args.rate));
  });
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  table.add(elementwise);
  table.add(dropout);
}

}  // namespace troupe::cuda
