#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/report/chart.h"

namespace troupe::report {

using Row = std::vector<std::string>;

/// An HTML page that needs no other file and runs no script. All that it is given is text, and is
/// never read as markup.
class Page {
 public:
  explicit Page(std::string_view title);

  void heading(std::string_view text);
  void subheading(std::string_view text);
  void paragraph(std::string_view text);
  /// Each row is a name and its value.
  void figures(std::span<const Row> rows);
  /// The first row is the header.
  void table(std::span<const Row> rows);
  /// A square of counts, shaded by their share of their row, with the diagonal in a colour of its
  /// own. With `has_rest`, the last row and column stand for many, so their common cell is not
  /// that.
  void matrix(std::span<const std::string> names, std::span<const std::vector<Index>> counts,
              bool has_rest);
  void charts(std::span<const Chart> charts);
  void listing(std::string_view text);

  [[nodiscard]] std::string html() const { return html_ + "</main></body></html>\n"; }

 private:
  std::string html_;
};

}  // namespace troupe::report
