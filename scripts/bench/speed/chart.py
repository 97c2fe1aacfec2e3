"""Draws the README's chart. It has no background, and its colours suit light and dark pages."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

Speeds = Mapping[str, Sequence[float]]  # Troupe's and PyTorch's, by workload.

TROUPE, PYTORCH, INK = "#2f81f7", "#98a1ab", "#768390"
FONTS = "-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"
NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR = 76, 352, 220
TOP, ROW_HEIGHT, BAR_HEIGHT, FOOT = 64, 42, 13, 22


def abbreviate(speed: float) -> str:
    rounded = float(f"{speed:.3g}")
    unit, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{rounded / unit:#.3g}".rstrip(".") + suffix


def text(
    x: float, y: float, words: str, size: int = 12, bold: bool = False, fill: str = INK
) -> str:
    style = f'font-size="{size}" font-weight="{600 if bold else 400}" fill="{fill}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, fill: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR_HEIGHT}" rx="3" fill="{fill}"/>'


def draw_panel(left: int, title: str, speeds: Speeds) -> Iterator[str]:
    """The workloads are up to a thousand times apart, so each pair has a scale of its own."""
    yield text(left, TOP - 14, title, size=13, bold=True)
    for row, (ours, theirs) in enumerate(speeds.values()):
        top = TOP + row * ROW_HEIGHT
        for y, speed, fill in ((top, ours, TROUPE), (top + BAR_HEIGHT + 3, theirs, PYTORCH)):
            width = LONGEST_BAR * speed / max(ours, theirs)
            yield bar(left, y, width, fill)
            yield text(left + width + 6, y + 11, abbreviate(speed), size=11)
        ratio = f"{ours / theirs:.1f}\N{MULTIPLICATION SIGN}"
        yield text(left + LONGEST_BAR + 54, top + 21, ratio, size=18, bold=True, fill=TROUPE)


def draw(panels: Mapping[str, Speeds], peer: str, footnote: str) -> str:
    names = list(next(iter(panels.values())))
    width = NAMES_WIDTH + len(panels) * PANEL_WIDTH
    height = TOP + len(names) * ROW_HEIGHT + FOOT
    title = "Training speed, in tokens a second"
    shapes = [f"<title>{title}: Troupe and {escape(peer)}</title>", text(0, 18, title, 15, True)]
    for offset, side, fill in ((0, "Troupe", TROUPE), (80, peer, PYTORCH)):
        left = width - PANEL_WIDTH + offset
        shapes += [bar(left, 7, BAR_HEIGHT, fill), text(left + BAR_HEIGHT + 6, 18, side)]
    for row, name in enumerate(names):
        shapes.append(text(0, TOP + row * ROW_HEIGHT + 19, name, size=13, bold=True))
    for column, (heading, speeds) in enumerate(panels.items()):
        shapes += draw_panel(NAMES_WIDTH + column * PANEL_WIDTH, heading, speeds)
    shapes.append(text(NAMES_WIDTH, height - 10, footnote, size=11))
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{FONTS}" role="img">'
    return "\n".join([opening, *shapes, "</svg>\n"])
