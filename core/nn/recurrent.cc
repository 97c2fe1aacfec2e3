#include "core/nn/recurrent.h"

#include "core/ops/checks.h"
#include "core/ops/ops.h"
#include "core/ops/scan.h"

namespace troupe::nn {
namespace {

using States = std::vector<Value>;

/// The initial states of each of the `runs` layers and directions. Null stands for zeros.
std::vector<States> initial_states(const RecurrentOptions& options, int runs) {
  std::vector<States> states(runs, States(options.cell.state_count()));
  for (std::size_t state = 0; state < options.initial.size(); ++state) {
    const Value given = options.initial[state];
    if (!given) continue;
    if (given.type().width != runs * options.cell.hidden) {
      throw InputError(
          "an initial state should be {} wide ({} for each layer and direction), got {}",
          runs * options.cell.hidden, options.cell.hidden, given.graph().describe(given.type()));
    }
    const std::vector<Value> parts = ops::split(given, std::vector(runs, options.cell.hidden));
    for (int run = 0; run < runs; ++run) states[run].at(state) = parts[run];
  }
  return states;
}

struct Run {
  Value sequence;
  States last;
};

Run run_cell(const Cell& cell, Index hidden, Value x, const States& initial, bool reversed) {
  const ops::Scan scan(x.graph(), x.type().layout, reversed);
  const Value input = scan.step_input(x);
  States before;
  for (const Value start : initial) {
    before.push_back(start ? scan.state(start) : scan.state(hidden, x.type().dtype));
  }
  const States after = cell(input, before);
  Run run{.sequence = scan.output(after.front())};
  for (std::size_t state = 0; state < before.size(); ++state) {
    scan.set(before[state], after[state]);
    run.last.push_back(scan.last(before[state]));
  }
  return run;
}

}  // namespace

RecurrentOutputs recurrent(Scope& scope, Value x, const RecurrentOptions& options) {
  check_sequences(x.graph(), x.type());
  if (options.bidirectional && options.reverse) {
    throw InputError("a layer is either bidirectional or reverse, not both");
  }
  const int directions = options.bidirectional ? 2 : 1;
  const std::vector<States> initial = initial_states(options, options.layers * directions);

  std::vector<States> last(options.cell.state_count());  // By state, then by layer and direction.
  for (int layer = 0; layer < options.layers; ++layer) {
    if (layer > 0) {
      x = ops::dropout(x, options.dropout, fmt::format("{}/{}", scope.name(), layer), options.mask);
    }
    std::vector<Value> sequences;
    for (int direction = 0; direction < directions; ++direction) {
      const std::string suffix = fmt::format("_l{}{}", layer, direction == 1 ? "_reverse" : "");
      const Run run =
          run_cell(make_cell(scope, options.cell, x.type().width, suffix), options.cell.hidden, x,
                   initial[layer * directions + direction], direction == 1 || options.reverse);
      sequences.push_back(run.sequence);
      for (std::size_t state = 0; state < last.size(); ++state) {
        last[state].push_back(run.last[state]);
      }
    }
    x = ops::concat(sequences);
  }
  RecurrentOutputs outputs{.sequence = x, .last = ops::concat(std::span(last[0]).last(directions))};
  for (const States& runs : last) outputs.states.push_back(ops::concat(runs));
  return outputs;
}

}  // namespace troupe::nn
