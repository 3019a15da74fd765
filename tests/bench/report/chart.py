"""Draws the cost ratios as an SVG of grouped bars."""

import math

COLOURS = ("#0b62a4", "#e69f00")
LEFT, TOP, WIDTH, ROW = 210, 64, 480, 24


def draw(title: str, series: tuple[str, str], rows: dict[str, tuple[float, float]]) -> str:
    """Bars start at 1 on a logarithmic axis, so a loss points to the left."""
    ratios = [ratio for pair in rows.values() for ratio in pair]
    low = min(math.floor(math.log2(min(ratios))), 0)
    high = max(math.ceil(math.log2(max(ratios))), 1)
    bottom = TOP + ROW * len(rows)

    def x_of(ratio: float) -> float:
        return LEFT + WIDTH * (math.log2(ratio) - low) / (high - low)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'

    def bar(x: float, y: float, width: float, colour: str) -> str:
        return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="9" fill="{colour}"/>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 30}" '
        f'height="{bottom + 30}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, title),
    ]
    for i, name in enumerate(series):
        parts += [bar(LEFT + 240 * i, 35, 14, COLOURS[i]), text(LEFT + 240 * i + 20, 44, name)]
    for power in range(low, high + 1):
        x = x_of(2.0**power)
        stroke = "#ccc" if power else "black"
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{stroke}"/>')
        parts.append(text(x, bottom + 18, f"{2.0**power:g}×", "middle"))
    for row, (label, pair) in enumerate(rows.items()):
        y = TOP + ROW * row
        parts.append(text(LEFT - 10, y + 14, label, "end"))
        for i, ratio in enumerate(pair):
            start, end = sorted((x_of(1), x_of(ratio)))
            parts.append(bar(start, y + 10 * i, end - start, COLOURS[i]))
    return "\n".join(parts) + "\n</svg>\n"
