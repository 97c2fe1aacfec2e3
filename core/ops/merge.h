#pragma once

#include <span>
#include <vector>

#include "core/graph/op_kind.h"

namespace troupe::ops {

/// Rows of one input, and where they are added to the output.
struct Move {
  Index input = 0;
  Index from = 0;
  Index to = 0;
  Index count = 0;

  bool operator==(const Move&) const = default;
};

std::string to_string(const Move& move);

/// Its gradient by each input is the same op, with the moves turned round.
struct Merge final : OpKind<Merge> {
  enum class Form : std::uint8_t {
    kWindow,   ///< One move, which fills the output.
    kMerge,    ///< Any moves.
    kScatter,  ///< A gradient, which has one input.
  };

  friend constexpr std::string_view name_of(Form which) {
    if (which == Form::kWindow) return "rows";
    return which == Form::kMerge ? "merge" : "scatter";
  }

  Form form{};
  std::vector<Move> moves;
  LayoutId rows = LayoutId::kNone;  ///< The layout of the output.
  static constexpr std::tuple kAttributes{Attribute("form", &Merge::form),
                                          Attribute("moves", &Merge::moves),
                                          Attribute("rows", &Merge::rows)};

  [[nodiscard]] std::string_view name() const override { return name_of(form); }
  [[nodiscard]] bool reads_other_rows(int /*input*/) const override { return true; }
  [[nodiscard]] std::vector<Type> infer(const Graph& graph,
                                        std::span<const Type> in) const override;
  [[nodiscard]] std::vector<Value> differentiate(const GradientCall& call) const override;
  [[nodiscard]] std::optional<Window> window(int output) const override;
  void run(const OpCall& call) const override;
};

struct RowRun {
  Value source;
  Index first = 0;
  Index count = 0;
};

/// The runs one below another, which the caller knows to be the rows of `layout`. There is at least
/// one, and a single one is not copied.
Value merge_rows(std::span<const RowRun> runs, LayoutId layout);

/// If any terms of a gradient come from `merge_rows`, and are thus zero in most rows, replaces all
/// with their sum, at a cost that follows the rows that were read.
void fuse_scatters(std::vector<Value>& terms);

}  // namespace troupe::ops
