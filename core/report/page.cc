#include "core/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace troupe::report {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8884; --faint: #777; --s0: #2a6fdb; --s1: #d9660b }
body { font: 15px/1.45 system-ui, sans-serif; margin: 0 }
main { max-width: 1140px; margin: auto; padding: 8px 20px 40px }
h1 { font-size: 24px; overflow-wrap: anywhere }
h2 { font-size: 18px; margin: 32px 0 8px }
h3 { font-size: 15px; margin: 20px 0 4px }
p, dl { margin: 6px 0 }
dl { display: flex; flex-wrap: wrap; gap: 12px 32px }
dt { color: var(--faint); font-size: 13px }
dd { margin: 0; font-size: 20px }
.table { overflow-x: auto; margin: 12px 0 }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: 4px 20px 4px 0 }
td { border-top: 1px solid var(--rule); max-width: 40em; overflow-wrap: break-word }
.matrix th { font-weight: normal; font-size: 13px; padding: 4px 10px; text-align: right }
.matrix tr:first-child th { vertical-align: bottom; text-align: center }
.matrix.long tr:first-child th { writing-mode: vertical-rl; rotate: 180deg; text-align: left; vertical-align: middle }
.matrix td { border: 1px solid var(--rule); min-width: 2em; padding: 4px 8px; text-align: center }
pre { overflow-x: auto; font-size: 13px; padding: 12px; background: #8881 }
.charts { display: grid; gap: 16px; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)) }
figure { margin: 0 }
figcaption span { margin-left: 12px; font-size: 13px }
svg text { fill: var(--faint); font-size: 11px }
svg line { stroke: var(--rule) }
svg polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round }
svg circle { fill: currentColor }
.s0 { color: var(--s0) }
.s1 { color: var(--s1) }
</style>
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char byte : text) {
    if (byte == '&' || byte == '<' || byte == '>' || byte == '"') {
      result += fmt::format("&#{};", int{byte});
    } else if (const auto code = static_cast<unsigned char>(byte);
               code < ' ' && byte != '\n' && byte != '\t') {
      result += fmt::format("&#x{:x};", 0x2400 + code);  // Unicode's picture of that control.
    } else {
      result += byte;
    }
  }
  return result;
}

std::string element(std::string_view name, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", name, escaped(text));
}

}  // namespace

Page::Page(std::string_view title)
    : html_(fmt::format("{}{}</head>\n<body><main>{}\n", kHead, element("title", title),
                        element("h1", title))) {}

void Page::heading(std::string_view text) { html_ += element("h2", text) + "\n"; }

void Page::subheading(std::string_view text) { html_ += element("h3", text) + "\n"; }

void Page::paragraph(std::string_view text) { html_ += element("p", text) + "\n"; }

void Page::listing(std::string_view text) { html_ += element("pre", text) + "\n"; }

void Page::figures(std::span<const Row> rows) {
  html_ += "<dl>";
  for (const Row& row : rows) {
    html_ += fmt::format("<div>{}{}</div>", element("dt", row.at(0)), element("dd", row.at(1)));
  }
  html_ += "</dl>\n";
}

void Page::table(std::span<const Row> rows) {
  html_ += R"(<div class="table"><table>)";
  for (const Row& row : rows) {
    html_ += "<tr>";
    for (const std::string& cell : row) html_ += element(&row == rows.data() ? "th" : "td", cell);
    html_ += "</tr>\n";
  }
  html_ += "</table></div>\n";
}

void Page::matrix(std::span<const std::string> names, std::span<const std::vector<Index>> counts,
                  bool has_rest) {
  const bool is_long = std::ranges::any_of(names, [](const auto& name) { return name.size() > 8; });
  html_ += fmt::format(R"(<div class="table"><table class="matrix{}"><tr><th></th>)",
                       is_long ? " long" : "");
  for (const std::string& name : names) html_ += element("th", name);
  for (std::size_t row = 0; row < names.size(); ++row) {
    html_ += "</tr>\n<tr>" + element("th", names[row]);
    const Index total = std::accumulate(counts[row].begin(), counts[row].end(), Index{0});
    for (std::size_t column = 0; const Index count : counts[row]) {
      const bool is_right = column == row && !(has_rest && column + 1 == names.size());
      ++column;
      // The least shade is still plain to see, since a rare error is what one looks for.
      html_ += count == 0
                   ? "<td></td>"
                   : fmt::format(R"(<td style="background: #{}{:02x}">{}</td>)",
                                 is_right ? "2a6fdb" : "d9660b", 40 + 120 * count / total, count);
    }
  }
  html_ += "</tr></table></div>\n";
}

void Page::charts(std::span<const Chart> charts) {
  html_ += R"(<div class="charts">)";
  for (const Chart& chart : charts) {
    const std::string drawing = draw(chart);
    if (drawing.empty()) continue;
    html_ += "<figure><figcaption>" + escaped(chart.title);
    for (std::size_t index = 0; chart.series.size() > 1 && index < chart.series.size(); ++index) {
      html_ += fmt::format(R"(<span class="s{}">&#9679; {}</span>)", index,
                           escaped(chart.series[index].name));
    }
    html_ += "</figcaption>" + drawing + "</figure>\n";
  }
  html_ += "</div>\n";
}

}  // namespace troupe::report
