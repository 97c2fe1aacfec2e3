// Both decoders call the user's step for each position, and leave the rest to autobatching.

#include <troupe/cells.h>

#include <fmt/ranges.h>

#include "api/recording.h"
#include "core/decode/choices.h"
#include "core/decode/search.h"
#include "core/nn/cell_rules.h"

namespace troupe::api {
namespace {

using detail::Access;
using detail::blame;
using detail::Recording;

template <class... Args>
[[noreturn]] void fail(Where where, fmt::format_string<Args...> format, Args&&... args) {
  throw detail::at_line(where, fmt::format(format, std::forward<Args>(args)...));
}

Expr named(const NamedExprs& exprs, const std::string& name, std::string_view kind, Where where) {
  return blame(where, [&] { return nn::cell_value(exprs, name, kind); });
}

/// Advances the states, and returns the outputs.
NamedExprs take_step(const StateCell& cell, NamedExprs inputs, NamedExprs& states, Where where) {
  if (!cell.step) fail(where, "the cell has no step function");
  blame(where, [&] {
    for (const auto& [name, value] : cell.statics) nn::add_cell_value(inputs, name, value, "input");
  });
  return Access::take_step(cell, std::move(inputs), states);
}

/// An empty sequence has outputs without rows. A step on zeros tells their names and widths.
Unrolled unroll_nothing(const StateCell& cell, NamedExprs inputs, Where where) {
  for (auto& [name, input] : inputs) input = pool({input, where}, Pooling::kSum);
  NamedExprs states = cell.states;
  Unrolled unrolled{take_step(cell, std::move(inputs), states, where), cell.states};
  for (auto& [name, output] : unrolled.outputs) output = rows({output, where}, 0, 0);
  return unrolled;
}

/// The states of the live hypotheses, from one step of a search to the next.
class SearchStepper {
 public:
  SearchStepper(const std::vector<SearchSource>& sources, const SearchOptions& options, Where where)
      : sources_(sources), options_(options), where_(where) {
    for (const SearchSource& source : sources) states_.push_back(source.cell.states);
  }

  decode::Chooser advance(const decode::Frontier& frontier) {
    std::vector<NamedExprs> next;
    std::vector<Expr> scores;
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      for (Index at = frontier.offsets[source]; at < frontier.offsets[source + 1]; ++at) {
        const NamedExprs outputs =
            take_step(sources_[source].cell, options_.feed(frontier.tokens[at]),
                      next.emplace_back(states_[frontier.parents[at]]), where_);
        scores.push_back(named(outputs, options_.scores, "output", where_));
        check_scores(scores.back());
      }
    }
    states_ = std::move(next);

    const Expr all = stack(scores, where_);
    Recording& graph = *Recording::of(all);
    Stream& stream = graph.model().stream();
    return decode::chooser_of(graph.value(Access::ref(all)), options_.end_token, stream);
  }

 private:
  void check_scores(const Expr& scores) const {
    const Index width = scores.width(where_);
    if (scores.rows() != 1 || options_.end_token < 0 || options_.end_token >= width) {
      fail(where_, "'{}' should be one row with a score for the end token {}, but is [{}, {}]",
           options_.scores, options_.end_token, scores.rows(), width);
    }
  }

  const std::vector<SearchSource>& sources_;
  const SearchOptions& options_;
  Where where_;
  std::vector<NamedExprs> states_;
};

}  // namespace

Expr CellStep::input(const std::string& name, Where where) const {
  return named(inputs_, name, "input", where);
}

Expr CellStep::state(const std::string& name, Where where) const {
  return named(states_, name, "state", where);
}

void CellStep::set(const std::string& name, const Expr& next, Where where) {
  const auto shape_of = [](const Expr& state) {
    const Trace::Ref ref = Access::ref(state);
    return std::array<Index, 2>{ref.rows, Recording::of(state)->trace().width(ref)};
  };
  const auto describe = [](std::array<Index, 2> shape) { return fmt::format("{}", shape); };
  blame(where, [&] { nn::set_cell_state(states_, name, next, shape_of, describe); });
}

Expr CellStep::append(const std::string& name, const Expr& rows, Where where) {
  const Expr longer = stack({state(name, where), rows}, where);
  return states_[name] = longer;
}

void CellStep::output(const std::string& name, const Expr& value, Where where) {
  blame(where, [&] { nn::add_cell_value(outputs_, name, value, "output"); });
}

Unrolled unroll(const StateCell& cell, const NamedExprs& step_inputs, Where where) {
  const Index steps = blame(where, [&] { return nn::first_step_input(step_inputs); }).rows(where);
  for (const auto& [name, input] : step_inputs) {
    if (input.rows(where) == steps) continue;
    fail(where, "the step input '{}' has {} rows, but '{}' has {}", name, input.rows(),
         step_inputs.begin()->first, steps);
  }
  if (steps == 0) return unroll_nothing(cell, step_inputs, where);

  Unrolled unrolled{.last = cell.states};
  std::map<std::string, std::vector<Expr>> outputs;
  for (Index step = 0; step < steps; ++step) {
    NamedExprs inputs = step_inputs;
    for (auto& [name, input] : inputs) input = row(input, step);
    for (const auto& [name, output] : take_step(cell, std::move(inputs), unrolled.last, where)) {
      outputs[name].push_back(output);
    }
  }
  for (const auto& [name, parts] : outputs) {
    if (std::ssize(parts) != steps) fail(where, "only some steps give the output '{}'", name);
    unrolled.outputs[name] = stack(parts, where);
  }
  return unrolled;
}

std::vector<std::vector<Hypothesis>> beam_search(const std::vector<SearchSource>& sources,
                                                 const SearchOptions& options, Where where) {
  if (!options.feed) fail(where, "a search needs `feed`, which turns a token into step inputs");
  const decode::SearchOptions own{options.end_token, options.beam, options.n_best,
                                  options.length_penalty};
  // With no sources it only checks the options, whose faults are this line's and not a step's.
  blame(where, [&] { return decode::search({}, {}, own); });
  std::vector<decode::SearchSource> limits;
  for (const SearchSource& source : sources) {
    if (source.max_length < 0) fail(where, "each source needs a max_length");
    if (source.min_length < 0 || source.max_length < source.min_length) {
      fail(where, "no output has from {} to {} tokens", source.min_length, source.max_length);
    }
    limits.push_back({source.min_length, source.max_length});
  }

  SearchStepper stepper(sources, options, where);
  std::vector<std::vector<Hypothesis>> results;
  for (const auto& found :
       decode::search(std::bind_front(&SearchStepper::advance, &stepper), limits, own)) {
    std::vector<Hypothesis>& best = results.emplace_back();
    for (const auto& [tokens, log_probability, score] : found) {
      best.push_back({tokens, log_probability, score});
    }
  }
  return results;
}

}  // namespace troupe::api
