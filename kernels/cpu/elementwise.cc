// A function is interpreted over tiles that stay in the first-level cache: each instruction is one
// vector loop over a tile, so the cost of choosing it is shared by hundreds of elements.

#include <bit>

#include "kernels/expr/expression.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd.inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

#include "kernels/math/primitives.inl.h"

using expr::Primitive;

// Wider vectors are through a tile sooner, and would spend more of their time between instructions.
constexpr Index kTileElements = Pack<float>::kLanes < 16 ? 512 : 1024;

struct Tile {
  Index first_row = 0;
  Index rows = 0;
  Index first_col = 0;
  Index cols = 0;
};

/// Where an instruction's result lies for a tile: in a register, or in an input or output.
template <class T>
struct Place {
  T* data = nullptr;
  Index stride = 0;
};

/// `ahead` is memory that a later tile will use. Asking for it a line at a time, amid the
/// arithmetic, hides the wait for it.
template <class T, Primitive kPrimitive>
HWY_FLATTEN void run_instruction(const Place<T>* places, const int* operands, Place<T> out,
                                 Place<T> ahead, Index rows, Index cols) {
  constexpr int kLast = std::max(expr::arity(kPrimitive), 1) - 1;
  const Place<T> a = places[operands[0]];
  const Place<T> b = places[operands[std::min(1, kLast)]];
  const Place<T> c = places[operands[kLast]];
  for (Index row = 0; row < rows; ++row) {
    const auto at = [row](Place<T> place, Index col) {
      return place.data + row * place.stride + col;
    };
    const auto compute = [&](Index col) HWY_ATTR {
      evaluate(kPrimitive, Pack<T>::load(at(a, col)), Pack<T>::load(at(b, col)),
               Pack<T>::load(at(c, col)))
          .store(at(out, col));
    };
    Index col = 0;
    for (; col + Pack<T>::kLanes < cols; col += 2 * Pack<T>::kLanes) {
      __builtin_prefetch(at(ahead, col));
      if constexpr (sizeof(Pack<T>) == kCacheLine) {
        __builtin_prefetch(at(ahead, col + Pack<T>::kLanes));
      }
      compute(col);
      compute(col + Pack<T>::kLanes);
    }
    if (col < cols) compute(col);
  }
}

template <class T, std::size_t... kAll>
constexpr auto instruction_table(std::index_sequence<kAll...> /*primitives*/) {
  return std::array{&run_instruction<T, static_cast<Primitive>(kAll)>...};
}

/// One thread's memory, which is kept from call to call.
template <class T>
struct Workspace {
  struct alignas(kCacheLine) Register {
    std::array<T, kTileElements> values{};
  };

  std::vector<Register> registers;
  std::vector<Place<T>> places;   ///< By instruction.
  std::vector<const View*> outs;  ///< By instruction: an output that it can write itself.
};

template <class T>
class Interpreter {
 public:
  Interpreter(const kernels::Elementwise& args, Workspace<T>& space)
      : args_(args), function_(*args.function), space_(space) {
    const std::size_t count = function_.instructions.size();
    if (std::ssize(space.registers) < function_.register_count) {
      space.registers.resize(function_.register_count);
    }
    space.places.resize(count);
    space.outs.assign(count, nullptr);
    for (std::size_t at = 0; at < args.outputs.size(); ++at) {
      space.outs[function_.outputs[at]] = &args.outputs[at];
    }
    const Index elements = args.outputs[0].rows * args.outputs[0].cols;
    const Index used = std::min(kTileElements, round_up(elements, Pack<T>::kLanes));
    for (std::size_t at = 0; at < count; ++at) {
      const expr::Instruction& instruction = function_.instructions[at];
      if (instruction.primitive != Primitive::kConstant) continue;
      space.places[at] = {register_of(at), 0};
      std::fill_n(register_of(at), used, function_.constants[instruction.operands[0]]);
    }
  }

  /// Rows of whole packs are read and written where they lie. Others are first put end to end.
  void run(const Tile& tile) {
    static constexpr auto kRun =
        instruction_table<T>(std::make_index_sequence<expr::kPrimitiveCount>());
    const bool is_direct = tile.cols % Pack<T>::kLanes == 0;
    const Index rows = is_direct ? tile.rows : 1;
    const Index cols = is_direct ? tile.cols : tile.rows * tile.cols;
    std::size_t asked = 0;
    Place<T>* const places = space_.places.data();
    for (std::size_t at = 0; at < function_.instructions.size(); ++at) {
      const auto& [primitive, operands] = function_.instructions[at];

      if (primitive == Primitive::kInput) {
        places[at] = read(args_.inputs[operands[0]], tile, is_direct, register_of(at));
      } else if (primitive != Primitive::kConstant) {
        const View* out = is_direct ? space_.outs[at] : nullptr;
        places[at] = out != nullptr ? within(*out, tile) : Place<T>{register_of(at), cols};
        kRun[static_cast<std::size_t>(primitive)](places, operands.data(), places[at],
                                                  ahead_of(asked, tile), rows, cols);
        if (++asked == args_.inputs.size() + args_.outputs.size()) asked = 0;
      }
    }
    for (std::size_t at = 0; at < args_.outputs.size(); ++at) {
      const Place<T> from = places[function_.outputs[at]];
      const Place<T> to = within(args_.outputs[at], tile);
      for (Index row = 0; from.data != to.data && row < tile.rows; ++row) {
        scale_row(from.data + row * (is_direct ? from.stride : tile.cols), tile.cols, 1,
                  to.data + row * to.stride);
      }
    }
  }

 private:
  T* register_of(std::size_t instruction) {
    return space_.registers[function_.registers[instruction]].values.data();
  }

  static Place<T> within(ConstView view, const Tile& tile) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): no input's place is written to.
    return {const_cast<T*>(view.row<T>(tile.first_row)) + tile.first_col, view.stride};
  }

  Place<T> read(const ConstView& input, const Tile& tile, bool is_direct, T* spare) const {
    if (is_direct && input.cols > 1) return within(input, tile);
    for (Index row = 0; row < tile.rows; ++row) {
      const T* from = input.row<T>(tile.first_row + row);
      if (input.cols == 1) {
        std::fill_n(spare + row * tile.cols, tile.cols, *from);
      } else {
        std::copy_n(from + tile.first_col, tile.cols, spare + row * tile.cols);
      }
    }
    return {spare, tile.cols};
  }

  /// A cell's operands are too many, and its rows too short, for the processor to follow. So each
  /// instruction asks for the rows below in one of them.
  Place<T> ahead_of(std::size_t operand, Tile tile) const {
    if (tile.first_row + tile.rows < args_.outputs[0].rows) tile.first_row += tile.rows;
    const std::size_t inputs = args_.inputs.size();
    return within(operand < inputs ? args_.inputs[operand] : args_.outputs[operand - inputs], tile);
  }

  const kernels::Elementwise& args_;
  const expr::Function& function_;
  Workspace<T>& space_;
};

template <class T>
void interpret_rows(const kernels::Elementwise& args, Index begin, Index end) {
  thread_local Workspace<T> space;
  Interpreter<T> interpreter(args, space);
  const Index cols = args.outputs[0].cols;
  const Index whole = cols - cols % Pack<T>::kLanes;
  for (const auto& [first_col, end_col] : {std::pair(Index{0}, whole), {whole, cols}}) {
    if (first_col == end_col) continue;
    const Index height = std::max<Index>(kTileElements / (end_col - first_col), 1);
    for (Index row = begin; row < end; row += height) {
      for (Index col = first_col; col < end_col; col += kTileElements) {
        interpreter.run(
            {row, std::min(height, end - row), col, std::min(kTileElements, end_col - col)});
      }
    }
  }
}

void interpret(CpuStream& stream, const kernels::Elementwise& args) {
  const View& out = args.outputs[0];
  const Index row_cost = out.cols * std::ssize(args.function->instructions) / 2;
  with_real_type(out.dtype, [&]<class T>() HWY_ATTR {
    stream.pool().for_ranges(out.rows, row_cost, [&](Index begin, Index end) HWY_ATTR {
      interpret_rows<T>(args, begin, end);
    });
  });
}

/// The same elements of matrices without gaps, in rows of another length.
template <class Matrix>
std::vector<Matrix> reshaped(std::span<const Matrix> all, Index first, Index rows, Index cols) {
  std::vector<Matrix> result;
  for (const Matrix& one : all) {
    result.push_back({one.data + first * size_of(one.dtype), one.dtype, rows, cols, cols});
  }
  return result;
}

void elementwise(CpuStream& stream, const kernels::Elementwise& args) {
  constexpr Index kFewestTiles = 16;
  const Index cols = args.outputs[0].cols;
  const Index count = args.outputs[0].rows * cols;
  const auto is_plain = [cols](ConstView view) { return view.cols == cols && view.stride == cols; };
  if (count < kFewestTiles * kTileElements || !std::ranges::all_of(args.inputs, is_plain) ||
      !std::ranges::all_of(args.outputs, is_plain)) {
    return interpret(stream, args);
  }
  // Whatever the width, each tile is then full, and its packs are aligned.
  const auto run = [&](Index first, Index rows, Index length) HWY_ATTR {
    interpret(stream, {args.function, reshaped(args.inputs, first, rows, length),
                       reshaped(args.outputs, first, rows, length)});
  };
  const Index rest = count % kTileElements;
  run(0, count / kTileElements, kTileElements);
  if (rest > 0) run(count - rest, 1, rest);
}

void scale_add(CpuStream& stream, const kernels::ScaleAdd& args) {
  if (args.only_if_skipped != nullptr && *args.only_if_skipped != 0) return;
  const View& out = args.out;
  if (args.x.data == nullptr && std::bit_cast<Index>(args.factor) == 0 && out.stride == out.cols) {
    // The C library writes whole cache lines without first fetching them.
    return stream.pool().for_ranges(out.rows, out.cols / 2, [&](Index begin, Index end) HWY_ATTR {
      const View rows = out.slice_rows(begin, end - begin);
      std::fill_n(rows.data, rows.bytes(), std::byte{});
    });
  }
  for_rows(stream, out.dtype, out.rows, out.cols, [&]<class T>(Index row) HWY_ATTR {
    T* to = out.row<T>(row);
    if (args.x.data == nullptr) return static_cast<void>(std::fill_n(to, out.cols, args.factor));
    const T* x = args.x.row<T>(row);
    if (args.addend.data == nullptr) return scale_row(x, out.cols, args.factor, to);
    const T* addend = args.addend.row<T>(row);
    const Pack<T> factor(args.factor);
    for_packs_quickly<T>(out.cols, [&](Index col, Index count) HWY_ATTR {
      (Pack<T>::load(x + col, count) * factor + Pack<T>::load(addend + col, count))
          .store(to + col, count);
    });
  });
}

void add_kernels(KernelTable& table) {
  table.add(elementwise);
  table.add(scale_add);
}

}  // namespace
}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

TROUPE_EXPORT_KERNELS(add_elementwise_kernels)
