#include "kernels/cuda/jit/loop_source.h"

#include <algorithm>

#include "kernels/cuda/jit/source.h"

namespace troupe::cuda {
namespace {

using Columns = LoopBody::Columns;

// Given values are read one time step ahead, right after the last ones were used, so that a step
// never waits for global memory.
constexpr std::string_view kLoopSource = R"(
#include "kernels/cuda/jit/loop.cuh"
using namespace troupe::cuda;

using T = {type};
using Group = Cluster<T, {rows}, {blocks}, {threads}>;
struct Job {{
  const long* step_offsets;
  const long* lengths;
  const long* owners;
  unsigned sequences;
  Matrix<T> values[{values}];
  Constant<T> constants[{constants}];
}};

extern "C" __global__ void __launch_bounds__({threads}, 1)
whole_loop(const __grid_constant__ Jobs<Job, {jobs}> all) {{
  const Turn turn(all.count, {blocks});
  const Job& job = all.jobs[turn.job];
  T* const shared = static_cast<T*>(shared_memory());
  for (int at = Group::thread(); at < {elements}; at += {threads}) shared[at] = 0;
{declarations}  Group::sync();

  int parity = 0;
  for (int round = 0; round * turn.step * {rows} < job.sequences; ++round) {{
    const unsigned sequence = Group::first_sequence(turn, round);
    if (sequence >= job.sequences) continue;
    const int length = job.lengths[sequence];
    const auto step_after = [&](int count) {{
      return Group::step_at(job.step_offsets, sequence, length, {time});
    }};
    Step now = step_after(0);
    Step next = step_after(1);
{start}    __syncthreads();
    for (int count = 0; count < length; ++count) {{
      const Step after_next = step_after(count + 2);
{step}      now = next;
      next = after_next;
      parity ^= 1;
    }}
    __syncthreads();
  }}
}}
)";

/// A phase's use of a value in shared memory.
struct Access {
  int value = 0;
  bool writes = false;
  /// Accesses with one width and shift give each element to one thread. The width is 0 for others.
  Index width = 0;
  Index shift = 0;
};

enum class Barrier : std::uint8_t { kNone, kBlock, kCluster };

/// Work of a time step that needs no barrier inside it.
struct Phase {
  std::string code;
  std::vector<Access> accesses;
  Barrier before = Barrier::kNone;
};

class LoopWriter {
 public:
  LoopWriter(const LoopBody& body, const LoopPlan& plan) : body_(body), plan_(plan) {
    for (const LoopBody::State& state : body.states) start(state);
    for (const auto& work : body.work) std::visit([&](const auto& one) { add(one); }, work);
    for (const LoopBody::State& state : body.states) advance(state);
    place_barriers();
  }

  [[nodiscard]] std::string source(Index jobs) const {
    constexpr std::array kBarriers{"", "      __syncthreads();\n", "      Group::sync();\n"};
    std::string step;
    for (const Phase& phase : phases_) {
      step += kBarriers.at(static_cast<int>(phase.before)) + phase.code;
    }
    using fmt::arg;
    return fmt::format(fmt::runtime(kLoopSource), arg("type", c_type_of(body_.dtype)),
                       arg("rows", plan_.rows), arg("blocks", plan_.blocks),
                       arg("threads", plan_.threads), arg("values", body_.values.size()),
                       arg("constants", constants_ + 1), arg("jobs", jobs),
                       arg("elements", plan_.value_elements), arg("declarations", declarations_),
                       arg("time", body_.is_backward ? "length - 1 - count" : "count"),
                       arg("start", start_), arg("step", step));
  }

 private:
  [[nodiscard]] Index width_of(int value) const { return body_.values[value].width; }

  static std::string column(Columns at) {
    return at.is_repeated ? fmt::format("{}", at.first) : fmt::format("{} + col", at.first);
  }

  /// The element at `row` and `col`, in shared memory.
  [[nodiscard]] std::string element(Columns at) const {
    const auto [offset, stride, alternates] = plan_.places[at.value];
    const std::string rows = alternates ? fmt::format("(parity * {} + row)", plan_.rows) : "row";
    return fmt::format("shared[{} + {} * {} + {}]", offset, rows, stride, column(at));
  }

  /// The same, noted as an access of the newest phase, which deals out `width` columns.
  std::string use(Columns at, Index width, bool writes = false) {
    const bool is_dealt = width > 0 && !at.is_repeated;
    phases_.back().accesses.push_back(
        {at.value, writes, is_dealt ? width : 0, is_dealt ? at.first % width : 0});
    return element(at);
  }

  static std::string for_elements(std::string_view dealer, std::string_view statements) {
    return fmt::format("      {}::each([&](int number, int row, int col) {{\n{}      }});\n",
                       dealer, statements);
  }
  static std::string elements(Index width) { return fmt::format("Group::Elements<{}>", width); }

  /// The operands of the newest phase. Given ones come from registers, which `refill` loads again.
  std::vector<std::string> read(std::span<const Columns> operands, const std::string& dealer,
                                Index width, std::string& refill) {
    const std::size_t phase = phases_.size();
    std::vector<std::string> names;
    std::string loads;
    for (const Columns& operand : operands) {
      if (!body_.values[operand.value].is_given) {
        names.push_back(use(operand, width));
        continue;
      }
      const std::string array = fmt::format("given_{}_{}", phase, names.size());
      declarations_ += fmt::format("  T {}[{}::kEach] = {{}};\n", array, dealer);
      names.push_back(array + "[number]");
      loads += fmt::format("      {} = Group::read(job.values[{}], step, row, {});\n", names.back(),
                           operand.value, column(operand));
    }
    if (loads.empty()) return names;
    declarations_ += fmt::format(
        "  const auto fetch_{} = [&](const Step& step) {{\n"
        "    {}::each([&](int number, int row, int col) {{\n{}    }});\n  }};\n",
        phase, dealer, loads);
    start_ += fmt::format("    fetch_{}(now);\n", phase);
    refill = fmt::format("      fetch_{}(next);\n", phase);
    return names;
  }

  [[nodiscard]] std::string keep(Columns at, std::string_view result) const {
    if (!body_.values[at.value].is_kept) return "";
    return fmt::format("        Group::write_once(job.values[{}], now, row, {}, {});\n", at.value,
                       column(at), result);
  }

  void start(const LoopBody::State& state) {
    const Index width = width_of(state.value);
    const std::string first =
        state.initial ? fmt::format(
                            "row < now.rows ? job.values[{0}].data[job.owners[sequence + "
                            "row] * job.values[{0}].stride + col] : T(0)",
                            *state.initial)
                      : "0";
    start_ += for_elements(elements(width),
                           fmt::format("        {} = {};\n", element({state.value}), first));
    if (!body_.values[state.value].is_kept) return;
    Phase& phase = phases_.emplace_back();
    phase.code = for_elements(elements(width), keep({state.value}, use({state.value}, width)));
  }

  // A sequence that a backward loop has yet to reach keeps its zeros.
  void advance(const LoopBody::State& state) {
    const Index width = width_of(state.value);
    Phase& phase = phases_.emplace_back();
    const std::string next = use(state.next, width);
    phase.code =
        for_elements(elements(width), fmt::format("        {} = row < now.rows ? {} : T(0);\n",
                                                  use({state.value}, width, true), next));
  }

  void add(const LoopBody::Map& map) {
    Phase& phase = phases_.emplace_back();
    std::string refill;
    std::string statements =
        statements_of(*map.function, read(map.in, elements(map.width), map.width, refill),
                      constants_, "        ");
    constants_ += map.function->constants.size();
    for (auto output = map.function->outputs.begin(); const Columns& out : map.out) {
      const std::string result = fmt::format("t{}", *output++);
      if (plan_.places[out.value].stride > 0) {
        statements += fmt::format("        {} = {};\n", use(out, map.width, true), result);
      }
      statements += keep(out, result);
    }
    phase.code = for_elements(elements(map.width), statements) + refill;
  }

  void add(const LoopBody::Mean& mean) {
    Phase& phase = phases_.emplace_back();
    const std::string in = use(mean.in, 0);
    phase.code = fmt::format(
        "      Group::row_means<{}>([&](int row, int col) {{ return {}; }},\n"
        "          [&](int row, T mean) {{ {} = mean; }});\n",
        mean.width, in, use({mean.out, 0, /*is_repeated=*/true}, 0, true));
  }

  void add(const LoopBody::Product& product) {
    const std::size_t number = products_++;
    const LoopPlan::Product& tile = plan_.products[number];
    const std::string type = fmt::format("Product{}", number);
    declarations_ += fmt::format(
        "  using {0} = Group::Product<{1}, {2}, {3}, {4}, {5}>;\n"
        "  const {0} product_{6}(job.values[{7}], {8}, shared + {9});\n",
        type, width_of(product.x), width_of(product.out), tile.cols, tile.split, tile.held, number,
        product.weights, product.is_transposed, tile.offset);

    Phase& phase = phases_.emplace_back();
    std::string refill;
    const std::string addend =
        product.addend ? " + " + read(std::span(&*product.addend, 1), type, 0, refill).front() : "";
    std::string statements = fmt::format(
        "        const T result = sums_{}[number]{};\n        {}::share(&{}, result);\n", number,
        addend, type, use({product.out}, 0, true));
    if (body_.values[product.out].is_kept) {
      statements += fmt::format(
          "        if ({}::is_first_copy()) Group::write(job.values[{}], now, row, col, result);\n",
          type, product.out);
    }
    phase.accesses.push_back({product.x});
    const LoopPlan::Place& x = plan_.places[product.x];
    phase.code = fmt::format(
        "      T sums_{0}[{1}];\n      product_{0}.multiply(shared + {2} + parity * {3}, {4}, "
        "sums_{0});\n",
        number, plan_.rows * tile.cols, x.offset, x.alternates ? plan_.rows * x.stride : 0,
        x.stride);
    phase.code += for_elements(type, statements) + refill;
  }

  [[nodiscard]] Barrier between(const Access& earlier, const Access& later) const {
    if (earlier.value != later.value || (!earlier.writes && !later.writes)) return Barrier::kNone;
    // Such rows are written again two steps on, and every block has passed a barrier by then.
    if (plan_.places[earlier.value].alternates) {
      return earlier.writes && !later.writes ? Barrier::kCluster : Barrier::kNone;
    }
    const bool is_one_thread =
        earlier.width > 0 && earlier.width == later.width && earlier.shift == later.shift;
    return is_one_thread ? Barrier::kNone : Barrier::kBlock;
  }

  /// The second time round sees what the step before leaves open.
  void place_barriers() {
    std::vector<Access> open;
    for (int lap = 0; lap < 2; ++lap) {
      for (Phase& phase : phases_) {
        for (const Access& later : phase.accesses) {
          for (const Access& earlier : open) {
            phase.before = std::max(phase.before, between(earlier, later));
          }
        }
        std::erase_if(open, [&](const Access& access) {
          const bool is_remote = access.writes && plan_.places[access.value].alternates;
          return phase.before >= (is_remote ? Barrier::kCluster : Barrier::kBlock);
        });
        open.insert(open.end(), phase.accesses.begin(), phase.accesses.end());
      }
    }
  }

  const LoopBody& body_;
  const LoopPlan& plan_;
  std::string declarations_;
  std::string start_;  ///< Before a group's first step.
  std::vector<Phase> phases_;
  std::size_t constants_ = 0;
  std::size_t products_ = 0;
};

}  // namespace

std::string loop_source(const LoopBody& body, const LoopPlan& plan, Index jobs) {
  return LoopWriter(body, plan).source(jobs);
}

}  // namespace troupe::cuda
